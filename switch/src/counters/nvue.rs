//! The counter views of `nv show interface PORT`.

use super::{Counter, PortCounters, SwitchCounters, count};
use crate::error::{Invalid, Parsed};
use crate::table::{Table, tables};
use crate::text::{Command, Line};
use crate::{Set8, value};

/// Tells whether the output held counters.
pub fn read(command: Command, lines: &[Line], all: &mut SwitchCounters) -> Parsed<bool> {
    let port = command.text.split_whitespace().nth(3);
    let port = port.filter(|_| command.starts_with("nv show interface"));
    let mut found = false;
    for table in tables(lines, &[]) {
        let view = if table.column("deadlock-count").is_some() {
            watchdog
        } else if table.column("rx-pause-frames").is_some() {
            pfc_stats
        } else if table
            .tree()
            .any(|(path, _)| leaf(&path).ends_with("x-roce-stats"))
        {
            roce_counters
        } else {
            continue;
        };
        view(&table, all.entry(command.hostname, port)?)?;
        found = true;
    }
    Ok(found)
}

fn leaf(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

/// Leaf names repeat, so each goes by the last heading above it, which survives lost indentation.
fn roce_counters(table: &Table, port: &mut PortCounters) -> Parsed<()> {
    let mut heading = String::new();
    for (path, row) in table.tree() {
        let counter = match (heading.as_str(), leaf(&path)) {
            (_, next) if next.ends_with("-stats") => {
                heading = next.into();
                continue;
            }
            ("rx-roce-stats", "roce-packets") => Counter::RxRocePackets,
            ("rx-roce-stats", "no-buffer-discard") => Counter::RxRoceDiscards,
            ("rx-non-roce-stats", "non-roce-packets") => Counter::RxOtherPackets,
            ("rx-pfc-stats", "pause-packets") => Counter::RxPause(None),
            ("tx-roce-stats", "roce-packets") => Counter::TxRocePackets,
            ("tx-roce-stats", "unicast-no-buffer-discard") => Counter::TxRoceDiscards,
            ("tx-ecn-stats", "ecn-marked-packets") => Counter::EcnMarks,
            ("tx-pfc-stats", "pause-packets") => Counter::TxPause(None),
            _ => continue,
        };
        count(&row.cells[1])
            .and_then(|total| port.record(counter, total))
            .map_err(|error| error.within(leaf(&path)).at(row.line))?;
    }
    Ok(())
}

fn pfc_stats(table: &Table, port: &mut PortCounters) -> Parsed<()> {
    for row in table.rows() {
        let Ok(priority) = value::priority(&row.cells[0]) else {
            continue;
        };
        for (column, counter) in [
            ("rx-pause-frames", Counter::RxPause(Some(priority))),
            ("tx-pause-frames", Counter::TxPause(Some(priority))),
        ] {
            super::record_cell(table, &row, column, counter, port)?;
        }
    }
    Ok(())
}

fn watchdog(table: &Table, port: &mut PortCounters) -> Parsed<()> {
    let is_deadlocked = |status: &str| match status.to_lowercase().as_str() {
        "ok" => Ok(false),
        "deadlock" => Ok(true),
        _ => Err(Invalid::new("expected OK or DEADLOCK")),
    };
    port.deadlocked = Set8::default();
    for row in table.rows() {
        let Ok(class) = value::priority(&row.cells[0]) else {
            continue;
        };
        if table.parse(&row, "status", is_deadlocked)? == Some(true) {
            port.deadlocked.0 |= 1 << class;
        }
        super::record_cell(
            table,
            &row,
            "deadlock-count",
            Counter::Deadlocks(class),
            port,
        )?;
    }
    Ok(())
}
