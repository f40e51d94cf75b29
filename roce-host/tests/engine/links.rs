//! Links that do not return, and undos that another process takes over.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use roce_host::{ChangeKind, Options, Profile, Progress, Selection, Step};
use roce_sim::Fault;

use crate::bench::{Bench, assert_has, notes, options, profile};
use crate::tools::Tool;

const SECOND_CARD: &str = "0000:1a:00.0";
const LINK_DOWN: &str = "link should be up but is down";

/// Runs a change that dies, with no undo, while it waits for a link.
fn die_waiting(change: impl FnOnce(&Options)) {
    let die = |event: Progress| {
        if let Progress::Waiting(..) = event {
            resume_unwind(Box::new(()));
        }
    };
    let options = Options {
        progress: &die,
        ..Options::default()
    };
    assert!(catch_unwind(AssertUnwindSafe(|| change(&options))).is_err());
}

#[test]
fn a_link_that_is_still_down_is_still_listed() {
    let bench = Bench::new("cards=1");
    bench.sim.inject(Fault::LinkStaysDown).unwrap();
    assert_has(bench.try_apply("pfc=3", &[]).unwrap_err(), LINK_DOWN);
    assert_has(bench.host.rollback(&options()).unwrap_err(), LINK_DOWN);
    bench.sim.clear_faults().unwrap();
    assert_eq!(bench.host.rollback(&options()).unwrap().id, 1);
}

#[test]
fn naming_an_earlier_change_gives_up_on_a_link() {
    let bench = Bench::new("cards=1");
    let before = bench.everything();
    bench.apply("tos=106");
    bench.sim.inject(Fault::LinkStaysDown).unwrap();
    bench.try_apply("pfc=3 tos=160", &[]).unwrap_err();
    let rollback = |id| bench.host.rollback_if(id, &options());
    assert_has(rollback(Some(0)).unwrap_err(), "in force is change 1");
    assert_has(rollback(None).unwrap_err(), LINK_DOWN);
    rollback(Some(1)).unwrap();
    assert_has(rollback(None).unwrap_err(), "no change to roll back");
    assert_eq!(bench.everything(), before);
}

#[test]
fn a_link_that_was_unplugged_later_or_before_a_reboot_is_not_owed() {
    let bench = Bench::new("cards=1");
    let before = bench.everything();
    bench.apply("pfc=3");
    bench.sim.set_link(&bench.port(0).pci, false).unwrap();
    bench.rolls_back_to(&before);

    bench.sim.set_link(&bench.port(0).pci, true).unwrap();
    bench.sim.inject(Fault::LinkStaysDown).unwrap();
    bench.try_apply("pfc=3", &[]).unwrap_err();
    bench.sim.reboot().unwrap();
    bench.sim.set_link(&bench.port(0).pci, false).unwrap();
    bench.rolls_back_to(&before);
}

#[test]
fn rollback_finishes_a_reapply_s_undo_before_it_goes_further_back() {
    let bench = Bench::new("cards=1");
    bench.apply("lossless");
    let saved = bench.host.saved().unwrap();
    bench.sim.reboot().unwrap();
    bench.sim.inject(Fault::LinkStaysDown).unwrap();
    assert_eq!(bench.host.reapply(&options()).unwrap_err().exit_code(), 4);
    bench.sim.clear_faults().unwrap();
    let rollback = || bench.host.rollback(&options()).unwrap().kind;
    assert_eq!(rollback(), ChangeKind::Reapply);
    assert_eq!(bench.host.saved().unwrap(), saved);
    assert_eq!(rollback(), ChangeKind::Apply);
}

#[test]
fn after_a_crash_in_a_change_the_member_that_still_works_is_spared() {
    let bench = Bench::new("soft-bond");
    bench
        .sim
        .inject_on(SECOND_CARD, Fault::LinkStaysDown)
        .unwrap();
    die_waiting(|options| {
        drop(
            bench
                .host
                .apply(&profile("pfc=3"), &Selection::all(), options),
        )
    });
    assert_has(bench.host.settle(&options()).unwrap_err(), LINK_DOWN);
    assert_has(bench.host.rollback(&options()).unwrap_err(), LINK_DOWN);
    assert_eq!(bench.link_drops()[0], 1);

    bench.sim.clear_faults().unwrap();
    bench.host.rollback(&options()).unwrap();
    assert_eq!(bench.values("pfc"), ["none", "none"]);
}

#[test]
fn after_a_crash_in_a_rollback_the_member_that_still_works_is_spared() {
    let bench = Bench::new("soft-bond");
    bench.apply("pfc=3");
    bench.sim.inject(Fault::LinkStaysDown).unwrap();
    die_waiting(|options| drop(bench.host.rollback(options)));
    assert_has(bench.host.settle(&options()).unwrap_err(), LINK_DOWN);
    assert_eq!(bench.link_drops(), [2, 1]);
}

#[test]
fn an_undo_that_takes_over_waits_for_a_link_on_its_way_back() {
    let bench = Bench::new("cards=1");
    bench.apply("pfc=3");
    bench.sim.inject(Fault::LinkStaysDown).unwrap();
    die_waiting(|options| drop(bench.host.rollback(options)));
    bench.sim.rename("ens1np0", "storage0").unwrap();
    let release = |event: Progress| {
        if let Progress::Waiting(links, _) = event {
            assert_eq!(links, ["storage0"]);
            bench.sim.clear_faults().unwrap();
        }
    };
    let options = Options {
        progress: &release,
        ..Options::default()
    };
    assert_eq!(bench.host.settle(&options).unwrap().unwrap().left, []);
    assert_eq!(bench.link_drops(), [2]);
}

#[test]
fn no_later_change_bounces_the_partner_of_a_member_that_never_returned() {
    let bench = Bench::new("soft-bond");
    bench.apply("pfc=3");
    bench.apply("tos=106");
    bench.sim.inject(Fault::LinkStaysDown).unwrap();
    bench.try_apply("pfc=4", &[]).unwrap_err();
    bench.host.rollback_if(Some(2), &options()).unwrap();
    let why = "ens2np0: not bounced, because ens1np0 has not come back from change 3";
    assert_has(bench.host.rollback(&options()).unwrap_err(), why);
    assert_has(
        bench
            .host
            .plan(&profile("pfc=4"), &Selection::all())
            .unwrap_err(),
        why,
    );
    assert_has(bench.refusal("pfc=4", &[]), why);
    assert_eq!(bench.link_drops()[1], 1);

    bench.sim.clear_faults().unwrap();
    bench.apply("pfc=4");
}

#[test]
fn a_member_that_was_down_anyway_holds_nothing_up() {
    let bench = Bench::new("soft-bond");
    bench.sim.set_link(SECOND_CARD, false).unwrap();
    assert_has(
        notes(&bench.apply("pfc=3")),
        "ens1np0: no other member of bond0 is up",
    );
    assert_eq!(bench.values("pfc"), ["3", "3"]);
}

#[test]
fn a_reapply_spares_the_partner_and_does_the_rest() {
    let bench = Bench::new("soft-bond");
    bench.apply("lossless");
    bench
        .sim
        .inject_on(SECOND_CARD, Fault::LinkStaysDown)
        .unwrap();
    bench.try_apply("pfc=4", &[]).unwrap_err();
    bench.tool(0, Tool::CmTos(0));
    let drops = bench.link_drops();
    let outcome = bench.host.reapply(&options()).unwrap();
    assert_has(notes(&outcome), "ens1np0: not bounced, because ens2np0");
    assert_eq!(bench.values("tos"), ["106", "106"]);
    assert_eq!(bench.link_drops(), drops);
}

#[test]
fn a_profile_for_one_member_does_not_hide_its_lost_partner() {
    let bench = Bench::new("bond,cards=1");
    bench.sim.inject(Fault::LinkStaysDown).unwrap();
    bench.try_apply("pfc=3", &[]).unwrap_err();
    let one = Profile::parse("[[port]]\nname = 'ens1f1np1'\npfc = [4]", "one.toml").unwrap();
    let error = bench
        .host
        .apply(&one, &Selection::all(), &options())
        .unwrap_err();
    assert_has(&error, "ens1f1np1: not bounced, because ens1f0np0");
    assert_eq!((error.exit_code(), bench.link_drops()[1]), (2, 0));
}

#[test]
fn a_plan_counts_the_queue_pairs_of_a_port_and_its_vfs() {
    let bench = Bench::new("vfs=1");
    let rdma = bench.host.topology().unwrap().rdma;
    for (device, count) in rdma[..2].iter().zip([12, 5]) {
        bench.sim.set_queue_pairs(&device.name, count).unwrap();
    }
    let counts = |steps: Vec<Step>| {
        let drops = steps.into_iter().filter(|step| step.drops_link);
        drops.map(|step| step.queue_pairs).collect::<Vec<_>>()
    };
    assert_eq!(counts(bench.apply("pfc=3").plan.steps), [Some(17), Some(0)]);
    let (_, undo) = bench.host.preview_rollback(None).unwrap();
    assert_eq!(counts(undo.plan.steps), [Some(17), Some(0)]);
}
