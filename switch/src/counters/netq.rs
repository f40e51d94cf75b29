//! `netq show roce-counters`: one row for each port of each switch.

use super::{Counter, SwitchCounters, record_cell};
use crate::error::{Invalid, Parsed};
use crate::table::tables;
use crate::text::{Line, is_placeholder};

const TX_DISCARDS: &str = "unicast no buffer discard";
const RX_DISCARDS: &str = "no buffer discard";
const MARKS: &str = "ecn marked packets";
const PAUSE: &str = "pfc pause packets";
const RX_PACKETS: &str = "pg packets";
const TX_PACKETS: &str = "tc packets";

const PHRASES: [&str; 15] = [
    TX_DISCARDS,
    RX_DISCARDS,
    MARKS,
    PAUSE,
    "pfc pause duration",
    "buffer max usage",
    "pg max usage",
    "tc max usage",
    RX_PACKETS,
    TX_PACKETS,
    "pg bytes",
    "tc bytes",
    "buffer usage",
    "pg usage",
    "tc usage",
];

/// Tells whether the output held counters.
pub fn read(lines: &[Line], all: &mut SwitchCounters) -> Parsed<bool> {
    let mut found = false;
    for table in tables(lines, &PHRASES) {
        let has = |name| table.column(name).is_some();
        // The `roce` and `general` views share their columns' names, but only the first has PFC.
        let columns: &[_] = match (has(RX_PACKETS), has(TX_PACKETS), has(PAUSE)) {
            (true, false, true) => &[
                (RX_PACKETS, Counter::RxRocePackets),
                (RX_DISCARDS, Counter::RxRoceDiscards),
                (PAUSE, Counter::RxPause(None)),
            ],
            (false, true, true) => &[
                (TX_PACKETS, Counter::TxRocePackets),
                (TX_DISCARDS, Counter::TxRoceDiscards),
                (PAUSE, Counter::TxPause(None)),
            ],
            (true, false, false) => &[(RX_PACKETS, Counter::RxOtherPackets)],
            (false, true, false) => &[(MARKS, Counter::EcnMarks)],
            _ => continue,
        };
        let [Some(host), Some(port)] = ["hostname", "interface"].map(|name| table.column(name))
        else {
            continue;
        };
        // Titles and footers hold no numbers.
        let is_number = |cell: &std::borrow::Cow<str>| cell.parse::<u64>().is_ok();
        for row in table
            .rows()
            .filter(|row| row.cells.iter().skip(2).any(is_number))
        {
            if row.filled() < row.cells.len() {
                return Err(Invalid::new("the row has fewer cells than the header").at(row.line));
            }
            let hostname = row.cell(Some(host)).filter(|name| !is_placeholder(name));
            let port = all.entry(hostname, row.cell(Some(port)))?;
            for &(column, counter) in columns {
                record_cell(&table, &row, column, counter, port)?;
            }
            found = true;
        }
    }
    Ok(found)
}
