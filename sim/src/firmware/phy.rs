//! A port's physical layer: its module, its errors, and the registers that tell of them.

use mlxreg_sys::reg::pddr::{self, operation, troubleshooting};
use mlxreg_sys::reg::ppcnt::{physical, statistical};
use mlxreg_sys::reg::{mtmp, ptys};
use mlxreg_sys::{Access, Field, Layout};
use serde::{Deserialize, Serialize};

use super::card::{Reply, require};
use super::{Card, Module, Quirk};

/// What a port's diagnostics show, beside its counters.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Phy {
    pub module: Module,
    /// As in PDDR: 0 none, 1 Firecode, 2 RS(528,514), 7 RS(544,514).
    pub fec: u32,
    /// PDDR's `monitor_opcode` while the link is up.
    pub status: u16,
    /// The chip's temperature.
    pub celsius: i16,
    pub critical_celsius: i16,
}

impl Default for Phy {
    fn default() -> Self {
        Self {
            module: Module::default(),
            fec: 2,
            status: 0,
            celsius: 52,
            critical_celsius: 105,
        }
    }
}

/// The physical layer's counters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PhyCounters {
    /// How long they had run before the card's last reset, so that a test need not wait.
    pub earlier_seconds: u64,
    /// The bits that got past FEC.
    pub symbol_errors: u64,
    pub uncorrectable_blocks: u64,
    pub corrected_bits: u64,
    /// Those of `link_down_events` that nobody asked for.
    pub flaps: u32,
}

const LOCAL_PORT: Field = Field::new("local_port", 0, 23, 16, Access::Index);

const fn layout(name: &'static str, id: u16, len: usize, fields: &'static [Field]) -> Layout {
    Layout {
        name,
        id,
        len,
        fields,
    }
}

const fn bits(byte: usize, high: usize, low: usize) -> Field {
    Field::new("", byte, high, low, Access::Index)
}

// Only the driver and `mstlink` read these.
pub const PMLP: Layout = layout("PMLP", 0x5002, 0x40, &[LOCAL_PORT]);
pub const PMAOS: Layout = layout("PMAOS", 0x5012, 0x10, &[]);
pub const PPLM: Layout = layout("PPLM", 0x5023, 0x50, &[LOCAL_PORT]);
pub const SLTP: Layout = layout("SLTP", 0x5027, 0x4c, &[LOCAL_PORT]);
pub const SLRG: Layout = layout("SLRG", 0x5028, 0x28, &[LOCAL_PORT]);
pub const PPTT: Layout = layout("PPTT", 0x5036, 0x1c, &[LOCAL_PORT]);
pub const PPRT: Layout = layout("PPRT", 0x5037, 0x24, &[LOCAL_PORT]);
pub const MCIA: Layout = layout("MCIA", 0x9014, 0x90, &[ADDRESS, PAGE, OFFSET, SIZE]);

/// PPLM's, with a bit for each of [`Phy::fec`].
pub const FEC_MODE_ACTIVE: Field = bits(0x0c, 23, 0);
// MCIA's.
pub const MODULE_STATUS: Field = bits(0, 7, 0);
pub const ADDRESS: Field = bits(4, 31, 24);
pub const PAGE: Field = bits(4, 23, 16);
pub const OFFSET: Field = bits(4, 15, 0);
pub const SIZE: Field = bits(8, 15, 0);
pub const EEPROM_DATA: usize = 0x10;

impl Card {
    /// What firmware finds wrong with a link.
    fn link_status(&self, port: usize) -> u16 {
        let link = &self.ports[port].link;
        match link.failure {
            _ if link.is_up() => self.ports[port].phy.status,
            _ if link.disabled => 1,
            _ if link.unplugged => 1024,
            failure => failure.unwrap_or(2),
        }
    }

    fn counted_ms(&self, port: usize) -> u64 {
        let earlier = self.ports[port].counters.phy.earlier_seconds;
        earlier * 1000 + crate::now_ms().saturating_sub(self.reset_at_ms)
    }

    pub(super) fn received_bits(&self, port: usize) -> u64 {
        let mbps = self.ports[port].link.mbps.unwrap_or(self.model.speed());
        self.counted_ms(port).wrapping_mul(u64::from(mbps) * 1000)
    }
}

pub(super) fn get_pddr(card: &Card, port: usize, request: &[u8], reply: &mut [u8]) -> Reply {
    let link = &card.ports[port].link;
    match pddr::PAGE_SELECT.get(request) {
        operation::PAGE => {
            operation::PROTO_ACTIVE.set(reply, ptys::ETHERNET);
            let state = if link.disabled { 0 } else { 2 };
            operation::PHY_MNGR_FSM_STATE.set(reply, if link.is_up() { 3 } else { state });
            if link.is_up() {
                operation::FEC_MODE_ACTIVE.set(reply, card.ports[port].phy.fec);
            }
        }
        troubleshooting::PAGE => {
            let status = card.link_status(port);
            troubleshooting::MONITOR_OPCODE.set(reply, status.into());
            let text: &[u8] = match status {
                0 => b"No issue was observed",
                15 => b"Bad signal integrity",
                1024 => b"Cable is unplugged",
                _ => b"",
            };
            reply[troubleshooting::STATUS_MESSAGE.offset / 8..][..text.len()].copy_from_slice(text);
        }
        pddr::module::PAGE => card.describe_module(port, request, reply),
        _ => {}
    }
    Ok(())
}

fn put(reply: &mut [u8], counter: Field, value: u64) {
    let bytes = &value.to_be_bytes()[8 - 4 * counter.count..];
    reply[counter.offset / 8..][..bytes.len()].copy_from_slice(bytes);
}

pub(super) fn report_events(card: &Card, port: usize, reply: &mut [u8]) {
    use physical::*;
    let counters = &card.ports[port].counters;
    let (all, flaps) = (counters.link_down_events, counters.phy.flaps);
    let blocks = match card.ports[port].phy.fec {
        1 => FC_FEC_UNCORRECTABLE_BLOCKS[0],
        _ => RS_FEC_UNCORRECTABLE_BLOCKS,
    };
    put(reply, blocks, counters.phy.uncorrectable_blocks);
    put(reply, LINK_DOWN_EVENTS, all.into());
    if !card.has(Quirk::DropsNotToldApart) {
        put(reply, UNINTENTIONAL_LINK_DOWN_EVENTS, flaps.into());
        let intended = all.saturating_sub(flaps);
        put(reply, INTENTIONAL_LINK_DOWN_EVENTS, intended.into());
    }
}

pub(super) fn report_errors(card: &Card, port: usize, reply: &mut [u8]) {
    use statistical::*;
    let (counters, received) = (card.ports[port].counters.phy, card.received_bits(port));
    put(reply, TIME_SINCE_LAST_CLEAR, card.counted_ms(port));
    put(reply, PHY_RECEIVED_BITS, received);
    put(reply, PHY_SYMBOL_ERRORS, counters.symbol_errors);
    put(reply, PHY_EFFECTIVE_ERRORS, counters.symbol_errors);
    put(reply, PHY_CORRECTED_BITS, counters.corrected_bits);
    // All raw errors are on the first lane.
    let raw = counters.corrected_bits + counters.symbol_errors;
    reply[0x28..0x30].copy_from_slice(&raw.to_be_bytes());
    for (byte, errors) in [(0x68, raw), (0x6c, counters.symbol_errors)] {
        let rate = (errors as f64 / received.max(1) as f64).min(1.0);
        let magnitude = (-rate.log10()).ceil().min(255.0);
        let coefficient = (rate * 10f64.powf(magnitude)).round() as u32;
        bits(byte, 15, 8).set(reply, magnitude as u32);
        bits(byte, 3, 0).set(reply, if errors == 0 { 15 } else { coefficient });
    }
}

pub(super) fn get_mtmp(card: &Card, port: usize, request: &[u8], reply: &mut [u8]) -> Reply {
    let eighths = |celsius: i16| u32::from((celsius * 8) as u16);
    let phy = &card.ports[port].phy;
    // The others are those of modules, of which firmware watches none.
    if mtmp::SENSOR_INDEX.get(request) == 0 {
        mtmp::TEMPERATURE.set(reply, eighths(phy.celsius));
        mtmp::MAX_TEMPERATURE.set(reply, eighths(phy.celsius));
        mtmp::TEMPERATURE_THRESHOLD_HI.set(reply, eighths(phy.critical_celsius));
    }
    Ok(())
}

pub(super) fn get_mcia(card: &Card, port: usize, request: &[u8], reply: &mut [u8]) -> Reply {
    let (offset, size) = (OFFSET.get(request) as usize, SIZE.get(request) as usize);
    require(size <= 128 && offset + size <= 256)?;
    match card.eeprom(port, ADDRESS.get(request), PAGE.get(request)) {
        Some(page) => reply[EEPROM_DATA..][..size].copy_from_slice(&page[offset..][..size]),
        None if card.ports[port].link.unplugged => MODULE_STATUS.set(reply, 3),
        None => MODULE_STATUS.set(reply, 9),
    }
    Ok(())
}

/// Each lane of the port is the same lane of its own module.
pub(super) fn get_pmlp(card: &Card, port: usize, _: &[u8], reply: &mut [u8]) -> Reply {
    let width = if card.model.speed() < 400_000 { 4 } else { 8 };
    bits(0, 7, 0).set(reply, width);
    for lane in 0..width {
        bits(4 + 4 * lane as usize, 31, 0).set(reply, lane << 24 | lane << 16 | port as u32);
    }
    Ok(())
}

pub(super) fn get_pmaos(card: &Card, port: usize, _: &[u8], reply: &mut [u8]) -> Reply {
    bits(0, 11, 8).set(reply, 1);
    bits(0, 3, 0).set(reply, 1 + u32::from(card.ports[port].link.unplugged));
    Ok(())
}

pub(super) fn get_pplm(card: &Card, port: usize, _: &[u8], reply: &mut [u8]) -> Reply {
    let port = &card.ports[port];
    FEC_MODE_ACTIVE.set(reply, 1 << if port.link.is_up() { port.phy.fec } else { 0 });
    Ok(())
}

/// SLTP and SLRG give the generation of the SerDes, which is 16 nm here, and measure nothing.
pub(super) fn get_serdes(_: &Card, _: usize, _: &[u8], reply: &mut [u8]) -> Reply {
    bits(0, 27, 24).set(reply, 3);
    Ok(())
}

/// PPTT and PPRT: no test pattern is running.
pub(super) fn get_test_mode(_: &Card, _: usize, _: &[u8], _: &mut [u8]) -> Reply {
    Ok(())
}
