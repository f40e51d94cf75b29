//! The module in a port's cage, as its EEPROM and PDDR's module page show it.

use mlxreg_sys::Field;
use mlxreg_sys::reg::pddr::{self, module::*};
use serde::{Deserialize, Serialize};

use super::{Card, Quirk};

/// The standard that a module's EEPROM follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Form {
    /// SFF-8472, with one lane.
    Sfp,
    /// SFF-8636, with four.
    Qsfp,
    /// CMIS, with eight.
    Osfp,
}

/// What carries the signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Medium {
    /// It has no sensors.
    PassiveCopper,
    ActiveCable,
    Optical,
}

/// A cable's end. Limits run high alarm, low alarm, high warning, low warning.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Module {
    /// `None` for the one that suits the card.
    pub form: Option<Form>,
    pub medium: Medium,
    /// Up to 63.
    pub metres: u8,
    pub celsius: i8,
    pub celsius_limits: [i8; 4],
    /// In microwatts, for each lane.
    pub rx: [u16; 8],
    pub rx_limits: [u16; 4],
    pub tx: [u16; 8],
    pub tx_limits: [u16; 4],
}

impl Default for Module {
    fn default() -> Self {
        Self {
            form: None,
            medium: Medium::ActiveCable,
            metres: 10,
            celsius: 41,
            celsius_limits: [80, -10, 70, 0],
            rx: [810, 790, 830, 770, 800, 820, 780, 760],
            rx_limits: [3467, 47, 1738, 93],
            tx: [900, 910, 890, 920, 905, 915, 895, 925],
            tx_limits: [3162, 72, 1585, 145],
        }
    }
}

const VENDOR: &[u8; 16] = b"SIMULATED       ";
const PART: &[u8; 16] = b"SIM-CABLE       ";

/// One page of an EEPROM, with the lower half that all pages share.
struct Page([u8; 256]);

impl Page {
    fn put(&mut self, at: usize, bytes: &[u8]) {
        self.0[at..][..bytes.len()].copy_from_slice(bytes);
    }

    fn temperatures(&mut self, at: usize, celsius: &[i8]) {
        for (index, &degrees) in celsius.iter().enumerate() {
            self.put(at + 2 * index, &[degrees as u8, 0]);
        }
    }

    fn light(&mut self, at: usize, microwatts: &[u16]) {
        for (index, light) in microwatts.iter().enumerate() {
            self.put(at + 2 * index, &light.saturating_mul(10).to_be_bytes());
        }
    }

    fn names(&mut self, places: [usize; 3], serial: &[u8]) {
        for (at, name) in places.into_iter().zip([VENDOR, PART, serial]) {
            self.put(at, name);
        }
    }
}

impl Card {
    /// The module and its form, unless the cage is empty.
    fn module(&self, port: usize) -> Option<(&Module, Form)> {
        let module = &self.ports[port].phy.module;
        let usual = match self.model.speed() {
            ..400_000 => Form::Qsfp,
            _ => Form::Osfp,
        };
        (!self.ports[port].link.unplugged).then_some((module, module.form.unwrap_or(usual)))
    }

    /// The serial number of a port's module.
    pub fn module_serial(&self, port: usize) -> String {
        format!("SN{:014X}", self.base_mac + port as u64)
    }

    /// A page at an I2C address. `None` if the module does not answer there.
    pub(super) fn eeprom(&self, port: usize, address: u32, number: u32) -> Option<[u8; 256]> {
        let (module, form) = self.module(port)?;
        let (mut page, serial) = (Page([0; 256]), self.module_serial(port));
        let is_passive = module.medium == Medium::PassiveCopper;
        if is_passive && (address, number) != (0x50, 0) {
            return None;
        }
        match (form, address) {
            (Form::Sfp, 0x50) => module.sfp_identity(&mut page, serial.as_bytes()),
            (Form::Sfp, 0x51) => module.sfp_sensors(&mut page),
            (Form::Qsfp, 0x50) => module.qsfp(&mut page, number, serial.as_bytes()),
            (Form::Osfp, 0x50) => module.cmis(&mut page, number, serial.as_bytes()),
            _ => return None,
        }
        Some(page.0)
    }

    pub(super) fn describe_module(&self, port: usize, request: &[u8], reply: &mut [u8]) {
        let Some((module, form)) = self.module(port) else {
            return CABLE_TYPE.set(reply, 4);
        };
        let (identifier, lanes, length) = match form {
            Form::Sfp => (2, 1, module.metres),
            Form::Qsfp => (0, 4, module.metres),
            Form::Osfp => (8, 8, module.cmis_length()),
        };
        CABLE_TYPE.set(reply, module.pick([3, 1, 2]).into());
        CABLE_IDENTIFIER.set(reply, identifier);
        CABLE_LENGTH.set(reply, length.into());
        let serial = self.module_serial(port);
        let names = [&VENDOR[..], PART, serial.as_bytes()];
        for (at, name) in [0x1c, 0x2c, VENDOR_SN.offset / 8].into_iter().zip(names) {
            reply[at..][..name.len()].copy_from_slice(name);
        }
        if module.medium == Medium::PassiveCopper {
            return;
        }

        let in_microwatts = pddr::MODULE_INFO_EXT.get(request) == 1 && !self.has(Quirk::LightInDbm);
        let light = |microwatts: &u16| match in_microwatts {
            true => *microwatts,
            false => (10.0 * (f64::from(*microwatts).max(0.1) / 1000.0).log10()) as i16 as u16,
        };
        let degrees = |celsius: i8| (i16::from(celsius) << 8) as u16;
        let mut put = |field: Field, values: &[u16]| {
            for (element, &value) in field.elements().zip(values) {
                element.set(reply, value.into());
            }
        };
        put(TEMPERATURE, &[degrees(module.celsius)]);
        put(TEMPERATURE_ALARMS, &module.celsius_limits.map(degrees));
        put(RX_POWER, &module.rx.each_ref().map(light)[..lanes]);
        put(TX_POWER, &module.tx.each_ref().map(light)[..lanes]);
        put(RX_POWER_ALARMS, &module.rx_limits.each_ref().map(light));
        put(TX_POWER_ALARMS, &module.tx_limits.each_ref().map(light));
    }
}

impl Module {
    /// The byte for passive copper, an active cable or an optical module.
    fn pick(&self, bytes: [u8; 3]) -> u8 {
        bytes[self.medium as usize]
    }

    fn cmis_length(&self) -> u8 {
        0x40 | self.metres
    }

    fn sfp_identity(&self, page: &mut Page, serial: &[u8]) {
        page.put(0, &[0x03, 0x04, self.pick([0x21, 0x23, 0x07])]);
        page.put(8, &[self.pick([0x04, 0x08, 0])]);
        page.put(18, &[self.metres]);
        page.names([20, 40, 68], serial);
        // It has sensors, which it calibrates itself, and flags for their limits.
        page.put(
            92,
            &[self.pick([0, 0x68, 0x68]), self.pick([0, 0x80, 0x80])],
        );
    }

    fn sfp_sensors(&self, page: &mut Page) {
        page.temperatures(0, &self.celsius_limits);
        page.light(24, &self.tx_limits);
        page.light(32, &self.rx_limits);
        page.temperatures(96, &[self.celsius]);
        page.light(102, &[self.tx[0], self.rx[0]]);
    }

    fn qsfp(&self, page: &mut Page, number: u32, serial: &[u8]) {
        page.put(0, &[0x11, 0x07, self.pick([0x04, 0, 0])]);
        if self.medium != Medium::PassiveCopper {
            page.temperatures(22, &[self.celsius]);
            page.light(34, &self.rx[..4]);
            page.light(50, &self.tx[..4]);
        }
        match number {
            0 => {
                page.put(128, &[0x11, 0, self.pick([0x23, 0x23, 0x0c])]);
                page.put(146, &[self.metres, self.pick([0xa0, 0, 0])]);
                page.names([148, 168, 196], serial);
                page.put(220, &[self.pick([0, 0x3c, 0x3c])]);
            }
            3 => {
                page.temperatures(128, &self.celsius_limits);
                page.light(176, &self.rx_limits);
                page.light(192, &self.tx_limits);
            }
            _ => {}
        }
    }

    fn cmis(&self, page: &mut Page, number: u32, serial: &[u8]) {
        page.put(0, &[0x19, 0x50, self.pick([0x80, 0, 0]), 0x06]);
        page.put(85, &[self.pick([3, 4, 1])]);
        if self.medium != Medium::PassiveCopper {
            page.temperatures(14, &[self.celsius]);
        }
        match number {
            0 => {
                page.put(128, &[0x19]);
                page.names([129, 148, 166], serial);
                page.put(202, &[self.cmis_length(), self.pick([0x23, 0x23, 0x0c])]);
                page.put(212, &[self.pick([0x0a, 0, 0])]);
            }
            // Which sensors it has.
            1 => page.put(159, &[0x03, 0x07]),
            2 => {
                page.temperatures(128, &self.celsius_limits);
                page.light(176, &self.tx_limits);
                page.light(192, &self.rx_limits);
            }
            0x11 => {
                page.light(154, &self.tx);
                page.light(186, &self.rx);
            }
            _ => {}
        }
    }
}
