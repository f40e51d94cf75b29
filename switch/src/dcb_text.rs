//! The text of `show dcb pfc`, `show dcb ets` and `show roce`.
//!
//! It is read as a stream of words, because it is often pasted with its line breaks lost.

use std::sync::Arc;

use crate::error::{Invalid, Parsed};
use crate::record::{Rank, Record};
use crate::text::{Line, printable};
use crate::{Fact, Schedule, Set8, Settings, value};

pub fn read(lines: &[Line]) -> Parsed<Vec<Record>> {
    let marks = [
        "priority flow control:",
        "ets configuration",
        "roce configuration",
    ];
    let is_marked = |line: &Line| {
        let text = line
            .text
            .to_lowercase()
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        marks.iter().any(|mark| text.contains(mark))
    };
    if !lines.iter().any(is_marked) {
        return Ok(Vec::new());
    }
    let (numbers, original): (Vec<_>, Vec<_>) = lines
        .iter()
        .flat_map(|line| line.text.split_whitespace().map(|word| (line.number, word)))
        .unzip();
    let lower: Vec<_> = original.iter().map(|word| word.to_lowercase()).collect();
    let words: Vec<_> = lower
        .iter()
        .map(|word| word.trim_matches(['(', ')']))
        .collect();
    let mut ports: Vec<(String, Settings)> = Vec::new();
    for at in 0..words.len() {
        match words[at..] {
            [
                "interface" | "interface:",
                _,
                "priority" | "--" | "—" | "–" | "-",
                ..,
            ] => {
                ports.push((printable(original[at + 1]), Settings::default()));
            }
            ["roce", "configuration", "--" | "—" | "–" | "-", _, ..] => {
                ports.push((printable(original[at + 3]), Settings::default()));
            }
            _ => {
                if let Some((_, settings)) = ports.last_mut() {
                    take(&words[at..], settings).map_err(|error| error.at(numbers[at]))?;
                }
            }
        }
    }
    let record =
        |(port, settings)| Record::new(Rank::PortState, None, Some(port), None, Arc::new(settings));
    Ok(ports
        .into_iter()
        .filter(|(_, settings)| *settings != Settings::default())
        .map(record)
        .collect())
}

/// Takes the fact, if any, that starts at the first word.
fn take(words: &[&str], settings: &mut Settings) -> Parsed<()> {
    match words {
        ["priority", "flow", "control:", state, rest @ ..] | ["pfc:", state, rest @ ..] => {
            if !value::boolean(state).map_err(|error| error.within("PFC"))? {
                settings.pfc_priorities = Fact::Stated(Set8::default());
                (settings.pfc_rx, settings.pfc_tx) = (Fact::Stated(false), Fact::Stated(false));
            } else if let ["priority" | "priorities", first, list @ ..] = rest
                && *first != "flow"
            {
                settings.pfc_priorities = Fact::Stated(priorities(
                    &[&[*first], &list[..list.len().min(16)]].concat(),
                )?);
            }
        }
        ["pfc", "enabled", "priorities:", list @ ..] => {
            settings.pfc_priorities = Fact::Stated(priorities(list)?)
        }
        ["watchdog:", state, ..] => settings.watchdog = value::boolean(state).ok().into(),
        ["ecn", "marking:", state, rest @ ..] | ["ecn:", state, rest @ ..] => {
            settings.roce_ecn =
                Fact::Stated(value::boolean(state).map_err(|error| error.within("ECN"))?);
            if let ["dscp", dscp, ..] = rest
                && *dscp != "marking:"
            {
                settings.roce_dscp =
                    Fact::Stated(value::dscp(dscp).map_err(|error| error.within("DSCP"))?);
            }
        }
        ["dscp", "marking:", dscp, ..] if !matches!(*dscp, "not" | "none") => {
            settings.roce_dscp =
                Fact::Stated(value::dscp(dscp).map_err(|error| error.within("DSCP"))?);
        }
        ["mtu:", mtu, ..] => {
            settings.mtu = Fact::Stated(value::mtu(mtu).map_err(|error| error.within("MTU"))?)
        }
        [class, row @ ..] => {
            if let Some(Ok(class)) = class.strip_prefix("tc").map(value::priority) {
                ets_row(class, row, settings).map_err(|error| error.within("traffic class"))?;
            }
        }
        [] => {}
    }
    Ok(())
}

/// `3 (cos3)`, `3,4`, `3 (cos3), 4 (cos4)` or `none`, up to the next label.
fn priorities(words: &[&str]) -> Parsed<Set8> {
    let items = words
        .iter()
        .take(32)
        .flat_map(|word| word.split(','))
        .filter(|item| !item.is_empty() && !item.starts_with("cos"));
    let list: Vec<_> = items
        .take_while(|item| item.starts_with(|c: char| c.is_ascii_digit()) || *item == "none")
        .collect();
    if list.is_empty() {
        return Err(Invalid::new("expected a list of priorities, or none"));
    }
    value::set8(&list.join(",")).map_err(|error| error.within("priorities"))
}

/// `[(label)] priorities N% ETS` or `… Strict Priority`.
fn ets_row(class: u8, row: &[&str], settings: &mut Settings) -> Parsed<()> {
    let row = &row[..row.len().min(16)];
    let end = row
        .iter()
        .position(|word| word.ends_with('%') || *word == "strict");
    let Some((end, start)) = end.zip(
        row.iter()
            .position(|word| word.starts_with(|c: char| c.is_ascii_digit())),
    ) else {
        return Ok(());
    };
    let strict = row[end..].iter().take(2).any(|word| *word == "strict");
    settings.class_schedule.state(
        class,
        if strict {
            Schedule::Strict
        } else {
            value::schedule(row[end])?
        },
    );
    if start < end {
        let members = priorities(&row[start..end])?;
        members
            .iter()
            .for_each(|priority| settings.priority_class.state(priority, class));
        if row[..start].iter().any(|label| label.starts_with("roce")) {
            settings.roce_priority = members.iter().next().into();
        }
    }
    Ok(())
}
