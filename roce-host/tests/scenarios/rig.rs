//! What a scenario needs of the host that it runs on.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use mlxreg_sys::Register;
pub use roce_lab::Output;
use roce_sim::Fault;

use crate::tools::{Port, Tool};

pub const BINARY: &str = env!("CARGO_BIN_EXE_roce-host");

pub trait Rig {
    fn ports(&self) -> &[Port];
    /// Runs a line of `sh`. `roce-host` is on the path, `$PORTS` selects the rig's ports, `$ROOT`
    /// stands for `/`, and `$WORK` is a folder to write in.
    fn sh(&self, line: &str) -> Output;
    fn tool(&self, port: &Port, tool: Tool);
    /// Asks the card, without the product's help.
    fn register(&self, port: &Port, request: Register) -> Register;
    /// All settings of firmware and driver, as read without the product's help.
    fn settings(&self) -> String;
    /// Goes back to the starting state, with no history.
    fn reset(&self);
    /// Each port's register writes and link drops so far, where they can be counted.
    fn counts(&self) -> Option<Vec<(u64, u64)>>;

    #[track_caller]
    fn expect(&self, status: i32, line: &str) -> String {
        let output = self.sh(line);
        let text = output.stdout + &output.stderr;
        assert_eq!(output.status, status, "`{line}`\n{text}");
        text
    }

    #[track_caller]
    fn ok(&self, line: &str) -> String {
        self.expect(0, line)
    }

    fn state(&self) -> String {
        self.settings() + &self.sh("od -c $ROOT/etc/nccl.conf").stdout
    }
}

/// A rig whose firmware can be made to misbehave.
pub trait Emulated: Rig {
    fn inject(&self, fault: Fault);
    fn heal(&self);
}

pub fn local_sh(line: &str, environment: &[(&str, &str)]) -> Output {
    let folder = std::path::Path::new(BINARY).parent().unwrap().display();
    let path = format!("{folder}:{}", std::env::var("PATH").unwrap());
    let mut shell = Command::new("sh");
    shell
        .args(["-c", line])
        .env("PATH", path)
        .env_remove("SSH_CONNECTION")
        .envs(environment.iter().copied());
    let output = shell.stdin(Stdio::null()).output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Output {
        status: output.status.code().unwrap_or(128),
        stdout: text(&output.stdout),
        stderr: text(&output.stderr),
    }
}

/// What `dcb`, `ethtool`, `ip` and configfs say of a port.
pub fn driver_view(Port { netdev, rdma, .. }: &Port) -> String {
    format!(
        "dcb app show dev {netdev}; dcb pfc show dev {netdev}; dcb ets show dev {netdev}; dcb dcbx show dev {netdev}
        ethtool -a {netdev}; cat /sys/class/net/{netdev}/mtu; cd /sys/kernel/config/rdma_cm; ls
        mkdir {rdma} && cat {rdma}/ports/1/default_roce_* && rmdir {rdma}\n"
    )
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}

#[track_caller]
pub fn wait_until(what: &str, condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(
            start.elapsed() < Duration::from_secs(300),
            "gave up waiting until {what}"
        );
        std::thread::sleep(Duration::from_millis(50));
    }
}
