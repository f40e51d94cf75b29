//! The examples for schedulers, run as those run them, against simulated hosts.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;

const PROGRAM: &str = env!("CARGO_BIN_EXE_roce-host");
const PROLOG: &str = "slurm-prolog.sh";
const HEALTH_CHECK: &str = "slurm-health-check.sh";

/// The condition of the first card that gives each verdict.
const FIT: &str = "healthy";
const WARNING: &str = "link=4x8";
const FAULT: &str = "link=2x4";
const UNKNOWN: &str = "silent";

const FAULT_LINE: &str = "ens1np0: pcie-degraded: Gen2 x4 instead of Gen4 x16: 16 Gb/s";
const DRAIN: &str = "update|NodeName=n1|State=DRAIN|Reason=roce-host: ";

/// Shows the file `node` beside it, and writes any other call to `calls`.
const SCONTROL: &str = r#"#!/bin/sh
[ "$*" = "show node n1" ] && exec cat "${0%/*}/node"
IFS='|'
echo "$*" >>"${0%/*}/calls"
"#;

fn example(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../examples/health")
        .join(name)
}

struct Node(tempfile::TempDir);

impl Node {
    fn new(condition: &str) -> Self {
        let node = Self(tempfile::tempdir().unwrap());
        let sim = roce_sim::Host::open(&node.path("sim")).unwrap();
        sim.set_pcie("0000:17:00.0", condition.parse().unwrap())
            .unwrap();
        symlink(PROGRAM, node.path("roce-host")).unwrap();
        node.install("scontrol", SCONTROL);
        node.in_state("IDLE", None)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Another process writes it, as a file that a test's thread holds open cannot be run.
    fn install(&self, name: &str, script: &str) {
        let (source, path) = (self.path("source"), self.path(name));
        fs::write(&source, script).unwrap();
        fs::set_permissions(&source, PermissionsExt::from_mode(0o755)).unwrap();
        let mut copy = Command::new("cp");
        copy.arg("--remove-destination").args([source, path]);
        assert!(copy.status().unwrap().success());
    }

    /// As Slurm 22.05 shows it.
    fn in_state(self, state: &str, reason: Option<&str>) -> Self {
        let mut text = format!("NodeName=n1 Arch=x86_64\n   State={state} ThreadsPerCore=1\n");
        text.extend(reason.map(|it| format!("   Reason={it} [root@2027-01-04T03:00:00]\n")));
        fs::write(self.path("node"), text).unwrap();
        self
    }

    /// With no `PATH`.
    fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().env("ROCE_HOST_SIM", self.path("sim"));
        command
    }

    /// A script's exit status, and the changes that it asked of Slurm.
    fn slurm(&self, script: &str, variables: &[(&str, &str)]) -> (i32, String) {
        let mut command = self.command(example(script));
        command.env(
            "ROCE_PATH",
            format!("{}:/usr/bin:/bin", self.0.path().display()),
        );
        command
            .env("SLURMD_NODENAME", "n1")
            .envs(variables.iter().copied());
        fs::write(self.path("calls"), "").unwrap();
        let (status, _) = outcome(command.output().unwrap());
        (status, fs::read_to_string(self.path("calls")).unwrap())
    }

    /// The check's status, and the message that it died with. NHC's `die` evaluates it like this.
    fn nhc(&self, line: &str) -> (i32, String) {
        let script = format!(r#"die() {{ shift; eval printf %s "'$*'"; }}; . "$0"; {line}"#);
        let mut bash = self.command("/bin/bash");
        bash.env("PATH", self.0.path()).args(["-c", &script]);
        outcome(bash.arg(example("roce_host.nhc")).output().unwrap())
    }
}

fn outcome(output: Output) -> (i32, String) {
    let text = String::from_utf8(output.stdout).unwrap();
    (output.status.code().unwrap(), text)
}

fn nothing() -> (i32, String) {
    (0, String::new())
}

#[track_caller]
fn assert_begins((status, text): (i32, String), expected_status: i32, start: &str) {
    assert_eq!(
        (status, text.lines().count()),
        (expected_status, 1),
        "{text}"
    );
    assert!(text.starts_with(start), "{text}");
}

#[test]
fn slurm_leaves_a_fit_node_alone() {
    for script in [PROLOG, HEALTH_CHECK] {
        for condition in [FIT, WARNING] {
            assert_eq!(Node::new(condition).slurm(script, &[]), nothing());
        }
    }
}

#[test]
fn slurm_drains_a_faulty_node_with_the_reason() {
    for (script, status) in [(PROLOG, 1), (HEALTH_CHECK, 0)] {
        let node = Node::new(FAULT).in_state("MIXED", None);
        let asked = node.slurm(script, &[("ROCE_UNKNOWN", "ignore")]);
        assert_begins(asked, status, &format!("{DRAIN}{FAULT_LINE}"));
    }
}

#[test]
fn slurm_drains_a_node_of_unknown_health_unless_told_not_to() {
    for (script, status) in [(PROLOG, 1), (HEALTH_CHECK, 0)] {
        let node = Node::new(UNKNOWN);
        assert_begins(
            node.slurm(script, &[]),
            status,
            &format!("{DRAIN}ens1np0: unreadable: "),
        );
        let node = node.in_state("IDLE+DRAIN", Some("roce-host: earlier"));
        assert_eq!(node.slurm(script, &[("ROCE_UNKNOWN", "ignore")]), nothing());

        let node = node.in_state("IDLE", None);
        node.install("roce-host", "#!/bin/sh\nexit 127");
        assert_begins(
            node.slurm(script, &[]),
            status,
            &format!("{DRAIN}no verdict, exit status 127"),
        );
    }
}

#[test]
fn the_health_check_undrains_its_own_node_and_updates_only_a_new_reason() {
    let node = Node::new(FIT).in_state("IDLE+DRAIN", Some("roce-host: earlier"));
    assert_begins(
        node.slurm(HEALTH_CHECK, &[]),
        0,
        "update|NodeName=n1|State=UNDRAIN",
    );

    let node = Node::new(FAULT).in_state("IDLE+DRAIN", Some("roce-host: earlier"));
    let (_, call) = node.slurm(HEALTH_CHECK, &[]);
    let (_, reason) = call.trim_end().split_once("Reason=").unwrap();
    assert!(reason.contains(FAULT_LINE));
    let node = node.in_state("IDLE+DRAIN", Some(reason));
    assert_eq!(node.slurm(HEALTH_CHECK, &[]), nothing());
}

#[test]
fn a_node_that_another_took_out_of_service_is_never_changed() {
    for state in ["IDLE+DRAIN", "DOWN+NOT_RESPONDING", "MIXED+FAIL"] {
        for (condition, status) in [(FIT, 0), (FAULT, 1)] {
            let node = Node::new(condition).in_state(state, Some("NHC: roce-host: a new cable"));
            assert_eq!(node.slurm(HEALTH_CHECK, &[]), nothing());
            assert_eq!(node.slurm(PROLOG, &[]), (status, String::new()));
        }
    }
}

#[test]
fn nothing_is_changed_while_the_controller_does_not_answer() {
    let node = Node::new(FAULT);
    fs::remove_file(node.path("node")).unwrap();
    for script in [PROLOG, HEALTH_CHECK] {
        assert_eq!(node.slurm(script, &[]), (1, String::new()));
    }
}

#[test]
fn nhc_dies_with_the_reason() {
    const CHECK: &str = "check_roce_host";
    assert_eq!(Node::new(FIT).nhc(CHECK), nothing());
    assert_begins(
        Node::new(FAULT).nhc(CHECK),
        1,
        &format!("roce-host: {FAULT_LINE}"),
    );
    let node = Node::new(WARNING);
    assert_eq!(node.nhc(CHECK), nothing());
    assert_begins(
        node.nhc("check_roce_host --strict"),
        1,
        "roce-host: ens1np0: pcie-degraded",
    );
    let node = Node::new(UNKNOWN);
    assert_begins(node.nhc(CHECK), 1, "roce-host: ens1np0: unreadable: ");
    assert_eq!(node.nhc("ROCE_UNKNOWN=ignore check_roce_host"), nothing());
}

#[test]
fn a_verdict_stays_text_in_nhc() {
    let node = Node::new(FIT);
    node.install(
        "roce-host",
        "#!/bin/sh\necho \"the card's \\$HOME\"; exit 1",
    );
    assert_eq!(
        node.nhc("check_roce_host"),
        (1, "roce-host: the cards $HOME".into())
    );
}

#[test]
fn node_problem_detector_gets_a_status_and_a_whole_message() {
    let text = fs::read_to_string(example("node-problem-detector.json")).unwrap();
    let config: Value = serde_json::from_str(&text).unwrap();
    let rule = &config["rules"][0];
    // The detector refuses a permanent rule whose condition has no default.
    assert_eq!(rule["condition"], config["conditions"][0]["type"]);
    let longest = config["pluginConfig"]["max_output_length"]
        .as_u64()
        .unwrap();
    let program = Path::new(rule["path"].as_str().unwrap())
        .file_name()
        .unwrap();
    let arguments: Vec<String> = serde_json::from_value(rule["args"].clone()).unwrap();
    for (condition, status, start) in [
        (FIT, 0, "fit: "),
        (FAULT, 1, FAULT_LINE),
        (UNKNOWN, 2, "ens1np0: unreadable: "),
    ] {
        let node = Node::new(condition);
        let mut command = node.command(node.0.path().join(program));
        let mut output = command.args(&arguments).output().unwrap();
        output.stdout.truncate(longest as usize);
        assert_begins(outcome(output), status, start);
    }
}
