//! NCCL and UCX get the compute ports' class.

use roce_host::Value;

use crate::bench::{Bench, NCCL, assert_has, notes};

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
