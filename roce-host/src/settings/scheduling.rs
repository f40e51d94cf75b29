//! How a port shares its transmit bandwidth: traffic classes, ETS and rate limits.

use mlxreg_sys::Register;
use mlxreg_sys::reg::{qcam, qetcr};

use super::declare::{declare, words};
use super::{Draft, Edit, Group, Need, Rivals, Stage};
use crate::access::{Area, Io};
use crate::kernel::dcb::Ets;
use crate::model::{Attempt, Failure};
use crate::{Detail, Kind, Record, Scope, Value, Values};

words! {
    /// How a traffic class is scheduled.
    Scheduling {
        /// Before every lower class.
        Strict = "strict",
        /// By its weight.
        Ets = "ets",
        /// As firmware does by default.
        Vendor = "vendor",
    }
}

const TSA: [(&str, u8); 3] = [
    (Scheduling::Strict.word(), 0),
    (Scheduling::Ets.word(), 2),
    (Scheduling::Vendor.word(), 255),
];

/// The highest rates in steps of 100 and of 1000 Mbit/s, where a rate has 8 bits.
const NARROW_RATES: [u32; 2] = [25_500, 255_000];
/// QCAM's feature bit for rates of 16 bits.
const WIDE_RATES: usize = 4;

declare! {
    ETS_SETTINGS = [
        ETS_CLASSES: Key<[u8; 8]> = "ets.classes", Kind::Eight(&Kind::Int(0, 7)),
            "The traffic class of each priority.",
            rivals(Rivals::LldpadAndFirmware);
        ETS_ALGORITHMS: Key<[Scheduling; 8]> = "ets.algorithms", Kind::Eight(&Kind::Choice(Scheduling::WORDS)),
            "How each class is scheduled.",
            rivals(Rivals::LldpadAndFirmware);
        ETS_WEIGHTS: Key<[u8; 8]> = "ets.weights", Kind::Eight(&Kind::Int(0, 100)),
            "Each `ets` class's share in percent, adding up to 100; 0 for the others.",
            rule(check_weights), rivals(Rivals::LldpadAndFirmware);
    ];
    RATE_SETTINGS = [
        RATE_LIMIT_MBPS: Key<[u32; 8]> = "rate_limit_mbps", Kind::Eight(&Kind::Int(0, 6_553_500)),
            "Each class's rate limit, or 0 for none: in steps of 100 up to 25500, and of 1000 up to 255000. Linux 7.0 takes any step of 100 on a card that supports it.",
            rule(check_limits);
    ];
}

pub static ETS: Group = Group {
    inputs: &[super::dcbx::DCBX],
    disturbs: &[ETS_CLASSES, ETS_ALGORITHMS, ETS_WEIGHTS],
    complete: complete_ets,
    check: check_ets,
    stage: |_| Stage::Scheduling,
    ..Group::new(Scope::Port, ETS_SETTINGS, read_ets, write_ets)
};

pub static RATE_LIMITS: Group = Group {
    stage: |_| Stage::Scheduling,
    ..Group::new(Scope::Port, RATE_SETTINGS, read_rates, write_rates)
};

/// The kernel does not say whether a part is missing or its query failed.
pub(super) fn left_out(what: &str) -> Failure {
    Failure::fault(format!("the driver did not report {what}"))
}

fn read_ets(io: &mut Io, need: &Need, record: &mut Record) {
    let state = io.dcb().state().and_then(|state| {
        let ets = state.ets.ok_or_else(|| left_out("ETS"))?;
        Ok((ets, state.class_count))
    });
    let (ets, count) = match state {
        Ok(state) => state,
        Err(failure) => {
            return (ETS_SETTINGS.iter()).for_each(|setting| record.fail(setting.key, &failure));
        }
    };
    let name = |code| {
        TSA.iter()
            .find(|tsa| tsa.1 == code)
            .map_or(Value::from(code), |tsa| tsa.0.into())
    };
    let algorithms = Value::from(ets.algorithms.map(name));
    record.set(ETS_CLASSES, ets.classes);
    record.put(
        ETS_WEIGHTS,
        true_weights(io, ets.weights, shared(&algorithms)),
    );
    record.set(ETS_ALGORITHMS, algorithms);
    if let Some(wanted) = need.wanted()
        && let Some(why) = obstacle(io, record, wanted, count)
    {
        // They are valid only together.
        (ETS_SETTINGS.iter()).for_each(|setting| record.bar(setting.key, &why));
    }
}

/// Drivers differ in the share that they report for a class that has none.
///
/// Firmware has the `ets` classes without a share in a lower group, where they split 100 evenly.
/// OFED reports those parts as shares when one class has all of the upper group.
fn true_weights(io: &mut Io, reported: [u8; 8], shared: [bool; 8]) -> Attempt<[u8; 8]> {
    let weights: [u8; 8] = std::array::from_fn(|i| if shared[i] { reported[i] } else { 0 });
    if weights.iter().map(|&weight| u32::from(weight)).sum::<u32>() != 200 {
        return Ok(weights);
    }
    let whole = match Vec::from_iter((0..8).filter(|&class| weights[class] == 100))[..] {
        [only] => only,
        [first, second] => {
            let card = read_groups(io)?;
            let group = |class| card.get(qetcr::GROUP.at(class));
            if group(first) > group(second) {
                first
            } else {
                second
            }
        }
        _ => return Ok(weights),
    };
    Ok(std::array::from_fn(
        |class| if class == whole { 100 } else { 0 },
    ))
}

fn read_groups(io: &mut Io) -> Attempt<Register> {
    io.get(Register::new(&qetcr::LAYOUT)).map_err(|failure| match failure {
        Failure::Fault(_) => failure,
        _ => Failure::Denied(
            format!("of two `ets` classes with 100 and 0, only registers tell which is which, and {failure}").into(),
        ),
    })
}

/// Why this port cannot be given the wanted ETS setup, or its present one again.
fn obstacle(io: &mut Io, record: &Record, wanted: &Values, count: usize) -> Option<String> {
    if let Some(why) = record.unreadable.get(ETS_WEIGHTS) {
        return Some(why.clone());
    }
    let after = |key| wanted.get(key).or(record.settings.get(key));
    let (shared, weights) = (shared(after(ETS_ALGORITHMS)?), after(ETS_WEIGHTS)?.eight());
    let with_share = (0..8).filter(|&class| shared[class] && weights[class] != 0);
    let used = after(ETS_CLASSES)?.ints().map(|class| class as usize);
    if let Some(why) = lacks_class(used.chain(with_share), count) {
        return Some(why);
    }
    let shares = Vec::from_iter((0..count).filter(|&i| shared[i]).map(|i| weights[i]));
    let is_ambiguous =
        matches!(shares[..], [0, 100] | [100, 0]) && !matches!(io.link().is_ofed(), Ok(false));
    Some(is_ambiguous.then(|| read_groups(io))?.err()?.to_string())
}

fn lacks_class(mut used: impl Iterator<Item = usize>, count: usize) -> Option<String> {
    let class = used.find(|&class| class >= count)?;
    Some(format!(
        "the port has {count} traffic classes, and so no class {class}"
    ))
}

fn shared(algorithms: &Value) -> [bool; 8] {
    std::array::from_fn(|i| algorithms.items().get(i) == Some(&Scheduling::Ets.into()))
}

fn complete_ets(draft: &mut Draft) -> Result<(), Detail> {
    if let Some(algorithms) = draft.wanted.get(ETS_ALGORITHMS) {
        let (shared, weights) = (shared(algorithms), draft.after(ETS_WEIGHTS).eight());
        draft.keep(
            ETS_WEIGHTS,
            std::array::from_fn::<_, 8, _>(|i| if shared[i] { weights[i] } else { 0 }),
        );
    }
    // They are valid only together, so they are saved together.
    [ETS_CLASSES, ETS_ALGORITHMS, ETS_WEIGHTS]
        .iter()
        .for_each(|key| draft.pin(key));
    Ok(())
}

fn check_ets(edit: &Edit) -> Result<(), Detail> {
    for (edit, which) in [
        (*edit, ""),
        (
            edit.reversed(),
            "the present ETS setup could not be put back: ",
        ),
    ] {
        let (shared, weights) = (
            shared(edit.after(ETS_ALGORITHMS)),
            edit.after(ETS_WEIGHTS).eight(),
        );
        if let Some(class) = (0..8).find(|&class| !shared[class] && weights[class] != 0) {
            return Err(format!(
                "{which}{ETS_WEIGHTS} gives class {class} a share, but {ETS_ALGORITHMS} does not make it `ets`"
            ).into());
        }
        let total: u32 = weights.iter().sum();
        if shared.contains(&true) && total != 100 {
            return Err(format!("{which}{ETS_WEIGHTS} must add up to 100, not {total}").into());
        }
    }
    Ok(())
}

fn write_ets(io: &mut Io, edit: &Edit) -> Attempt {
    let bytes = |key| edit.after(key).eight().map(|number| number as u8);
    let code = |class: usize| {
        let name = edit
            .after(ETS_ALGORITHMS)
            .items()
            .get(class)
            .and_then(Value::text);
        TSA.iter()
            .find(|tsa| Some(tsa.0) == name)
            .map_or(0, |tsa| tsa.1)
    };
    io.change_dcb(Area::Port).set_ets(Ets {
        classes: bytes(ETS_CLASSES),
        weights: bytes(ETS_WEIGHTS),
        algorithms: std::array::from_fn(code),
    })
}

fn check_weights(weights: &Value) -> Result<(), String> {
    match weights.ints().sum() {
        0u32 | 100 => Ok(()),
        total => Err(format!("they must add up to 100, not {total}")),
    }
}

/// The driver would round any other value.
fn check_limits(limits: &Value) -> Result<(), String> {
    match limits.ints().find(|mbps| mbps % 100 != 0) {
        Some(mbps) => Err(format!("{mbps} is not a multiple of 100 Mbit/s")),
        None => Ok(()),
    }
}

fn read_rates(io: &mut Io, need: &Need, record: &mut Record) {
    let state = io.dcb().state().and_then(|state| {
        let kbps = state.maxrate_kbps.ok_or_else(|| left_out("rate limits"))?;
        Ok((kbps.map(|kbps| (kbps / 1000) as u32), state.class_count))
    });
    record.put(RATE_LIMIT_MBPS, state.clone().map(|(rates, _)| rates));
    let wanted = need.wanted().and_then(|wanted| wanted.get(RATE_LIMIT_MBPS));
    if let (Ok((now, count)), Some(wanted)) = (state, wanted.map(Value::eight)) {
        let limited = (0..8).filter(|&class| wanted[class] != 0);
        let is_wide_now = now.into_iter().any(|mbps| needs_wide_rates(mbps).is_some());
        let why = lacks_class(limited, count).or_else(|| {
            let why = wanted.into_iter().find_map(needs_wide_rates)?;
            let lack = lacks_wide_rates(io).filter(|_| !is_wide_now)?;
            Some(format!("{why}, {lack}"))
        });
        why.into_iter()
            .for_each(|why| record.bar(RATE_LIMIT_MBPS, why));
    }
}

fn needs_wide_rates(mbps: u32) -> Option<String> {
    let [fine, coarse] = NARROW_RATES;
    if mbps > coarse {
        Some(format!("{mbps} is above {coarse} Mbit/s"))
    } else {
        (mbps > fine && !mbps.is_multiple_of(1000))
            .then(|| format!("{mbps} is not a multiple of 1000 Mbit/s"))
    }
}

/// An older driver cannot be asked: it wraps the value, and so throttles the class.
fn lacks_wide_rates(io: &mut Io) -> Option<&'static str> {
    let is_new = io.machine.linux_major().is_ok_and(|major| major >= 7);
    if !is_new || !matches!(io.link().is_ofed(), Ok(false)) {
        return Some("which needs the stock driver of Linux 7.0 or later");
    }
    // Without registers, that driver's own refusal has to do.
    let features = io.get(Register::new(&qcam::LAYOUT)).ok()?;
    (!qcam::has_feature(&features, WIDE_RATES))
        .then_some("which this card's firmware does not support")
}

fn write_rates(io: &mut Io, edit: &Edit) -> Attempt {
    let mbps = edit.after(RATE_LIMIT_MBPS).eight();
    (io.change_dcb(Area::Port)).set_maxrate(mbps.map(|mbps| u64::from(mbps) * 1000))
}
