//! NCCL and UCX get the compute ports' class.

use roce_host::{Profile, Selection, Value};

use crate::bench::{Bench, NCCL, assert_has, notes, options};

fn nccl(bench: &Bench) -> String {
    bench.file(NCCL).unwrap_or_default().trim().to_owned()
}

#[test]
fn a_change_to_some_devices_leaves_the_others_their_class() {
    for device in ["ens3np0", "mlx5_5"] {
        let bench = Bench::new("cards=3,vfs=1");
        bench.apply("lossless");
        let outcome = bench.try_apply("lossless dscp=40", &[device]).unwrap();
        assert_has(notes(&outcome), "NCCL and UCX keep the class of ens1np0");
        std::fs::remove_file(bench.path(NCCL)).unwrap();
        bench.reboot();
        assert_eq!(nccl(&bench), "NCCL_IB_TC=106");
        assert!(bench.marking("tos").contains(&Value::from(162u8)));
        assert_eq!(bench.drift().steps, []);
    }
}

#[test]
fn a_change_to_every_compute_port_moves_the_class() {
    let bench = Bench::new("inbox");
    bench.apply("lossless");
    bench.try_apply("role=storage", &["ens2np0"]).unwrap();
    bench.try_apply("lossless dscp=40", &["ens1np0"]).unwrap();
    assert_eq!(nccl(&bench), "NCCL_IB_TC=162");
    assert_eq!(bench.drift().steps, []);
}

#[test]
fn storage_ports_have_no_say_however_many_they_are() {
    let bench = Bench::new("cards=3");
    let toml = "preset = 'lossless'\ndscp = 40\nrole = 'storage'\n\
        [[port]]\nname = 'ens3*'\nrole = 'compute'\ndscp = 26";
    let outcome = bench.apply_file("site.toml", toml);
    assert!(!notes(&outcome).contains("NCCL and UCX will not"));
    assert_eq!(bench.values("tos"), ["162", "162", "106"]);
    assert_eq!(nccl(&bench), "NCCL_IB_TC=106");
    assert_eq!(bench.drift().steps, []);
}

#[test]
fn a_profile_with_two_classes_marks_nccl() {
    let bench = Bench::new("cards=3");
    let toml = include_str!("../../../examples/profiles/mixed-fleet.toml");
    bench.apply_file("mixed-fleet.toml", toml);
    assert_eq!(bench.values("tos"), ["0", "106", "162"]);
    assert_eq!(nccl(&bench), "NCCL_IB_TC=106");
}

#[test]
fn vfs_move_with_the_pfc_that_they_rely_on() {
    let bench = Bench::new("cards=1,vfs=1");
    bench.apply("spectrum-x");
    bench.apply("dscp=40");
    bench.reboot();
    assert_eq!(bench.values("pfc"), ["5"]);
    assert_eq!(bench.marking("tos"), vec![Value::from(162u8); 2]);
}

#[test]
fn the_class_is_not_forgotten_from_under_its_pfc() {
    let bench = Bench::new("cards=1");
    bench.apply("lossless");
    bench.apply("dscp=40");
    let forget = |words| bench.host.forget_some(words, &Selection::all(), &options());
    assert_has(forget(&["dscp"]).unwrap_err(), "pfc follows the class");
    forget(&["dscp", "pfc"]).unwrap();
    assert_eq!(bench.drift().steps, []);
}

#[test]
fn an_export_keeps_the_roles() {
    let (golden, other) = (Bench::new("cards=3"), Bench::new("cards=3"));
    let toml =
        "preset = 'lossless'\n[[port]]\nname = ['ens1*', 'ens2*']\nrole = 'storage'\ndscp = 40";
    golden.apply_file("site.toml", toml);
    let toml = Profile::toml_from(&golden.host.export(&Selection::all()).unwrap());
    assert_eq!(toml.matches("role = \"storage\"").count(), 2, "{toml}");
    assert!(!notes(&other.apply_file("copy.toml", &toml)).contains("NCCL and UCX will not"));
}
