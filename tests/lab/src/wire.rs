//! Messages between the host and the guest's agent: a kind, a length and that many bytes.

use std::io::{self, Read, Write};

/// From the guest, once: it takes commands.
pub const READY: u8 = 0;
/// To the guest: the time limit in milliseconds, a space and a shell line. `STDIN` follows.
pub const RUN: u8 = 1;
pub const STDIN: u8 = 2;
pub const STDOUT: u8 = 3;
pub const STDERR: u8 = 4;
/// From the guest, last: one byte of exit status.
pub const EXIT: u8 = 5;

pub fn send(mut to: impl Write, kind: u8, body: &[u8]) -> io::Result<()> {
    let length = u32::try_from(body.len()).map_err(io::Error::other)?;
    to.write_all(&[&[kind][..], &length.to_le_bytes(), body].concat())
}

pub fn receive(mut from: impl Read) -> io::Result<(u8, Vec<u8>)> {
    let mut header = [0; 5];
    from.read_exact(&mut header)?;
    let [kind, length @ ..] = header;
    let mut body = vec![0; u32::from_le_bytes(length) as usize];
    from.read_exact(&mut body)?;
    Ok((kind, body))
}
