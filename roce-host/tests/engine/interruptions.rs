//! Writes for which the driver turns the carrier off and replaces its queues.

use roce_host::{Plan, Selection};
use roce_sim::{Fault, Mqprio};

use crate::bench::{Bench, assert_has, notes, options, profile};
use crate::sabotage::{Fate, sabotaged};

fn interruptions(sim: &roce_sim::Host) -> Vec<u64> {
    let ports = sim.stats().unwrap().ports.into_values();
    ports.map(|port| port.interruptions).collect()
}

fn announced(plan: &Plan) -> Vec<&str> {
    let drops = plan.steps.iter().filter(|step| step.drops_link);
    drops.map(|step| &*step.key).collect()
}

#[test]
fn a_plan_tells_every_interruption_and_no_other() {
    for (layout, first, then, keys) in [
        ("ofed", "tos=8", "lossy", &["trust"][..]),
        ("ofed", "tos=8", "lossless", &["trust", "pfc"]),
        ("ofed", "lossy", "trust=pcp", &["trust"]),
        ("ofed", "lossy", "dscp_map.10=3", &[]),
        ("ofed", "tos=8", "dscp_map.10=3", &[]),
        ("ofed,stale-driver", "tos=8", "trust=dscp", &[]),
        ("ofed,stale-driver", "tos=8", "trust=pcp", &["trust"]),
        ("inbox", "tos=8", "lossy", &[]),
        ("model=cx4", "tos=8", "lossy", &["trust"]),
        ("inbox", "tos=8", "mtu=9000", &["mtu"]),
    ] {
        let bench = Bench::new(&format!("cards=1,{layout}"));
        bench.apply(first);
        let count = || interruptions(&bench.sim)[0] + bench.link_drops()[0];
        let before = count();
        assert_eq!(announced(&bench.apply(then).plan), keys, "{layout}: {then}");
        assert_eq!(count() - before, keys.len() as u64, "{layout}: {then}");
        let (_, undo) = bench.host.preview_rollback(None).unwrap();
        assert_eq!(announced(&undo.plan), keys, "{layout}: undoing {then}");
    }
}

#[test]
fn a_vf_s_mtu_is_told_as_an_interruption_too() {
    let bench = Bench::new("cards=1,vfs=1");
    let outcome = bench.try_apply("vf_mtu=1400", &["mlx5_1"]).unwrap();
    assert_eq!(announced(&outcome.plan), ["vf_mtu"]);
}

#[test]
fn a_bond_s_next_member_waits_until_the_interrupted_one_is_back() {
    let bench = Bench::new("ofed,soft-bond");
    let (sim, first) = (bench.sim.clone(), bench.port(0).pci);
    let host = sabotaged(&bench.sim, move |_| {
        if interruptions(&sim)[0] == 1 {
            sim.set_link(&first, false).unwrap();
        }
        Fate::Pass
    });
    let error = host.apply(&profile("trust=dscp"), &Selection::all(), &options());
    assert_has(error.unwrap_err(), "ens1np0: the link did not come back");
    assert_eq!(interruptions(&bench.sim)[1], 0);
}

#[test]
fn interrupting_a_bond_s_last_member_is_warned_of() {
    let bench = Bench::new("ofed,soft-bond");
    bench.sim.set_link(&bench.port(1).pci, false).unwrap();
    let said = notes(&bench.apply("trust=dscp mtu=9000"));
    let warning = "ens1np0: no other member of bond0 is up";
    assert_eq!(said.matches(warning).count(), 1, "{said}");
}

#[test]
fn a_lost_link_holds_up_no_undo_of_trust_or_mtu() {
    let bench = Bench::new("ofed,soft-bond");
    let before = bench.everything();
    bench.sim.inject(Fault::LinkStaysDown).unwrap();
    bench.try_apply("lossless mtu=9000", &[]).unwrap_err();
    assert_eq!(bench.everything(), before);
}

#[test]
fn the_management_path_is_interrupted_only_when_it_is_named() {
    let bench = Bench::new("ofed,management-bond");
    bench.apply("lossy mtu=9000");
    assert_eq!(interruptions(&bench.sim), [0, 0, 2]);
    bench.try_apply("lossy mtu=9000", &["bond0"]).unwrap();
    assert_eq!(interruptions(&bench.sim), [2, 2, 2]);
}

#[test]
fn ofed_keeps_its_trust_under_mqprio() {
    for by_channel in [false, true] {
        let map = [0, 0, 1, 1, 2, 2, 3, 3];
        let qdisc = Some(Mqprio { map, by_channel });
        let bench = Bench::new("ofed,cards=1");
        let (before, pci) = (bench.everything(), bench.port(0).pci);
        bench.sim.set_mqprio(&pci, qdisc).unwrap();
        assert_has(bench.refusal("lossless", &[]), "mqprio");

        bench.sim.set_mqprio(&pci, None).unwrap();
        bench.apply("lossless");
        bench.sim.set_mqprio(&pci, qdisc).unwrap();
        bench.apply("dscp_map.10=3");
        bench.host.rollback(&options()).unwrap();
        assert_has(bench.host.rollback(&options()).unwrap_err(), "mqprio");
        assert_eq!(bench.everything().settings.drivers[&pci].mqprio, qdisc);
        bench.sim.set_mqprio(&pci, None).unwrap();
        bench.rolls_back_to(&before);

        let inbox = Bench::new("cards=1");
        inbox.sim.set_mqprio(&pci, qdisc).unwrap();
        inbox.apply("lossless");
    }
}
