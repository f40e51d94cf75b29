//! The profile in `/etc`, and the management path at a boot.

use std::fs;

use roce_host::{BAKED, Goal, Profile, Selection};

use crate::bench::{Bench, assert_has, notes, options};

fn bake(bench: &Bench, toml: &str) {
    let path = bench.path(&BAKED[1..]);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, toml).unwrap();
}

fn metrics(bench: &Bench) -> String {
    bench.host.metrics(Goal::Saved, &Selection::all()).unwrap()
}

#[test]
fn it_needs_no_apply_and_monitoring_tells_a_host_without_it() {
    let bench = Bench::new("inbox");
    assert_has(metrics(&bench), "roce_host_managed 0");
    bake(&bench, "preset = 'lossless'\n");
    assert_has(metrics(&bench), "roce_host_conforms 0");
    bench.reboot();
    assert_eq!(bench.values("pfc"), ["3", "3"]);
    // As `sha256sum` prints it.
    let info = r#"{name="/etc/roce-host/profile.toml",hash="3494c07b11d3a2de211a3db40e09dda27dc2764ca83570e0ff4656fe5361b744"} 1"#;
    for line in ["roce_host_managed 1", "roce_host_conforms 1", info] {
        assert_has(metrics(&bench), line);
    }
    assert_eq!(bench.host.reapply(&options()).unwrap().id, None);
}

#[test]
fn it_lies_under_what_was_applied() {
    let bench = Bench::new("cards=1");
    bench.apply_file("site.toml", "mtu = 9000");
    bake(&bench, "preset = 'spectrum-x'\nmtu = 4200");
    bench.apply("lossy");
    bench.reboot();
    let fresh = Bench::new("cards=1");
    fresh.apply("lossy mtu=9000");
    assert_eq!(bench.everything(), fresh.everything());
    bench.apply_file("site.toml", "cable_length = 30");
    assert_eq!(bench.values("mtu"), ["4200"]);
    let refusal = bench
        .host
        .forget_some(&[BAKED], &Selection::all(), &options());
    assert_has(refusal.unwrap_err(), "edit or remove that file");
}

#[test]
fn a_reapply_follows_its_edits_and_its_removal() {
    let bench = Bench::new("cards=1");
    let factory = bench.everything();
    bake(&bench, "preset = 'lossless'\nmtu = 9000");
    bench.reboot();
    bake(&bench, "preset = 'lossless'");
    assert_eq!(bench.drift().steps.len(), 1);
    bench.host.reapply(&options()).unwrap();
    assert_eq!(
        [bench.values("mtu"), bench.values("pfc")],
        [["1500"], ["3"]]
    );
    fs::remove_file(bench.path(&BAKED[1..])).unwrap();
    bench.host.reapply(&options()).unwrap();
    assert_eq!(bench.everything().settings, factory.settings);
    assert_eq!(bench.follows(), [""; 0]);
}

#[test]
fn a_broken_one_is_told_and_its_last_good_version_followed() {
    let bench = Bench::new("cards=1");
    bake(&bench, "preset = 'lossless'");
    bench.reboot();
    bake(&bench, "preset = 'lossless'\nmtu = 'big'");
    let outcome = bench.reboot();
    assert!(outcome.plan.has_refusals());
    assert_has(notes(&outcome), "/etc/roce-host/profile.toml:2");
    assert_eq!(bench.values("pfc"), ["3"]);
}

#[test]
fn a_diskless_node_keeps_the_port_that_it_boots_through() {
    let bench = Bench::new("diskless");
    bake(&bench, "preset = 'lossless'");
    for _ in 0..2 {
        assert_eq!(bench.drops_at_boot(), [0, 1]);
        assert_eq!(bench.values("pfc"), ["none", "3"]);
        fs::remove_dir_all(bench.path("var/lib/roce-host")).unwrap();
    }
}

#[test]
fn where_it_has_no_effect_is_told() {
    let bench = Bench::new("diskless");
    bench.apply("mtu=9000");
    bake(&bench, "mtu = 4200\nexclude = ['ens2np1']");
    let told = notes(&bench.reboot());
    for part in [
        "`ens2np1` matches no port",
        "ens1np0: left out of",
        "mtu: set lies over",
    ] {
        assert_has(&told, part);
    }
}

#[test]
fn what_it_reached_once_it_reaches_at_a_boot() {
    let bench = Bench::new("cards=1");
    bench.apply("lossless");
    bake(&bench, "buffer.map = [0, 0, 0, 1, 1, 0, 0, 0]");
    bench.host.reapply(&options()).unwrap();
    assert!(!bench.reboot().plan.has_refusals());
}

#[test]
fn a_rollback_keeps_what_a_later_reapply_learnt_of_it() {
    let bench = Bench::new("cards=1");
    bench.apply("cable_length=30");
    bake(&bench, "preset = 'lossless'");
    bench.host.reapply(&options()).unwrap();
    bench.host.rollback(&options()).unwrap();
    fs::remove_file(bench.path(&BAKED[1..])).unwrap();
    bench.host.reapply(&options()).unwrap();
    assert_eq!(bench.values("pfc"), ["none"]);
}

#[test]
fn a_management_port_that_is_excluded_later_is_let_go_untouched() {
    let bench = Bench::new("diskless");
    let site = Profile::parse("preset = 'lossless'", "site.toml").unwrap();
    (bench
        .host
        .apply(&site, &Selection::of(["ens1np0", "ens2np0"]), &options()))
    .unwrap();
    assert!(
        !bench
            .apply_file("site.toml", "preset = 'lossless'\nexclude = ['ens1np0']")
            .changed
    );
    assert_eq!(bench.drops_at_boot(), [0, 1]);
}

#[test]
fn a_management_card_that_was_absent_stays_out() {
    let bench = Bench::new("diskless,cards=3");
    bench.apply("mtu=9000");
    bench.sim.remove_card("0000:17:00.0").unwrap();
    bench.apply("lossless");
    bench.sim.return_card("0000:17:00.0").unwrap();
    let drops = bench.drops_at_boot();
    assert_eq!((drops[0], drops[2]), (0, 1));
}

#[test]
fn a_key_for_vfs_that_it_does_not_cover_is_refused() {
    let bench = Bench::new("cards=1,vfs=1");
    bake(&bench, "vf_mtu = 1400");
    assert!(bench.drift().has_refusals());
}

#[test]
fn vfs_do_not_follow_a_preset_that_their_port_has_left() {
    let bench = Bench::new("cards=1,vfs=1");
    bake(&bench, "preset = 'spectrum-x'");
    bench.apply("lossy");
    bench.reboot();
    assert_eq!(bench.marking("tos"), [106u8.into(), 0u8.into()]);
}
