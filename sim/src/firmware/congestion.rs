//! DCQCN's switches and parameters, which travel in commands and not in registers.

use mlxreg_sys::{Access, Field, Method};
use serde::{Deserialize, Serialize};

use super::card::require;
use super::{Card, Quirk, Status};

/// The opcode that queries whether a priority takes part. The next one modifies it.
pub const STATUS: u16 = 0x822;
/// The opcode that queries a block of parameters. The next one modifies it.
pub const PARAMS: u16 = 0x824;
/// The size of a block of parameters.
pub const BLOCK_BYTES: usize = 0x100;

/// The sender, which slows down.
pub const REACTION_POINT: u32 = 1;
/// The receiver, which answers marks with CNPs.
pub const NOTIFICATION_POINT: u32 = 2;
/// The marking of RTT replies.
pub const GENERAL: u32 = 3;

/// A port's DCQCN settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Congestion {
    /// A bit for each priority.
    pub reaction: u8,
    pub notification: u8,
    /// In the order of [`PARAMETERS`].
    pub parameters: [u32; PARAMETERS.len()],
}

impl Default for Congestion {
    fn default() -> Self {
        Self {
            reaction: 0xff,
            notification: 0xff,
            parameters: PARAMETERS.map(|parameter| parameter.default),
        }
    }
}

/// Where a parameter sits in its protocol's block.
#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    pub protocol: u32,
    /// Named as in debugfs.
    pub field: Field,
    /// Its name in OFED's sysfs, or empty.
    pub ofed_name: &'static str,
    /// The bit that selects it for a write. Some parameters share one.
    pub select: u32,
    pub default: u32,
}

const fn row(
    protocol: u32,
    [name, ofed_name]: [&'static str; 2],
    [byte, high, low]: [usize; 3],
    select: u32,
    default: u32,
) -> Parameter {
    let field = Field::new(name, byte, high, low, Access::ReadWrite);
    Parameter {
        protocol,
        field,
        ofed_name,
        select,
        default,
    }
}

#[rustfmt::skip]
pub const PARAMETERS: [Parameter; 22] = [
    row(1, ["rp_clamp_tgt_rate", "clamp_tgt_rate"], [0x0c, 27, 27], 1, 0),
    row(1, ["rp_clamp_tgt_rate_ati", "clamp_tgt_rate_after_time_inc"], [0x0c, 23, 23], 2, 1),
    row(1, ["rp_time_reset", "rpg_time_reset"], [0x14, 31, 0], 3, 300),
    row(1, ["rp_byte_reset", "rpg_byte_reset"], [0x18, 31, 0], 4, 32767),
    row(1, ["rp_threshold", "rpg_threshold"], [0x1c, 31, 0], 5, 1),
    row(1, ["rp_max_rate", "rpg_max_rate"], [0x20, 31, 0], 6, 0),
    row(1, ["rp_ai_rate", "rpg_ai_rate"], [0x24, 31, 0], 7, 5),
    row(1, ["rp_hai_rate", "rpg_hai_rate"], [0x28, 31, 0], 8, 50),
    row(1, ["rp_gd", "rpg_gd"], [0x2c, 31, 0], 16, 11),
    row(1, ["rp_min_dec_fac", "rpg_min_dec_fac"], [0x30, 31, 0], 9, 50),
    row(1, ["rp_min_rate", "rpg_min_rate"], [0x34, 31, 0], 10, 1),
    row(1, ["rp_rate_to_set_on_first_cnp", "rate_to_set_on_first_cnp"], [0x54, 31, 0], 11, 0),
    row(1, ["rp_dce_tcp_g", "dce_tcp_g"], [0x58, 31, 0], 12, 1019),
    row(1, ["rp_dce_tcp_rtt", "dce_tcp_rtt"], [0x5c, 31, 0], 13, 1),
    row(1, ["rp_rate_reduce_monitor_period", "rate_reduce_monitor_period"], [0x60, 31, 0], 14, 4),
    row(1, ["rp_initial_alpha_value", "initial_alpha_value"], [0x68, 31, 0], 15, 1023),
    row(2, ["np_min_time_between_cnps", "min_time_between_cnps"], [0x14, 31, 0], 2, 4),
    row(2, ["np_cnp_dscp", "cnp_dscp"], [0x18, 13, 8], 3, 48),
    row(2, ["np_cnp_prio_mode", ""], [0x18, 3, 3], 4, 0),
    row(2, ["np_cnp_prio", "cnp_802p_prio"], [0x18, 2, 0], 4, 6),
    row(3, ["rtt_resp_dscp_valid", ""], [0x10, 15, 15], 0, 0),
    row(3, ["rtt_resp_dscp", ""], [0x10, 5, 0], 0, 0),
];

impl Card {
    /// The factory's choice of a CNP's priority, beside which `np_cnp_prio` keeps its value.
    pub(super) fn preset_cnp_mode(&mut self) {
        let copies = self.has(Quirk::CnpPriorityMode);
        for port in &mut self.ports {
            let all = PARAMETERS
                .iter()
                .zip(&mut port.settings.congestion.parameters);
            all.filter(|(parameter, _)| parameter.field.name == "np_cnp_prio_mode")
                .for_each(|(_, mode)| *mode = copies.into());
        }
    }

    fn enabled_priorities(&mut self, port: usize, protocol: u32) -> Result<&mut u8, Status> {
        let congestion = &mut self.ports[port].settings.congestion;
        match protocol {
            REACTION_POINT => Ok(&mut congestion.reaction),
            NOTIFICATION_POINT => Ok(&mut congestion.notification),
            _ => Err(Status::BadParameter),
        }
    }

    /// Whether a priority takes part in a protocol.
    pub fn congestion_status(
        &mut self,
        port: usize,
        protocol: u32,
        priority: u32,
    ) -> Result<bool, Status> {
        self.admit(port, Method::Get, STATUS)?;
        require(priority < 8)?;
        Ok(*self.enabled_priorities(port, protocol)? >> priority & 1 == 1)
    }

    /// Has a priority take part in a protocol, or not.
    pub fn set_congestion_status(
        &mut self,
        port: usize,
        protocol: u32,
        priority: u32,
        enable: bool,
    ) -> Result<(), Status> {
        if self.admit(port, Method::Set, STATUS)? {
            require(priority < 8)?;
            let mask = self.enabled_priorities(port, protocol)?;
            *mask = *mask & !(1 << priority) | u8::from(enable) << priority;
        }
        Ok(())
    }

    /// A protocol's block of parameters.
    pub fn congestion_parameters(
        &mut self,
        port: usize,
        protocol: u32,
    ) -> Result<[u8; BLOCK_BYTES], Status> {
        self.admit(port, Method::Get, PARAMS)?;
        require((REACTION_POINT..=GENERAL).contains(&protocol))?;
        let mut block = [0; BLOCK_BYTES];
        let values = self.ports[port].settings.congestion.parameters;
        for (parameter, value) in PARAMETERS.iter().zip(values) {
            if parameter.protocol == protocol {
                parameter.field.set(&mut block, value);
            }
        }
        Ok(block)
    }

    /// Takes from `block` the parameters whose bits are set in `select`.
    pub fn set_congestion_parameters(
        &mut self,
        port: usize,
        protocol: u32,
        select: u32,
        block: &[u8],
    ) -> Result<(), Status> {
        if self.admit(port, Method::Set, PARAMS)? {
            require((REACTION_POINT..=GENERAL).contains(&protocol) && block.len() >= BLOCK_BYTES)?;
            let values = &mut self.ports[port].settings.congestion.parameters;
            for (parameter, value) in PARAMETERS.iter().zip(values) {
                if parameter.protocol == protocol && select >> parameter.select & 1 == 1 {
                    *value = parameter.field.get(block);
                }
            }
        }
        Ok(())
    }
}
