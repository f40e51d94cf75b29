//! A running guest, as a test sees it.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use roce_sim::PcieLink;
use roce_sim::firmware::{Card, Gateway};

use crate::image::Image;
use crate::machine::{Machine, Scratch};
use crate::nic::SharedNic;
use crate::{Kernel, Options, Statistics};

const TIME_LIMIT: Duration = Duration::from_secs(300);
/// Locally administered. Each card is 0x100 further on.
const FIRST_MAC: u64 = 0x02_c9_00_00_01_00;
/// How far on a replacement is from the card that it replaces.
const NEXT_CARD: u64 = 0x1_00_00;

/// What a command did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Output {
    /// As a shell reports it; 124 if the time ran out.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// How the guest goes down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shutdown {
    /// Services are stopped, if there are any, and the disk is synced.
    Clean,
    /// What the guest has not written to its disk is lost.
    PowerCut,
}

/// A guest and its cards. Dropping it ends the guest and discards its disk.
pub struct Lab {
    machine: Mutex<Machine>,
    nics: Vec<SharedNic>,
    disk: Scratch,
    image: Image,
    options: Options,
    /// What the next boot adds to the kernel's command line.
    kernel_arguments: String,
    /// The cards that the next boot does not find.
    late: Vec<usize>,
    /// The slots that get a new card when the power is next off.
    swaps: Vec<usize>,
}

impl Lab {
    /// Builds the image if need be, boots, loads the drivers and brings the ports up.
    pub fn boot(options: Options) -> io::Result<Self> {
        if options.fwctl && (options.lockdown || options.kernel != Kernel::Newest) {
            return Err(io::Error::other(
                "fwctl needs the newest kernel, and lockdown refuses its unsigned modules",
            ));
        }
        let image = Image::build(&options)?;
        let disk = Scratch::new()?;
        image.overlay(&disk.path())?;
        let cards = (0..options.nics).map(|n| options.card(FIRST_MAC + 0x100 * u64::from(n)));
        let nic = |card| SharedNic::new(card, options.vfs.into());
        let nics: Vec<_> = cards.map(nic).collect();
        let link = options.pcie_link.unwrap_or(options.slot());
        for nic in &nics {
            nic.lock().limit_pcie_link(link.within(options.slot()));
        }
        let lab = Self {
            machine: Mutex::new(Machine::start(&image, &options, "", &disk.path(), &nics)?),
            nics,
            disk,
            image,
            options,
            kernel_arguments: String::new(),
            late: Vec::new(),
            swaps: Vec::new(),
        };
        lab.load_drivers()?;
        let ports = lab.nics.len() * lab.options.ports();
        lab.require(
            &format!("[ $(ls /sys/class/infiniband | wc -l) = {ports} ]"),
            &[],
        )?;
        Ok(lab)
    }

    fn load_drivers(&self) -> io::Result<()> {
        if let Some(folder) = &self.image.fwctl {
            self.copy(folder, "/run/lab")?;
        }
        self.require("/run/lab/drivers load", &[])?;
        if self.options.locks_down_late() {
            self.require("echo integrity >/sys/kernel/security/lockdown", &[])?;
        }
        Ok(())
    }

    /// Runs a line of `sh` as root, for at most five minutes. Its background jobs live on, but
    /// what they print after the line has ended is discarded.
    ///
    /// # Panics
    /// If the guest no longer answers.
    #[track_caller]
    pub fn run(&self, line: &str) -> Output {
        self.run_within(line, TIME_LIMIT)
    }

    /// As [`run`](Self::run), with another time limit.
    #[track_caller]
    pub fn run_within(&self, line: &str, limit: Duration) -> Output {
        match self.capture(line, &[], limit) {
            Ok(output) => output,
            Err(error) => panic!("{error}"),
        }
    }

    /// The standard output of a line that must succeed.
    ///
    /// # Panics
    /// If it does not.
    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        let Output {
            status,
            stdout,
            stderr,
        } = self.run(line);
        assert!(status == 0, "`{line}` exited {status}\n{stdout}{stderr}");
        stdout
    }

    /// Runs a line with the given input, passes its output on as it comes, and returns its status.
    pub fn stream(
        &self,
        line: &str,
        stdin: &[u8],
        limit: Duration,
        stdout: impl Write,
        stderr: impl Write,
    ) -> io::Result<u8> {
        let mut machine = self.machine.lock().unwrap_or_else(PoisonError::into_inner);
        machine.run(line, stdin, limit, stdout, stderr)
    }

    fn capture(&self, line: &str, stdin: &[u8], limit: Duration) -> io::Result<Output> {
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let status = self.stream(line, stdin, limit, &mut stdout, &mut stderr)?;
        Ok(Output {
            status: status.into(),
            stdout: String::from_utf8_lossy(&stdout).into(),
            stderr: String::from_utf8_lossy(&stderr).into(),
        })
    }

    fn require(&self, line: &str, stdin: &[u8]) -> io::Result<()> {
        let output = self.capture(line, stdin, TIME_LIMIT)?;
        if output.status == 0 {
            return Ok(());
        }
        let log = self.capture("dmesg | tail -n 20", &[], TIME_LIMIT)?.stdout;
        let message = format!("`{line}` failed in the guest\n{}{log}", output.stderr);
        Err(io::Error::other(message))
    }

    /// Copies a file, or the contents of a folder, to `guest` and syncs it. Modes are kept, links
    /// are followed, and missing folders are made.
    pub fn copy(&self, host: impl AsRef<Path>, guest: impl AsRef<Path>) -> io::Result<()> {
        let (host, guest) = (host.as_ref(), quote(&guest.as_ref().to_string_lossy()));
        let named = |error| io::Error::other(format!("{}: {error}", host.display()));
        if host.is_dir() {
            let mut tar = Command::new("tar");
            let tar = tar.arg("-chC").arg(host).arg(".").output()?;
            if !tar.status.success() {
                return Err(named(io::Error::other(String::from_utf8_lossy(
                    &tar.stderr,
                ))));
            }
            let line = format!("mkdir -p {guest} && tar -xo --no-overwrite-dir -C {guest} && sync");
            return self.require(&line, &tar.stdout);
        }
        let mode = fs::metadata(host).map_err(named)?.permissions().mode() & 0o777;
        let line = format!("install -DTm {mode:o} /dev/stdin {guest} && sync");
        self.require(&line, &fs::read(host).map_err(named)?)
    }

    /// Reads or changes a card's firmware: settings, faults, counters, link. The guest waits
    /// meanwhile, so `action` must not run anything in it. Cards and ports count from 0.
    pub fn card<T>(&self, card: usize, action: impl FnOnce(&mut Card) -> T) -> T {
        let mut nic = self.nics[card].lock();
        let result = action(&mut nic.card);
        nic.watch_links();
        result
    }

    /// As [`card`](Self::card), for a port's gateway and its semaphores.
    pub fn gateway<T>(
        &self,
        card: usize,
        port: usize,
        action: impl FnOnce(&mut Gateway) -> T,
    ) -> T {
        action(&mut self.nics[card].lock().functions[port].gateway)
    }

    /// Trains a card's PCIe link anew, as high as this, the card and its root port allow.
    pub fn set_pcie_link(&self, card: usize, link: PcieLink) {
        let limit = link.within(self.options.slot());
        self.nics[card].lock().limit_pcie_link(limit);
    }

    /// What has been asked of a port so far. Subtract two readings to measure a command.
    pub fn statistics(&self, card: usize, port: usize) -> Statistics {
        self.nics[card].lock().statistics(port)
    }

    /// Unloads and loads the drivers, and brings the ports up. Firmware keeps its state.
    pub fn reload_driver(&self) -> io::Result<()> {
        self.require("/run/lab/drivers unload && /run/lab/drivers load", &[])
    }

    /// Returns the cards to their factory state, with no faults, under freshly loaded drivers.
    pub fn factory_reset(&self) -> io::Result<()> {
        self.nics.iter().for_each(|n| n.lock().card.clear_faults());
        self.require("/run/lab/drivers unload", &[])?;
        self.nics.iter().for_each(|n| n.lock().card.reset());
        self.require("/run/lab/drivers load", &[])
    }

    /// Adds these words to the kernel's command line, from the next boot on.
    pub fn set_kernel_arguments(&mut self, words: &str) {
        self.kernel_arguments = words.into();
    }

    /// Has the next boot find another card in this slot, with new MAC addresses and no faults.
    pub fn replace_card_at_reboot(&mut self, card: usize) {
        self.swaps.push(card);
    }

    /// Has the next boot go without this card, until [`find_late_cards`](Self::find_late_cards).
    pub fn delay_card_at_reboot(&mut self, card: usize) {
        self.late.push(card);
    }

    /// Rescans the PCI bus, which binds the driver. The new ports stay down.
    pub fn find_late_cards(&self) -> io::Result<()> {
        self.require("echo 1 >/sys/bus/pci/rescan", &[])
    }

    /// Boots again from the same disk, with firmware reset. Injected faults stay.
    pub fn reboot(&mut self, shutdown: Shutdown) -> io::Result<()> {
        let (clean, systemd) = (shutdown == Shutdown::Clean, self.options.systemd);
        if clean && !systemd {
            self.require("sync", &[])?;
        }
        let machine = self
            .machine
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner);
        if clean && systemd {
            // The agent may be stopped before it can answer.
            let _ = machine.run("systemctl reboot", &[], TIME_LIMIT, io::sink(), io::sink());
            machine.wait()?;
        }
        machine.cut_power();
        self.nics.iter().for_each(|nic| nic.lock().power_cycle());
        for slot in self.swaps.drain(..) {
            let card = &mut self.nics[slot].lock().card;
            let old = std::mem::replace(card, self.options.card(card.base_mac + NEXT_CARD));
            for (port, old) in card.ports.iter_mut().zip(old.ports) {
                port.statistics = old.statistics;
            }
        }
        let buses = self.late.drain(..).map(|card| format!("{:02x}", card + 1));
        let buses = buses.collect::<Vec<_>>().join(",");
        let arguments = format!("{} LAB_LATE_BUSES={buses}", self.kernel_arguments);
        *machine = Machine::start(
            &self.image,
            &self.options,
            &arguments,
            &self.disk.path(),
            &self.nics,
        )?;
        self.load_drivers()
    }
}

/// Makes one word of a shell line out of any text.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
