//! A card: its identity, its ports, and the door through which every access passes.

use std::collections::BTreeSet;

use mlxreg_sys::reg::{
    dcbx_param, mgir, mtmp, pbmc, pcam, pddr, pfcc, pmtu, ppcc, ppcnt, pptb, ptys, qcam, qetcr,
    qpdp, qpdpm, qpts, qtct, roce_accl, sbcam, sbcm, sbpr,
};
use mlxreg_sys::{Access, Layout, Method};
use serde::{Deserialize, Serialize};

use super::{Counters, Fault, Model, Port, Quirk, Settings, Traffic};
use super::{accl, buffers, counters, flow, identity, paos, phy, pools, qos};

/// Why firmware refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    UnknownRegister,
    BadMethod,
    BadParameter,
    Internal,
}

impl Status {
    /// The number in the mailbox's operation TLV.
    pub fn tlv(self) -> u8 {
        match self {
            Self::UnknownRegister => 0x04,
            Self::BadMethod => 0x06,
            Self::BadParameter => 0x07,
            Self::Internal => 0x70,
        }
    }

    /// The number in the output of a driver's command.
    pub fn command(self) -> u8 {
        match self {
            Self::Internal => 1,
            Self::BadMethod => 2,
            Self::BadParameter => 3,
            Self::UnknownRegister => 4,
        }
    }
}

pub(super) type Reply = Result<(), Status>;

/// Refuses a parameter unless it is `valid`.
pub(super) fn require(valid: bool) -> Reply {
    valid.then_some(()).ok_or(Status::BadParameter)
}

/// What firmware lets this host do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rights {
    #[default]
    Full,
    /// Another processor owns the ports, as on a BlueField in DPU mode: writes are refused.
    ReadOnly,
    /// As `ReadOnly`, and port counters are hidden too.
    Restricted,
    /// Every query fails.
    Nothing,
}

/// One card. Ports are counted from 0; a port that does not exist is a panic.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Card {
    pub model: Model,
    /// The first port's MAC address; the second port has the next.
    pub base_mac: u64,
    /// Major, minor and sub-minor version.
    pub firmware: [u16; 3],
    pub rights: Rights,
    /// A change to these is whole after a [`Card::reset`].
    #[serde(default)]
    pub quirks: BTreeSet<Quirk>,
    /// Whether the non-volatile configuration has firmware run DCBX after a reset.
    pub boots_with_dcbx: bool,
    /// Whether it leaves adaptive routing out, as without ROCE_ADAPTIVE_ROUTING_EN.
    #[serde(default)]
    pub lacks_adaptive_routing: bool,
    pub ports: Vec<Port>,
    /// Each with the port that it is confined to, if any.
    pub faults: Vec<(Option<usize>, Fault)>,
    pub(super) reset_at_ms: u64,
}

/// The part of a card that an exact undo must bring back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CardSettings {
    pub ports: Vec<Settings>,
}

type Get = fn(&Card, usize, &[u8], &mut [u8]) -> Reply;
type Set = fn(&mut Card, usize, &[u8]) -> Reply;

const REGISTERS: &[(&Layout, Get, Option<Set>)] = &[
    (&qpts::LAYOUT, qos::get_qpts, Some(qos::set_qpts)),
    (&qpdp::LAYOUT, qos::get_qpdp, Some(qos::set_qpdp)),
    (&qpdpm::LAYOUT, qos::get_qpdpm, Some(qos::set_qpdpm)),
    (&qtct::LAYOUT, qos::get_qtct, Some(qos::set_qtct)),
    (&qetcr::LAYOUT, qos::get_qetcr, Some(qos::set_qetcr)),
    (&dcbx_param::LAYOUT, qos::get_dcbx, Some(qos::set_dcbx)),
    (&pfcc::LAYOUT, flow::get, Some(flow::set)),
    (&pptb::LAYOUT, buffers::get_pptb, Some(buffers::set_pptb)),
    (&pbmc::LAYOUT, buffers::get_pbmc, Some(buffers::set_pbmc)),
    (&pmtu::LAYOUT, buffers::get_pmtu, Some(buffers::set_pmtu)),
    (&sbpr::LAYOUT, pools::get_sbpr, Some(pools::set_sbpr)),
    (&sbcm::LAYOUT, pools::get_sbcm, Some(pools::set_sbcm)),
    (&sbcam::LAYOUT, pools::get_sbcam, None),
    (&ptys::LAYOUT, super::ptys::get, None),
    (&paos::LAYOUT, paos::get, Some(paos::set)),
    (&roce_accl::LAYOUT, accl::get, Some(accl::set)),
    (&ppcc::LAYOUT, super::ppcc::get, Some(super::ppcc::set)),
    (&ppcnt::LAYOUT, counters::get_ppcnt, None),
    (&pddr::LAYOUT, phy::get_pddr, None),
    (&mtmp::LAYOUT, phy::get_mtmp, None),
    (&phy::MCIA, phy::get_mcia, None),
    (&phy::PMLP, phy::get_pmlp, None),
    (&phy::PMAOS, phy::get_pmaos, None),
    (&phy::PPLM, phy::get_pplm, None),
    (&phy::SLTP, phy::get_serdes, None),
    (&phy::SLRG, phy::get_serdes, None),
    (&phy::PPTT, phy::get_test_mode, None),
    (&phy::PPRT, phy::get_test_mode, None),
    (&qcam::LAYOUT, identity::get_qcam, None),
    (&pcam::LAYOUT, identity::get_pcam, None),
    (&mgir::LAYOUT, identity::get_mgir, None),
];

impl Card {
    /// A card in its factory state, with one or two ports whose links are up.
    pub fn new(model: Model, ports: usize, base_mac: u64) -> Self {
        assert!(matches!(ports, 1 | 2), "a card has one or two ports");
        Self {
            model,
            base_mac,
            firmware: model.firmware(),
            rights: Rights::Full,
            quirks: BTreeSet::new(),
            boots_with_dcbx: false,
            lacks_adaptive_routing: false,
            ports: vec![Port::default(); ports],
            faults: Vec::new(),
            reset_at_ms: crate::now_ms(),
        }
    }

    pub(crate) fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }

    /// A port's permanent MAC address.
    pub fn mac(&self, port: usize) -> [u8; 6] {
        let [_, _, mac @ ..] = (self.base_mac + port as u64).to_be_bytes();
        mac
    }

    /// A copy of all settings, without statistics, counters or link state.
    pub fn settings(&self) -> CardSettings {
        let ports = (self.ports.iter().zip(0..)).map(|(port, number)| Settings {
            buffers: port.settings.buffers.map(|_| self.buffers(number)),
            ..port.settings.clone()
        });
        CardSettings {
            ports: ports.collect(),
        }
    }

    /// A firmware reset: settings and counters start afresh.
    pub fn reset(&mut self) {
        self.reset_at_ms = crate::now_ms();
        let has_dcbx = self.boots_with_dcbx || self.has(Quirk::DcbxAuto);
        for port in &mut self.ports {
            port.settings = Settings::default();
            port.settings.dcbx.version = if has_dcbx { 3 } else { 0 };
            port.counters = Counters::default();
            port.traffic = Traffic::default();
            port.link.disabled = false;
            port.link.ready_at_ms = 0;
            flow::negotiate(port);
        }
        self.fit_classes();
        self.preset_cnp_mode();
    }

    /// Adds a fault on all ports.
    pub fn inject(&mut self, fault: Fault) {
        match fault {
            Fault::Condition(condition) => {
                (0..self.ports.len()).for_each(|port| self.set_condition(port, condition));
            }
            _ => self.faults.push((None, fault)),
        }
    }

    /// Whether firmware has stopped answering for this port.
    pub fn is_hung(&self, port: usize) -> bool {
        self.faults_on(port).any(|fault| fault == Fault::Hang)
    }

    /// Removes the faults, and lets links that they held down come back.
    pub fn clear_faults(&mut self) {
        for fault in std::mem::take(&mut self.faults) {
            if let (Some(port), Fault::Condition(_)) = fault {
                self.repair(port);
            }
        }
        for port in &mut self.ports {
            port.link.ready_at_ms = 0;
        }
    }

    /// The ids of the registers that this card has.
    pub fn register_ids(&self) -> impl Iterator<Item = u16> {
        let ids = REGISTERS.iter().map(|(layout, ..)| layout.id);
        ids.filter(|&id| self.offers(id))
    }

    fn offers(&self, id: u16) -> bool {
        id != ppcc::LAYOUT.id || self.model.has_ppcc()
    }

    /// Reads or writes a register. A get replaces `data` with the reply, and a set leaves it as it
    /// is. Data shorter than the register counts as padded with zeros.
    pub fn access_register(
        &mut self,
        port: usize,
        method: Method,
        id: u16,
        data: &mut [u8],
    ) -> Result<(), Status> {
        if !self.admit(port, method, id)? {
            return Ok(());
        }
        let found = REGISTERS.iter().find(|(layout, ..)| layout.id == id);
        let found = found.filter(|_| self.offers(id));
        let &(layout, get, set) = found.ok_or(match self.has(Quirk::NoIsBadParameter) {
            true => Status::BadParameter,
            false => Status::UnknownRegister,
        })?;

        let mut request = data.to_vec();
        request.resize(data.len().max(layout.len), 0);
        let mut reply = vec![0; request.len()];
        for field in layout.fields {
            if field.access == Access::Index {
                let value = field.get(&request);
                // The function picks the port, and the driver leaves some port indexes at 0.
                require(value <= 1 || !matches!(field.name, "local_port" | "port_number"))?;
                field.set(&mut reply, value);
            }
        }

        if method == Method::Set {
            return set.ok_or(Status::BadMethod)?(self, port, &request);
        }
        get(self, port, &request, &mut reply)?;
        counters::clear_on_read(&mut self.ports[port], id, &request);
        if id == ppcc::LAYOUT.id {
            super::ppcc::clear_on_read(self, port, &request);
        }
        data.copy_from_slice(&reply[..data.len()]);
        Ok(())
    }

    /// Counts an access, and applies rights and faults. `false` means that it is silently dropped.
    pub(super) fn admit(&mut self, port: usize, method: Method, id: u16) -> Result<bool, Status> {
        self.ports[port].statistics.commands += 1;
        if self.is_hung(port) {
            return Err(Status::Internal);
        }
        if method == Method::Get {
            let refused = self.rights == Rights::Nothing
                || self.rights == Rights::Restricted && id == ppcnt::LAYOUT.id
                || self.faults_on(port).any(|f| f == Fault::RefuseReads(id));
            return (!refused).then_some(true).ok_or(Status::Internal);
        }

        self.ports[port].statistics.writes += 1;
        let struck = |faults: [Fault; 2]| self.faults_on(port).any(|f| faults.contains(&f));
        let refused = struck([Fault::RefuseWrites(id), Fault::RefuseNthWrite(1)]);
        let ignored = struck([Fault::IgnoreWrites(id), Fault::IgnoreNthWrite(1)]);
        self.faults
            .retain_mut(|(only, fault)| match fault.countdown() {
                Some(left) if only.is_none_or(|only| only == port) => {
                    *left = left.saturating_sub(1);
                    *left > 0
                }
                _ => true,
            });
        require(!refused && self.rights == Rights::Full)?;
        Ok(!ignored)
    }

    pub(super) fn faults_on(&self, port: usize) -> impl Iterator<Item = Fault> {
        let faults = self.faults.iter();
        faults.filter_map(move |&(only, fault)| only.is_none_or(|p| p == port).then_some(fault))
    }
}
