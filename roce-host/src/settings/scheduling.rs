//! How a port shares its transmit bandwidth: traffic classes, ETS and rate limits.

use super::{Draft, Edit, Group, Need, Rivals, Setting, Stage};
use crate::error::{Attempt, Failure};
use crate::kernel::dcb::Ets;
use crate::session::{Area, Io};
use crate::{Kind, Record, Scope, Value};

const CLASSES: &str = "ets.classes";
const ALGORITHMS: &str = "ets.algorithms";
const WEIGHTS: &str = "ets.weights";
const LIMITS: &str = "rate_limit_mbps";

const TSA: [(&str, u8); 3] = [("strict", 0), ("ets", 2), ("vendor", 255)];

pub static ETS: Group = Group {
    inputs: &["dcbx"],
    disturbs: &[CLASSES, ALGORITHMS, WEIGHTS],
    complete: complete_ets,
    check: check_ets,
    stage: |_| Stage::Scheduling,
    ..Group::new(
        Scope::Port,
        &[
            Setting::new(
                CLASSES,
                Kind::Eight(&Kind::Int(0, 7)),
                "The traffic class of each priority.",
            )
            .rivals(Rivals::LldpadAndFirmware),
            Setting::new(
                ALGORITHMS,
                Kind::Eight(&Kind::Choice(&["strict", "ets", "vendor"])),
                "How each class is scheduled.",
            )
            .rivals(Rivals::LldpadAndFirmware),
            Setting::new(
                WEIGHTS,
                Kind::Eight(&Kind::Int(0, 100)),
                "Each `ets` class's share in percent, adding up to 100; 0 for the others.",
            )
            .rule(|weights| match weights.ints().sum() {
                0u32 | 100 => Ok(()),
                total => Err(format!("they must add up to 100, not {total}")),
            })
            .rivals(Rivals::LldpadAndFirmware),
        ],
        read_ets,
        write_ets,
    )
};

pub static RATE_LIMITS: Group = Group {
    stage: |_| Stage::Scheduling,
    ..Group::new(
        Scope::Port,
        &[Setting::new(
            LIMITS,
            Kind::Eight(&Kind::Int(0, 255_000)),
            "Each class's rate limit, or 0 for none: in steps of 100 up to 25500, and of 1000 above.").rule(check_limits)],
        |io, _, record| {
            let kbps = io
                .dcb().state()
                .and_then(|state| state.maxrate_kbps.ok_or_else(|| left_out("rate limits")));
            record.put(
                LIMITS,
                kbps.map(|rates| rates.map(|kbps| (kbps / 1000) as u32)),
            );
        },
        |io, edit| {
            io.change_dcb(Area::Port).set_maxrate(
                edit.after(LIMITS)
                    .eight()
                    .map(|mbps| u64::from(mbps) * 1000),
            )
        },
    )
};

/// The kernel does not say whether a part is missing or its query failed.
pub(super) fn left_out(what: &str) -> Failure {
    Failure::Fault(format!("the driver did not report {what}"))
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
            if name(ets.algorithms[i]) == "ets".into() {
                ets.weights[i]
            } else {
                0
            }
        })
    };
    record.put(CLASSES, ets.clone().map(|ets| ets.classes));
    record.put(ALGORITHMS, ets.clone().map(|ets| ets.algorithms.map(name)));
    record.put(WEIGHTS, ets.map(weights));
}

fn shared(algorithms: &Value) -> [bool; 8] {
    std::array::from_fn(|i| algorithms.items().get(i).and_then(Value::text) == Some("ets"))
}

fn complete_ets(draft: &mut Draft) -> Result<(), String> {
    if let Some(algorithms) = draft.wanted.get(ALGORITHMS) {
        let (shared, weights) = (shared(algorithms), draft.after(WEIGHTS).eight());
        draft.imply(
            WEIGHTS,
            std::array::from_fn::<_, 8, _>(|i| if shared[i] { weights[i] } else { 0 }),
        );
    }
    // They are valid only together, so they are saved together.
    [CLASSES, ALGORITHMS, WEIGHTS]
        .iter()
        .for_each(|key| draft.pin(key));
    Ok(())
}

fn check_ets(edit: &Edit) -> Result<(), String> {
    for (edit, which) in [
        (*edit, ""),
        (
            edit.reversed(),
            "the present ETS setup could not be put back: ",
        ),
    ] {
        let (shared, weights) = (shared(edit.after(ALGORITHMS)), edit.after(WEIGHTS).eight());
        if let Some(class) = (0..8).find(|&class| !shared[class] && weights[class] != 0) {
            return Err(format!(
                "{which}{WEIGHTS} gives class {class} a share, but {ALGORITHMS} does not make it `ets`"
            ));
        }
        let total: u32 = weights.iter().sum();
        if shared.contains(&true) && total != 100 {
            return Err(format!("{which}{WEIGHTS} must add up to 100, not {total}"));
        }
    }
    Ok(())
}

fn write_ets(io: &mut Io, edit: &Edit) -> Attempt {
    let bytes = |key| edit.after(key).eight().map(|number| number as u8);
    let code = |class: usize| {
        let name = edit
            .after(ALGORITHMS)
            .items()
            .get(class)
            .and_then(Value::text);
        TSA.iter()
            .find(|tsa| Some(tsa.0) == name)
            .map_or(0, |tsa| tsa.1)
    };
    io.change_dcb(Area::Port).set_ets(Ets {
        classes: bytes(CLASSES),
        weights: bytes(WEIGHTS),
        algorithms: std::array::from_fn(code),
    })
}

/// The driver would round any other value, and OFED's would wrap it.
fn check_limits(limits: &Value) -> Result<(), String> {
    let step = |mbps: u32| if mbps <= 25_500 { 100 } else { 1000 };
    match limits.ints().find(|&mbps| mbps % step(mbps) != 0) {
        Some(mbps) => Err(format!("{mbps} is not a multiple of {} Mbit/s", step(mbps))),
        None => Ok(()),
    }
}
