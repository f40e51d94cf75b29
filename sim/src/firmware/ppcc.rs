//! PPCC: programmable congestion control. Slot 0 holds ZTR-RTTCC and slot 15 DCQCN.

use mlxreg_sys::reg::ppcc::{self, command};
use serde::{Deserialize, Serialize};

use super::card::{Reply, require};
use super::{Card, Quirk, Status};

const RTT_SLOT: u32 = 0;
const DCQCN_SLOT: u32 = 15;
const RTT_ID: u32 = 0xbffe;
const RTT_VERSION: u32 = 0x0100;

/// Which algorithms run on a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slots {
    pub rtt: bool,
    pub rtt_counters: bool,
    /// The service levels, tracing and counter group that slot 0 was enabled with.
    pub rtt_levels: u32,
    pub rtt_trace: bool,
    pub rtt_counter_group: u32,
    /// Whether slot 0 holds the template of DOCA's samples instead of ZTR-RTTCC.
    pub has_template: bool,
    pub dcqcn: bool,
}

impl Default for Slots {
    fn default() -> Self {
        Self {
            rtt: true,
            rtt_counters: false,
            rtt_levels: 0,
            rtt_trace: false,
            rtt_counter_group: 0,
            has_template: false,
            dcqcn: true,
        }
    }
}

/// A parameter of slot 0. One whose limits are equal is read-only.
#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    /// "name,description", as firmware gives it.
    pub text: &'static str,
    pub default: u32,
    pub min: u32,
    pub max: u32,
}

const fn parameter(text: &'static str, default: u32, min: u32, max: u32) -> Parameter {
    Parameter {
        text,
        default,
        min,
        max,
    }
}

/// The order follows NVIDIA's Spectrum-X profile. Defaults and limits are invented.
#[rustfmt::skip]
pub const PARAMETERS: [Parameter; 25] = [
    parameter("BW_G,bandwidth in Gb/s", 100, 1, 800),
    parameter("ALPHA,weight of the newest sample", 6553, 0, 65536),
    parameter("MAX_DEC,largest decrease", 63570, 0, 65536),
    parameter("MAX_INC,largest increase", 69468, 65536, 1 << 20),
    parameter("AI,additive increase", 9, 1, 5000),
    parameter("HAI,high increase", 300, 1, 5000),
    parameter("HAI_PERIOD_NS,period of the high increase", 7_000_000, 1, u32::MAX),
    parameter("CONGESTION_DELAY_THRESHOLD,delay that means congestion", 13_000, 1, 1 << 20),
    parameter("MAX_DELAY,largest delay", 150_000, 1, 1 << 20),
    parameter("RATE_ON_FIRST_CONGESTION,rate after the first congestion", 0, 0, 1 << 20),
    parameter("DELAY_ONLY,react to delay alone", 0, 0, 1),
    parameter("CNP_VLD_RTT,check CNPs against the delay", 0, 0, 1),
    parameter("TX_DEC,decrease on transmit", 1, 0, 1),
    parameter("FIXED_RATE,fixed rate or 0", 0, 0, 1 << 23),
    parameter("FAST_SCHED,fast scheduling rate", 1 << 21, 0, 1 << 23),
    parameter("TOPOLOGY_AWARE,allow for path length", 0, 0, 1),
    parameter("ADVANCED_FEATURES_EN,advanced features", 0, 0, 1),
    parameter("TROUBLESHOOTING,collect diagnostics", 0, 0, 1),
    parameter("FIXED_CWND,fixed window or 0", 0, 0, 1 << 20),
    parameter("MIN_RATE,lowest rate", 64, 64, 64),
    parameter("RTT_GRANULARITY_NS,resolution of a sample", 1024, 1024, 1024),
    parameter("MAX_PLANES,most planes", 4, 4, 4),
    parameter("PLANE_FAILURE_DETECTION,detect a failed plane", 0, 0, 1),
    parameter("PLANE_FAILURE_THRESHOLD,lost probes that fail a plane", 3, 1, 255),
    parameter("PLANE_RECOVERY_THRESHOLD,probes that restore a plane", 1, 1, 255),
];

/// The counters of slot 0, as "name,description".
pub const COUNTERS: [&str; 8] = [
    "ZTR_CC_CNP_HANDLE_COUNTER,CNPs handled",
    "ZTR_CC_NACK_HANDLE_COUNTER,NACKs handled",
    "ZTR_CC_AI_INC_COUNTER,additive increases",
    "ZTR_CC_HAI_INC_COUNTER,high increases",
    "ZTR_CC_DEC_COUNTER,decreases",
    "ZTR_CC_HYPER_DEC_COUNTER,largest decreases",
    "ZTR_CC_RTT_COUNTER,RTT samples",
    "ZTR_CC_RTT_TIMEOUT_COUNTER,RTT probes that got no answer",
];

fn put_text(reply: &mut [u8], text: &[u8]) {
    ppcc::TEXT_LENGTH.set(reply, text.len() as u32);
    reply[ppcc::TEXT.offset / 8..][..text.len()].copy_from_slice(text);
}

fn put_numbers(reply: &mut [u8], numbers: &[u32]) {
    let bytes: Vec<u8> = numbers.iter().flat_map(|n| n.to_be_bytes()).collect();
    put_text(reply, &bytes);
}

fn admit(card: &Card, request: &[u8]) -> Reply {
    let is_unlisted = ppcc::ALGO_SLOT.get(request) != RTT_SLOT;
    require(!(card.has(Quirk::LegacyDcqcn) || is_unlisted && card.has(Quirk::ListedSlotsOnly)))
}

/// Gives the card's other port what a command has left on this one, if they share it.
fn share(card: &mut Card, port: usize) {
    if card.has(Quirk::SlotsPerCard) {
        let from = card.ports[port].settings.clone();
        for other in &mut card.ports {
            other.settings.slots = from.slots;
            other.settings.rtt_parameters = from.rtt_parameters;
        }
    }
}

/// Two commands change the card although they are gets.
pub(super) fn clear_on_read(card: &mut Card, port: usize, request: &[u8]) {
    let own = &mut card.ports[port];
    let index = ppcc::ALGO_PARAM_INDEX.get(request) as usize;
    match ppcc::CMD_TYPE.get(request) {
        command::GET_AND_CLEAR_COUNTERS => own.counters.rtt = Default::default(),
        command::GET_AND_CLEAR_PARAMETER => own.settings.rtt_parameters[index] = 0,
        _ => return,
    }
    own.statistics.writes += 1;
    share(card, port);
}

pub(super) fn get(card: &Card, port: usize, request: &[u8], reply: &mut [u8]) -> Reply {
    admit(card, request)?;
    let port = &card.ports[port];
    let slots = port.settings.slots;
    let kind = ppcc::CMD_TYPE.get(request);
    let index = ppcc::ALGO_PARAM_INDEX.get(request) as usize;
    let parameter = PARAMETERS.get(index).ok_or(Status::BadParameter);
    ppcc::CMD_TYPE.set(reply, kind);

    let mut value = 0;
    match (kind, ppcc::ALGO_SLOT.get(request)) {
        // mstreg reads before it writes, with the command that it is about to send.
        (
            command::ENABLE | command::DISABLE | command::SET_PARAMETER | command::SET_PARAMETERS,
            _,
        ) => {}
        (command::SLOT_TABLE, _) => {
            let mut table = [0; 16];
            table[RTT_SLOT as usize] = RTT_ID << 16 | RTT_VERSION;
            put_numbers(reply, &table);
        }
        (command::ALGORITHM_INFO, RTT_SLOT) => {
            value = RTT_ID;
            match slots.has_template {
                true => put_text(reply, b"RTT template,an example to start from"),
                false => put_text(reply, b"ZTR-RTTCC,round-trip time congestion control"),
            }
        }
        (command::ALGORITHM_INFO, DCQCN_SLOT) => {
            value = 0xffff;
            put_text(reply, b"DCQCN,built-in congestion control");
        }
        (command::ENABLE_STATE, RTT_SLOT) => {
            value = slots.rtt.into();
            ppcc::COUNTER_EN.set(reply, slots.rtt_counters.into());
            ppcc::SL_BITMASK_SUPPORT.set(reply, 1);
            ppcc::SL_BITMASK.set(reply, slots.rtt_levels);
            ppcc::TRACE_EN.set(reply, slots.rtt_trace.into());
            ppcc::COUNTER_GROUP_ID.set(reply, slots.rtt_counter_group);
        }
        (command::ENABLE_STATE, DCQCN_SLOT) => value = slots.dcqcn.into(),
        (command::PARAMETER_COUNT, RTT_SLOT) => value = PARAMETERS.len() as u32,
        (command::PARAMETER_INFO, RTT_SLOT) => {
            let parameter = parameter?;
            ppcc::PARAM_VALUE1.set(reply, parameter.default);
            ppcc::PARAM_VALUE2.set(reply, parameter.min);
            ppcc::PARAM_VALUE3.set(reply, parameter.max);
            ppcc::PRM.set(reply, (parameter.min < parameter.max).into());
            put_text(reply, parameter.text.as_bytes());
        }
        (command::GET_PARAMETER | command::GET_AND_CLEAR_PARAMETER, RTT_SLOT) => {
            value = parameter.map(|_| port.settings.rtt_parameters[index])?;
        }
        (command::GET_PARAMETERS, RTT_SLOT) => put_numbers(reply, &port.settings.rtt_parameters),
        (command::COUNTER_COUNT, RTT_SLOT) => value = COUNTERS.len() as u32,
        (command::COUNTER_INFO, RTT_SLOT) => {
            ppcc::PARAM_VALUE3.set(reply, u32::MAX);
            put_text(
                reply,
                COUNTERS.get(index).ok_or(Status::BadParameter)?.as_bytes(),
            );
        }
        (command::GET_COUNTERS | command::GET_AND_CLEAR_COUNTERS, RTT_SLOT) => {
            put_numbers(reply, &port.counters_now().rtt);
        }
        (
            command::ALGORITHM_INFO
            | command::ENABLE_STATE
            | command::PARAMETER_COUNT
            | command::COUNTER_COUNT,
            _,
        ) => {}
        _ => return Err(Status::BadParameter),
    }
    ppcc::VALUE.set(reply, value);
    Ok(())
}

pub(super) fn set(card: &mut Card, port: usize, request: &[u8]) -> Reply {
    admit(card, request)?;
    let settings = &mut card.ports[port].settings;
    let slots = &mut settings.slots;
    let mut store = |index: usize, value: u32| {
        let parameter = PARAMETERS.get(index).ok_or(Status::BadParameter)?;
        if (parameter.min..=parameter.max).contains(&value) {
            settings.rtt_parameters[index] = value;
        }
        Ok(())
    };
    match (ppcc::CMD_TYPE.get(request), ppcc::ALGO_SLOT.get(request)) {
        (command::ENABLE, RTT_SLOT) => {
            slots.rtt = true;
            slots.rtt_counters = ppcc::COUNTER_EN.get(request) == 1;
            slots.rtt_levels = ppcc::SL_BITMASK.get(request);
            slots.rtt_trace = ppcc::TRACE_EN.get(request) == 1;
            slots.rtt_counter_group =
                ppcc::CFG_COUNTER_GROUP_EN.get(request) * ppcc::COUNTER_GROUP_ID.get(request);
        }
        (command::DISABLE, RTT_SLOT) => {
            (slots.rtt, slots.rtt_levels, slots.rtt_trace) = (false, 0, false);
        }
        (command::ENABLE, DCQCN_SLOT) => slots.dcqcn = true,
        (command::DISABLE, DCQCN_SLOT) => slots.dcqcn = false,
        (command::SET_PARAMETER, RTT_SLOT) => {
            store(
                ppcc::ALGO_PARAM_INDEX.get(request) as usize,
                ppcc::VALUE.get(request),
            )?;
        }
        (command::SET_PARAMETERS, RTT_SLOT) => {
            let count = ppcc::TEXT_LENGTH.get(request) as usize / 4;
            require(count <= PARAMETERS.len())?;
            (0..count).try_for_each(|index| store(index, ppcc::TEXT.at(index).get(request)))?;
        }
        _ => return Err(Status::BadParameter),
    }
    share(card, port);
    Ok(())
}
