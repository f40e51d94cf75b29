//! How a port shares its transmit bandwidth: traffic classes, ETS and rate limits.

use super::declare::{declare, words};
use super::{Draft, Edit, Group, Need, Rivals, Stage};
use crate::access::{Area, Io};
use crate::kernel::dcb::Ets;
use crate::model::{Attempt, Failure};
use crate::{Detail, Kind, Record, Scope, Value};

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
        RATE_LIMIT_MBPS: Key<[u32; 8]> = "rate_limit_mbps", Kind::Eight(&Kind::Int(0, 255_000)),
            "Each class's rate limit, or 0 for none: in steps of 100 up to 25500, and of 1000 above.",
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
    ..Group::new(
        Scope::Port,
        RATE_SETTINGS,
        |io, _, record| {
            let kbps = io
                .dcb()
                .state()
                .and_then(|state| state.maxrate_kbps.ok_or_else(|| left_out("rate limits")));
            record.put(
                RATE_LIMIT_MBPS,
                kbps.map(|rates| rates.map(|kbps| (kbps / 1000) as u32)),
            );
        },
        |io, edit| {
            io.change_dcb(Area::Port).set_maxrate(
                edit.after(RATE_LIMIT_MBPS)
                    .eight()
                    .map(|mbps| u64::from(mbps) * 1000),
            )
        },
    )
};

/// The kernel does not say whether a part is missing or its query failed.
pub(super) fn left_out(what: &str) -> Failure {
    Failure::fault(format!("the driver did not report {what}"))
}

fn read_ets(io: &mut Io, _: &Need, record: &mut Record) {
    let ets = io
        .dcb()
        .state()
        .and_then(|state| state.ets.ok_or_else(|| left_out("ETS")));
    let name = |code| {
        TSA.iter()
            .find(|tsa| tsa.1 == code)
            .map_or(Value::from(code), |tsa| tsa.0.into())
    };
    // Drivers differ in the share that they report for a class that has none.
    let weights = |ets: Ets| -> [u8; 8] {
        std::array::from_fn(|i| {
            if name(ets.algorithms[i]) == Scheduling::Ets.into() {
                ets.weights[i]
            } else {
                0
            }
        })
    };
    record.put(ETS_CLASSES, ets.clone().map(|ets| ets.classes));
    record.put(
        ETS_ALGORITHMS,
        ets.clone().map(|ets| ets.algorithms.map(name)),
    );
    record.put(ETS_WEIGHTS, ets.map(weights));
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

/// The driver would round any other value, and OFED's would wrap it.
fn check_limits(limits: &Value) -> Result<(), String> {
    let step = |mbps: u32| if mbps <= 25_500 { 100 } else { 1000 };
    match limits.ints().find(|&mbps| mbps % step(mbps) != 0) {
        Some(mbps) => Err(format!("{mbps} is not a multiple of {} Mbit/s", step(mbps))),
        None => Ok(()),
    }
}
