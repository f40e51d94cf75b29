//! Cards and VFs that come and go.

use roce_host::{Goal, Selection, Value};
use roce_sim::Model;

use crate::bench::{Bench, NCCL, assert_has, notes, options};

const FIRST: &str = "0000:17:00.0";

#[test]
fn a_replaced_card_gets_all_that_its_slot_had() {
    let bench = Bench::new("inbox");
    bench.apply("lossless");
    bench.try_apply("mtu=9000", &["ens1np0"]).unwrap();
    bench.sim.replace_card(FIRST, Model::Cx7).unwrap();
    assert!(!bench.drift().is_empty());
    let plan = bench.reboot().plan;
    assert!(!plan.has_refusals() && !plan.has_unknowns());
    assert_eq!(
        [
            bench.values("pfc"),
            bench.values("tos"),
            bench.values("mtu")
        ],
        [["3", "3"], ["106", "106"], ["9000", "1500"]]
    );
}

#[test]
fn a_replacement_that_lacks_a_required_part_gets_the_rest() {
    let bench = Bench::new("inbox");
    bench.apply("spectrum-x");
    bench.sim.replace_card(FIRST, Model::Cx5).unwrap();
    assert!(bench.reboot().plan.has_refusals());
    assert_eq!(
        [bench.values("trust"), bench.values("pfc")],
        [["dscp"; 2], ["3"; 2]]
    );
    let drift = bench.drift();
    assert!(drift.is_empty() && drift.has_refusals());
    assert_has(
        bench.host.metrics(Goal::Saved, &Selection::all()).unwrap(),
        "roce_host_conforms 0",
    );
}

#[test]
fn a_new_card_and_late_vfs_follow_the_profile_and_its_rollback() {
    let (bench, untouched) = (Bench::new("cards=1"), Bench::new("cards=1"));
    bench.apply_file(
        "site.toml",
        "preset = 'lossless'\nvfs = true\n[[port]]\nname = 'ens2*'\nmtu = 9000",
    );
    for bench in [&bench, &untouched] {
        bench.sim.add_card().unwrap();
        bench.sim.add_vfs(FIRST, 2).unwrap();
    }
    bench.host.reapply(&options()).unwrap();
    assert_eq!(
        [bench.values("pfc"), bench.values("mtu")],
        [["3", "3"], ["1500", "9000"]]
    );
    assert_eq!(bench.marking("tos"), vec![Value::from(106u8); 4]);
    bench.rolls_back_to(&untouched.everything());
}

#[test]
fn a_profile_for_named_ports_does_not_spread() {
    let bench = Bench::new("cards=1");
    bench.try_apply("lossless", &["ens1np0"]).unwrap();
    bench.sim.add_card().unwrap();
    bench.reboot();
    assert_eq!(bench.values("pfc"), ["3", "none"]);
}

#[test]
fn original_restores_the_cards_that_are_present() {
    let (bench, untouched) = (Bench::new("inbox"), Bench::new("inbox"));
    bench.apply("lossless");
    for bench in [&bench, &untouched] {
        bench.sim.replace_card(FIRST, Model::Cx6Dx).unwrap();
        bench.reboot();
    }
    let original = bench.host.baseline("original").unwrap();
    let outcome = bench
        .host
        .restore(&original, &Selection::all(), &options())
        .unwrap();
    assert_has(notes(&outcome), "another card is in its slot");
    assert_eq!(bench.everything(), untouched.everything());
    let diff = bench.host.diff(&original, &Selection::all()).unwrap();
    assert!(diff.is_empty() && !diff.has_unknowns());
}

#[test]
fn a_rollback_writes_to_a_replacement_only_what_that_was_given() {
    for (has_rebooted, is_reapplied) in [(false, false), (false, true), (true, false), (true, true)]
    {
        let (bench, untouched) = (Bench::new("inbox"), Bench::new("inbox"));
        bench.apply("lossless");
        for bench in [&bench, &untouched] {
            bench.sim.replace_card(FIRST, Model::Cx6Dx).unwrap();
            has_rebooted.then(|| bench.sim.reboot().unwrap());
        }
        is_reapplied.then(|| bench.host.reapply(&options()).unwrap());
        let undone = bench.host.rollback(&options()).unwrap().put_back;
        assert_eq!(
            undone.iter().any(|step| step.device == "ens1np0"),
            is_reapplied
        );
        assert_eq!(bench.everything(), untouched.everything());
    }
}

#[test]
fn a_card_that_is_gone_is_missed_until_the_profile_is_applied_again() {
    let bench = Bench::new("inbox");
    bench.apply("lossless");
    bench.sim.remove_card(FIRST).unwrap();
    assert!(bench.reboot().plan.has_unknowns());
    bench.apply("lossless");
    assert!(!bench.drift().has_unknowns());
}

#[test]
fn nccl_gets_its_class_with_a_first_card_that_comes_late() {
    let bench = Bench::new("cards=1");
    bench.apply("lossless");
    std::fs::remove_file(bench.path(NCCL)).unwrap();
    bench.sim.remove_card(FIRST).unwrap();
    bench.reboot();
    bench.sim.return_card(FIRST).unwrap();
    (bench
        .host
        .apply(Goal::Saved, &Selection::of([FIRST]), &options()))
    .unwrap();
    assert_eq!(bench.drift().steps, []);
}

#[test]
fn a_host_without_rdma_cm_is_not_known_to_match() {
    let bench = Bench::new("cards=1");
    bench.apply("lossless");
    bench.sim.set_rdma_cm(false).unwrap();
    assert!(bench.drift().has_unknowns());
}
