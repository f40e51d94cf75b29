//! Finding each host port's switch port.

use roce_host::check::{self, Report, Verdict};

use crate::{Bench, LOSSLESS, SONIC, faults, lldp, ports, switches};

fn other_ends(report: &Report) -> Vec<&str> {
    report
        .ports
        .iter()
        .map(|port| port.other_end.as_deref().unwrap_or("?"))
        .collect()
}

#[test]
fn by_the_neighbour_table_by_lldp_or_by_name() {
    let report = Bench::new("hostname=gpu01", "").check(&[SONIC], &Default::default());
    assert_eq!(other_ends(&report), ["tor1 Ethernet8", "tor1 Ethernet0"]);

    let bench = Bench::new("inbox", "");
    let report = bench.check(
        &[SONIC, &lldp("ens2np0", "tor1.example.org", "etp2", &[])],
        &Default::default(),
    );
    assert_eq!(other_ends(&report), ["?", "tor1 Ethernet8"]);
    assert_eq!(report.ports[0].verdict, Verdict::Unknown);

    let report = bench.check(&[SONIC], &ports("mlx5_1=tor1:etp2 Ethernet0"));
    assert_eq!(other_ends(&report), ["tor1 Ethernet0", "tor1 Ethernet8"]);
}

#[test]
fn lldp_naming_another_switch_or_port_is_an_error() {
    let bench = Bench::new("cards=1", LOSSLESS);
    for (switch, port, options) in [
        ("tor2", "etp1", Default::default()),
        ("tor1", "etp9", Default::default()),
        ("tor1", "etp2", ports("etp1")),
        ("tor2", "etp1", ports("etp1")),
    ] {
        assert_eq!(
            faults(&bench.check(&[SONIC, &lldp("ens1np0", switch, port, &[])], &options)),
            ["wrong-port"],
            "{switch} {port}"
        );
    }
}

#[test]
fn a_port_that_is_missing_or_ambiguous_is_refused() {
    let snapshot = Bench::new("inbox", "").snapshot();
    for (options, message) in [
        (ports("Ethernet4"), "Ethernet4 is not in the input"),
        (Default::default(), "choose with --port"),
        (ports("eth9=etp1"), "the ports covered are ens1np0, ens2np0"),
        (ports("etp1 etp2"), "as DEVICE=PORT"),
    ] {
        let error = check::against_switch(&snapshot, &switches(&[SONIC]), &options)
            .unwrap_err()
            .to_string();
        assert!(error.contains(message), "{error}");
    }
}
