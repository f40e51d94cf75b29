//! The command, on a simulated host of its own.

use std::path::{Path, PathBuf};
use std::process::Command;

use roce_sim::firmware::Settings;
use tempfile::TempDir;

pub const FIRST_PORT: &str = "0000:17:00.0";

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// Runs a line of `sh` in a folder, and gives its status and all that it printed.
pub fn sh(folder: &Path, line: &str) -> (i32, String) {
    let programs = Path::new(env!("CARGO_BIN_EXE_roce-host")).parent().unwrap();
    let output = Command::new("sh")
        .args(["-c", &format!("exec 2>&1\n{line}")])
        .current_dir(folder)
        .env_clear()
        .env("PATH", format!("{}:/usr/bin:/bin", programs.display()))
        .env("ROCE_HOST_SIM", folder.join("host"))
        .output()
        .unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
    )
}

pub struct Shell {
    folder: TempDir,
    pub sim: roce_sim::Host,
}

impl Shell {
    pub fn on(layout: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let sim = roce_sim::Host::create(&folder.path().join("host"), &layout.parse().unwrap());
        Self {
            sim: sim.unwrap(),
            folder,
        }
    }

    #[track_caller]
    pub fn exits(&self, status: i32, arguments: &str) -> String {
        let (found, output) = sh(self.folder.path(), &format!("roce-host {arguments}"));
        assert_eq!(found, status, "roce-host {arguments}\n{output}");
        output
    }

    #[track_caller]
    pub fn ok(&self, arguments: &str) -> String {
        self.exits(0, arguments)
    }

    /// The command must exit 2, give this reason, and write nothing.
    #[track_caller]
    pub fn refuses(&self, arguments: &str, reason: &str) {
        let writes = self.sim.stats().unwrap().writes();
        let output = self.exits(2, arguments);
        assert!(output.contains(reason), "roce-host {arguments}\n{output}");
        assert_eq!(self.sim.stats().unwrap().writes(), writes, "{arguments}");
    }

    /// All settings of firmware and driver, and NCCL's file.
    pub fn state(&self) -> impl PartialEq + std::fmt::Debug + use<> {
        (self.sim.state().unwrap().settings, self.nccl())
    }

    pub fn nccl(&self) -> Option<String> {
        std::fs::read_to_string(self.sim.files().join("etc/nccl.conf")).ok()
    }

    /// What firmware holds for a port.
    pub fn port(&self, pci: &str) -> Settings {
        self.sim
            .with_card(pci, |card, port| card.ports[port].settings.clone())
            .unwrap()
    }
}
