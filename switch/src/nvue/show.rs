//! The text of `nv show qos …` and `nv show interface … qos …`.

use std::sync::Arc;

use super::defaults;
use crate::Fact::Stated;
use crate::budget::Budget;
use crate::error::{Invalid, Parsed};
use crate::record::{Rank, Record};
use crate::table::{Row, Table, tables};
use crate::text::{Command, Line, after, printable};
use crate::{Mode, Os, Schedule, Set8, Settings, range, value};

pub fn read(command: Command, lines: &[Line], budget: &mut Budget) -> Parsed<Vec<Record>> {
    let text = command.text.to_lowercase();
    let words: Vec<_> = text
        .split_whitespace()
        .take_while(|word| !word.starts_with(['-', '|', '>']))
        .collect();
    let (ports, view) = match words[..] {
        ["nv", "show", "interface", view] if view.starts_with("qos-") => (Vec::new(), "roce"),
        ["nv", "show", "interface", list, "qos", view, ..] => (range::ports(list)?, view),
        ["nv", "show", "interface", list] | ["nv", "show", "interface", list, "link"] => {
            (range::ports(list)?, "link")
        }
        ["nv", "show", "qos", "roce", ..] => (Vec::new(), "roce"),
        ["nv", "show", "qos", view, "default-global"] => (Vec::new(), view),
        // Among these, a named profile: it does not say which ports use it.
        ["nv", "show", ..] => return Ok(Vec::new()),
        _ => (Vec::new(), ""),
    };
    budget.keep(&ports)?;
    let banner = |line: &Line| {
        after(line.text, "interface:")
            .filter(|name| !name.is_empty() && !name.contains(' '))
            .map(printable)
    };
    let mut records = Vec::new();
    for part in lines.chunk_by(|_, next| banner(next).is_none()) {
        let ports = banner(&part[0]).map_or_else(|| ports.clone(), |port| vec![port]);
        let tables = tables(part, &["min th", "max th"]);
        // Each summary starts another command's output, where the commands were not pasted too.
        for tables in tables.chunk_by(|_, next| !is_summary(next)) {
            let settings =
                Arc::new(settings(view, tables).map_err(|error| error.at(part[0].number))?);
            let is_empty = *settings == Settings::default();
            let record = |rank, port| {
                Record::new(
                    rank,
                    command.hostname.map(printable),
                    port,
                    Some(Os::Cumulus),
                    Arc::clone(&settings),
                )
            };
            let before = records.len();
            records.extend(
                ports
                    .iter()
                    .filter(|_| !is_empty || view == "roce")
                    .map(|port| record(Rank::PortState, Some(port.clone()))),
            );
            records
                .extend((ports.is_empty() && !is_empty).then(|| record(Rank::SwitchState, None)));
            budget.spend(records[before..].iter().map(Record::weight).sum())?;
            if records.len() > range::MAX_PORTS {
                return Err(Invalid::new(format!(
                    "more than {} ports",
                    range::MAX_PORTS
                )));
            }
        }
    }
    Ok(records)
}

fn is_summary(table: &Table) -> bool {
    table
        .column("operational")
        .or(table.column("applied"))
        .is_some()
}

/// `view` is the word after `qos` in the command, or empty if the command is not known.
fn settings(view: &str, tables: &[Table]) -> Parsed<Settings> {
    let mut settings = Settings::default();
    for table in tables {
        if is_summary(table) {
            summary(view, table, &mut settings)?;
        } else if table.title.eq_ignore_ascii_case("exception list") {
            let rows = table
                .rows()
                .filter(|row| row.cells[0].parse::<u32>().is_ok());
            settings.contradictions.extend(rows.map(|row| {
                format!(
                    "the switch lists an exception: {}",
                    printable(&row.cells[1..].join(" "))
                )
            }));
        } else {
            section(view, table, &mut settings)?;
        }
    }
    if settings.mode == Stated(Mode::Off) {
        let printed = std::mem::replace(&mut settings, defaults::of_mode(Mode::Off));
        settings.overlay(&printed);
    }
    Ok(settings)
}

fn summary(view: &str, table: &Table, settings: &mut Settings) -> Parsed<()> {
    let leaf = |path: &str| path.rsplit('/').next().unwrap_or_default().to_string();
    let has = |key| table.tree().any(|(path, _)| leaf(&path) == key);
    let view = match view {
        "" if has("pfc-priority") || has("congestion-mode") || has("trust-mode") => "roce",
        "" if has("xoff-threshold") && has("switch-priority") => "pfc",
        "" if has("port-default-sp") => "mapping",
        "" if has("rx") && has("tx") => {
            return Err(Invalid::new(
                "PFC and link pause print the same rows: include the `nv show` command line",
            ));
        }
        view => view,
    };
    let (operational, applied) = (table.column("operational"), table.column("applied"));
    let mut roce = Roce::default();
    for (path, row) in table.tree() {
        let Some(text) = row.cell(operational).or(row.cell(applied)) else {
            continue;
        };
        let key = if view == "link" { path } else { leaf(&path) };
        let taken = take(view, &key, text, settings, &mut roce)
            .map_err(|error| error.within(&key).at(row.line))?;
        if let Some(other) = row
            .cell(applied)
            .filter(|other| taken && row.aligned && differ(text, other))
        {
            settings.contradictions.push(format!(
                "{key} is {} in operation but {} as applied",
                printable(text),
                printable(other)
            ));
        }
    }
    if let Some(classes) = roce.classes {
        settings.ecn_classes = Stated(value::marking(classes, roce.congestion_mode.as_deref()));
    }
    if roce.enabled == Some(false) {
        settings.mode = Stated(Mode::Off);
    }
    Ok(())
}

fn differ(operational: &str, applied: &str) -> bool {
    match (value::boolean(operational), value::boolean(applied)) {
        (Ok(operational), Ok(applied)) => operational != applied,
        _ => !operational.eq_ignore_ascii_case(applied),
    }
}

/// Rows of the RoCE view that only mean something together.
#[derive(Default)]
struct Roce {
    enabled: Option<bool>,
    classes: Option<Set8>,
    congestion_mode: Option<String>,
}

/// Returns whether the row is one that is read.
fn take(
    view: &str,
    key: &str,
    text: &str,
    settings: &mut Settings,
    roce: &mut Roce,
) -> Parsed<bool> {
    match (view, key) {
        ("roce", "enable" | "state") if roce.enabled.is_none() => {
            roce.enabled = Some(value::boolean(text)?)
        }
        // A mode of a later release stays unknown: the printed tables say what it does.
        ("roce", "mode") => settings.mode = value::mode(text).ok().into(),
        ("roce", "enabled-tc") => roce.classes = Some(value::set8(text)?),
        ("roce", "congestion-mode") => roce.congestion_mode = Some(text.into()),
        ("roce", "priority") => settings.roce_priority = value::priority(text).ok().into(),
        ("roce", "pfc-priority") => settings.pfc_priorities = Stated(value::set8(text)?),
        ("pfc", "switch-priority") => {
            settings.pfc_priorities = Stated(Set8(
                settings.pfc_priorities.get().unwrap_or_default().0 | value::set8(text)?.0,
            ));
        }
        ("roce", "rx-enabled") | ("pfc", "rx") => settings.pfc_rx = Stated(value::boolean(text)?),
        ("roce", "tx-enabled") | ("pfc", "tx") => settings.pfc_tx = Stated(value::boolean(text)?),
        ("roce" | "pfc" | "link-pause", "cable-length") => {
            settings.cable_length_m = Stated(value::metres(text)?)
        }
        ("roce", "trust-mode") | ("mapping", "trust") => {
            settings.trust = Stated(value::trust(text)?)
        }
        ("mapping", "port-default-sp") => {
            settings.default_priority = Stated(value::priority(text)?)
        }
        ("link-pause", "rx") => settings.link_pause_rx = Stated(value::boolean(text)?),
        ("link-pause", "tx") => settings.link_pause_tx = Stated(value::boolean(text)?),
        ("pfc-watchdog", "state") => settings.watchdog = Stated(value::boolean(text)?),
        ("link", "link/mtu" | "mtu") => settings.mtu = Stated(value::mtu(text)?),
        _ => return Ok(false),
    }
    Ok(true)
}

fn section(view: &str, table: &Table, settings: &mut Settings) -> Parsed<()> {
    let has = |name| table.column(name).is_some();
    let priority = if has("switch-prio") {
        "switch-prio"
    } else {
        "switch-priority"
    };
    // Remarking tables have the same columns as classification, with the opposite meaning.
    let classifies = has(priority)
        && (priority == "switch-prio" || matches!(view, "mapping" | "egress-queue-mapping"));
    let is_row = |row: &Row| {
        row.cells[0].starts_with(|c: char| c.is_ascii_digit())
            || is_named(row, "roce")
            || is_named(row, "cnp")
    };
    let (mut marking, mut deadlocked, mut dscps, mut numbered) =
        (Vec::new(), Vec::new(), Vec::new(), None);
    for row in table.rows().filter(is_row) {
        let class = || table.parse(&row, "traffic-class", value::priority);
        if classifies {
            let missing = || Invalid::new("the row has no switch priority").at(row.line);
            let priority = table
                .parse(&row, priority, value::priority)?
                .ok_or_else(missing)?;
            for dscp in table
                .parse(&row, "dscp", |list| range::numbers(list, 63))?
                .unwrap_or_default()
            {
                settings.dscp_priority.state(dscp, priority);
                dscps.push(dscp);
                if is_named(&row, "roce") {
                    settings.roce_dscp = Stated(dscp);
                }
            }
            let pcps = table.parse(&row, if has("pcp") { "pcp" } else { "802.1p" }, value::set8)?;
            pcps.unwrap_or_default()
                .iter()
                .for_each(|pcp| settings.pcp_priority.state(pcp, priority));
            if let Some(class) = class()? {
                settings.priority_class.state(priority, class);
                table
                    .parse(&row, "scheduler-weight", value::schedule)?
                    .inspect(|&schedule| settings.class_schedule.state(class, schedule));
            }
            numbered = row.cells[0].parse::<u8>().is_ok().then_some(row.line);
        } else if has("ecn") && table.parse(&row, "ecn", value::boolean)? == Some(true) {
            marking.extend(
                table
                    .parse(&row, "traffic-class", value::set8)?
                    .unwrap_or_default()
                    .iter(),
            );
        } else if row
            .cell(table.column("status"))
            .is_some_and(|status| status.eq_ignore_ascii_case("deadlock"))
        {
            deadlocked.extend(class()?);
        } else if has("bw-percent")
            && let Some(class) = class()?
        {
            let strict = row
                .cell(table.column("mode"))
                .is_some_and(|mode| mode.eq_ignore_ascii_case("strict"));
            let schedule = if strict {
                Some(Schedule::Strict)
            } else {
                table.parse(&row, "bw-percent", value::schedule)?
            };
            schedule.inspect(|&schedule| settings.class_schedule.state(class, schedule));
        }
    }
    if has("ecn") && has("traffic-class") {
        settings.ecn_classes = Stated(marking.into_iter().collect());
    }
    if has("deadlock-count") {
        settings.deadlocked_classes = Stated(deadlocked.into_iter().collect());
    }
    dscps.sort_unstable();
    match numbered
        .filter(|_| priority == "switch-prio" && has("dscp") && !dscps.iter().copied().eq(0..64))
    {
        Some(line) => Err(Invalid::new(
            "the DSCP map does not list 0 to 63 once each; copy it whole, from a wider terminal",
        )
        .at(line)),
        None => Ok(()),
    }
}

fn is_named(row: &Row, name: &str) -> bool {
    row.cells[0].eq_ignore_ascii_case(name)
}
