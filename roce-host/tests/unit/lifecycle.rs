//! Every state with every event, against the table in the manual.

use super::*;
use crate::{Device, Leftover};

const STATES: [ChangeState; 7] = [
    Running, Pending, Done, Undoing, Undone, Incomplete, Superseded,
];

/// An event in the manual's words, and what has to hold of the change beside it.
type Occasion = (&'static str, Event<'static>, fn(&mut Change));

fn events() -> Vec<Occasion> {
    let leave = |change: &mut Change| change.left = vec![Leftover::link(&Device::host())];
    let expire = |change: &mut Change| change.deadline_ms = Some(1000);
    vec![
        ("everything reads back", Event::Verified, |_| {}),
        (
            "everything reads back, under `--confirm`",
            Event::Verified,
            |change| change.confirm_ms = Some(1),
        ),
        ("everything reads back, too late", Event::Verified, expire),
        ("a fresh read finds nothing left", Event::Resolved, |_| {}),
        ("its links are given up", Event::GivenUp, leave),
        ("something fails", Event::Failed("it failed"), |_| {}),
        ("its process is gone", Event::Found, |_| {}),
        ("its time is up", Event::Found, expire),
        ("the host has rebooted", Event::Found, |change| {
            change.boot_id = "earlier".into()
        }),
        ("`confirm`", Event::Confirmed, |_| {}),
        ("`confirm`, too late", Event::Confirmed, expire),
        ("`rollback`", Event::RolledBack("ada"), |_| {}),
        ("the timer retries", Event::Retried, |_| {}),
        ("nothing is left", Event::UndoEnded, |_| {}),
        ("something is left", Event::UndoEnded, leave),
        (
            "later requests take all that is left",
            Event::TakenOver,
            |_| {},
        ),
        ("later requests take a part", Event::TakenOver, leave),
    ]
}

fn step(
    state: ChangeState,
    event: Event,
    prepare: fn(&mut Change),
) -> Result<(ChangeState, Action)> {
    let now = Clock {
        boot_id: "this".into(),
        uptime_ms: 1000,
    };
    let mut change = Change {
        state,
        boot_id: now.boot_id.clone(),
        deadline_ms: Some(1001),
        cause: Some("the first cause".into()),
        ..Change::default()
    };
    prepare(&mut change);
    next(&change, event, &now)
}

fn word(state: ChangeState) -> String {
    format!("{state:?}").to_lowercase()
}

#[test]
fn the_manual_has_every_move_and_no_other() {
    let (_, table) = include_str!("../../../docs/safety.md")
        .split_once("| State | When | Next state |\n")
        .unwrap();
    let mut documented = Vec::new();
    for row in table.lines().skip(1).take_while(|row| !row.is_empty()) {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        for state in cells[1].split(", ") {
            documented.extend(
                cells[2]
                    .split("; ")
                    .map(|when| [state, when, cells[3]].map(str::to_owned)),
            );
        }
    }
    let mut moves = Vec::new();
    for (state, (when, event, prepare)) in STATES
        .into_iter()
        .flat_map(|state| events().into_iter().map(move |event| (state, event)))
    {
        match step(state, event, prepare) {
            Ok((same, Action::Nothing)) => assert!(
                same == state || !matches!(same, Done | Undoing),
                "{state:?}, {when}"
            ),
            Ok((to, Action::Save)) => assert_eq!(to, Done),
            Ok((to, Action::Undo(_))) => assert_eq!(to, Undoing),
            Err(error) => assert_eq!(error.exit_code(), 2),
        }
        let to = step(state, event, prepare)
            .ok()
            .filter(|(to, action)| *to != state || *action != Action::Nothing);
        moves.extend(to.map(|(to, _)| [word(state), when.into(), word(to)]));
    }
    // Whoever finds a change running or undoing knows that its process is gone, whatever the time.
    moves.retain(|[from, when, _]| {
        !(["running", "undoing"].contains(&&**from)
            && ["its time is up", "`confirm`, too late"].contains(&&**when))
    });
    moves.sort();
    documented.sort();
    assert_eq!(moves, documented);
}

#[test]
fn an_undo_keeps_its_first_cause() {
    let cause = |state, event| step(state, event, |_| {}).unwrap().1;
    let undo = |cause: &str| Action::Undo(cause.into());
    assert_eq!(
        cause(Done, Event::RolledBack("ada")),
        undo("rolled back by ada")
    );
    assert_eq!(
        cause(Running, Event::RolledBack("ada")),
        undo("it was interrupted")
    );
    assert_eq!(
        cause(Incomplete, Event::RolledBack("ada")),
        undo("the first cause")
    );
    assert_eq!(cause(Undoing, Event::Found), undo("the first cause"));
}

#[test]
fn confirming_twice_is_harmless_and_confirming_an_undone_change_is_refused() {
    let confirm = |state| step(state, Event::Confirmed, |_| {});
    assert_eq!(confirm(Done).unwrap(), (Done, Action::Nothing));
    for state in [Undone, Incomplete, Superseded] {
        assert!(
            confirm(state)
                .unwrap_err()
                .to_string()
                .starts_with("too late")
        );
    }
}
