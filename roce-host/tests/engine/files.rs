//! The files of NCCL and UCX.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::bench::{Bench, NCCL, UCX, options};

#[test]
fn only_the_assignment_in_force_is_edited() {
    let bench = Bench::new("cards=1");
    fs::write(
        bench.path(NCCL),
        "#NCCL_IB_TC=1\nNCCL_IB_TC=2\nNCCL_IB_TCP=3\nNCCL_IB_TC=4\n",
    )
    .unwrap();
    fs::write(
        bench.path(UCX),
        "UCX_IB_TRAFFIC_CLASS=1\nUCX_IB_TRAFFIC_CLASS = 2\n[Grace]\nUCX_IB_TRAFFIC_CLASS=3\n",
    )
    .unwrap();
    bench.apply("tos=160");
    assert_eq!(
        bench.file(NCCL).unwrap(),
        "#NCCL_IB_TC=1\nNCCL_IB_TC=160\nNCCL_IB_TCP=3\nNCCL_IB_TC=4\n"
    );
    assert_eq!(
        bench.file(UCX).unwrap(),
        "UCX_IB_TRAFFIC_CLASS=1\nUCX_IB_TRAFFIC_CLASS=160\n[Grace]\nUCX_IB_TRAFFIC_CLASS=3\n"
    );
}

#[test]
fn ucx_s_own_default_is_not_written() {
    let bench = Bench::new("cards=1");
    bench.apply("lossless");
    assert_eq!(
        (bench.file(NCCL).as_deref(), bench.file(UCX)),
        (Some("NCCL_IB_TC=106\n"), None)
    );
}

#[test]
fn a_rollback_keeps_what_others_have_added() {
    let bench = Bench::new("cards=1");
    bench.apply("lossless");
    fs::write(
        bench.path(NCCL),
        bench.file(NCCL).unwrap() + "NCCL_DEBUG=INFO\n",
    )
    .unwrap();
    bench.host.rollback(&options()).unwrap();
    assert_eq!(bench.file(NCCL).unwrap(), "NCCL_DEBUG=INFO\n");
}

#[test]
fn a_link_a_mode_and_foreign_bytes_are_kept() {
    let bench = Bench::new("cards=1");
    let target = bench.path("etc/site.conf");
    fs::write(&target, b"# caf\xe9").unwrap();
    fs::set_permissions(&target, fs::Permissions::from_mode(0o640)).unwrap();
    symlink("site.conf", bench.path(NCCL)).unwrap();
    bench.apply("lossless");
    assert_eq!(fs::read(&target).unwrap(), b"NCCL_IB_TC=106\n# caf\xe9");
    bench.host.rollback(&options()).unwrap();
    assert_eq!(fs::read(&target).unwrap(), b"# caf\xe9");
    assert!(bench.path(NCCL).is_symlink());
    assert_eq!(
        target.metadata().unwrap().permissions().mode() & 0o777,
        0o640
    );
}
