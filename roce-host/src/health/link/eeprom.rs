//! A module's EEPROM, by SFF-8472, SFF-8636 or CMIS.
//!
//! No read covers the serial number, nor the latched flags, which a read would clear.

use std::io::ErrorKind;

use super::{Gauge, Module, ModuleKind};
use crate::kernel::generic::ethtool::{Phy, Span};
use crate::model::{Attempt, Failure};

/// The layout of an EEPROM.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Standard {
    /// SFF-8472.
    Sfp,
    /// SFF-8636.
    Qsfp,
    Cmis,
}

/// A module's standard, and how many lanes it has.
#[derive(Clone, Copy)]
pub(super) struct Form(pub Standard, pub usize);

/// The temperature's, the received light's and the sent light's.
pub(super) type Sensors = [Vec<f64>; 3];

const IDENTITY: u8 = 0x50;
/// Where an SFP has its sensors.
const DIAGNOSTICS: u8 = 0x51;
const NO_CONNECTOR: u8 = 0x23;

impl Form {
    /// For the first byte of the EEPROM, as SFF-8024 lists it.
    fn of_identifier(identifier: u8) -> Option<Self> {
        Some(match identifier {
            0x03 => Self(Standard::Sfp, 1),
            0x0c | 0x0d | 0x11 => Self(Standard::Qsfp, 4),
            0x18 | 0x19 => Self(Standard::Cmis, 8),
            0x1e => Self(Standard::Cmis, 4),
            0x1b | 0x1f => Self(Standard::Cmis, 2),
            0x20 => Self(Standard::Cmis, 1),
            _ => return None,
        })
    }

    /// For PDDR's `cable_identifier`.
    pub fn of_register(identifier: u32) -> Option<Self> {
        let identifiers = [0x11, 0x0d, 0x03, 0x03, 0, 0x1f, 0x18, 0x1e, 0x19, 0, 0x1b];
        Self::of_identifier(*identifiers.get(identifier as usize)?)
    }

    pub fn metres(self, length: u8) -> f64 {
        match self.0 {
            Standard::Cmis => f64::from(length & 0x3f) * 10f64.powi((length >> 6).into()) / 10.0,
            _ => length.into(),
        }
    }
}

pub(super) fn degrees(word: u16) -> f64 {
    f64::from(word as i16) / 256.0
}

fn milliwatts(word: u16) -> f64 {
    f64::from(word) / 10_000.0
}

impl Module {
    pub(super) fn with_sensors(self, values: Sensors, limits: &Sensors) -> Self {
        let [celsius, rx, tx] = values;
        Self {
            celsius: Gauge::new(celsius, &limits[0]),
            rx_mw: Gauge::new(rx, &limits[1]),
            tx_mw: Gauge::new(tx, &limits[2]),
            ..self
        }
    }
}

pub(super) struct Eeprom<'a>(pub Phy<'a>);

impl Eeprom<'_> {
    pub fn module(&self) -> Attempt<Module> {
        let head = self.read(IDENTITY, 0, 0, 3)?;
        let Some(form @ Form(standard, lanes)) = Form::of_identifier(head[0]) else {
            return Ok(Module::new(ModuleKind::Other, 0.0));
        };
        let byte = |offset| self.read(IDENTITY, 0, offset, 1).map(|bytes| bytes[0]);
        let (kind, length, has_limits) = match standard {
            Standard::Sfp => {
                let kind = match byte(8)? {
                    cable if cable & 0x04 != 0 => ModuleKind::Copper,
                    cable if cable & 0x08 != 0 => ModuleKind::ActiveCable,
                    _ => ModuleKind::Optical,
                };
                // Sensors that leave their calibration to the host are left out.
                (kind, byte(18)?, byte(92)? & 0x60 == 0x60)
            }
            Standard::Qsfp => {
                let page = self.read(IDENTITY, 0, 130, 18)?;
                let (connector, length, technology) = (page[0], page[16], page[17] >> 4);
                let kind = match (technology, connector) {
                    (0xa | 0xb, _) => ModuleKind::Copper,
                    (0xc.., _) | (_, NO_CONNECTOR) => ModuleKind::ActiveCable,
                    _ => ModuleKind::Optical,
                };
                (kind, length, head[2] & 0x04 == 0)
            }
            Standard::Cmis => {
                let kind = match byte(85)? {
                    1 | 2 => ModuleKind::Optical,
                    3 => ModuleKind::Copper,
                    4 => ModuleKind::ActiveCable,
                    _ => ModuleKind::Other,
                };
                (kind, byte(202)?, head[2] & 0x80 == 0)
            }
        };
        let module = Module::new(kind, form.metres(length));
        if kind == ModuleKind::Copper || !has_limits {
            return Ok(module);
        }
        let (address, page, [temperature, rx, tx]) = match standard {
            Standard::Sfp => (DIAGNOSTICS, 0, [96, 104, 102]),
            Standard::Qsfp => (IDENTITY, 0, [22, 34, 50]),
            Standard::Cmis => (IDENTITY, 0x11, [14, 186, 154]),
        };
        let light = |offset| self.read(address, page, offset, 2 * lanes as u32);
        let values = decode([
            &self.read(address, 0, temperature, 2)?,
            &light(rx)?,
            &light(tx)?,
        ]);
        Ok(module.with_sensors(values, &self.limits(standard)?))
    }

    /// All in one read. Each sensor's run high alarm, low alarm, high warning, low warning.
    pub fn limits(&self, standard: Standard) -> Attempt<Sensors> {
        const BYTES: usize = 8;
        let (address, page, start, places) = match standard {
            Standard::Sfp => (DIAGNOSTICS, 0, 0, [0, 32, 24]),
            Standard::Qsfp => (IDENTITY, 3, 128, [0, 48, 64]),
            Standard::Cmis => (IDENTITY, 2, 128, [0, 64, 48]),
        };
        let length = places[1].max(places[2]) + BYTES;
        let bytes = self.read(address, page, start, length as u32)?;
        Ok(decode(places.map(|at| &bytes[at..][..BYTES])))
    }

    fn read(&self, address: u8, page: u8, offset: u32, length: u32) -> Attempt<Vec<u8>> {
        let span = Span {
            address,
            page,
            offset,
            length,
        };
        self.0.eeprom(span).map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => Failure::Denied("reading its EEPROM needs root".into()),
            // A link can work without one, as over a backplane.
            _ => Failure::Denied(format!("its EEPROM cannot be read: {error}").into()),
        })
    }
}

fn decode([temperature, rx, tx]: [&[u8]; 3]) -> Sensors {
    let words = |bytes: &[u8], unit: fn(u16) -> f64| {
        let words = bytes.as_chunks().0.iter();
        words.map(|&word| unit(u16::from_be_bytes(word))).collect()
    };
    [
        words(temperature, degrees),
        words(rx, milliwatts),
        words(tx, milliwatts),
    ]
}
