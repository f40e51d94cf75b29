//! Runs in the guest: takes shell lines from a virtio port and sends back their output.
//!
//! `image` compiles it with `rustc` alone, so it can use only the standard library.

#[path = "../src/wire.rs"]
mod wire;

use std::fs::{self, File};
use std::io::{self, PipeReader, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::{Duration, Instant};

/// Written to a command's pipes when it ends, since its background jobs may keep them open.
const END: &[u8] = b"\0\xffend of the lab's command\xff\0";
/// A read this large empties a pipe, so it never splits `END`.
const PIPE_SIZE: usize = 65536;
const TIMED_OUT: u8 = 124;

fn main() -> io::Result<()> {
    let port = open_port()?;
    wire::send(&port, wire::READY, &[])?;
    loop {
        let ((wire::RUN, request), (wire::STDIN, input)) =
            (wire::receive(&port)?, wire::receive(&port)?)
        else {
            return Err(io::Error::other("unexpected message"));
        };
        let request = String::from_utf8_lossy(&request);
        let (limit, line) = request.split_once(' ').unwrap_or_default();
        let limit = Duration::from_millis(limit.parse().map_err(io::Error::other)?);
        let status = run(&port, line, input, limit)?;
        wire::send(&port, wire::EXIT, &[status])?;
    }
}

fn open_port() -> io::Result<File> {
    loop {
        if let Some(port) = fs::read_dir("/sys/class/virtio-ports")?.next() {
            let path = format!("/dev/{}", port?.file_name().display());
            return File::options().read(true).write(true).open(path);
        }
        thread::sleep(Duration::from_millis(20));
    }
}

fn run(port: &File, line: &str, input: Vec<u8>, limit: Duration) -> io::Result<u8> {
    let (sender, messages) = mpsc::channel();
    let (stdout, stderr) = (io::pipe()?, io::pipe()?);
    let mut child = Command::new("/bin/sh")
        .args(["-c", line])
        .current_dir("/root")
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(stdout.1.try_clone()?)
        .stderr(stderr.1.try_clone()?)
        .spawn()?;
    let group = format!("-{}", child.id());
    for (kind, pipe) in [(wire::STDOUT, stdout.0), (wire::STDERR, stderr.0)] {
        let sender = sender.clone();
        thread::spawn(move || forward(kind, pipe, sender));
    }
    drop(sender);
    let waiter = thread::spawn(move || {
        // A command need not read its input.
        let _ = child.stdin.take().map(|mut pipe| pipe.write_all(&input));
        let status = child.wait()?;
        (&stdout.1).write_all(END)?;
        (&stderr.1).write_all(END)?;
        io::Result::Ok(status)
    });

    let deadline = Instant::now() + limit;
    while let Some(left) = deadline.checked_duration_since(Instant::now()) {
        match messages.recv_timeout(left) {
            Ok((kind, bytes)) => wire::send(port, kind, &bytes)?,
            Err(mpsc::RecvTimeoutError::Timeout) => break,
            Err(mpsc::RecvTimeoutError::Disconnected) => {
                let status = waiter.join().expect("the waiter does not panic")?;
                let signal = status.signal().map(|signal| 128 + signal);
                return Ok(status.code().or(signal).unwrap_or(1) as u8);
            }
        }
    }
    Command::new("kill").args(["-9", "--", &group]).status()?;
    let note = format!("lab: killed after {limit:?}\n");
    wire::send(port, wire::STDERR, note.as_bytes())?;
    Ok(TIMED_OUT)
}

/// Passes output on until `END`, then discards it, so that background jobs never meet a closed pipe.
fn forward(kind: u8, mut pipe: PipeReader, sender: Sender<(u8, Vec<u8>)>) -> io::Result<u64> {
    let mut buffer = vec![0; PIPE_SIZE];
    loop {
        let length = pipe.read(&mut buffer)?;
        let bytes = &buffer[..length];
        let end = bytes.windows(END.len()).position(|window| window == END);
        let output = &bytes[..end.unwrap_or(length)];
        if output.is_empty() || sender.send((kind, output.to_vec())).is_err() || end.is_some() {
            drop(sender);
            return io::copy(&mut pipe, &mut io::sink());
        }
    }
}
