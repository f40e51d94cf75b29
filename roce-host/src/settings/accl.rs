//! The transport options in ROCE_ACCL, which no driver interface reaches.

use mlxreg_sys::reg::roce_accl::{self, *};
use mlxreg_sys::{Field, Register};

use super::declare::declare;
use super::{Edit, Group, Need};
use crate::access::Io;
use crate::model::{Attempt, Failure};
use crate::{Kind, Record, Scope, Value};

macro_rules! options {
    ($($name:ident: $type:ty = $key:literal, $field:ident, $kind:expr, $help:literal $(, $needs:literal)?;)*) => {
        declare! { SETTINGS = [$($name: Key<$type> = $key, $kind, $help $(, mlxconfig($needs))?;)*]; }
        /// Each key and its field.
        pub const FIELDS: &[(&str, Field)] = &[$(($key, $field)),*];
    };
}

options! {
    ACCL_ADAPTIVE_RETRANSMISSION: bool = "accl.adaptive_retransmission", ROCE_ADP_RETRANS_EN, Kind::Bool, "Retransmit before the ACK timeout. For lossy fabrics.";
    ACCL_TX_WINDOW: bool = "accl.tx_window", ROCE_TX_WINDOW_EN, Kind::Bool, "Limit the data in flight. For lossy fabrics.";
    ACCL_SLOW_RESTART: bool = "accl.slow_restart", ROCE_SLOW_RESTART_EN, Kind::Bool, "Restart slowly after a loss. For lossy fabrics.";
    ACCL_SLOW_RESTART_IDLE: bool = "accl.slow_restart_idle", ROCE_SLOW_RESTART_IDLE_EN, Kind::Bool, "Restart slowly after idling.";
    ACCL_NO_MIN_ACK_TIMEOUT: bool = "accl.no_min_ack_timeout", MIN_ACK_TIMEOUT_LIMIT_DISABLED, Kind::Bool, "Allow ACK timeouts below the card's minimum.";
    ACCL_ADAPTIVE_ROUTING: bool = "accl.adaptive_routing", ADAPTIVE_ROUTING_FORCED_EN, Kind::Bool, "Force adaptive routing on new queue pairs.", "ROCE_ADAPTIVE_ROUTING_EN=1";
    ACCL_SELECTIVE_REPEAT: bool = "accl.selective_repeat", SELECTIVE_REPEAT_FORCED_EN, Kind::Bool, "Force selective repeat on new queue pairs.", "RDMA_SELECTIVE_REPEAT_EN=1";
    ACCL_DC_HALF_HANDSHAKE: bool = "accl.dc_half_handshake", DC_HALF_HANDSHAKE_EN, Kind::Bool, "Use the DC half handshake by default.";
    ACCL_CC_PER_PLANE: bool = "accl.cc_per_plane", CC_PER_PLANE_EN, Kind::Bool, "Run congestion control for each plane.", "NUM_OF_PLANES above 0";
    ACCL_ACK_DSCP_FORCE: bool = "accl.ack_dscp_force", ACK_DSCP_FORCE, Kind::Bool, "Give ACKs a DSCP of their own.";
    ACCL_ACK_DSCP: u8 = "accl.ack_dscp", ACK_DSCP, Kind::Int(0, 63), "That DSCP.";
    ACCL_CC_BURST_SIZE: u8 = "accl.cc_burst_size", CC_BURST_SIZE, Kind::Int(0, 7), "The burst under congestion control: 0 is 4 KB, 1 is 8 KB, 2 is 16 KB and 7 is 1.5 KB.";
    ACCL_CC_PROBE_MP_MODE: u8 = "accl.cc_probe_mp_mode", CC_PROBE_MP_MODE, Kind::Int(0, 3), "A probe on the wrong plane is accepted (0) or discarded (1).", "NUM_OF_PLANES above 0";
    ACCL_IFA2_TURN_AROUND: bool = "accl.ifa2_turn_around", IFA2_TURN_AROUND_EN, Kind::Bool, "Turn IFA2 probes around.";
}

pub static GROUP: Group = Group {
    may_be_shared: true,
    registers: |_| vec![request()],
    ..Group::new(Scope::Port, SETTINGS, read, write)
};

/// In a reply the select bit says that the field exists; in a request, that it is to be set.
pub fn select(field: Field) -> Field {
    OPTIONS
        .iter()
        .find(|(value, _)| value.name == field.name)
        .expect("every option has a select bit")
        .1
}

fn request() -> Register {
    let fields: Vec<Field> = OPTIONS.iter().copied().flat_map(<[_; 2]>::from).collect();
    Register::new(&roce_accl::LAYOUT).only(&fields)
}

fn read(io: &mut Io, _: &Need, record: &mut Record) {
    let reply = io.get(request());
    for (&(key, field), setting) in FIELDS.iter().zip(SETTINGS) {
        let value =
            reply
                .clone()
                .and_then(|reply| match (reply.get(select(field)), setting.kind) {
                    (0, _) => Err(Failure::Unsupported(
                        "this card's firmware does not offer it".into(),
                    )),
                    (_, Kind::Bool) => Ok(Value::Bool(reply.get(field) == 1)),
                    _ => Ok(reply.get(field).into()),
                });
        record.put(key, value);
    }
}

fn write(io: &mut Io, edit: &Edit) -> Attempt {
    // NVIDIA forces adaptive routing only after the other options are in place.
    let goes_last = |key: &str| key == ACCL_ADAPTIVE_ROUTING && edit.after(key).int() == Some(1);
    for last in [false, true] {
        let changed = FIELDS
            .iter()
            .filter(|(key, _)| edit.changes(key) && goes_last(key) == last);
        let selects: Vec<&str> = changed.map(|&(_, field)| select(field).name).collect();
        let mut request = Register::new(&roce_accl::LAYOUT);
        for &(key, field) in FIELDS
            .iter()
            .filter(|&&(_, field)| selects.contains(&select(field).name))
        {
            request = request
                .with(select(field), 1)
                .with(field, edit.after(key).int().unwrap_or(0));
        }
        if !selects.is_empty() {
            io.set(request)?;
        }
    }
    Ok(())
}
