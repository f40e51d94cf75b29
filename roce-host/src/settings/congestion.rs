//! A port's congestion-control algorithms: which slots are on, and their parameters.

use mlxreg_sys::Field;
use mlxreg_sys::reg::ppcc::{
    CFG_COUNTER_GROUP_EN, COUNTER_EN, COUNTER_GROUP_ID, SL_BITMASK, TRACE_EN, VALUE, command,
};

use super::declare::{declare, words};
use super::ppcc::{self, DCQCN_SLOT, request};
use super::{Algorithm, Draft, Edit, Entries, Group, Need, Role};
use crate::access::Io;
use crate::model::{Attempt, Failure};
use crate::{Detail, Kind, NoteKind, Record, Scope, Typed, Value, Values, text};

words! {
    /// Which congestion control a port runs.
    CcAlgorithm {
        /// DCQCN alone.
        Dcqcn = "dcqcn",
        /// ZTR-RTTCC alone.
        ZtrRttcc = "ztr-rttcc",
        /// Whichever of the two the peers choose.
        Negotiate = "negotiate",
    }
}

const NEEDS: &str = "ROCE_CC_LEGACY_DCQCN=0";
const SLOTS: Entries = Entries::Numbered(15);

declare! {
    SETTINGS = [
        CC_ALGORITHM: Key<CcAlgorithm> = "cc.algorithm", Kind::Choice(CcAlgorithm::WORDS),
            "Short for the slots that force one algorithm, or leave both on for the peers to choose.",
            role(Role::Shorthand), mlxconfig(NEEDS);
        CC_SLOT: Family<bool> = "cc.slot", Kind::Bool,
            "Whether the algorithm in slot N is on. Slot 15 is DCQCN; ZTR-RTTCC is in slot 0.",
            family(SLOTS), mlxconfig(NEEDS);
        CC_COUNTERS: Family<bool> = "cc.counters", Kind::Bool,
            "Whether the algorithm in slot N keeps its counters.",
            family(SLOTS), mlxconfig(NEEDS);
        CC_PARAM: Family<u32> = "cc.param", Kind::Int(0, u32::MAX),
            "An algorithm's parameter, by index or by name, within the limits that firmware reports.",
            family(Entries::Named("SLOT.PARAMETER")), mlxconfig(NEEDS);
        CC_ID: Family<u32> = "cc.id", Kind::Int(0, u32::MAX),
            "The id and version of the algorithm in slot N.",
            family(SLOTS), role(Role::Hint);
        CC_LEVELS: Family<u32> = "cc.levels", Kind::Int(0, 0xffff),
            "The service levels that slot N was enabled for, as a mask.",
            family(SLOTS), role(Role::Hint);
        CC_TRACE: Family<u8> = "cc.trace", Kind::Int(0, 1),
            "Whether slot N was enabled with tracing.",
            family(SLOTS), role(Role::Hint);
        CC_COUNTER_GROUP: Family<u8> = "cc.counter_group", Kind::Int(0, 15),
            "The counter group that slot N was enabled with.",
            family(SLOTS), role(Role::Hint);
    ];
}

/// The command that enables a slot sets these too, so it is given them as they were. Each is
/// recorded unless it is 0.
const ENABLED_WITH: [(&str, Field); 3] = [
    (CC_LEVELS, SL_BITMASK),
    (CC_TRACE, TRACE_EN),
    (CC_COUNTER_GROUP, COUNTER_GROUP_ID),
];

pub static GROUP: Group = Group {
    may_be_shared: true,
    disturbs: &[CC_COUNTERS, CC_ID, CC_LEVELS, CC_TRACE, CC_COUNTER_GROUP],
    can_disturb: |edit, key| {
        let slot = keys::CC_COUNTERS.entry_of(key);
        slot.is_none_or(|slot| edit.changes(keys::CC_SLOT.at(slot).as_ref()))
    },
    registers: |_| vec![ppcc::slots_request()],
    complete,
    ..Group::new(Scope::Port, SETTINGS, read, write)
};

/// The ids of the algorithms that these values number parameters of. A parameter is saved with its
/// algorithm's id, and holds only as long as that does.
pub fn guards(values: &Values, card: &Values) -> Values {
    let guard = |key: &String| {
        let (slot, parameter) = key
            .strip_prefix(CC_PARAM)?
            .strip_prefix('.')?
            .split_once('.')?;
        let id = parameter
            .parse::<u32>()
            .ok()
            .map(|_| format!("{CC_ID}.{slot}"))?;
        Some((id.clone(), card.get(&id)?.clone()))
    };
    values.keys().filter_map(guard).collect()
}

fn read(io: &mut Io, need: &Need, record: &mut Record) {
    if let Err(failure) = read_slots(io, need, record) {
        record.settings.retain(|key, _| !GROUP.has(key));
        [CC_ALGORITHM, CC_SLOT, CC_COUNTERS, CC_PARAM]
            .iter()
            .for_each(|key| record.fail(key, &failure));
    }
}

fn read_slots(io: &mut Io, need: &Need, record: &mut Record) -> Attempt {
    record.algorithms.clear();
    let slots = ppcc::slots(io)?;
    let needs_values =
        |slot: u32| slot != DCQCN_SLOT && need.includes(&format!("{CC_PARAM}.{slot}."));
    io.fetch(slots.iter().flat_map(|&(slot, _)| {
        let values =
            needs_values(slot).then(|| [ppcc::values_request(slot), ppcc::count_request(slot)]);
        [ppcc::state_request(slot)]
            .into_iter()
            .chain(values.into_iter().flatten())
    }));
    for (slot, id) in slots {
        let Some(state) = ppcc::state(io, (slot, id))? else {
            continue;
        };
        for (key, field) in ENABLED_WITH {
            if state.get(field) != 0 {
                record.set(format!("{key}.{slot}"), state.get(field));
            }
        }
        record.set(format!("{CC_SLOT}.{slot}"), state.get(VALUE) == 1);
        let mut values = Vec::new();
        if slot != DCQCN_SLOT {
            record.set(format!("{CC_COUNTERS}.{slot}"), state.get(COUNTER_EN) == 1);
            record.set(format!("{CC_ID}.{slot}"), id);
        }
        if needs_values(slot) {
            match ppcc::parameter_values(io, slot) {
                Err(no @ Failure::Unsupported(_)) => {
                    record.fail(&format!("{CC_PARAM}.{slot}"), &no)
                }
                read => values = read?,
            }
        }
        values
            .iter()
            .enumerate()
            .for_each(|(index, &value)| record.set(format!("{CC_PARAM}.{slot}.{index}"), value));
        // Each description is a command of its own, so only a parameter that differs asks for them.
        let differs = |(key, value): (&String, &Value)| {
            key.starts_with(&format!("{CC_PARAM}.{slot}."))
                && record.settings.get(key) != Some(value)
        };
        let (name, limits) = match need {
            Need::Glance => (slot != DCQCN_SLOT && state.get(VALUE) == 1, false),
            Need::All => (false, false),
            Need::Named => (true, false),
            Need::Described => (true, true),
            Need::For(wanted) => (
                wanted.contains_key(CC_ALGORITHM),
                wanted.iter().any(differs),
            ),
        };
        if name || limits {
            let described = if limits { values.len() as u32 } else { 0 };
            let parameters = ppcc::parameters(io, slot, described)?;
            record.algorithms.push(Algorithm {
                slot,
                name: ppcc::algorithm_name(io, slot)?,
                parameters,
            });
        }
    }
    Ok(())
}

/// The keys of the parameters that only report, as far as a record describes them.
pub(crate) fn read_only_parameters(record: &Record) -> impl Iterator<Item = String> {
    record.algorithms.iter().flat_map(|algorithm| {
        let parameters = algorithm.parameters.iter().enumerate();
        parameters
            .filter(|(_, parameter)| !parameter.writable)
            .map(|(index, _)| format!("{CC_PARAM}.{}.{index}", algorithm.slot))
    })
}

/// Marks what a stored record cannot answer, because it has slots but does not describe them.
pub(crate) fn mark_undescribed(record: &mut Record) {
    if record.algorithms.is_empty() && record.settings.keys().any(|key| GROUP.has(key)) {
        for key in [CC_ALGORITHM, CC_PARAM] {
            let why = "the snapshot does not describe the algorithms";
            record.unreadable.insert(key.into(), why.into());
        }
    }
}

fn complete(draft: &mut Draft) -> Result<(), Detail> {
    choose_algorithm(draft)?;
    let keys: Vec<String> = draft
        .wanted
        .keys()
        .filter(|key| key.starts_with(CC_PARAM) && draft.changes(key))
        .cloned()
        .collect();
    keys.iter()
        .try_for_each(|key| resolve_parameter(draft, key))
}

fn choose_algorithm(draft: &mut Draft) -> Result<(), Detail> {
    let algorithms = &draft.current.algorithms;
    let Some(choice) = draft
        .wanted
        .get(CC_ALGORITHM)
        .and_then(CcAlgorithm::from_value)
        .filter(|_| !algorithms.is_empty())
    else {
        return Ok(());
    };
    if algorithms.iter().all(|it| it.slot != DCQCN_SLOT) {
        let why = "firmware does not offer the slot of DCQCN";
        return draft.skip(CC_ALGORITHM, NoteKind::Skipped, why);
    }
    // Other algorithms go by round-trip time too, the template in DOCA's samples among them.
    let is_rtt = |algorithm: &Algorithm| algorithm.name.to_ascii_lowercase().contains("ztr");
    let rtt = algorithms
        .iter()
        .find(|algorithm| is_rtt(algorithm))
        .map(|algorithm| algorithm.slot);
    if rtt.is_none() && choice != CcAlgorithm::Dcqcn {
        return draft.skip(CC_ALGORITHM, NoteKind::Skipped, "no slot holds ZTR-RTTCC");
    }
    for &Algorithm { slot, .. } in algorithms {
        let on = if slot == DCQCN_SLOT {
            choice != CcAlgorithm::ZtrRttcc
        } else {
            Some(slot) == rtt && choice != CcAlgorithm::Dcqcn
        };
        draft.translate(CC_ALGORITHM, format!("{CC_SLOT}.{slot}"), on.into());
    }
    Ok(())
}

/// Turns a name into an index, and refuses what firmware would silently ignore.
fn resolve_parameter(draft: &mut Draft, key: &str) -> Result<(), Detail> {
    let (slot, name) = key[CC_PARAM.len()..]
        .trim_start_matches('.')
        .split_once('.')
        .unwrap_or_default();
    let current = draft.current;
    let Some(algorithm) = current
        .algorithms
        .iter()
        .find(|algorithm| algorithm.slot.to_string() == slot)
    else {
        return Ok(());
    };
    if draft.changes(&format!("{CC_ID}.{slot}")) {
        let why = format!(
            "slot {slot} now holds another algorithm or version ({})",
            algorithm.name
        );
        return draft.skip(key, NoteKind::Skipped, &why);
    }
    let mut parameters = algorithm.parameters.iter().enumerate();
    let Some((index, parameter)) = parameters
        .find(|(index, known)| index.to_string() == name || known.name.eq_ignore_ascii_case(name))
    else {
        let names: Vec<_> = algorithm
            .parameters
            .iter()
            .map(|known| known.name.to_ascii_lowercase())
            .collect();
        let hint = text::suggestion(name, names.iter().map(String::as_str));
        return draft.skip(
            key,
            NoteKind::Advice,
            &format!("{} has no such parameter{hint}", algorithm.name),
        );
    };
    let value = draft.after(key).clone();
    if !parameter.writable && !draft.required.contains(key) {
        // A snapshot also holds the parameters that only report.
        draft.wanted.remove(key);
    } else if !parameter.writable {
        return Err(Detail::about(
            key,
            format!("{} is read-only", parameter.name),
        ));
    } else if value
        .int()
        .is_some_and(|value| !(parameter.min..=parameter.max).contains(&value))
    {
        return Err(Detail::about(
            key,
            format!(
                "{} takes {} to {}, not {value}",
                parameter.name, parameter.min, parameter.max
            ),
        ));
    } else {
        draft.translate(key, format!("{CC_PARAM}.{slot}.{index}"), value);
    }
    Ok(())
}

/// Enables before it disables, so that some algorithm is always on.
fn write(io: &mut Io, edit: &Edit) -> Attempt {
    let [on, counters] =
        [CC_SLOT, CC_COUNTERS].map(|family| move |slot: u32| format!("{family}.{slot}"));
    let is_on = |slot| edit.after(&on(slot)).int() == Some(1);
    // Counters can be switched only by the command that enables a slot.
    let needs_enable =
        |slot| edit.changes(&counters(slot)) || (edit.changes(&on(slot)) && is_on(slot));
    for slot in (0..16).filter(|&slot| needs_enable(slot)) {
        let mut enable = request(command::ENABLE, slot, 0);
        for (family, field) in ENABLED_WITH.into_iter().chain([(CC_COUNTERS, COUNTER_EN)]) {
            let key = format!("{family}.{slot}");
            let value = edit.after(&key).int().unwrap_or(0);
            enable = (enable.try_with(field, value))
                .map_err(|why| Failure::fault(Detail::caused(key, why)))?;
        }
        let has_group = enable.get(COUNTER_GROUP_ID) != 0;
        io.set(enable.with(CFG_COUNTER_GROUP_EN, has_group.into()))?;
    }
    for key in edit.wanted.keys() {
        let place = keys::CC_PARAM
            .entry_of(key)
            .and_then(|entry| entry.split_once('.'));
        if let Some((Ok(slot), Ok(index))) =
            place.map(|(slot, index)| (slot.parse(), index.parse()))
            && let Some(value) = edit.changed_int(key)
        {
            io.set(request(command::SET_PARAMETER, slot, index).with(VALUE, value))?;
        }
    }
    for slot in
        (0..16).filter(|&slot| !is_on(slot) && (edit.changes(&on(slot)) || needs_enable(slot)))
    {
        io.set(request(command::DISABLE, slot, 0))?;
    }
    Ok(())
}
