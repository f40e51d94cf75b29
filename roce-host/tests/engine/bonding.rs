//! A hardware bond that forms or breaks between a change and its undo.

use roce_host::Value;
use roce_sim::Fault;

use crate::bench::{Bench, assert_has, notes, options};

const CARD: &str = "0000:17:00.0";

fn ports_are_alike(bench: &Bench) -> bool {
    let same =
        |card: &mut roce_sim::firmware::Card, _| card.ports[0].settings == card.ports[1].settings;
    bench.sim.with_card(CARD, same).unwrap()
}

#[test]
fn what_the_second_member_does_not_get_is_told() {
    let bench = Bench::new("cards=1,bond");
    assert_has(
        notes(&bench.apply("cnp.dscp=40")),
        "ens1f1np1: cnp.dscp: the driver offers it only on the first port of a hardware bond",
    );
    assert!(!ports_are_alike(&bench) && bench.drift().is_empty());
}

#[test]
fn what_a_bond_has_put_out_of_reach_is_left_until_it_breaks() {
    let bench = Bench::new("cards=1,dual-port");
    bench.apply("lossless cnp.dscp=40");
    bench.sim.set_bonded(CARD, true).unwrap();
    let error = bench.host.rollback(&options()).unwrap_err();
    assert_eq!(error.exit_code(), 4);
    assert_has(error, "ens1f1np1: cnp.dscp should be 48");

    bench.sim.set_bonded(CARD, false).unwrap();
    bench.host.rollback_if(Some(1), &options()).unwrap();
    assert_eq!(bench.values("cnp.dscp"), ["48", "48"]);
}

#[test]
fn a_rollback_covers_what_was_reapplied_after_the_bond_broke() {
    for is_known in [false, true] {
        let bench = Bench::new("cards=1,dual-port");
        if is_known {
            bench.apply("lossy cnp.dscp=30");
            bench.host.rollback(&options()).unwrap();
        }
        bench.sim.set_bonded(CARD, true).unwrap();
        bench.apply("lossless cnp.dscp=40");
        bench.sim.set_bonded(CARD, false).unwrap();
        bench.host.reapply(&options()).unwrap();
        assert_eq!(bench.marking("tos"), vec![Value::from(106u8); 2]);
        assert_eq!(bench.values("cnp.dscp"), ["40", "40"]);

        bench.host.rollback(&options()).unwrap();
        assert_eq!(bench.marking("tos"), vec![Value::from(0u8); 2]);
        assert_eq!(bench.values("cnp.dscp"), ["48", "48"]);
    }
}

#[test]
fn a_change_from_before_the_bond_is_not_half_undone_for_its_sake() {
    let bench = Bench::new("cards=1,dual-port");
    bench.sim.inject_on(CARD, Fault::LinkStaysDown).unwrap();
    bench.try_apply("pfc=3", &["ens1f0np0"]).unwrap_err();
    bench.try_apply("lossless", &["ens1f1np1"]).unwrap();
    bench.sim.set_bonded(CARD, true).unwrap();
    let before = bench.everything();
    let error = bench.host.rollback(&options()).unwrap_err();
    assert_has(&error, "ens1f0np0 has not come back");
    assert_eq!((error.exit_code(), bench.everything()), (2, before));
}
