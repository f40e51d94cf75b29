//! Gathers a link's facts. Each comes from a register where that is the cheapest or the only
//! source, and from the driver where registers are barred or firmware lacks them.

use std::io::ErrorKind;

use mlxreg_sys::reg::pddr::{self, module, operation, troubleshooting};
use mlxreg_sys::reg::ppcnt::{self, physical, statistical};
use mlxreg_sys::reg::{mtmp, ptys};
use mlxreg_sys::{Field, Register};

use super::eeprom::{Eeprom, Form, degrees};
use super::{BitErrors, CardTemperature, Exam, Fec, LinkFacts, LinkStatus, Module, ModuleKind};
use super::{Reporter, Trouble};
use crate::Device;
use crate::kernel::ethtool::Ethtool;
use crate::kernel::generic::devlink;
use crate::kernel::generic::ethtool::Phy;
use crate::kernel::netlink;
use crate::kernel::statistics::Statistics;
use crate::model::{Attempt, Failure};

const SIGNAL: &str = "the signal";
const ERRORS: &str = "the link's errors";
const MODULE: &str = "the module";
const HEAT: &str = "the card's temperature";

fn speed_request() -> Register {
    let request = Register::new(&ptys::LAYOUT).with(ptys::PROTO_MASK, ptys::ETHERNET);
    request.only(&[ptys::EXT_ETH_PROTO_OPER, ptys::ETH_PROTO_OPER])
}

fn status_request() -> Register {
    pddr::page(troubleshooting::PAGE).only(&[troubleshooting::MONITOR_OPCODE])
}

fn errors_request() -> Register {
    use statistical::*;
    let request = Register::new(&ppcnt::LAYOUT).with(ppcnt::GRP, GROUP);
    request.only(&[
        TIME_SINCE_LAST_CLEAR,
        PHY_RECEIVED_BITS,
        PHY_SYMBOL_ERRORS,
        PHY_CORRECTED_BITS,
        PHY_EFFECTIVE_ERRORS,
    ])
}

fn events_request() -> Register {
    use physical::*;
    let others = [
        RS_FEC_UNCORRECTABLE_BLOCKS,
        LINK_DOWN_EVENTS,
        UNINTENTIONAL_LINK_DOWN_EVENTS,
        INTENTIONAL_LINK_DOWN_EVENTS,
    ];
    let request = Register::new(&ppcnt::LAYOUT).with(ppcnt::GRP, GROUP);
    request.only([others, FC_FEC_UNCORRECTABLE_BLOCKS].as_flattened())
}

fn module_request() -> Register {
    use module::*;
    pddr::page(PAGE).with(pddr::MODULE_INFO_EXT, 1).only(&[
        CABLE_TYPE,
        TEMPERATURE,
        RX_POWER,
        TX_POWER,
        TEMPERATURE_ALARMS,
        RX_POWER_ALARMS,
        TX_POWER_ALARMS,
    ])
}

fn heat_request() -> Register {
    Register::new(&mtmp::LAYOUT).only(&[mtmp::TEMPERATURE, mtmp::TEMPERATURE_THRESHOLD_HI])
}

pub(super) struct Reader<'e, 'a> {
    pub exam: &'e mut Exam<'a>,
    pub port: &'e Device,
    phy: Attempt<Phy<'e>>,
    /// A card that fails is reported once.
    has_failed: bool,
    /// `link_down_events_phy`, if the driver's counters were read.
    counted_drops: Option<u64>,
}

impl<'e, 'a> Reader<'e, 'a> {
    pub fn new(exam: &'e mut Exam<'a>, port: &'e Device) -> Self {
        Self {
            phy: Phy::open(exam.machine, &port.name),
            exam,
            port,
            has_failed: false,
            counted_drops: None,
        }
    }

    pub fn facts(&mut self, is_up: bool) -> LinkFacts {
        let mut facts = LinkFacts {
            is_up,
            reporters: self.reporters(),
            ..LinkFacts::default()
        };
        if self.is_restricted() {
            let why = "this BlueField's port is run from its Arm side";
            let what = "the signal, the errors and the module";
            self.exam.pass_over(&self.port.name, what, why);
            facts.speed_mbps = self.exam.session.io(self.port).link().speed();
            facts.temperature = self.hwmon();
            return facts;
        }
        let always = [status_request(), module_request(), heat_request()];
        let while_up = is_up.then(|| [speed_request(), errors_request()]);
        let requests = always.into_iter().chain(while_up.into_iter().flatten());
        self.exam.session.io(self.port).fetch(requests);

        facts.status = self.status(is_up);
        facts.module = self.module(is_up);
        facts.temperature = self.temperature();
        if is_up {
            facts.speed_mbps = self.speed();
            facts.fec = self.fec();
            facts.errors = self.errors();
            facts.drops = self.drops();
        }
        facts
    }

    /// Firmware refuses such a function the port's registers, and the driver logs each refusal.
    /// The function has no DCB either, which the kernel tells without asking firmware.
    fn is_restricted(&self) -> bool {
        // From `dcbnl.h`: DCB_CMD_GDCBX, which the driver answers from memory, and DCB_ATTR_IFNAME.
        let name = netlink::attribute(1, &[self.port.name.as_bytes(), &[0]].concat());
        let request = [&[0, 22, 0, 0][..], &name].concat();
        self.port.model.starts_with("BlueField")
            && netlink::exchange(self.exam.machine, libc::RTM_GETDCB, 0, &request)
                .is_err_and(|error| error.kind() == ErrorKind::Unsupported)
    }

    fn known<T>(&mut self, what: &str, read: Attempt<T>) -> Option<T> {
        if matches!(read, Err(Failure::Fault(_))) && std::mem::replace(&mut self.has_failed, true) {
            return None;
        }
        self.exam.known(&self.port.name, what, read)
    }

    fn get(&mut self, request: Register) -> Attempt<Register> {
        self.exam.session.io(self.port).get_or_unsupported(request)
    }

    /// A register for which the driver can stand in, so that being barred from it is no news.
    fn register(&mut self, what: &str, request: Register) -> Option<Register> {
        match self.get(request) {
            Err(Failure::Denied(_)) => None,
            reply => self.known(what, reply),
        }
    }

    fn phy(&self) -> Option<Phy<'e>> {
        self.phy.as_ref().ok().copied()
    }

    fn speed(&mut self) -> Option<u32> {
        let reply = self.register("the link's speed", speed_request());
        (reply.as_ref().and_then(ptys::speed))
            .or_else(|| self.exam.session.io(self.port).link().speed())
    }

    fn status(&mut self, is_up: bool) -> Option<LinkStatus> {
        // The driver has a reason only for a link that is down.
        let reply = if is_up {
            let reply = self.get(status_request());
            self.known(SIGNAL, reply)
        } else {
            self.register(SIGNAL, status_request())
        };
        let Some(reply) = reply else {
            let phy = self.phy().filter(|_| !is_up)?;
            return Some(LinkStatus {
                trouble: Some(Trouble::of_state(self.known(SIGNAL, phy.reason())??)),
                opcode: None,
                message: None,
            });
        };
        let opcode = reply.get(troubleshooting::MONITOR_OPCODE);
        let trouble = Trouble::of_opcode(opcode);
        let whole = trouble.and_then(|_| self.get(pddr::page(troubleshooting::PAGE)).ok());
        let whole = whole.filter(|page| page.get(troubleshooting::MONITOR_OPCODE) == opcode);
        Some(LinkStatus {
            trouble,
            opcode: Some(opcode),
            message: (whole.as_ref().map(troubleshooting::message)).filter(|it| !it.is_empty()),
        })
    }

    fn fec(&mut self) -> Option<Fec> {
        self.phy().and_then(Phy::fec).or_else(|| {
            let request = pddr::page(operation::PAGE).only(&[operation::FEC_MODE_ACTIVE]);
            match self.get(request).ok()?.get(operation::FEC_MODE_ACTIVE) {
                0 => Some(Fec::Off),
                1 => Some(Fec::BaseR),
                2 | 4..=8 | 11 | 12 => Some(Fec::Rs),
                3 | 9 | 10 | 13..=18 => Some(Fec::LlRs),
                _ => None,
            }
        })
    }

    fn errors(&mut self) -> Option<BitErrors> {
        use statistical::*;
        let mut errors = match self.register(ERRORS, errors_request()) {
            Some(reply) => {
                let count = |counter| ppcnt::count(&reply, counter);
                BitErrors {
                    uncorrected_bits: count(PHY_SYMBOL_ERRORS),
                    effective_errors: Some(count(PHY_EFFECTIVE_ERRORS)),
                    corrected_bits: count(PHY_CORRECTED_BITS),
                    uncorrectable_blocks: None,
                    received_bits: Some(count(PHY_RECEIVED_BITS)).filter(|&bits| bits > 0),
                    seconds: Some(count(TIME_SINCE_LAST_CLEAR) / 1000),
                }
            }
            // The driver would show zeros for what firmware does not answer.
            None if self.has_failed => return None,
            None => self.statistics()?,
        };
        if errors.past_fec() > 0 {
            errors.uncorrectable_blocks = self.uncorrectable_blocks();
        }
        Some(errors)
    }

    /// From `ethtool -S`, which costs dozens of firmware commands.
    fn statistics(&mut self) -> Option<BitErrors> {
        let (mut uncorrected, mut corrected) = (None, None);
        let mut statistics = Statistics::new();
        let (machine, netdev) = (self.exam.machine, &self.port.name);
        let ethtool = Ethtool { machine, netdev };
        for (name, value) in self.known(ERRORS, statistics.read(&ethtool))? {
            match name {
                b"rx_pcs_symbol_err_phy" => uncorrected = Some(value),
                b"rx_corrected_bits_phy" => corrected = Some(value),
                b"link_down_events_phy" => self.counted_drops = Some(value),
                _ => {}
            }
        }
        let Some((uncorrected_bits, corrected_bits)) = uncorrected.zip(corrected) else {
            let why = "its firmware does not count bit errors";
            self.exam.pass_over(&self.port.name, ERRORS, why);
            return None;
        };
        Some(BitErrors {
            uncorrected_bits,
            corrected_bits,
            ..BitErrors::default()
        })
    }

    fn uncorrectable_blocks(&mut self) -> Option<u64> {
        let Some(reply) = self.register(ERRORS, events_request()) else {
            return self.phy()?.uncorrectable_blocks();
        };
        let counters = physical::FC_FEC_UNCORRECTABLE_BLOCKS.into_iter();
        let counters = counters.chain([physical::RS_FEC_UNCORRECTABLE_BLOCKS]);
        let counts = counters.map(|counter| ppcnt::count(&reply, counter));
        Some(counts.fold(0, u64::saturating_add))
    }

    fn drops(&mut self) -> Option<u64> {
        if self.has_failed {
            return None;
        }
        let counted = self.counted_drops.or_else(|| self.phy()?.drops());
        counted.or_else(|| {
            let reply = self.get(events_request());
            let reply = self.known("the link's drops", reply)?;
            Some(ppcnt::count(&reply, physical::LINK_DOWN_EVENTS))
        })
    }

    /// The drops that neither end asked for, if firmware tells them from the others.
    pub fn unintended_drops(&mut self) -> Option<u64> {
        let reply = self.get(events_request()).ok()?;
        let unintended = ppcnt::count(&reply, physical::UNINTENTIONAL_LINK_DOWN_EVENTS);
        let intended = ppcnt::count(&reply, physical::INTENTIONAL_LINK_DOWN_EVENTS);
        (unintended + intended > 0).then_some(unintended)
    }

    fn module(&mut self, is_up: bool) -> Option<Module> {
        let reply = self.register(MODULE, module_request());
        // A low limit of light is below 0 dBm, and never above 32 mW.
        let is_in_dbm = |reply: &Register| {
            let lows = [module::RX_POWER_ALARMS, module::TX_POWER_ALARMS];
            lows.iter().any(|low| (reply.get(low.at(1)) as i16) < 0)
        };
        match reply.filter(|reply| !is_in_dbm(reply)) {
            Some(reply) => self.described_module(&reply),
            // The driver logs an error for each read of an empty cage.
            None if !is_up || self.has_failed => None,
            None => {
                let module = self.phy.clone().and_then(|phy| Eeprom(phy).module());
                self.known(MODULE, module)
            }
        }
    }

    fn described_module(&mut self, reply: &Register) -> Option<Module> {
        use module::*;
        let kind = match reply.get(CABLE_TYPE) {
            1 => ModuleKind::ActiveCable,
            2 => ModuleKind::Optical,
            3 => ModuleKind::Copper,
            4 => return None,
            _ => ModuleKind::Other,
        };
        let form = Form::of_register(reply.get(CABLE_IDENTIFIER));
        let metres = form.map_or(0.0, |form| form.metres(reply.get(CABLE_LENGTH) as u8));
        let module = Module::new(kind, metres);
        if kind == ModuleKind::Copper {
            return Some(module);
        }
        let sensors = |[temperature, rx, tx]: [Field; 3], most| {
            let words = |field: Field| field.elements().take(most).map(|it| reply.get(it) as u16);
            let light = |field| words(field).map(|it| f64::from(it) / 1000.0).collect();
            [
                words(temperature).map(degrees).collect(),
                light(rx),
                light(tx),
            ]
        };
        let lanes = form.map_or(RX_POWER.count, |form| form.1);
        let values = sensors([TEMPERATURE, RX_POWER, TX_POWER], lanes);
        let alarms = sensors([TEMPERATURE_ALARMS, RX_POWER_ALARMS, TX_POWER_ALARMS], 2);
        // Only the EEPROM has the limits for warnings, and only if it has those for alarms.
        let has_limits = alarms.iter().flatten().any(|&limit| limit != 0.0);
        let limits = form.filter(|_| has_limits).and_then(|form| {
            let limits = self.phy.clone().and_then(|phy| Eeprom(phy).limits(form.0));
            self.known("the module's warning limits", limits)
        });
        Some(module.with_sensors(values, &limits.unwrap_or(alarms)))
    }

    fn temperature(&mut self) -> Option<CardTemperature> {
        let Some(reply) = self.register(HEAT, heat_request()) else {
            return self.hwmon();
        };
        Some(CardTemperature::new(
            mtmp::celsius(&reply, mtmp::TEMPERATURE),
            mtmp::celsius(&reply, mtmp::TEMPERATURE_THRESHOLD_HI),
        ))
    }

    /// The first sensor is the chip's.
    fn hwmon(&mut self) -> Option<CardTemperature> {
        let machine = self.exam.machine;
        let folder = format!("/sys/bus/pci/devices/{}/hwmon", self.port.pci);
        let read = machine.names(&folder).and_then(|names| {
            let missing = || Failure::Denied("this driver has no hwmon sensors for it".into());
            let name = names.first().ok_or_else(missing)?;
            // The driver takes firmware's signed eighths of a degree for unsigned.
            let celsius = |file| {
                let thousandths = machine.number::<i64>(&format!("{folder}/{name}/{file}"));
                thousandths.map(|it| f64::from((it / 125) as i16) / 8.0)
            };
            Ok(CardTemperature::new(
                celsius("temp1_input")?,
                celsius("temp1_crit")?,
            ))
        });
        self.known(HEAT, read)
    }

    fn reporters(&mut self) -> Vec<Reporter> {
        let (machine, functions) = (self.exam.machine, self.port.functions());
        let each = functions.map(|function| devlink::reporters(machine, &function.pci));
        let all = each.collect::<Attempt<Vec<_>>>();
        (self.known("the driver's health", all)).map_or(Vec::new(), |all| all.concat())
    }
}
