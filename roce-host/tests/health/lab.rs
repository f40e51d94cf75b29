//! Addresses, a missing card and a hung one, on the real driver.

use roce_host::health::Code::{self, *};
use roce_host::health::Health;
use roce_host::health::Severity::{self, *};
use roce_lab::{Lab, Options};

#[track_caller]
fn finds(lab: &Lab, environment: &str, expected: &[(&str, Code, Severity)]) -> Health {
    let output = lab.run(&format!(
        "{environment} roce-host health --json --deadline 5m"
    ));
    let health: Health =
        serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let found = health
        .findings
        .iter()
        .map(|it| (&*it.device, it.code, it.severity));
    assert_eq!(Vec::from_iter(found), expected, "{:#?}", health.findings);
    assert_eq!(output.status == 1, expected.iter().any(|it| it.2 == Fault));
    health
}

/// The kernel fills the GID table a moment after an address comes or goes.
fn settle(lab: &Lab, line: &str) {
    lab.ok(&format!("{line} && sleep 2"));
}

fn gids(lab: &Lab) {
    finds(lab, "", &[("eth0", NoGid, Fault), ("eth1", NoGid, Fault)]);
    settle(
        lab,
        "ip address add 10.1.0.1/24 dev eth0 && ip address add 10.2.0.1/24 dev eth1",
    );
    lab.ok("roce-host apply lossless");
    finds(lab, "", &[]);
    finds(lab, "NCCL_IB_GID_INDEX=3", &[]);
    for index in [1, 2, 9] {
        let wrong = [("eth0", WrongGid, Fault), ("eth1", WrongGid, Fault)];
        finds(lab, &format!("UCX_IB_GID_INDEX={index}"), &wrong);
    }
    settle(
        lab,
        "modprobe 8021q && ip link add link eth1 name v up type vlan id 7 && ip address add 10.3.0.1/24 dev v",
    );
    finds(lab, "", &[("eth1", SeveralGids, Warning)]);
    settle(lab, "ip link delete v");
}

fn a_shared_subnet(lab: &Lab) {
    settle(
        lab,
        "ip address flush eth1 scope global && ip address add 10.1.0.2/24 dev eth1",
    );
    let health = finds(lab, "", &[("eth1", SharedSubnet, Warning)]);
    let (_, commands) = health.findings[0].fix.split_last().unwrap();
    lab.ok(&commands[0]);
    lab.ok("sysctl net.ipv4.conf.all.rp_filter=1");
    finds(lab, "", &[("eth1", SharedSubnet, Fault)]);
    commands[1..]
        .iter()
        .for_each(|command| drop(lab.ok(command)));
    finds(lab, "", &[]);
}

fn a_capture_gives_the_same_verdict(lab: &Lab) {
    for caller in ["", "setpriv --reuid user --regid user --clear-groups"] {
        let run = |line: &str| {
            lab.run(&format!(
                "cd /tmp && NCCL_IB_GID_INDEX=2 {caller} roce-host {line}"
            ))
        };
        let captured = run("capture --no-lldp --for 1ms --keep-identities -o - >/tmp/node.json");
        assert!(
            captured.status == 0 && !captured.stderr.contains("withheld"),
            "{captured:?}"
        );
        let [live, replayed] =
            ["", "--replay node.json"].map(|how| run(&format!("{how} health --deadline 5m")));
        assert_eq!(
            (live.status, &live.stdout),
            (1, &replayed.stdout),
            "{replayed:?}"
        );
    }
}

fn a_hung_card(lab: &Lab) {
    lab.card(1, |card| card.inject(roce_sim::Fault::Hang));
    // The pipe ends only if nothing that is stuck holds it open. The driver would wait for a minute.
    let line = "roce-host health --brief --deadline 15s 2>&1 | cat";
    let output = lab.run_within(line, std::time::Duration::from_secs(45));
    assert!(output.stdout.starts_with("eth1: no-answer: "), "{output:?}");
    lab.card(1, |card| card.clear_faults());
    finds(lab, "", &[]);
}

fn a_card_without_its_driver(lab: &Lab) {
    lab.ok("echo 0000:02:00.0 >/sys/bus/pci/drivers/mlx5_core/unbind");
    finds(lab, "", &[("eth1", PortMissing, Fault)]);
    assert_eq!(lab.run("roce-host diff lossless").status, 1);
    finds(
        lab,
        "ROCE_HOST_STATE_DIR=/var/lib/none",
        &[("0000:02:00.0", PortMissing, Fault)],
    );
}

#[test]
#[ignore = "boots QEMU"]
fn on_the_real_driver() {
    let lab = Lab::boot(Options {
        nics: 2,
        ..Options::default()
    })
    .unwrap();
    lab.copy(env!("CARGO_BIN_EXE_roce-host"), "/usr/local/bin/roce-host")
        .unwrap();
    gids(&lab);
    a_shared_subnet(&lab);
    a_capture_gives_the_same_verdict(&lab);
    a_hung_card(&lab);
    a_card_without_its_driver(&lab);
}
