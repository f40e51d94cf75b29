//! What other tools and people do, and what that costs to watch.

use super::*;

#[test]
fn drift_is_found_at_the_next_poll_and_nothing_is_asked_before() {
    let mut rig = Rig::new("inbox", false);
    rig.tamper(FIRST);
    let commands = rig.sim().stats().unwrap().commands;
    rig.after(Event::Link(9999), 30_000);
    assert_eq!(rig.sim().stats().unwrap().commands, commands);
    rig.run(30_000);
    let ports = &rig.reconciler.status().ports;
    let states = [FIRST, SECOND].map(|pci| ports[pci].saved.state);
    assert_eq!(states, [SavedState::Drifted, SavedState::Matches]);
    assert_eq!(rig.drifted(), ["ens1np0"]);
}

#[test]
fn a_rival_is_corrected_three_times_in_an_hour() {
    let mut rig = Rig::new("inbox", true);
    for _ in 0..3 {
        rig.tamper(FIRST);
        rig.after(Event::Dcb, 1100);
        rig.assert_holds();
    }
    [FIRST, SECOND].iter().for_each(|pci| rig.tamper(pci));
    rig.after(Event::Dcb, 1100);
    assert_eq!(
        (rig.state(), rig.drifted()),
        (SavedState::Contested, vec!["ens1np0".into()])
    );
    rig.now += Duration::from_secs(3600);
    rig.run(0);
    rig.assert_holds();
}

#[test]
fn a_change_made_once_is_not_corrected() {
    let mut rig = Rig::new("inbox", true);
    rig.change_once("ens1np0");
    rig.tamper(SECOND);
    rig.after(Event::Journal, 150);
    assert_eq!(
        (rig.state(), rig.drifted()),
        (SavedState::Drifted, vec!["ens1np0".into()])
    );
}

#[test]
fn an_unreadable_journal_is_a_problem_and_hides_nothing_that_was_left() {
    let mut rig = Rig::new("cards=1", false);
    let list = rig.file("var/lib/roce-host/rollback.json");
    std::fs::write(&list, "{").unwrap();
    rig.after(Event::Journal, 150);
    assert_eq!(
        (rig.state(), rig.problems()),
        (SavedState::Unknown, vec![Duty::ReadJournal])
    );
    std::fs::remove_file(&list).unwrap();
    rig.after(Event::Journal, 150);
    rig.assert_holds();

    let fault = "refuse-writes=ROCE_ACCL".parse().unwrap();
    rig.sim().inject(fault).unwrap();
    rig.host.rollback(&Options::default()).unwrap_err();
    rig.after(Event::Journal, 150);
    std::fs::write(&list, "{").unwrap();
    rig.after(Event::Journal, 150);
    assert_eq!(rig.state(), SavedState::Incomplete);
    assert_eq!(rig.problems(), [Duty::Undo, Duty::ReadJournal]);
}

#[test]
fn the_profile_in_etc_is_read_again_within_a_second() {
    let mut rig = Rig::new("inbox", false);
    let writes = rig.sim().stats().unwrap().writes();
    for text in ["mtu = 4200", "mtu = 9000"] {
        let readings = rig.reconciler.status().readings;
        std::fs::write(rig.file("etc/roce-host/profile.toml"), text).unwrap();
        rig.run(1000);
        assert_eq!(rig.reconciler.status().readings, readings + 1);
    }
    assert_eq!(rig.sim().stats().unwrap().writes(), writes);
}
