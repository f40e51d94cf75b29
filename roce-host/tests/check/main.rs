//! `switch`, `check` and `apply --from-switch`, on simulated hosts.

mod cli;
mod derive;
mod mismatches;
mod output;
mod pairing;

use roce_host::check::{self, Finding, Level, Reader, Report, Switches};
use roce_host::{Host, Options, Profile, Selection};
use tempfile::TempDir;

/// A host that fits a Cumulus switch in lossless mode.
const LOSSLESS: &str = "trust=dscp dscp=26 priority=auto pfc=3 mtu=9000";

struct Bench {
    directory: TempDir,
    host: Host,
}

impl Bench {
    /// A host of a simulator's layout, with blank-separated `KEY=VALUE` settings.
    fn new(layout: &str, settings: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        roce_sim::Host::create(directory.path(), &layout.parse().unwrap()).unwrap();
        let bench = Self {
            host: Host::simulated(&directory).unwrap(),
            directory,
        };
        if !settings.is_empty() {
            bench.apply(
                &settings
                    .split(' ')
                    .try_fold(Profile::new(), Profile::assign)
                    .unwrap(),
            );
        }
        bench
    }

    fn apply(&self, profile: &Profile) {
        self.host
            .apply(profile, &Selection::all(), &Options::default())
            .unwrap();
    }

    fn snapshot(&self) -> roce_host::Snapshot {
        self.host.snapshot(&Selection::all()).unwrap()
    }

    fn check(&self, inputs: &[&str], options: &check::Options) -> Report {
        check::against_switch(&self.snapshot(), &switches(inputs), options).unwrap()
    }

    /// Runs the command with blank-separated arguments: its status, and all that it printed.
    fn run(&self, arguments: &str, stdin: &str) -> (i32, String) {
        let command = snapbox::cmd::Command::new(env!("CARGO_BIN_EXE_roce-host"));
        let command = command
            .env("ROCE_HOST_SIM", self.directory.path())
            .current_dir(self.directory.path());
        let output = command
            .args(arguments.split(' '))
            .stdin(stdin)
            .output()
            .unwrap();
        (
            output.status.code().unwrap(),
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        )
    }
}

fn switches(inputs: &[&str]) -> Switches {
    let mut reader = Reader::default();
    inputs
        .iter()
        .for_each(|input| reader.add("input", input.as_bytes()).unwrap());
    reader.finish().unwrap()
}

fn ports(choices: &str) -> check::Options {
    check::Options {
        ports: choices
            .split(' ')
            .map(|choice| choice.parse().unwrap())
            .collect(),
        ..Default::default()
    }
}

fn findings(report: &Report) -> impl Iterator<Item = &Finding> {
    report.ports.iter().flat_map(|port| &port.findings)
}

/// The codes of the errors and warnings.
fn faults(report: &Report) -> Vec<&'static str> {
    findings(report)
        .filter(|finding| finding.level != Level::Note)
        .map(|finding| finding.code)
        .collect()
}

/// What lldpctl prints of a neighbour with these DCBX TLVs, each a subtype and its bytes.
fn lldp(interface: &str, switch: &str, port: &str, tlvs: &[(u8, &str)]) -> String {
    let tlv = |(subtype, bytes): &(u8, &str)| {
        format!(
            "TLV: OUI: 00,80,C2, SubType: {subtype}, Len: {} {bytes}\n",
            bytes.split(',').count()
        )
    };
    let tlvs: String = tlvs.iter().map(tlv).collect();
    format!("Interface: {interface}, via: LLDP\nSysName: {switch}\nPortID: ifname {port}\n{tlvs}")
}

/// SONiC's stock QoS, in short.
const SONIC: &str = r#"{
  "DEVICE_METADATA": {"localhost": {"hostname": "tor1"}},
  "TACPLUS": {"global": {"passkey": "hunter2"}},
  "PORT": {"Ethernet0": {"alias": "etp1", "mtu": "9100"}, "Ethernet8": {"alias": "etp2", "mtu": "1500"}},
  "PORT_QOS_MAP": {"Ethernet0,Ethernet8": {"pfc_enable": "3,4", "dscp_to_tc_map": "AZURE"}},
  "DSCP_TO_TC_MAP": {"AZURE": {"0": "1", "3": "3", "4": "4", "26": "1", "48": "6"}},
  "QUEUE": {"Ethernet0,Ethernet8|3-4": {"wred_profile": "MARK"}},
  "WRED_PROFILE": {"MARK": {"ecn": "ecn_all"}},
  "DEVICE_NEIGHBOR": {"Ethernet8": {"name": "gpu01", "port": "ens1np0"}, "Ethernet0": {"name": "gpu01", "port": "ens2np0"}}
}"#;
