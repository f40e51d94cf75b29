//! ECN, CNP marking and DCQCN's parameters: through OFED's sysfs, or else through debugfs.

use super::declare::declare;
use super::{Draft, Edit, Group, Need};
use crate::access::Io;
use crate::model::{Attempt, Failure};
use crate::{Detail, Kind, Note, NoteKind, Priorities, Record, Scope, Value};

const ANY: Kind = Kind::Int(0, u32::MAX);
const DSCP: Kind = Kind::Int(0, 63);
const DEBUGFS: &str = "/sys/kernel/debug/mlx5";
const MOST_IN_DEBUGFS: u32 = i32::MAX.cast_unsigned();

/// The keys that turn ECN on for each priority, and their folders in OFED's sysfs.
const POINTS: [(&str, &str); 2] = [(ECN_RP, "roce_rp"), (ECN_NP, "roce_np")];

/// A number and a flag that the driver writes together: writing the number gives the flag the
/// value here, and writing the flag makes the number 0.
const COUPLED: [(&str, &str, bool); 2] = [
    (CNP_PRIORITY, CNP_COPY_PRIORITY, false),
    (RTT_RESPONSE_DSCP, RTT_RESPONSE_FIXED, true),
];

macro_rules! parameters {
    ($($name:ident: $type:ty = $key:literal, $kind:expr, $ofed:literal, $debugfs:literal, $help:literal;)*) => {
        declare! {
            SETTINGS = [
                ECN_RP: Key<Priorities> = "ecn.rp", Kind::Priorities,
                    "OFED only: the priorities that slow down when a CNP arrives.",
                    mlxconfig("the priority in ROCE_CC_PRIO_MASK");
                ECN_NP: Key<Priorities> = "ecn.np", Kind::Priorities,
                    "OFED only: the priorities that answer an ECN mark with a CNP.",
                    mlxconfig("the priority in ROCE_CC_PRIO_MASK");
                $($name: Key<$type> = $key, $kind, $help;)*
            ];
        }
        /// Each key, with its file in OFED's sysfs, if it has one, and in debugfs.
        const FILES: &[(&str, &str, &str)] = &[$(($key, $ofed, $debugfs)),*];
    };
}

parameters! {
    CNP_DSCP: u8 = "cnp.dscp", DSCP, "roce_np/cnp_dscp", "np_cnp_dscp", "The DSCP of the CNPs that the port sends.";
    CNP_PRIORITY: u8 = "cnp.priority", Kind::Int(0, 7), "roce_np/cnp_802p_prio", "np_cnp_prio", "Their priority. It changes only where `cnp.copy_priority` can be read, since the driver clears that.";
    CNP_COPY_PRIORITY: bool = "cnp.copy_priority", Kind::Bool, "", "np_cnp_prio_mode", "Whether a CNP takes the marked packet's priority instead.";
    CNP_MIN_INTERVAL_US: u32 = "cnp.min_interval_us", ANY, "roce_np/min_time_between_cnps", "np_min_time_between_cnps", "The least time between two CNPs for a flow.";
    RTT_RESPONSE_DSCP: u8 = "rtt_response.dscp", DSCP, "", "rtt_resp_dscp", "The DSCP of replies to round-trip probes.";
    RTT_RESPONSE_FIXED: bool = "rtt_response.fixed", Kind::Bool, "", "rtt_resp_dscp_valid", "Whether that DSCP is used.";
    DCQCN_CLAMP_TARGET_RATE: bool = "dcqcn.clamp_target_rate", Kind::Bool, "roce_rp/clamp_tgt_rate", "rp_clamp_tgt_rate", "Whether every CNP resets the target rate.";
    DCQCN_CLAMP_AFTER_TIMER: bool = "dcqcn.clamp_after_timer", Kind::Bool, "roce_rp/clamp_tgt_rate_after_time_inc", "rp_clamp_tgt_rate_ati", "Whether a CNP resets it after a timed increase.";
    DCQCN_TIME_RESET_US: u32 = "dcqcn.time_reset_us", ANY, "roce_rp/rpg_time_reset", "rp_time_reset", "The time between rate increases.";
    DCQCN_BYTE_RESET: u32 = "dcqcn.byte_reset", ANY, "roce_rp/rpg_byte_reset", "rp_byte_reset", "The data sent between rate increases.";
    DCQCN_THRESHOLD: u32 = "dcqcn.threshold", ANY, "roce_rp/rpg_threshold", "rp_threshold", "The increases before the next, faster stage.";
    DCQCN_AI_RATE_MBPS: u32 = "dcqcn.ai_rate_mbps", ANY, "roce_rp/rpg_ai_rate", "rp_ai_rate", "The step of additive increase.";
    DCQCN_HAI_RATE_MBPS: u32 = "dcqcn.hai_rate_mbps", ANY, "roce_rp/rpg_hai_rate", "rp_hai_rate", "The step of hyper increase.";
    DCQCN_MIN_RATE_MBPS: u32 = "dcqcn.min_rate_mbps", ANY, "roce_rp/rpg_min_rate", "rp_min_rate", "The lowest rate of a flow.";
    DCQCN_MAX_RATE_MBPS: u32 = "dcqcn.max_rate_mbps", ANY, "roce_rp/rpg_max_rate", "rp_max_rate", "The highest rate of a flow, or 0 for no limit.";
    DCQCN_GD: u32 = "dcqcn.gd", ANY, "roce_rp/rpg_gd", "rp_gd", "Log2 of the divisor of alpha in a decrease.";
    DCQCN_MIN_DECREASE_PERCENT: u32 = "dcqcn.min_decrease_percent", ANY, "roce_rp/rpg_min_dec_fac", "rp_min_dec_fac", "The least share of its rate that a flow keeps in one decrease.";
    DCQCN_FIRST_CNP_RATE_MBPS: u32 = "dcqcn.first_cnp_rate_mbps", ANY, "roce_rp/rate_to_set_on_first_cnp", "rp_rate_to_set_on_first_cnp", "The rate after the first CNP, or 0 for the usual decrease.";
    DCQCN_ALPHA_G: u32 = "dcqcn.alpha_g", ANY, "roce_rp/dce_tcp_g", "rp_dce_tcp_g", "The weight of alpha's history, in 1024ths.";
    DCQCN_ALPHA_PERIOD_US: u32 = "dcqcn.alpha_period_us", ANY, "roce_rp/dce_tcp_rtt", "rp_dce_tcp_rtt", "The time between updates of alpha.";
    DCQCN_INITIAL_ALPHA: u32 = "dcqcn.initial_alpha", ANY, "roce_rp/initial_alpha_value", "rp_initial_alpha_value", "Alpha at the first CNP, in 1024ths.";
    DCQCN_REDUCE_PERIOD_US: u32 = "dcqcn.reduce_period_us", ANY, "roce_rp/rate_reduce_monitor_period", "rp_rate_reduce_monitor_period", "The least time between two decreases.";
}

pub static GROUP: Group = Group {
    is_everyday: false,
    disturbs: &[COUPLED[0].0, COUPLED[0].1, COUPLED[1].0, COUPLED[1].1],
    can_disturb: |edit, key| {
        let mut pairs = COUPLED.iter().map(|&(number, flag, _)| [number, flag]);
        pairs.any(|pair| pair.contains(&key) && pair.iter().any(|key| edit.changes(key)))
    },
    overrule: |values| {
        for (number, flag, usual) in COUPLED {
            if values.get(flag).is_some_and(|value| *value != usual.into()) {
                values.remove(number);
            }
        }
    },
    complete,
    ..Group::new(Scope::Port, SETTINGS, read, write)
};

fn ofed_folder(io: &Io) -> Attempt<Option<String>> {
    let folder = format!("/sys/class/net/{}/ecn", io.device.name);
    Ok((!io.machine.names(&folder)?.is_empty()).then_some(folder))
}

fn path(io: &Io, ofed_folder: Option<&str>, (_, ofed, debugfs): (&str, &str, &str)) -> String {
    match ofed_folder {
        Some(folder) if !ofed.is_empty() => format!("{folder}/{ofed}"),
        _ => format!("{DEBUGFS}/{}/cc_params/{debugfs}", io.device.pci),
    }
}

fn read(io: &mut Io, need: &Need, record: &mut Record) {
    let machine = io.machine;
    let ofed = match ofed_folder(io) {
        Ok(folder) => folder,
        Err(failure) => {
            return SETTINGS
                .iter()
                .for_each(|setting| record.fail(setting.key, &failure));
        }
    };
    for (key, point) in POINTS.into_iter().filter(|(key, _)| need.includes(key)) {
        let Some(folder) = &ofed else {
            record.fail(
                key,
                &Failure::Unsupported("only OFED's driver has it".into()),
            );
            continue;
        };
        let flag = |priority| {
            Ok(machine
                .number::<u8>(&format!("{folder}/{point}/enable/{priority}"))?
                .min(1)
                << priority)
        };
        record.put(
            key,
            (0..8).map(flag).sum::<Attempt<u8>>().map(Value::from_mask),
        );
        record.bar_unless_writable(machine, key, &format!("{folder}/{point}/enable/0"));
    }
    for (&file, setting) in FILES.iter().zip(&SETTINGS[POINTS.len()..]) {
        let key = setting.key;
        if need.includes(key)
            || COUPLED.iter().any(|&(number, flag, _)| {
                [number, flag].contains(&key) && (need.includes(number) || need.includes(flag))
            })
        {
            let path = path(io, ofed.as_deref(), file);
            let in_debugfs = path.starts_with(DEBUGFS);
            let value = (machine.text(&path))
                .map_err(|failure| match failure {
                    Failure::Unsupported(_) => {
                        Failure::Unsupported("neither OFED's sysfs nor debugfs has it".into())
                    }
                    Failure::Denied(_) => {
                        Failure::Denied("debugfs needs root, and no kernel lockdown".into())
                    }
                    fault => fault,
                })
                .and_then(|text| parse(&path, &text));
            record.put(
                key,
                value.map(|number| {
                    if setting.kind == Kind::Bool {
                        Value::Bool(number != 0)
                    } else {
                        number.into()
                    }
                }),
            );
            if let Some(wanted) = need.wanted() {
                if in_debugfs && wanted.get(key).and_then(Value::int) > Some(MOST_IN_DEBUGFS) {
                    record.bar(key, too_large());
                }
                record.bar_unless_writable(machine, key, &path);
            }
        }
    }
    for (number, flag, _) in COUPLED.into_iter().filter(|_| need.wanted().is_some()) {
        if record.settings.contains_key(number) && !record.settings.contains_key(flag) {
            let why = format!(
                "the driver overwrites {flag} with it, which cannot be read and so not put back: it is {}",
                record.get(flag)
            );
            record.bar(number, why);
        }
    }
}

fn too_large() -> String {
    format!("debugfs cannot show a value above {MOST_IN_DEBUGFS}")
}

/// Both drivers print the 32 bits with a sign. debugfs has room for ten characters, and ends them
/// with a NUL, so that there a negative number may have lost a digit.
fn parse(path: &str, text: &str) -> Attempt<u32> {
    let digits = text.split('\0').next().unwrap_or_default();
    match digits.parse::<i32>() {
        Ok(..0) if path.starts_with(DEBUGFS) => Err(Failure::Denied(too_large().into())),
        Ok(number) => Ok(number.cast_unsigned()),
        Err(_) => (digits.parse())
            .map_err(|_| Failure::fault(format!("{path}: {text:?} is not a number"))),
    }
}

fn complete(draft: &mut Draft) -> Result<(), Detail> {
    let current = draft.current;
    if current.device.shares_rdma_device {
        // debugfs has one folder for a hardware bond. That must not hold up the first port, and
        // nothing says that firmware gives the second the same values.
        let why = "the driver offers it only on the first port of a hardware bond";
        for &(key, ..) in FILES.iter() {
            if draft.wanted.contains_key(key) && current.unsupported.contains_key(key) {
                draft.required.remove(key);
                draft.skip(key, NoteKind::Skipped, why)?;
            }
        }
    }
    for (number, flag, usual) in COUPLED {
        match draft.wanted.get(flag) {
            Some(value) if *value == usual.into() => draft.pin(number),
            Some(_) if draft.changes(flag) => draft.imply(number, 0u32),
            None if draft.wanted.contains_key(number) && draft.old(number).is_some() => {
                draft.imply(flag, usual);
                if draft.old(flag).is_none() && !draft.changes(number) && draft.undoing.is_none() {
                    let why =
                        format!("it counts only while {flag} is {usual}, which cannot be read");
                    let name = &current.device.name;
                    (draft.notes).push(Note::about(NoteKind::Advice, name, Some(number), why));
                }
            }
            _ => {}
        }
        let is_unwritable = |number: &Value, flag: &Value| {
            *flag == (!usual).into() && number.int().is_some_and(|number| number != 0)
        };
        let old = |key| draft.old(key).unwrap_or(&Value::Unset);
        let why = match draft.will_write && (draft.changes(number) || draft.changes(flag)) {
            true if is_unwritable(draft.after(number), draft.after(flag)) => "",
            true if is_unwritable(old(number), old(flag)) => {
                "a change could not be undone, because "
            }
            _ => continue,
        };
        let state = Value::from(!usual);
        let why = format!("{why}the driver can turn {flag} {state} only with {number} = 0");
        for key in [number, flag] {
            draft.skip(key, NoteKind::Skipped, &why)?;
        }
    }
    Ok(())
}

fn write(io: &mut Io, edit: &Edit) -> Attempt {
    let ofed = ofed_folder(io)?;
    for (key, point) in POINTS {
        let (old, new) = (edit.old(key).mask(), edit.after(key).mask());
        for priority in (0..8).filter(|priority| (old ^ new) >> priority & 1 == 1) {
            let folder = ofed.as_deref().unwrap_or_default();
            io.machine.set(
                &format!("{folder}/{point}/enable/{priority}"),
                new >> priority & 1,
            )?;
        }
    }
    for &file in FILES {
        let key = file.0;
        let is_due = match COUPLED
            .iter()
            .find(|&&(number, flag, _)| [number, flag].contains(&key))
        {
            Some(&(number, flag, usual)) => {
                let only_write = if *edit.after(flag) == (!usual).into() {
                    flag
                } else {
                    number
                };
                key == only_write && (edit.changes(number) || edit.changes(flag))
            }
            None => edit.changes(key),
        };
        if let Some(wanted) = edit.after(key).int().filter(|_| is_due) {
            io.machine.set(&path(io, ofed.as_deref(), file), wanted)?;
        }
    }
    Ok(())
}
