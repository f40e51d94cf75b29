//! One run of QEMU, from power-on to power-off, and the line to the agent in it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::{Child, Command};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;
use tempfile::TempDir;

use crate::image::Image;
use crate::nic::{SharedNic, Slots};
use crate::{Options, wire};

/// How long a boot or a shutdown may take on a busy host.
const BOOT_LIMIT: Duration = Duration::from_secs(300);
/// How long past a command's own limit the guest may stay silent.
const GRACE: Duration = Duration::from_secs(30);
const KERNEL_ARGUMENTS: &str = "console=ttyS0 loglevel=5 panic=-1 mitigations=off nokaslr \
    tsc=reliable no_timer_check cryptomgr.notests init_on_alloc=0 audit=0";

pub struct Machine {
    agent: UnixStream,
    qemu: Qemu,
    slots: Option<Slots>,
    /// Holds the sockets and the console's log.
    folder: TempDir,
}

impl Machine {
    pub fn start(
        image: &Image,
        options: &Options,
        disk: &Path,
        nics: &[SharedNic],
    ) -> io::Result<Self> {
        let folder = TempDir::with_prefix("roce-lab-")?;
        let slots = Slots::serve(folder.path(), nics)?;
        let listener = UnixListener::bind(folder.path().join("agent"))?;
        listener.set_nonblocking(true)?;
        let log = File::create(folder.path().join("console"))?;
        let mut command = command_line(image, options, disk);
        command
            .current_dir(&folder)
            .stdout(log.try_clone()?)
            .stderr(log);
        let mut qemu = Qemu::spawn(command)?;
        let (agent, _) = loop {
            match listener.accept() {
                Ok(connection) => break connection,
                Err(_) if qemu.child.try_wait()?.is_none() => {
                    thread::sleep(Duration::from_millis(10));
                }
                Err(_) => return Err(explain(&folder, "QEMU did not start")),
            }
        };
        agent.set_read_timeout(Some(BOOT_LIMIT))?;
        let Ok((wire::READY, _)) = wire::receive(&agent) else {
            return Err(explain(&folder, "the guest did not boot"));
        };
        Ok(Self {
            agent,
            qemu,
            slots: Some(slots),
            folder,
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
                &self.folder,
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
        while self.qemu.child.try_wait()?.is_none() {
            if start.elapsed() > BOOT_LIMIT {
                return Err(explain(&self.folder, "the guest did not shut down"));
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
fn explain(folder: &TempDir, what: &str) -> io::Error {
    let log = fs::read(folder.path().join("console")).unwrap_or_default();
    let log = String::from_utf8_lossy(&log);
    let lines: Vec<_> = log.lines().collect();
    let tail = lines[lines.len().saturating_sub(40)..].join("\n");
    io::Error::other(format!("{what}\n{tail}"))
}

fn command_line(image: &Image, options: &Options, disk: &Path) -> Command {
    let mut append = KERNEL_ARGUMENTS.to_owned();
    if options.lockdown {
        append += " lockdown=integrity";
    }
    if options.systemd {
        append += " LAB_SYSTEMD=1 systemd.show_status=error";
    }
    let mut qemu = image.program("qemu-system-x86_64");
    qemu.env(
        "QEMU_MODULE_DIR",
        image.qemu.join("usr/lib/x86_64-linux-gnu/qemu"),
    )
    .args(
        "-nodefaults -no-user-config -display none -nic none -no-reboot -serial stdio \
            -run-with exit-with-parent=on -accel tcg -cpu Nehalem -smp 1 -m 1G \
            -object memory-backend-memfd,id=ram,size=1G,share=on \
            -machine q35,memory-backend=ram,sata=off,smbus=off,i8042=off \
            -device virtio-rng-pci -device virtio-serial-pci,max_ports=2 \
            -chardev socket,id=agent,path=agent -device virtserialport,chardev=agent"
            .split_whitespace(),
    )
    .args(["-append", &append]);
    for (flag, path) in [
        ("-L", image.qemu.join("usr/share/qemu")),
        ("-L", image.qemu.join("usr/share/seabios")),
        ("-kernel", image.kernel.join("vmlinuz")),
        ("-initrd", image.initrd.join("initrd")),
    ] {
        qemu.arg(flag).arg(path);
    }
    let modules = image.modules.join("modules.img");
    for (path, kind) in [(disk, "qcow2"), (&modules, "raw,readonly=on")] {
        let path = path.to_string_lossy().replace(',', ",,");
        qemu.arg("-drive")
            .arg(format!("file={path},if=virtio,cache=unsafe,format={kind}"));
    }
    for card in 0..usize::from(options.nics) {
        let bus = format!("slot{card}");
        let slot = json!({
            "driver": "pcie-root-port", "id": bus, "chassis": card + 1, "hotplug": false, "io-reserve": 0,
        });
        qemu.args(["-device", &slot.to_string()]);
        for port in 0..options.ports() {
            let function = json!({
                "driver": "vfio-user-pci", "bus": bus, "addr": format!("0.{port}"),
                "multifunction": options.dual_port, "rombar": 0, "x-msg-timeout": 60_000,
                "socket": { "type": "unix", "path": Slots::socket(card, port) },
            });
            qemu.args(["-device", &function.to_string()]);
        }
    }
    qemu
}

/// The QEMU process, which ends when this is dropped or when our own process dies.
struct Qemu {
    child: Child,
    _parent: mpsc::Sender<()>,
}

impl Qemu {
    /// QEMU's "parent" is the thread that started it, so that thread must live as long as it does.
    fn spawn(mut command: Command) -> io::Result<Self> {
        let (parent, dropped) = mpsc::channel();
        let (sender, started) = mpsc::channel();
        thread::spawn(move || {
            let _ = sender.send(command.spawn());
            dropped.recv()
        });
        Ok(Self {
            child: started.recv().map_err(io::Error::other)??,
            _parent: parent,
        })
    }

    fn kill(&mut self) {
        // Either fails only if it has already ended.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Qemu {
    fn drop(&mut self) {
        self.kill();
    }
}
