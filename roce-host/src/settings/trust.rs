//! Trust and the DSCP map.
//!
//! The driver has no trust setting. It trusts DSCP while its table has an entry, maps a deleted
//! DSCP to priority 0, and keeps its own copy of both registers. So the table is written first,
//! and then the registers are written wherever the driver left them different.

use mlxreg_sys::Register;
use mlxreg_sys::reg::{qpdpm, qpts};

use super::declare::{declare, words};
use super::{Draft, Edit, Entries, Group, Need, Rivals, Stage, Undoing};
use crate::access::{Area, Io};
use crate::kernel::dcb::DscpTable;
use crate::model::{Attempt, Effect, Failure};
use crate::{Detail, Kind, Note, NoteKind, Record, Scope, Value, Values, text};

words! {
    /// Which field of a packet decides its priority.
    Trust {
        /// The VLAN tag's priority.
        Pcp = "pcp",
        /// The IP header's DSCP.
        Dscp = "dscp",
        /// Either. A card can report this, but it cannot be set.
        Both = "both",
    }
}

/// QPTS counts these from 1.
const STATES: &[&str] = Trust::WORDS;

declare! {
    SETTINGS = [
        TRUST: Key<Trust> = "trust", Kind::Choice(&[Trust::Pcp.word(), Trust::Dscp.word()]),
            "Which field of a packet decides its priority. On OFED, and on a ConnectX-4, a change interrupts the interface.",
            rivals(Rivals::Lldpad);
        DSCP_MAP: Family<u8> = "dscp_map", Kind::Int(0, 7),
            "The priority of DSCP N.",
            family(Entries::Numbered(63)), rivals(Rivals::Lldpad),
            uncovered("the card's own map stays in force, unverified");
        DRIVER_DSCP_TABLE: Key<String> = "driver_dscp_table", Kind::Line,
            "The DSCP entries that the driver lists.",
            serving(TRUST, "the driver's table differs"), rivals(Rivals::Lldpad);
    ];
}

pub static GROUP: Group = Group {
    disturbs: &[TRUST, DSCP_MAP, DRIVER_DSCP_TABLE],
    can_disturb,
    registers: |need| match need {
        Need::Glance => Vec::new(),
        _ => vec![trust_request(), map_request()],
    },
    complete,
    check,
    stage: |_| Stage::Trust,
    interrupts: |port, edit| {
        let tables = [edit.old(DRIVER_DSCP_TABLE), edit.after(DRIVER_DSCP_TABLE)];
        port.effects.contains_key(TRUST) && switches_trust(tables)
    },
    ..Group::new(Scope::Port, SETTINGS, read, write)
};

fn read(io: &mut Io, need: &Need, record: &mut Record) {
    let table = match io.dcb().state() {
        Ok(state) => state.dscp.clone(),
        Err(failure) => {
            return [TRUST, DSCP_MAP, DRIVER_DSCP_TABLE]
                .iter()
                .for_each(|key| record.fail(key, &failure));
        }
    };
    record.set(DRIVER_DSCP_TABLE, format_table(&table));
    if need.wanted().is_some() {
        let unknown = |failure| {
            Some(Effect::Harms(format!(
                "{TRUST} is not changed blindly: {failure}"
            )))
        };
        let effect = effect_of_switching(io).unwrap_or_else(unknown);
        record.effects.extend(effect.map(|it| (TRUST.into(), it)));
    }
    if !table.is_empty() {
        io.fetch([trust_request(), map_request()]);
    }
    match read_card(io, need) {
        Ok((trust, map)) => {
            record.set(TRUST, trust);
            map.into_iter()
                .for_each(|(dscp, priority)| record.set(map_key(dscp), priority));
        }
        Err(failure @ Failure::Fault(_)) => [TRUST, DSCP_MAP]
            .iter()
            .for_each(|key| record.fail(key, &failure)),
        Err(failure) => {
            record.set(TRUST, driver_trust(&table));
            table
                .iter()
                .for_each(|(&dscp, &priority)| record.set(map_key(dscp), priority));
            // This stands even when all 64 are listed: it is how planning knows of the bar.
            record.unreadable.insert(
                DSCP_MAP.into(),
                format!("the driver does not list it, and {failure}"),
            );
        }
    }
}

/// OFED sets the netdev's queues and traffic classes up anew whenever it switches trust. The stock
/// driver replaces the queues only where it has to inline more of each header.
fn effect_of_switching(io: &Io) -> Attempt<Option<Effect>> {
    if !io.link().is_ofed()? {
        let inlines = io.device.model.starts_with("ConnectX-4");
        return Ok(inlines.then_some(Effect::Interrupts));
    }
    Ok(Some(match io.link().root_qdisc()?.as_deref() {
        Some(kind @ ("mqprio" | "taprio")) => Effect::Harms(format!(
            "OFED cannot change {TRUST} and keep the classes of the {kind} qdisc; \
             remove that with `tc qdisc del dev {} root`, and add it again afterwards",
            io.device.name
        )),
        _ => Effect::Interrupts,
    }))
}

/// Whether the driver switches trust on its way from one table to the other.
fn switches_trust(tables: [&Value; 2]) -> bool {
    let [old, new] = tables.map(|table| parse_table(table).map(|table| driver_trust(&table)));
    old != new
}

fn trust_request() -> Register {
    Register::new(&qpts::LAYOUT).only(&[qpts::TRUST_STATE])
}

fn map_request() -> Register {
    Register::new(&qpdpm::LAYOUT).only(&[qpdpm::PRIO])
}

fn read_card(io: &mut Io, need: &Need) -> Attempt<(Value, DscpTable)> {
    let state = io.get(trust_request())?.get(qpts::TRUST_STATE);
    let trust: Value = STATES
        .get((state as usize).wrapping_sub(1))
        .map_or(state.into(), |&name| name.into());
    if need.is_glance() && trust == Trust::Pcp.into() {
        // The map is not in force.
        return Ok((trust, DscpTable::new()));
    }
    let map = io.get(map_request())?;
    Ok((
        trust,
        (0..64)
            .map(|dscp| (dscp, map.get(qpdpm::PRIO.at(dscp.into())) as u8))
            .collect(),
    ))
}

/// How the driver's idea of trust or of the DSCP map differs from the card's, if it does.
pub fn stale_driver(values: &Values) -> Option<String> {
    let table = parse_table(values.get(DRIVER_DSCP_TABLE)?)?;
    let (driver, card) = (driver_trust(&table), values.get(TRUST)?);
    if *card != driver.into() {
        return Some(format!(
            "the driver believes that trust is {driver}, but the card has {card}"
        ));
    }
    let map = map_of(values);
    let (dscp, priority) = table
        .iter()
        .find(|(dscp, priority)| map.get(dscp).is_some_and(|card| card != *priority))?;
    Some(format!(
        "the driver maps DSCP {dscp} to priority {priority}, but the card to {}",
        map[dscp]
    ))
}

fn complete(draft: &mut Draft) -> Result<(), Detail> {
    draft.skip_unavailable(|key| GROUP.has(key))?;
    let Some(listed) = draft.old(DRIVER_DSCP_TABLE).and_then(parse_table) else {
        return Ok(());
    };
    let old_map = map_of(&draft.current.settings);
    let card_is_readable = !draft.current.unreadable.contains_key(DSCP_MAP);
    if draft
        .undoing
        .is_some_and(|undo| !is_as_left(draft, undo, &listed))
    {
        draft.wanted.remove(DRIVER_DSCP_TABLE);
    }
    if !card_is_readable {
        spare_the_map(draft, &listed)?;
    }
    let to_pcp = *draft.after(TRUST) == Trust::Pcp.into();
    if to_pcp && !listed.is_empty() && card_is_readable {
        (0..64).for_each(|dscp| draft.preserve(&map_key(dscp)));
    }
    if !draft.wanted.keys().any(|key| GROUP.has(key)) {
        return Ok(());
    }
    let mut map = old_map.clone();
    map.extend(map_of(&draft.wanted));
    let table = if to_pcp {
        DscpTable::new()
    } else if map.is_empty() {
        // The one entry that switches trust, and that can be deleted again without a trace.
        DscpTable::from([(0, 0)])
    } else {
        let lists_all = listed.is_empty() || stale_driver(&draft.current.settings).is_some();
        map.retain(|dscp, priority| {
            lists_all || listed.contains_key(dscp) || old_map[dscp] != *priority
        });
        map
    };
    draft.imply(DRIVER_DSCP_TABLE, format_table(&table));
    let current = draft.current;
    let tables = [
        &current.settings[DRIVER_DSCP_TABLE],
        draft.after(DRIVER_DSCP_TABLE),
    ];
    if let Some(Effect::Harms(why)) = current.effects.get(TRUST)
        && switches_trust(tables)
    {
        let mut keys: Vec<_> = draft
            .wanted
            .keys()
            .filter(|key| GROUP.has(key))
            .cloned()
            .collect();
        keys.sort_by_key(|key| key != TRUST);
        return draft.hold(&Vec::from_iter(keys.iter().map(String::as_str)), why);
    }
    Ok(())
}

/// Whether the table from before a change can come back whole: nobody else has touched it since.
fn is_as_left(draft: &Draft, undo: Undoing, listed: &DscpTable) -> bool {
    let table = |values: &Values| values.get(DRIVER_DSCP_TABLE).and_then(parse_table);
    let ours = [undo.before, undo.altered].map(table);
    let is_ours = |dscp| (ours.iter().flatten()).any(|table| table.get(&dscp) == listed.get(&dscp));
    undo.before.get(TRUST) == Some(draft.after(TRUST)) && (0..64).all(is_ours)
}

/// Deleting an entry puts its DSCP on priority 0 in the card, and only registers can mend that. So
/// without them, no entry is deleted unless 0 is what it has or is to have.
fn spare_the_map(draft: &mut Draft, listed: &DscpTable) -> Result<(), Detail> {
    let wanted = map_of(&draft.wanted);
    let mut precious = listed
        .keys()
        .filter(|dscp| wanted.get(dscp).or(listed.get(dscp)) != Some(&0));
    let table = draft.wanted.get(DRIVER_DSCP_TABLE).and_then(parse_table);
    // An entry that is not listed yet would overwrite a value that nobody can read.
    let is_blind = |entry: (&u8, &u8)| !listed.contains_key(entry.0) && entry != (&0, &0);
    if draft.undoing.is_none() && table.iter().flatten().any(is_blind) {
        draft.wanted.remove(DRIVER_DSCP_TABLE);
    }
    if table.is_some_and(|table| precious.clone().any(|dscp| !table.contains_key(dscp))) {
        draft.wanted.remove(DRIVER_DSCP_TABLE);
        let why = "the entries that the driver has listed since stay, as only registers could put their earlier values back";
        let note = Note::about(
            NoteKind::Skipped,
            &draft.current.device.name,
            Some(DSCP_MAP),
            why,
        );
        draft.notes.extend(draft.undoing.is_none().then_some(note));
    }
    if listed.is_empty() || *draft.after(TRUST) != Trust::Pcp.into() {
        return Ok(());
    }
    if precious.next().is_some() {
        let why = format!(
            "going back to PCP trust would erase the card's DSCP map, which only registers can write; \
             a reboot resets both, or set the listed {DSCP_MAP} entries to 0 with it"
        );
        return draft.hold(&[TRUST], &why);
    }
    // Deleting the entries sets them, and then they cannot be read.
    draft
        .wanted
        .retain(|key, _| keys::DSCP_MAP.entry_of(key).is_none());
    Ok(())
}

/// The driver falls back to PCP trust when it cannot write the map. It gives the card each entry
/// that it is told to list, and zeroes a deleted one.
fn can_disturb(edit: &Edit, key: &str) -> bool {
    let entry = keys::DSCP_MAP
        .entry_of(key)
        .and_then(|dscp| dscp.parse().ok());
    entry.is_none_or(|dscp: u8| {
        let [old, new] = [edit.old(DRIVER_DSCP_TABLE), edit.after(DRIVER_DSCP_TABLE)]
            .map(|table| parse_table(table)?.get(&dscp).copied());
        old != new && edit.old(key).int() != Some(new.unwrap_or(0).into())
    })
}

fn check(edit: &Edit) -> Result<(), Detail> {
    parse_table(edit.after(DRIVER_DSCP_TABLE))
        .map(drop)
        .ok_or_else(|| {
            format!(
                "{DRIVER_DSCP_TABLE} is damaged: {}",
                edit.after(DRIVER_DSCP_TABLE)
            )
            .into()
        })
}

fn write(io: &mut Io, edit: &Edit) -> Attempt {
    let [listed, table] = [edit.old(DRIVER_DSCP_TABLE), edit.after(DRIVER_DSCP_TABLE)]
        .map(|table| parse_table(table).unwrap_or_default());
    let (mut new, mut surplus) = (table.clone(), listed.clone());
    new.retain(|dscp, priority| listed.get(dscp) != Some(priority));
    surplus.retain(|dscp, _| !table.contains_key(dscp));
    // Listing an entry as the card already has it cannot change the card's map.
    let old_map = map_of(edit.old);
    if !surplus.is_empty()
        || new
            .iter()
            .any(|(dscp, priority)| old_map.get(dscp) != Some(priority))
    {
        io.forget(Area::DscpMap);
    }
    // Adding comes first, so that the table is never empty on its way to other entries.
    if !new.is_empty() {
        io.change_dcb(Area::Trust).add_dscp(&new)?;
    }
    if !surplus.is_empty() {
        io.change_dcb(Area::Trust).delete_dscp(&surplus)?;
    }

    let (trust, card) = match read_card(io, &Need::All) {
        Err(Failure::Denied(_) | Failure::Unsupported(_)) => return Ok(()),
        card => card?,
    };
    let mut map = map_of(edit.new);
    map.retain(|dscp, priority| card[dscp] != *priority);
    if !map.is_empty() {
        io.set(map.into_iter().fold(
            Register::new(&qpdpm::LAYOUT),
            |request, (dscp, priority)| {
                request
                    .with(qpdpm::E.at(dscp.into()), 1)
                    .with(qpdpm::PRIO.at(dscp.into()), priority.into())
            },
        ))?;
    }
    let wanted = STATES
        .iter()
        .position(|&name| edit.after(TRUST).text() == Some(name));
    match wanted.filter(|_| trust != *edit.after(TRUST)) {
        Some(state) => {
            io.set(Register::new(&qpts::LAYOUT).with(qpts::TRUST_STATE, state as u32 + 1))
        }
        None => Ok(()),
    }
}

fn driver_trust(table: &DscpTable) -> Trust {
    if table.is_empty() {
        Trust::Pcp
    } else {
        Trust::Dscp
    }
}

fn map_key(dscp: u8) -> String {
    format!("{DSCP_MAP}.{dscp}")
}

fn map_of(values: &Values) -> DscpTable {
    let entry = |(key, value): (&String, &Value)| {
        Some((
            keys::DSCP_MAP.entry_of(key)?.parse().ok()?,
            value.int()? as u8,
        ))
    };
    values.iter().filter_map(entry).collect()
}

/// `0-7:0 26:3`, or `none`.
fn format_table(table: &DscpTable) -> String {
    let runs = text::runs(
        table
            .iter()
            .map(|(&dscp, &priority)| (dscp.into(), priority)),
    );
    let runs: Vec<_> = runs
        .iter()
        .map(|(dscps, priority)| format!("{dscps}:{priority}"))
        .collect();
    if runs.is_empty() {
        "none".into()
    } else {
        runs.join(" ")
    }
}

fn parse_table(value: &Value) -> Option<DscpTable> {
    let mut table = DscpTable::new();
    for run in value.text()?.split(' ').filter(|&run| run != "none") {
        let (dscps, priority) = run.split_once(':')?;
        for dscp in text::parse_range(dscps).filter(|range| *range.end() < 64)? {
            table.insert(dscp as u8, priority.parse().ok()?);
        }
    }
    Some(table)
}
