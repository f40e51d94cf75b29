//! The files of NCCL and UCX, and those of the state directory.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::net::UnixListener;
use std::path::Path;

use roce_host::{Error, Goal, Selection};

use crate::bench::{Bench, NCCL, UCX, assert_has, notes, options};

const STATE: &str = "var/lib/roce-host";

/// Each makes something that is no ordinary file.
const ODDITIES: [fn(&Path); 4] = [
    make_fifo,
    |path| drop(UnixListener::bind(path).unwrap()),
    |path| fs::create_dir(path).unwrap(),
    |path| {
        make_fifo(&path.with_extension("fifo"));
        symlink(path.with_extension("fifo"), path).unwrap();
    },
];

fn make_fifo(path: &Path) {
    nix::unistd::mkfifo(path, nix::sys::stat::Mode::S_IRWXU).unwrap();
}

fn inode(path: &Path) -> u64 {
    path.metadata().unwrap().ino()
}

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
        "UCX_IB_TRAFFIC_CLASS=1\nUCX_IB_TRAFFIC_CLASS = 2\n[Grace]\nUCX_IB_TRAFFIC_CLASS=160\n"
    );
}

#[test]
fn ucx_s_file_is_read_and_edited_as_ucx_reads_it() {
    // `T` stands for the variable: the file, its value, and the file once 160 is set.
    for (before, value, after) in [
        ("[site]\nT=40\n", "40", "[site]\nT=160\n"),
        ("T: 40 ; why\n", "40", "T=160\n"),
        ("T=8\n  40\n", "40", "T=8\nT=160\n"),
        ("A=1\n  T=40\n", "unset", "T=160\nA=1\n  T=40\n"),
        ("# top\n  A=1\n[s]\n", "unset", "# top\n  A=1\nT=160\n[s]\n"),
        ("\u{feff}T=40\n", "40", "\u{feff}T=160\n"),
        ("\u{feff}A=1\n", "unset", "\u{feff}A=1\nT=160\n"),
        (
            "[a]\nT=40\nCPU model=X\n",
            "40",
            "[a]\nT=160\nCPU model=X\n",
        ),
        (
            "[a]\nCPU model=X\nT=8\n[b]\nT=40\n",
            "40",
            "[a]\nCPU model=X\nT=8\n[b]\nT=160\n",
        ),
        (
            "[a]\nCPU vendor=AMD\nT=40\n",
            "unset, or 40 where CPU vendor=AMD",
            "T=160\n[a]\nCPU vendor=AMD\nT=160\n",
        ),
    ] {
        let spelt = |text: &str| text.replace('T', "UCX_IB_TRAFFIC_CLASS");
        let bench = Bench::new("cards=1");
        fs::write(bench.path(UCX), spelt(before)).unwrap();
        let found = bench.everything();
        let outcome = bench.apply("ucx.tos=160");
        assert_eq!(outcome.plan.steps[0].old.to_string(), value, "{before}");
        assert_eq!(bench.file(UCX).unwrap(), spelt(after));
        bench.rolls_back_to(&found);
        if value != "unset" {
            bench.apply("ucx.tos=unset");
            assert!(!bench.file(UCX).unwrap().contains("40"), "{before}");
            bench.rolls_back_to(&found);
        }
    }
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

#[test]
fn what_is_no_ordinary_file_is_skipped_by_a_preset_and_refused_by_name() {
    for make in ODDITIES {
        for (file, key) in [(NCCL, "nccl.tos"), (UCX, "ucx.tos")] {
            let bench = Bench::new("cards=1");
            let path = bench.path(file);
            make(&path);
            let before = inode(&path);
            let why = format!("/{file}: not an ordinary file");
            assert_has(notes(&bench.apply("lossless dscp=40")), &why);
            let error = bench.try_apply(&format!("{key}=8"), &[]).unwrap_err();
            assert_has(&error, &why);
            assert_eq!(error.exit_code(), 2);
            bench.host.rollback(&options()).unwrap();
            assert!(inode(&path) == before && !path.is_file());
        }
    }
}

#[test]
fn a_state_file_that_is_no_ordinary_file_stops_a_change() {
    for make in ODDITIES {
        for file in ["lock", "saved.json", "baselines/original.json"] {
            let bench = Bench::new("cards=1");
            let path = bench.path(STATE).join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            make(&path);
            assert_has(
                bench.refusal("lossless", &[]),
                &format!("{file}: not an ordinary file"),
            );
            assert!(!path.is_file());
        }
    }
}

#[test]
fn a_hidden_file_is_neither_drift_nor_written_nor_undone() {
    for (link, target, file, key) in [
        (NCCL, "../home/site.conf", NCCL, "nccl.tos"),
        ("etc/ucx", "../home", UCX, "ucx.tos"),
    ] {
        let bench = Bench::new("cards=1");
        let (home, away) = (bench.path("home"), bench.path("away"));
        fs::remove_dir(bench.path("etc/ucx")).unwrap();
        fs::create_dir(&home).unwrap();
        symlink(target, bench.path(link)).unwrap();
        fs::write(bench.path(file), "# site\n").unwrap();
        let before = bench.everything();
        bench.apply("lossless dscp=40");

        fs::rename(&home, &away).unwrap();
        let drift = bench.host.diff(Goal::Saved, &Selection::all()).unwrap();
        assert!(drift.steps.is_empty(), "{:?}", drift.steps);
        assert_has(
            bench.refusal(&format!("{key}=8"), &[]),
            "this process cannot see",
        );
        let Err(Error::Incomplete { left, .. }) = bench.host.rollback(&options()) else {
            panic!("the undo claims to be complete");
        };
        assert!(left.iter().any(|item| item.key == key), "{left:?}");
        assert!(!home.exists());

        fs::rename(&away, &home).unwrap();
        bench.rolls_back_to(&before);
    }
}

#[test]
fn a_preset_skips_a_dangling_link() {
    let bench = Bench::new("cards=1");
    symlink("site.conf", bench.path(NCCL)).unwrap();
    assert_has(
        notes(&bench.apply("lossless")),
        "/etc/nccl.conf: a link leads to site.conf, which this process cannot see",
    );
    assert!(bench.path(NCCL).is_symlink() && !bench.path(NCCL).exists());
}

#[test]
fn a_hidden_state_directory_is_not_an_empty_one() {
    let bench = Bench::new("cards=1");
    fs::create_dir_all(bench.path("var/lib")).unwrap();
    symlink("../../home/state", bench.path(STATE)).unwrap();
    assert_has(bench.host.saved().unwrap_err(), "cannot see");
    assert_has(bench.host.baselines().unwrap_err(), "cannot see");
    assert_has(bench.refusal("lossless", &[]), "cannot see");
}

#[test]
fn hard_links_stay_one_file() {
    let bench = Bench::new("cards=1");
    fs::write(bench.path(NCCL), "NCCL_DEBUG=INFO\n").unwrap();
    fs::hard_link(bench.path(NCCL), bench.path("etc/twin")).unwrap();
    bench.apply("lossless");
    assert_eq!(
        bench.file("etc/twin").unwrap(),
        "NCCL_IB_TC=106\nNCCL_DEBUG=INFO\n"
    );
    bench.host.rollback(&options()).unwrap();
    assert_eq!(bench.file("etc/twin").unwrap(), "NCCL_DEBUG=INFO\n");
    assert_eq!(inode(&bench.path(NCCL)), inode(&bench.path("etc/twin")));
}

#[test]
fn a_backup_of_the_state_by_hard_links_stays_as_it_was() {
    let bench = Bench::new("cards=1");
    bench.apply("mtu=4200");
    fs::hard_link(bench.path(STATE).join("saved.json"), bench.path("backup")).unwrap();
    let before = bench.file("backup");
    bench.apply("mtu=9000");
    assert_eq!(bench.file("backup"), before);
}

#[test]
fn a_file_that_is_emptied_keeps_its_mode() {
    let bench = Bench::new("cards=1");
    let path = bench.path(NCCL);
    fs::write(&path, "NCCL_IB_TC=8\n").unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    let before = bench.everything();
    bench.apply("nccl.tos=unset");
    assert_eq!(bench.file(NCCL).unwrap(), "");
    bench.rolls_back_to(&before);
    assert_eq!(path.metadata().unwrap().mode() & 0o777, 0o640);
}

#[test]
fn a_link_that_took_the_place_of_our_file_outlives_the_undo() {
    let bench = Bench::new("cards=1");
    bench.apply("lossless");
    fs::rename(bench.path(NCCL), bench.path("etc/site.conf")).unwrap();
    symlink("site.conf", bench.path(NCCL)).unwrap();
    bench.host.rollback(&options()).unwrap();
    assert_eq!(bench.file(NCCL).unwrap(), "");
}

#[test]
fn recorded_lines_come_back_only_for_the_keys_that_are_wanted() {
    let bench = Bench::new("cards=1");
    fs::write(bench.path(NCCL), "NCCL_IB_GID_INDEX=1\nNCCL_IB_TC=8\r\n").unwrap();
    let mut snapshot = bench.host.snapshot(&Selection::all()).unwrap();
    for record in &mut snapshot.devices {
        record.settings.remove("nccl.gid_index");
    }
    fs::write(bench.path(NCCL), "NCCL_IB_GID_INDEX=3\nNCCL_IB_TC=16\n").unwrap();
    (bench.host.restore(&snapshot, &Selection::all(), &options())).unwrap();
    assert_eq!(
        bench.file(NCCL).unwrap(),
        "NCCL_IB_GID_INDEX=3\nNCCL_IB_TC=8\r\n"
    );
}
