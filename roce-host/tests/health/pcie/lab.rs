//! The real kernel's view of the emulated card, with `lspci` as the witness.

use roce_host::health::{Code, Health, PcieLink, Severity};
use roce_lab::{Lab, Options, quote};

const ROOT: &str = "roce-host health --json --deadline 5m";
const USER: &str =
    "setpriv --reuid user --regid user --clear-groups roce-host health --json --deadline 5m";

/// The first card's PCIe findings, and all that was said.
fn examine(lab: &Lab, line: &str) -> (Vec<(Code, Severity)>, Health) {
    let output = lab.run(line);
    let health: Health =
        serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let ours = (health.findings.iter())
        .filter(|it| (Code::PcieDegraded..=Code::NoGpuRoute).contains(&it.code));
    let found: Vec<_> = ours.map(|it| (it.code, it.severity)).collect();
    if found.iter().any(|it| it.1 == Severity::Fault) {
        assert_eq!(output.status, 1);
    }
    (found, health)
}

/// Runs a line with the two signs of a hypervisor covered up.
fn as_on_bare_metal(root_port: &str, line: &str) -> String {
    let script = format!(
        "echo 0x8086 >/tmp/vendor && mount --bind /tmp/vendor /sys/bus/pci/devices/{root_port}/vendor &&
         sed s/,009F// /sys/devices/system/cpu/modalias >/tmp/cpu &&
         mount --bind /tmp/cpu /sys/devices/system/cpu/modalias && {line}"
    );
    format!("unshare --mount sh -c {}", quote(&script))
}

#[track_caller]
fn assert_shown(lspci: &str, register: &str, link: PcieLink) {
    let line = lspci.lines().find(|line| line.contains(register)).unwrap();
    let line = line.replace(" (downgraded)", "") + ",";
    let speed = ["2.5", "5", "8", "16", "32", "64"][usize::from(link.generation) - 1];
    let ours = format!("Speed {speed}GT/s, Width x{},", link.width);
    assert!(line.contains(&ours), "{ours} is not in {line}");
}

#[test]
#[ignore = "boots the lab"]
fn a_narrow_link_is_found_and_equals_what_lspci_shows() {
    let lab = Lab::boot(Options {
        pcie_slot: Some("3x16".parse().unwrap()),
        pcie_link: Some("2x4".parse().unwrap()),
        ..Options::default()
    })
    .unwrap();
    lab.copy(env!("CARGO_BIN_EXE_roce-host"), "/usr/local/bin/roce-host")
        .unwrap();
    lab.ok("ip address add 10.0.0.1/24 dev eth0 && setpci -s 01:00.0 CAP_EXP+8.w=5000:7000");
    let root_port = lab.ok("basename $(realpath /sys/bus/pci/devices/0000:01:00.0/..)");
    let root_port = root_port.trim();
    let [card, bridge] = ["01:00.0", root_port].map(|it| lab.ok(&format!("lspci -vv -s {it}")));
    let degraded = |severity| vec![(Code::PcieDegraded, severity)];

    for line in [ROOT, USER] {
        for (line, is_bare) in [
            (line.into(), false),
            (as_on_bare_metal(root_port, line), true),
        ] {
            let (found, health) = examine(&lab, &line);
            assert_eq!(found, degraded(Severity::Fault), "{line}");
            let (facts, function) = (&health.ports[0].pcie, &health.ports[0].pcie.functions[0]);
            assert_eq!(facts.summary(), "Gen2 x4");
            let [hop] = &function.links[..] else {
                panic!("{facts:?}")
            };
            assert_shown(&card, "LnkSta:", hop.current);
            assert_shown(&card, "LnkCap:", hop.device_max);
            assert_eq!(hop.bridge.as_deref(), is_bare.then_some(root_port));
            if is_bare {
                assert_shown(&bridge, "LnkSta:", hop.current);
                assert_shown(&bridge, "LnkCap:", hop.bridge_max.unwrap());
            }
            let control = function.max_read_request.zip(function.relaxed_ordering);
            assert_eq!(control, (!line.contains(USER)).then_some((4096, true)));
        }
    }
    assert!(
        card.contains("MaxReadReq 4096 bytes") && card.contains("RlxdOrd+"),
        "{card}"
    );
    let kernel = lab.ok("dmesg | grep 'available PCIe bandwidth'");
    let ours = examine(&lab, ROOT).1.ports[0].pcie.bandwidth_mbps.unwrap();
    assert!(
        kernel.contains(&format!(
            " {}.{:03} Gb/s available",
            ours / 1000,
            ours % 1000
        )),
        "{kernel}"
    );

    for (link, in_a_guest, on_bare_metal) in [
        (
            "3x8",
            degraded(Severity::Warning),
            degraded(Severity::Fault),
        ),
        ("3x16", vec![], vec![]),
    ] {
        lab.set_pcie_link(0, link.parse().unwrap());
        assert_eq!(examine(&lab, ROOT).0, in_a_guest);
        assert_eq!(
            examine(&lab, &as_on_bare_metal(root_port, ROOT)).0,
            on_bare_metal
        );
    }
}
