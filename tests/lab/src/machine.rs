//! One run of QEMU, from power-on to power-off, and the line to the agent in it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::image::Image;
use crate::nic::{SharedNic, Slots};
use crate::qemu::{Qemu, command_line};
use crate::{Options, wire};

/// How long a boot or a shutdown may take on a busy host.
const BOOT_LIMIT: Duration = Duration::from_secs(300);
/// How long past a command's own limit the guest may stay silent.
const GRACE: Duration = Duration::from_secs(30);

/// A file without a name, so that nothing is left of it however we end.
pub struct Scratch(File);

impl Scratch {
    pub fn new() -> io::Result<Self> {
        tempfile::tempfile().map(Self)
    }

    /// How other processes open it.
    pub fn path(&self) -> PathBuf {
        format!("/proc/{}/fd/{}", std::process::id(), self.0.as_raw_fd()).into()
    }
}

pub struct Machine {
    agent: UnixStream,
    qemu: Qemu,
    slots: Option<Slots>,
    console: Scratch,
}

impl Machine {
    pub fn start(
        image: &Image,
        options: &Options,
        arguments: &str,
        disk: &Path,
        nics: &[SharedNic],
    ) -> io::Result<Self> {
        // For the sockets, which need names only until QEMU has connected.
        let folder = TempDir::with_prefix("roce-lab-")?;
        let slots = Slots::serve(folder.path(), nics)?;
        let listener = UnixListener::bind(folder.path().join("agent"))?;
        listener.set_nonblocking(true)?;
        let console = Scratch::new()?;
        let mut command = command_line(image, options, arguments, disk);
        command
            .current_dir(&folder)
            .stdout(console.0.try_clone()?)
            .stderr(console.0.try_clone()?);
        let mut qemu = Qemu::spawn(command)?;
        let (agent, _) = loop {
            match listener.accept() {
                Ok(connection) => break connection,
                Err(_) if qemu.is_running()? => {
                    thread::sleep(Duration::from_millis(10));
                }
                Err(_) => return Err(explain(&console, "QEMU did not start")),
            }
        };
        agent.set_read_timeout(Some(BOOT_LIMIT))?;
        let Ok((wire::READY, _)) = wire::receive(&agent) else {
            return Err(explain(&console, "the guest did not boot"));
        };
        Ok(Self {
            agent,
            qemu,
            slots: Some(slots),
            console,
        })
    }

    pub fn run(
        &mut self,
        line: &str,
        stdin: &[u8],
        limit: Duration,
        mut stdout: impl Write,
        mut stderr: impl Write,
    ) -> io::Result<u8> {
        let lost = |error| {
            explain(
                &self.console,
                &format!("lost the guest in `{line}`: {error}"),
            )
        };
        self.agent.set_read_timeout(Some(limit + GRACE))?;
        self.agent.set_write_timeout(Some(limit + GRACE))?;
        let request = format!("{} {line}", limit.as_millis());
        wire::send(&self.agent, wire::RUN, request.as_bytes()).map_err(lost)?;
        wire::send(&self.agent, wire::STDIN, stdin).map_err(lost)?;
        loop {
            let (kind, body) = wire::receive(&self.agent).map_err(lost)?;
            let to: &mut dyn Write = match (kind, &body[..]) {
                (wire::STDOUT, _) => &mut stdout,
                (wire::STDERR, _) => &mut stderr,
                (wire::EXIT, &[status]) => return Ok(status),
                _ => return Err(lost(io::Error::other("unexpected message"))),
            };
            to.write_all(&body)?;
            to.flush()?;
        }
    }

    /// Waits for the guest to turn itself off.
    pub fn wait(&mut self) -> io::Result<()> {
        let start = Instant::now();
        while self.qemu.is_running()? {
            if start.elapsed() > BOOT_LIMIT {
                return Err(explain(&self.console, "the guest did not shut down"));
            }
            thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }

    pub fn cut_power(&mut self) {
        self.qemu.kill();
        self.slots.take();
    }
}

/// An error that ends with the console's last lines.
fn explain(console: &Scratch, what: &str) -> io::Error {
    let log = fs::read(console.path()).unwrap_or_default();
    let log = String::from_utf8_lossy(&log);
    let lines: Vec<_> = log.lines().collect();
    let tail = lines[lines.len().saturating_sub(40)..].join("\n");
    io::Error::other(format!("{what}\n{tail}"))
}
