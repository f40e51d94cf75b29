//! The QEMU process and its command line.

use std::io;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::mpsc;
use std::thread;

use serde_json::json;

use crate::Options;
use crate::image::Image;
use crate::nic::Slots;

const KERNEL_ARGUMENTS: &str = "console=ttyS0 loglevel=5 panic=-1 mitigations=off nokaslr \
    tsc=reliable no_timer_check cryptomgr.notests init_on_alloc=0 audit=0";

/// `arguments` are the kernel's. Sockets are named relative to the working folder.
pub fn command_line(image: &Image, options: &Options, arguments: &str, disk: &Path) -> Command {
    let mut append = format!("{KERNEL_ARGUMENTS} {arguments}");
    if options.lockdown && !options.locks_down_late() {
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
    let link = options.slot();
    let speed = link
        .transfers()
        .unwrap_or_default()
        .to_string()
        .replace('.', "_");
    for card in 0..usize::from(options.nics) {
        let bus = format!("slot{card}");
        let slot = json!({
            "driver": "pcie-root-port", "id": bus, "chassis": card + 1, "hotplug": false, "io-reserve": 0,
            "x-speed": speed, "x-width": link.width.to_string(),
        });
        qemu.args(["-device", &slot.to_string()]);
        for number in 0..options.functions() {
            let function = json!({
                "driver": "vfio-user-pci", "bus": bus, "addr": format!("0.{number}"),
                "multifunction": options.functions() > 1, "rombar": 0, "x-msg-timeout": 60_000,
                "socket": { "type": "unix", "path": Slots::socket(card, number) },
            });
            qemu.args(["-device", &function.to_string()]);
        }
    }
    qemu
}

/// The QEMU process, which ends when this is dropped or when our own process dies.
pub struct Qemu {
    child: Child,
    _parent: mpsc::Sender<()>,
}

impl Qemu {
    /// QEMU's "parent" is the thread that started it, so that thread must live as long as it does.
    pub fn spawn(mut command: Command) -> io::Result<Self> {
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

    pub fn is_running(&mut self) -> io::Result<bool> {
        Ok(self.child.try_wait()?.is_none())
    }

    pub fn kill(&mut self) {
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
