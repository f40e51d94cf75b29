//! Short sequences that the model test once failed on.

use mlxreg_sys::reg::{pmtu, roce_accl};
use roce_host::Selection;
use roce_sim::Fault;

use crate::bench::{Bench, UCX, assert_has, notes, options};
use crate::tools::Tool;

fn reboot_and_reapply(bench: &Bench) {
    bench.sim.reboot().unwrap();
    bench.host.reapply(&options()).unwrap();
}

#[test]
fn a_change_that_was_not_reapplied_leaves_nothing_to_undo() {
    let bench = Bench::new("cards=1");
    bench.apply("pfc=3");
    bench.apply("pfc=4");
    bench.sim.reboot().unwrap();
    bench.rolls_back_to(&bench.everything());
}

#[test]
fn a_reapply_that_wrote_nothing_still_puts_a_change_in_force() {
    let bench = Bench::new("cards=1");
    let booted = bench.everything();
    bench.apply("mtu=9000");
    let first = bench.everything();
    bench.apply("mtu=1500");
    reboot_and_reapply(&bench);
    assert_eq!(bench.host.reapply(&options()).unwrap().id, None);
    bench.rolls_back_to(&first);
    bench.rolls_back_to(&booted);
}

#[test]
fn what_a_change_handed_to_firmware_comes_back_after_a_reboot() {
    for (layout, taken, handed) in [
        (
            "cards=1",
            "buffer.map=0,0,0,0,0,0,0,0 pfc=3",
            "buffer.owner=firmware",
        ),
        ("cards=1,firmware-dcbx", "dcbx=host pfc=3", "dcbx=firmware"),
    ] {
        let bench = Bench::new(layout);
        bench.apply(taken);
        let keys = ["pfc", "dcbx", "buffer.owner", "buffer.map"];
        let before = keys.map(|key| bench.values(key));
        bench.apply(handed);
        reboot_and_reapply(&bench);
        bench.host.rollback(&options()).unwrap();
        assert_eq!(keys.map(|key| bench.values(key)), before);
    }
}

#[test]
fn the_pfc_that_firmware_replaced_comes_back_with_the_port() {
    let bench = Bench::new("cards=1,firmware-dcbx");
    bench.apply("dcbx=host pfc=3");
    let before = bench.everything();
    bench.apply("dcbx=firmware");
    assert_eq!(bench.values("pfc"), ["4"]);
    bench.rolls_back_to(&before);
}

#[test]
fn receiving_pfc_excludes_global_pause_too() {
    let bench = Bench::new("cards=1");
    assert_has(bench.refusal("pause=both pfc_rx=3", &[]), "global pause");
}

#[test]
fn the_default_of_ucx_replaces_what_was_saved() {
    let bench = Bench::new("cards=1");
    std::fs::create_dir_all(bench.path("etc/ucx")).unwrap();
    bench.apply("tos=96");
    std::fs::write(bench.path(UCX), "").unwrap();
    bench.apply("tos=106");
    reboot_and_reapply(&bench);
    assert_eq!(bench.file(UCX).unwrap(), "");
}

#[test]
fn an_mtu_that_the_card_kept_is_left_by_an_undo() {
    let bench = Bench::new("cards=1");
    let before = bench.everything();
    bench.apply("mtu=9000");
    bench
        .sim
        .inject(Fault::IgnoreWrites(pmtu::LAYOUT.id))
        .unwrap();
    assert_eq!(bench.host.rollback(&options()).unwrap_err().exit_code(), 4);
    bench.sim.clear_faults().unwrap();
    bench.rolls_back_to(&before);
}

#[test]
fn each_member_of_a_bond_has_to_take_the_mtu() {
    let bench = Bench::new("soft-bond");
    let before = bench.everything();
    let fault = Fault::IgnoreWrites(pmtu::LAYOUT.id);
    bench.sim.inject_on(&bench.port(1).pci, fault).unwrap();
    assert_eq!(bench.try_apply("mtu=9000", &[]).unwrap_err().exit_code(), 3);
    assert_eq!(bench.everything(), before);
}

#[test]
fn buffers_that_cannot_be_taken_are_refused_even_if_they_match() {
    let bench = Bench::new("cards=1,lockdown");
    assert_has(
        bench.refusal("pfc=3 buffer.map=0,0,0,0,0,0,0,0", &[]),
        "lockdown",
    );
}

#[test]
fn a_restore_without_registers_tells_of_the_entries_that_stay() {
    let bench = Bench::new("cards=1,lockdown");
    bench.apply("trust=dscp");
    let snapshot = bench.host.snapshot(&Selection::all()).unwrap();
    bench.tool(0, Tool::AddDscp(10, 5));
    let outcome = bench.host.restore(&snapshot, &Selection::all(), &options());
    assert_has(notes(&outcome.unwrap()), "has listed since stay");
}

#[test]
fn deleting_an_entry_on_priority_0_leaves_nothing_to_put_back() {
    let bench = Bench::new("cards=1,lockdown");
    bench.apply("trust=dscp");
    bench.apply("trust=pcp");
    bench.tool(0, Tool::AddDscp(48, 2));
    bench.rolls_back_to(&bench.everything());
}

#[test]
fn buffers_come_back_from_firmware_though_it_first_chose_the_same() {
    let bench = Bench::new("cards=1");
    bench.apply("buffer.owner=software");
    let sizes = bench.values("buffer.sizes");
    bench.apply("buffer.owner=firmware");
    bench.tool(0, Tool::Pfc(8));
    bench.host.rollback(&options()).unwrap();
    assert_eq!(bench.values("buffer.sizes"), sizes);
}

#[test]
fn an_entry_that_the_driver_overwrites_during_an_undo_is_mended() {
    for nth in 1..=3 {
        let bench = Bench::new("cards=1");
        bench.apply("trust=dscp");
        bench.tool(0, Tool::RawDscp(48, 2));
        let before = bench.everything();
        bench.apply("trust=dscp");
        bench.sim.inject(Fault::RefuseNthWrite(nth)).unwrap();
        bench.rolls_back_to(&before);
    }
}

#[test]
fn an_incomplete_undo_has_no_claim_on_what_it_put_back() {
    let bench = Bench::new("cards=1");
    bench.apply("accl.slow_restart=off pfc_stall_ms=100");
    let fault = Fault::IgnoreWrites(roce_accl::LAYOUT.id);
    bench.sim.inject(fault).unwrap();
    bench.host.rollback(&options()).unwrap_err();
    bench.rival("pfc_stall_ms=200");
    let left = bench.host.incomplete().unwrap().remove(0).left;
    assert_eq!(
        Vec::from_iter(left.iter().map(|left| &left.key)),
        ["accl.slow_restart"]
    );
}
