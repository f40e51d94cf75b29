//! Torn writes, damaged files, disks that take nothing, and files of other releases.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use roce_host::diagnosis::{Verdict, diagnose_past};
use roce_host::history::{GapCause, Stretch};
use roce_host::{Host, Selection};
use roce_sim::Scenario::*;

use crate::rig::{Dice, PERIOD, Rig, codes};
use crate::sabotage::{Fate, Operation, sabotaged};

/// The size of the file after each of six healthy readings.
fn six_readings(rig: &mut Rig) -> Vec<usize> {
    let sizes = (0..6).map(|_| {
        rig.run(Healthy, 1);
        rig.bytes() as usize
    });
    sizes.collect()
}

/// How many readings count. They are right, and the verdict is clear only if none is missing.
#[track_caller]
fn readings(rig: &Rig) -> usize {
    let later = rig.now.wall + 10 * PERIOD;
    let past = rig.host.past(rig.all(), &Selection::all(), later).unwrap();
    let moved = past.moved();
    let count = (moved.seconds / 30.0).round() as u64;
    let bytes = moved
        .devices
        .first()
        .and_then(|port| port.get("rx_bytes.3"));
    assert_eq!(bytes.unwrap_or(0), count * 30 * 11_000_000_000);
    let expected = if count == 6 {
        Verdict::Clear
    } else {
        Verdict::Unknown
    };
    assert_eq!(diagnose_past(&past, None).verdict, expected);
    count as usize
}

/// Every byte about the ends of the writes, and a seeded sample of the rest.
fn places(ends: &[usize]) -> Vec<usize> {
    let (mut dice, size) = (Dice(15), ends[5]);
    let sample = (0..300).map(|_| dice.below(size as u64) as usize);
    (0..30)
        .chain(ends[0] - 20..ends[0] + 20)
        .chain(ends[3]..size)
        .chain(sample)
        .collect()
}

#[test]
fn a_file_that_is_cut_short_keeps_each_whole_reading() {
    let mut rig = Rig::new("cards=1");
    let ends = six_readings(&mut rig);
    let (file, whole) = (&rig.files()[0], fs::read(&rig.files()[0]).unwrap());
    for length in places(&ends) {
        fs::write(file, &whole[..length]).unwrap();
        assert_eq!(
            readings(&rig),
            ends.partition_point(|end| *end <= length),
            "{length}"
        );
        // This is also what a reader finds while the recorder writes.
        assert_eq!(rig.past(rig.all()).coverage.unread, [""; 0], "{length}");
    }
}

#[test]
fn a_garbled_byte_costs_one_reading_at_most() {
    let mut rig = Rig::new("cards=1");
    let (ends, mut dice) = (six_readings(&mut rig), Dice(7));
    let (file, whole) = (&rig.files()[0], fs::read(&rig.files()[0]).unwrap());
    for place in places(&ends) {
        let mut garbled = whole.clone();
        garbled[place] ^= 1 + dice.below(255) as u8;
        fs::write(file, garbled).unwrap();
        assert!(readings(&rig) >= 5, "{place}");
        // A longer length makes the last frame look as if it were being written.
        let is_told = !rig.past(rig.all()).coverage.unread.is_empty();
        assert!(
            is_told || (ends[4] + 5..ends[4] + 9).contains(&place),
            "{place}"
        );
    }
}

#[test]
fn recording_goes_on_after_a_file_is_torn_or_removed() {
    let mut rig = Rig::new("cards=1");
    rig.run(Healthy, 3);
    let file = fs::File::options()
        .write(true)
        .open(&rig.files()[0])
        .unwrap();
    file.set_len(rig.bytes() - 5).unwrap();
    rig.restart(PERIOD);
    rig.run(Healthy, 3);
    assert_eq!(
        rig.gaps(rig.all()),
        [(GapCause::NotRecorded, 60, 120, String::new())]
    );

    fs::remove_dir_all(rig.folder()).unwrap();
    let after = rig.run(Healthy, 1);
    assert_eq!(rig.diagnose(after).verdict, Verdict::Clear);
}

#[test]
fn a_disk_that_takes_nothing_leaves_a_gap_and_loses_no_event() {
    let mut rig = Rig::new("cards=1");
    rig.run(Healthy, 1);
    let full = sabotaged(rig.sim(), |operation| match operation {
        Operation::Store(_) => Fate::Fail,
        _ => Fate::Pass,
    });
    for _ in 0..2 {
        rig.pass(&PauseStorm.rates(), PERIOD);
        let error = rig.recorder.step(&full, rig.now).unwrap_err().to_string();
        assert!(
            error.starts_with("writing /var/lib/roce-host/history/"),
            "{error}"
        );
        assert!(rig.recorder.due() > rig.now.steady);
    }
    rig.run(Healthy, 1);
    assert_eq!(
        rig.gaps(rig.all()),
        [(GapCause::NotRecorded, 30, 90, String::new())]
    );
    assert_eq!(
        rig.events()
            .iter()
            .filter(|it| it.contains("storm"))
            .count(),
        2
    );
}

#[test]
fn anyone_may_read_and_reading_writes_nothing() {
    let mut rig = Rig::new("cards=1");
    rig.run(Healthy, 1);
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&rig.folder()), mode(&rig.files()[0])), (0o755, 0o644));
    let reader = sabotaged(rig.sim(), |operation| {
        assert_eq!(operation, Operation::Read);
        Fate::Pass
    });
    let past = reader
        .past(rig.all(), &Selection::all(), rig.now.wall)
        .unwrap();
    assert_eq!(diagnose_past(&past, None).verdict, Verdict::Clear);
}

#[test]
fn a_record_of_a_later_release_is_named_and_passed_over() {
    let mut rig = Rig::new("cards=1");
    rig.run(Healthy, 1);
    let mut frame = b"\xferh\x02\x03\x02\0\0\0{}".to_vec();
    frame.extend(crc32fast::hash(&frame).to_le_bytes());
    let file = &rig.files()[0];
    fs::write(file, [frame, fs::read(file).unwrap()].concat()).unwrap();
    let coverage = rig.past(rig.all()).coverage;
    assert!(coverage.unread[0].contains("from a later release"));
    assert_eq!(coverage.gaps, []);
}

/// One port on 1 January 2026: two healthy readings, one of a pause storm, and a healthy one.
#[test]
fn format_1_still_opens() {
    let folder = tempfile::tempdir().unwrap();
    let host = Host::simulated(&folder).unwrap();
    let history = host
        .simulation()
        .unwrap()
        .files()
        .join("var/lib/roce-host/history");
    fs::create_dir_all(&history).unwrap();
    let fixture = include_bytes!("format-1.log");
    fs::write(history.join("00000001-1767225600.log"), fixture).unwrap();

    let from = "2026-01-01T00:00:00Z".parse().unwrap();
    let to = from + 4 * PERIOD;
    let past = host
        .past(Stretch { from, to }, &Selection::all(), to)
        .unwrap();
    assert_eq!(
        (past.coverage.gaps.len(), past.coverage.unread.len()),
        (0, 0)
    );
    assert_eq!(past.coverage.events.len(), 3);
    assert_eq!(past.moved().devices[0].get("pause_storm_errors"), Some(240));
    let found = diagnose_past(&past, None);
    assert_eq!(codes(&found, 0), ["pause-storm"]);
    assert_eq!(
        found.ports[0].findings[0].seen.unwrap().stretch.from,
        from + 2 * PERIOD
    );
}
