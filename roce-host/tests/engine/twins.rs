//! One physical port behind two PCI functions.

use roce_host::{Caller, Goal, Scope, Selection, Snapshot};

use crate::bench::{Bench, assert_has, notes, options};
use crate::tools::{Port, Tool};

const SPARK: &str = "cards=1,dual-port,twins,model=cx7,link-ms=20";
const CHANGE: &str = "lossless mtu=9000 cable_length=30 dscp_map.10=3 ets.classes=0,0,0,3,0,0,6,0 \
    buffer.sizes=65536,262144,0,0,0,0,0,0 buffer.map=0,0,0,1,0,0,0,0";

fn twin(bench: &Bench) -> Port {
    let port = &bench.host.topology().unwrap().ports[0];
    Port {
        netdev: port.twins[0].name.clone(),
        rdma: port.twins[1].name.clone(),
        pci: port.twins[0].pci.clone(),
    }
}

#[track_caller]
fn assert_twins_alike(bench: &Bench) {
    let inspection = bench.host.inspect(&Selection::all(), false).unwrap();
    assert_eq!(inspection.warnings(), []);
    let drivers = bench.everything().settings.drivers.into_values();
    let drivers = Vec::from_iter(drivers.map(|it| (it.dcbx, it.apps, it.tsa)));
    assert_eq!(drivers[..2], drivers[2..]);
}

#[test]
fn four_functions_are_two_ports_under_any_of_their_names() {
    let bench = Bench::new(SPARK);
    let topology = bench.host.topology().unwrap();
    let names =
        |port: &roce_host::Device| Vec::from_iter(port.functions().map(|it| it.name.clone()));
    assert_eq!(
        Vec::from_iter(topology.ports.iter().map(names)),
        [["ens1f0np0", "enP2s1f0np0"], ["ens1f1np1", "enP2s1f1np1"]]
    );
    let snapshot = bench.host.snapshot(&Selection::all()).unwrap();
    let snapshot = Snapshot::parse(&snapshot.to_json(), "spark.json").unwrap();
    assert_eq!(snapshot.ports().count(), 2);
    let Port { netdev, rdma, pci } = twin(&bench);
    for name in [netdev, rdma, pci] {
        assert_eq!(topology.named(&name).unwrap(), [&topology.ports[0]]);
        assert_eq!(snapshot.port(&name).unwrap().name(), "ens1f0np0");
    }
    let counters = bench.host.counters(&Selection::all()).unwrap().devices;
    assert_eq!(
        counters
            .iter()
            .filter(|it| it.device.scope == Scope::Port)
            .count(),
        2
    );
    assert_eq!(
        Bench::new("cards=4,dual-port")
            .host
            .topology()
            .unwrap()
            .ports
            .len(),
        8
    );
}

#[test]
fn both_drivers_get_the_settings_for_one_drop_and_lose_them_again() {
    for host in ["inbox", "ofed", "quirk=first-host-rules"] {
        let bench = Bench::new(&format!("{SPARK},{host}"));
        let before = bench.everything();
        let plan = bench.try_apply(CHANGE, &["enP2s1f0np0"]).unwrap().plan;
        assert!(
            plan.steps.iter().all(|step| step.device != "enP2s1f0np0"),
            "{host}"
        );
        assert_eq!(bench.link_drops(), [1, 0]);
        assert_twins_alike(&bench);
        let after = bench.everything();
        assert_eq!(bench.marking("tos"), [106u32, 0, 106, 0].map(Into::into));
        bench.rolls_back_to(&before);

        bench.try_apply(CHANGE, &["ens1f0np0"]).unwrap();
        bench.reboot();
        assert_eq!(bench.everything(), after, "{host}");
        assert_eq!(bench.drift().steps, []);
        bench.restore_original();
        assert_eq!(bench.everything().settings, before.settings, "{host}");
    }
}

#[test]
fn a_connection_through_the_twin_spares_the_port() {
    let mut bench = Bench::new(SPARK);
    let gids = bench
        .host
        .inspect(&Selection::all(), false)
        .unwrap()
        .ports
        .remove(0)
        .gids;
    let std::net::IpAddr::V4(first) = gids[0].address else {
        panic!("{gids:?}")
    };
    // The twin is two subnets on.
    let [a, b, subnet, host] = first.octets();
    let (peer, local) = (
        [a, b, subnet + 2, 1].into(),
        [a, b, subnet + 2, host].into(),
    );
    bench.host = bench.host.with_caller(Some(Caller { peer, local }));
    assert_has(
        notes(&bench.apply("lossless")),
        "ens1f0np0: left out because it carries your SSH",
    );
    assert_eq!(bench.link_drops(), [0, 1]);
    assert_eq!(bench.marking("tos"), [0u32, 106, 0, 106].map(Into::into));
    bench.host = bench.host.with_caller(None);
    assert_eq!(bench.drops_at_boot(), [0, 1]);
}

#[test]
fn a_section_that_names_the_twin_is_the_port_s() {
    let bench = Bench::new(SPARK);
    let toml = "pfc = [3]\n[[port]]\nname = \"enP2s1f1np1\"\npfc = [4]";
    assert_eq!(notes(&bench.apply_file("site.toml", toml)), "");
    assert_eq!(bench.values("pfc"), ["3", "4"]);
}

#[test]
fn an_edit_of_the_twin_alone_is_seen_and_mended() {
    let bench = Bench::new(SPARK);
    bench.apply(CHANGE);
    let (applied, snapshot) = (
        bench.everything(),
        bench.host.snapshot(&Selection::all()).unwrap(),
    );
    // The twin's MTU reaches the card too.
    for (tool, steps) in [(Tool::Mtu(1500), 2), (Tool::CmTos(0), 1)] {
        tool.on_sim(&bench.sim, &twin(&bench));
        let warnings = bench
            .host
            .inspect(&Selection::all(), false)
            .unwrap()
            .warnings();
        assert_has(&warnings[0], "it differs from enP2s1f0np0, its twin");
        for goal in [Goal::Saved, Goal::Snapshot(&snapshot)] {
            assert_eq!(
                bench
                    .host
                    .diff(goal, &Selection::all())
                    .unwrap()
                    .steps
                    .len(),
                steps
            );
        }
        bench.host.reapply(&options()).unwrap();
        assert_eq!(bench.everything(), applied);
    }
}

#[test]
fn the_larger_mtu_of_the_two_decides_the_headroom() {
    let bench = Bench::new("cards=1,twins");
    Tool::Mtu(9000).on_sim(&bench.sim, &twin(&bench));
    bench.apply("pfc=3 buffer.sizes=65536,262144,0,0,0,0,0,0 buffer.map=0,0,0,1,0,0,0,0");
    let read = bench
        .sim
        .with_card("0000:17:00.0", |card, _| card.buffers(0).buffers[1]);
    let buffer = read.unwrap();
    assert_eq!(
        buffer.size - buffer.xoff,
        roce_host::settings::headroom(100_000, 7, 9000).div_ceil(128)
    );
}

#[test]
fn a_twin_that_comes_up_first_is_known_for_its_port() {
    let bench = Bench::new("cards=2,twins");
    bench.try_apply("lossless", &["ens1np0"]).unwrap();
    bench.sim.remove_card("0000:17:00.0").unwrap();
    let outcome = bench.reboot();
    assert!(
        outcome
            .plan
            .steps
            .iter()
            .any(|step| step.device == "enP2s1np0" && step.key == "pfc")
    );
    bench.sim.return_card("0000:17:00.0").unwrap();
    bench.host.reapply(&options()).unwrap();
    assert_eq!(bench.values("pfc"), ["3", "none"]);
    let drift = bench.drift();
    assert_eq!((drift.steps, drift.notes), (vec![], vec![]));
}

#[test]
fn a_second_uplink_is_not_given_a_representor_s_rdma_port() {
    let topology = Bench::new("cards=1,multiport-eswitch,vfs=2")
        .host
        .topology()
        .unwrap();
    let rdma = topology.rdma_of(&topology.ports[1]).unwrap();
    assert_eq!((rdma.rdma_port, rdma.ports.len()), (Some(1), 2));
}

#[test]
fn a_rollback_after_a_reboot_reaches_the_twins() {
    let bench = Bench::new(SPARK);
    let before = bench.everything();
    bench.apply(CHANGE);
    bench.reboot();
    bench.rolls_back_to(&before);
}

#[test]
fn original_has_a_twin_as_it_was_before_its_card_s_other_port_reached_it() {
    let bench = Bench::new(&format!("{SPARK},quirk=accl-per-card"));
    let before = bench.everything();
    bench
        .try_apply("accl.tx_window=on", &["ens1f0np0"])
        .unwrap();
    bench.try_apply("mtu=9000", &["ens1f1np1"]).unwrap();
    bench.restore_original();
    assert_eq!(bench.everything(), before);
}

#[test]
fn the_port_s_own_mtu_is_checked_and_put_back() {
    let bench = Bench::new(SPARK);
    bench.tool(0, Tool::Mtu(9000));
    let before = bench.everything();
    for mtu in [4200, 9000] {
        bench.apply(&format!("mtu={mtu}"));
        bench.rolls_back_to(&before);
    }
    bench.apply("mtu=9000");
    let lower =
        |card: &mut roce_sim::firmware::Card, port: usize| card.ports[port].settings.mtu = 1522;
    bench.sim.with_card(&bench.port(0).pci, lower).unwrap();
    assert_has(&bench.drift().steps[0].old, "the card has another MTU");
    bench.host.reapply(&options()).unwrap();
    assert_eq!(bench.drift().steps, []);
}
