//! Devices that lose their settings.

use std::sync::atomic::{AtomicBool, Ordering};

use roce_host::Progress;

use super::*;

const RESETS: [fn(&roce_sim::Host) -> std::io::Result<()>; 5] = [
    |sim| sim.reset_firmware(FIRST),
    roce_sim::Host::reload_driver,
    roce_sim::Host::reload_rdma_driver,
    |sim| sim.set_rdma_cm(false).and(sim.set_rdma_cm(true)),
    roce_sim::Host::reboot,
];

#[test]
fn every_kind_of_reset_is_made_good_also_if_it_was_missed() {
    let mut rig = Rig::new("ofed,vfs=1", false);
    for reset in RESETS {
        reset(rig.sim()).unwrap();
        assert!(!rig.drifted().is_empty());
        rig.after(Event::Devices, 150);
        rig.assert_holds();
        rig.run(10_000);

        reset(rig.sim()).unwrap();
        rig.restart();
        rig.run(0);
        rig.assert_holds();
        rig.run(10_000);
    }
}

#[test]
fn a_firmware_reset_needs_no_event_and_touches_no_other_card() {
    let mut rig = Rig::new("inbox", false);
    rig.tamper(SECOND);
    rig.sim().reset_firmware(FIRST).unwrap();
    rig.run(61_000);
    assert_eq!(rig.drifted(), ["ens2np0"]);
}

#[test]
fn the_return_of_rdma_cm_needs_no_event_and_its_absence_writes_nothing() {
    let mut rig = Rig::new("inbox", false);
    rig.tamper(FIRST);
    rig.sim().set_rdma_cm(false).unwrap();
    rig.run(5000);
    assert_eq!(rig.drifted(), ["ens1np0"]);
    rig.sim().set_rdma_cm(true).unwrap();
    rig.run(800);
    // The ToS is back, and the port, which was not reset, is left to whoever changed it.
    assert_eq!(
        (rig.drifted(), rig.state()),
        (vec!["ens1np0".into()], SavedState::Drifted)
    );
}

#[test]
fn a_rename_a_restart_and_a_new_vf_are_no_reset_of_the_port() {
    let mut rig = Rig::new("inbox", false);
    rig.tamper(FIRST);
    rig.sim().rename("mlx5_0", "rocep23s0").unwrap();
    rig.sim().add_vfs(FIRST, 1).unwrap();
    rig.after(Event::Devices, 10_000);
    rig.restart();
    rig.run(10_000);
    assert_eq!(rig.drifted(), ["ens1np0"]);
}

#[test]
fn the_record_of_the_first_release_is_understood() {
    let mut rig = Rig::new("inbox", false);
    let text = |path: String| {
        let bytes = rig.sim().read(path.as_ref()).unwrap();
        String::from_utf8(bytes).unwrap().trim().to_owned()
    };
    let boot = text("/proc/sys/kernel/random/boot_id".into());
    let mut record = serde_json::json!({ "host": boot });
    // The second card has been reloaded since.
    for (port, suffix) in rig.host.topology().unwrap().ports.iter().zip(["", "0"]) {
        let index = text(format!("/sys/class/net/{}/ifindex", port.name));
        let life = format!("{boot} {index}{suffix} None");
        record[format!("{}/rdma", port.id)] = format!("{:?} None", [&life]).into();
        record[&port.id] = life.into();
    }
    std::fs::write(rig.file("run/roce-host/agent.json"), record.to_string()).unwrap();
    [FIRST, SECOND].iter().for_each(|pci| rig.tamper(pci));
    rig.restart();
    rig.run(0);
    assert_eq!(rig.drifted(), ["ens1np0"]);
}

#[test]
fn a_clean_pass_is_followed_up_but_not_over_a_change_made_once() {
    let mut rig = Rig::new("inbox", false);
    rig.sim().reload_driver().unwrap();
    rig.after(Event::Devices, 150);
    rig.tamper(FIRST);
    rig.change_once("ens2np0");
    rig.run(900);
    assert_eq!(rig.drifted(), ["ens2np0"]);

    rig.run(10_000);
    rig.tamper(FIRST);
    rig.run(120_000);
    assert_eq!(rig.drifted(), ["ens1np0", "ens2np0"]);
}

#[test]
fn a_card_that_is_not_ready_is_tried_again_and_spoils_no_other() {
    let mut rig = Rig::new("inbox", false);
    rig.sim().reboot().unwrap();
    let fault = "refuse-writes=ROCE_ACCL".parse().unwrap();
    rig.sim().inject_on(FIRST, fault).unwrap();
    rig.after(Event::Devices, 500);
    assert_eq!(rig.drifted(), ["ens1np0"]);
    assert_eq!(rig.problems(), [Duty::Reapply]);
    rig.sim().clear_faults().unwrap();
    rig.run(900);
    rig.assert_holds();

    rig.sim().reboot().unwrap();
    rig.sim().inject_on(FIRST, fault).unwrap();
    rig.after(Event::Devices, 40_000);
    let writes = rig.sim().stats().unwrap().writes();
    rig.run(120_000);
    assert_eq!(rig.sim().stats().unwrap().writes(), writes);
    assert_eq!(rig.state(), SavedState::Drifted);
}

#[test]
fn a_device_waits_for_its_name_but_not_for_ever() {
    let mut rig = Rig::new("inbox", false);
    std::fs::write(rig.file("run/udev/queue"), "").unwrap();
    rig.sim().reload_driver().unwrap();
    let index = rig.sim().read("/sys/class/net/ens1np0/ifindex".as_ref());
    let index = String::from_utf8(index.unwrap()).unwrap();
    std::fs::write(rig.file(&format!("run/udev/data/n{}", index.trim())), "I:1").unwrap();
    rig.after(Event::Devices, 1000);
    assert!(rig.drifted().contains(&"mlx5_0".into()));

    rig.sim().rename("mlx5_0", "rocep23s0").unwrap();
    rig.run(150);
    assert!(rig.drifted().contains(&"mlx5_1".into()));
    assert!(!rig.drifted().contains(&"rocep23s0".into()));
    rig.run(10_000);
    rig.assert_holds();
}

#[test]
fn a_port_waits_for_the_name_of_its_twin_too() {
    let mut rig = Rig::new("cards=1,twins", false);
    std::fs::write(rig.file("run/udev/queue"), "").unwrap();
    rig.sim().reload_driver().unwrap();
    let topology = rig.host.topology().unwrap();
    let entry = |netdev: &str| {
        let index = rig
            .sim()
            .read(format!("/sys/class/net/{netdev}/ifindex").as_ref());
        format!(
            "run/udev/data/n{}",
            String::from_utf8(index.unwrap()).unwrap().trim()
        )
    };
    let functions = topology.ports[0].functions();
    let [own, twin] = Vec::from_iter(functions.map(|it| entry(&it.name)))
        .try_into()
        .unwrap();
    let rdma = topology.rdma.iter();
    for done in rdma
        .map(|it| format!("run/udev/data/+infiniband:{}", it.name))
        .chain([own])
    {
        std::fs::write(rig.file(&done), "I:1").unwrap();
    }
    rig.after(Event::Devices, 1000);
    assert_ne!(rig.drifted(), [""; 0]);

    std::fs::write(rig.file(&twin), "I:1").unwrap();
    rig.run(150);
    assert_eq!(rig.drifted(), [""; 0]);
}

#[test]
fn a_rename_in_the_middle_of_a_pass_is_no_problem() {
    let mut rig = Rig::new("inbox", false);
    rig.sim().reload_rdma_driver().unwrap();
    let (sim, renamed) = (rig.sim().clone(), AtomicBool::new(false));
    let rename = |progress: Progress| {
        if matches!(progress, Progress::Planned(_)) && !renamed.swap(true, Ordering::Relaxed) {
            sim.rename("mlx5_1", "rocep26s0").unwrap();
        }
    };
    let options = Options {
        progress: &rename,
        ..Options::default()
    };
    rig.now = rig.reconciler.notice(Event::Refresh, rig.now);
    rig.reconciler.step(&rig.host, &options, rig.now);
    assert!(rig.drifted().contains(&"rocep26s0".into()));
    assert_eq!(rig.problems(), []);
    rig.run(1000);
    rig.assert_holds();
}

#[test]
fn a_reset_waits_for_a_change_that_is_not_confirmed_yet() {
    let mut rig = Rig::new("inbox", false);
    let options = Options {
        confirm: Some(Duration::from_secs(600)),
        ..Options::default()
    };
    let profile = Profile::new().set("accl.tx_window", true).unwrap();
    (rig.host.apply(&profile, &Selection::all(), &options)).unwrap();
    rig.sim().reload_rdma_driver().unwrap();
    rig.after(Event::Journal, 40_000);
    assert_eq!(
        (rig.state(), rig.problems()),
        (SavedState::Changing, vec![])
    );
    rig.host.confirm(&Options::default()).unwrap();
    rig.after(Event::Journal, 150);
    rig.assert_holds();
}
