//! The .deb as shipped, under real systemd, udev, D-Bus and polkit, on the real driver.

mod boots;
mod history;
mod package;

use std::time::Duration;

use roce_lab::{Lab, Options};

const MANAGER: &str = "org.rocehost.Agent1 /org/rocehost/Agent1 org.rocehost.Agent1.Manager";
/// An RDMA device is ready once udev has named it.
const RENAMED: &str = "move .*infiniband";

#[track_caller]
fn until(lab: &Lab, condition: &str) {
    let line = format!("until {condition}; do sleep 0.5; done");
    let waited = lab.run_within(&line, Duration::from_secs(180));
    assert!(waited.status == 0, "never: {condition}\n{}", log(lab));
}

fn log(lab: &Lab) -> String {
    lab.ok("journalctl -b -o short-monotonic -u roce-agent -u roce-host")
}

/// A guest under systemd that has the package in /root.
fn guest(nics: u8) -> Lab {
    let package = std::env::var("ROCE_HOST_DEB").expect("the output of packaging/deb");
    let options = Options {
        nics,
        systemd: true,
        ..Options::default()
    };
    let lab = Lab::boot(options).unwrap();
    lab.copy(package, "/root/roce-host.deb").unwrap();
    lab
}

/// When the journal's last line with this text was written, in seconds since boot.
#[track_caller]
fn logged_at(lab: &Lab, text: &str) -> f64 {
    let line = format!("journalctl -b -o short-monotonic | grep -F '{text}' | tail -1");
    stamp(&lab.ok(&line))
}

#[track_caller]
fn stamp(line: &str) -> f64 {
    let seconds = line.split(['[', ']']).nth(1).expect("a line with a time");
    seconds.trim().parse().unwrap()
}

/// Has the agent make good what `action` resets, and prints how long that took from the last
/// uevent of the kernel's that matches the pattern `ready`.
fn time_the_agent(lab: &Lab, what: &str, ready: &str, action: impl FnOnce()) {
    lab.ok("stdbuf -oL udevadm monitor -k -s infiniband -s module >/root/uevents & echo $! >/root/monitor");
    until(lab, "grep -q KERNEL /root/uevents");
    action();
    // Polling would take the guest's one processor from the agent.
    std::thread::sleep(Duration::from_secs(5));
    until(lab, "roce-host diff >/dev/null");
    until(
        lab,
        &format!("busctl get-property {MANAGER} SavedState | grep -q matches"),
    );
    let events = lab.ok("kill $(cat /root/monitor) && cat /root/uevents && rm /root/uevents >&2");
    let ready = stamp(&lab.ok(&format!("echo '{events}' | grep -E '{ready}' | tail -1")));
    let taken = logged_at(lab, "reapply) is in force") - ready;
    assert!(taken > 0.0, "{events}{}", log(lab));
    println!("{what}: the settings were in force {taken:.2} s after the device was ready");
}
