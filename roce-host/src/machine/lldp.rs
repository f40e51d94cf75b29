//! LLDP on Linux: asking lldpd, and listening.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{MsgFlags, recv};

use super::{FrameHandler, ioctl};

/// The largest frame of an mlx5 port, rounded up.
const LARGEST_FRAME: usize = 10 << 10;

pub fn ask_lldpd() -> io::Result<Vec<u8>> {
    let ask = |program| {
        Command::new(program)
            .args(["-f", "json0"])
            .stdin(Stdio::null())
            .output()
    };
    // Members of lldpd's group may ask too, and their PATH lacks /usr/sbin.
    let output = ask("lldpctl").or_else(|_| ask("/usr/sbin/lldpctl"))?;
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err(io::ErrorKind::ConnectionRefused.into())
    }
}

pub fn listen(netdevs: &[&str], wait: Duration, heard: &mut FrameHandler) -> io::Result<()> {
    let open = |netdev: &&str| ioctl::lldp_socket(nix::net::if_::if_nametoindex(*netdev)?);
    let sockets = netdevs.iter().map(open).collect::<io::Result<Vec<_>>>()?;
    let mut polled: Vec<_> = sockets
        .iter()
        .map(|socket| PollFd::new(socket.as_fd(), PollFlags::POLLIN))
        .collect();
    let mut frame = vec![0; LARGEST_FRAME];
    let start = Instant::now();
    while let Some(left) = wait.checked_sub(start.elapsed()) {
        match poll(
            &mut polled,
            PollTimeout::try_from(left).unwrap_or(PollTimeout::MAX),
        ) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno.into()),
        }
        for (socket, netdev) in sockets.iter().zip(netdevs) {
            match recv(socket.as_raw_fd(), &mut frame, MsgFlags::MSG_DONTWAIT) {
                Ok(length) if !heard(netdev, &frame[..length]) => return Ok(()),
                // A port that goes down says so once, and is then merely silent.
                Ok(_) | Err(Errno::EAGAIN | Errno::ENETDOWN) => {}
                Err(errno) => return Err(errno.into()),
            }
        }
    }
    Ok(())
}
