//! `netq show roce-config`: one row for each port of each switch.

use std::collections::HashMap;
use std::sync::Arc;

use crate::error::{Invalid, Parsed};
use crate::record::{Rank, Record};
use crate::table::{Row, Table, tables};
use crate::text::{Line, printable};
use crate::{Fact, Os, Schedule, Settings, range, value};

const PHRASES: [&str; 9] = [
    "roce mode",
    "enabled tcs",
    "ecn max",
    "ecn min",
    "pfc sps",
    "pfc rx",
    "pfc tx",
    "ets mode",
    "last changed",
];

pub fn read(lines: &[Line]) -> Parsed<Vec<Record>> {
    let mut records = Vec::new();
    // A fabric has many ports and few different settings, so equal rows share theirs.
    let mut seen: HashMap<String, Arc<Settings>> = HashMap::new();
    for table in tables(lines, &PHRASES) {
        let [Some(host), Some(port), Some(_)] =
            ["hostname", "interface", "roce mode"].map(|name| table.column(name))
        else {
            continue;
        };
        let changed = table.column("last changed");
        let columns: Vec<_> = (0..table.headers.len())
            .filter(|&at| at != host && at != port && Some(at) != changed)
            .collect();
        seen.clear();
        // Lines with few cells are titles and footers.
        for row in table
            .rows()
            .filter(|row| row.filled() * 2 > row.cells.len())
        {
            if !row.aligned && row.filled() < row.cells.len() {
                return Err(Invalid::new("the row has fewer cells than the header").at(row.line));
            }
            let key = columns
                .iter()
                .flat_map(|&at| [row.cells[at].as_ref(), "\n"])
                .collect::<String>();
            let settings = match seen.get(&key) {
                Some(settings) => Arc::clone(settings),
                None => Arc::clone(seen.entry(key).or_insert(Arc::new(settings(&table, &row)?))),
            };
            let [host, port] = [host, port].map(|at| Some(printable(&row.cells[at])));
            records.push(Record::new(
                Rank::PortState,
                host,
                port,
                Some(Os::Cumulus),
                settings,
            ));
        }
    }
    Ok(records)
}

fn settings(table: &Table, row: &Row) -> Parsed<Settings> {
    let ecn_mode = row.cell(table.column("mode"));
    let mut settings = Settings {
        mode: table.parse(row, "roce mode", value::mode)?.into(),
        pfc_priorities: table.parse(row, "pfc sps", value::set8)?.into(),
        pfc_rx: table
            .parse(row, "pfc rx", or_dash(value::boolean))?
            .flatten()
            .into(),
        pfc_tx: table
            .parse(row, "pfc tx", or_dash(value::boolean))?
            .flatten()
            .into(),
        ecn_classes: table
            .parse(row, "enabled tcs", value::set8)?
            .map(|classes| value::marking(classes, ecn_mode))
            .into(),
        ..Settings::default()
    };
    if let Some((priority, dscps)) = mapping(table, row, "dscp", 63)? {
        dscps
            .iter()
            .for_each(|&dscp| settings.dscp_priority.state(dscp, priority));
        if let [dscp] = dscps[..] {
            settings.roce_dscp = Fact::Stated(dscp);
        }
    }
    if let Some((priority, pcps)) = mapping(table, row, "pcp", 7)? {
        pcps.iter()
            .for_each(|&pcp| settings.pcp_priority.state(pcp, priority));
    }
    if let Some((priority, [class])) = mapping(table, row, "tc", 7)?
        .as_ref()
        .map(|(priority, list)| (*priority, &list[..]))
    {
        settings.priority_class.state(priority, *class);
        if row
            .cell(table.column("ets mode"))
            .is_some_and(|mode| mode.to_lowercase().starts_with("strict"))
        {
            settings.class_schedule.state(*class, Schedule::Strict);
        }
    }
    Ok(settings)
}

fn or_dash<T>(parse: impl Fn(&str) -> Parsed<T>) -> impl Fn(&str) -> Parsed<Option<T>> {
    move |cell| (cell != "-").then(|| parse(cell)).transpose()
}

/// A switch priority and the `other` side of its arrow, whose direction changed between releases.
fn mapping(table: &Table, row: &Row, other: &str, max: u8) -> Parsed<Option<(u8, Vec<u8>)>> {
    let forward = format!("sp->{other}");
    let is_forward = table.column(&forward).is_some();
    let header = if is_forward {
        forward
    } else {
        format!("{other}->sp")
    };
    let arrow = |cell: &str| {
        let (left, right) = cell
            .split_once("->")
            .ok_or_else(|| Invalid::new("expected two numbers around ->"))?;
        let (priority, list) = if is_forward {
            (left, right)
        } else {
            (right, left)
        };
        Ok((value::priority(priority)?, range::numbers(list, max)?))
    };
    Ok(table.parse(row, &header, or_dash(arrow))?.flatten())
}
