//! Classification and scheduling: QPTS, QPDP, QPDPM, QTCT, QETCR and DCBX_PARAM.

use mlxreg_sys::reg::{dcbx_param, qetcr, qpdp, qpdpm, qpts, qtct};
use mlxreg_sys::{Access, Field};
use serde::{Deserialize, Serialize};

use super::card::{Reply, require};
use super::{Card, Quirk, flow};

/// How one traffic class is scheduled, in QETCR's terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrafficClass {
    pub group: u32,
    pub weight: u32,
    pub rate: u32,
    /// 0 no limit, 3 hundreds of Mb/s, 4 Gb/s.
    pub unit: u32,
}

impl Default for TrafficClass {
    fn default() -> Self {
        Self {
            group: 7,
            weight: 100,
            rate: 0,
            unit: 0,
        }
    }
}

/// A class's rate in QETCR with its upper byte, which only newer firmware has.
pub(crate) fn wide_rate(class: usize) -> Field {
    Field::new("max_bw_value", 0x0c + 8 * class, 15, 0, Access::ReadWrite)
}

impl Card {
    /// How many traffic classes each port has.
    pub fn classes(&self) -> usize {
        if self.has(Quirk::FourClasses) { 4 } else { 8 }
    }

    /// Puts the priorities whose class the card lacks into class 0.
    pub(super) fn fit_classes(&mut self) {
        let count = self.classes() as u32;
        let classes = self
            .ports
            .iter_mut()
            .flat_map(|port| &mut port.settings.priority_class);
        classes
            .filter(|class| **class >= count)
            .for_each(|class| *class = 0);
    }

    fn rate_field(&self, class: usize) -> Field {
        match self.has(Quirk::WideRates) {
            true => wide_rate(class),
            false => qetcr::MAX_BW_VALUE.at(class),
        }
    }
}

/// Who runs DCBX.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dcbx {
    /// 0 the host; otherwise firmware, speaking 1 CEE, 2 IEEE or 3 either.
    pub version: u32,
    pub willing: bool,
}

impl Default for Dcbx {
    fn default() -> Self {
        Self {
            version: 0,
            willing: true,
        }
    }
}

pub(super) fn get_qpts(card: &Card, port: usize, _: &[u8], reply: &mut [u8]) -> Reply {
    qpts::TRUST_STATE.set(reply, card.ports[port].settings.trust);
    Ok(())
}

pub(super) fn set_qpts(card: &mut Card, port: usize, request: &[u8]) -> Reply {
    let trust = qpts::TRUST_STATE.get(request);
    require(matches!(trust, qpts::TRUST_PCP | qpts::TRUST_DSCP))?;
    card.ports[port].settings.trust = trust;
    Ok(())
}

pub(super) fn get_qpdp(card: &Card, port: usize, _: &[u8], reply: &mut [u8]) -> Reply {
    qpdp::SWITCH_PRIO.set(reply, card.ports[port].settings.default_priority);
    Ok(())
}

pub(super) fn set_qpdp(card: &mut Card, port: usize, request: &[u8]) -> Reply {
    let priority = qpdp::SWITCH_PRIO.get(request);
    require(priority < 8)?;
    card.ports[port].settings.default_priority = priority;
    Ok(())
}

pub(super) fn get_qpdpm(card: &Card, port: usize, _: &[u8], reply: &mut [u8]) -> Reply {
    for (dscp, &priority) in card.ports[port].settings.dscp_priority.iter().enumerate() {
        qpdpm::PRIO.at(dscp).set(reply, priority.into());
    }
    Ok(())
}

pub(super) fn set_qpdpm(card: &mut Card, port: usize, request: &[u8]) -> Reply {
    let mut map = card.ports[port].settings.dscp_priority.clone();
    for dscp in (0..64).filter(|&dscp| qpdpm::E.at(dscp).get(request) == 1) {
        map[dscp] = qpdpm::PRIO.at(dscp).get(request) as u8;
        require(map[dscp] < 8)?;
    }
    card.ports[port].settings.dscp_priority = map;
    Ok(())
}

pub(super) fn get_qtct(card: &Card, port: usize, request: &[u8], reply: &mut [u8]) -> Reply {
    let priority = qtct::SWITCH_PRIO.get(request) as usize;
    require(priority < 8 && qtct::OPERATION_TYPE.get(request) == 0)?;
    qtct::TCLASS.set(reply, card.ports[port].settings.priority_class[priority]);
    Ok(())
}

pub(super) fn set_qtct(card: &mut Card, port: usize, request: &[u8]) -> Reply {
    let priority = qtct::SWITCH_PRIO.get(request) as usize;
    let class = qtct::TCLASS.get(request);
    require(priority < 8 && qtct::OPERATION_TYPE.get(request) == 0)?;
    require(class < card.classes() as u32)?;
    card.ports[port].settings.priority_class[priority] = class;
    Ok(())
}

pub(super) fn get_qetcr(card: &Card, port: usize, request: &[u8], reply: &mut [u8]) -> Reply {
    require(qetcr::OPERATION_TYPE.get(request) == 0)?;
    let classes = &card.ports[port].settings.classes[..card.classes()];
    for (i, class) in classes.iter().enumerate() {
        qetcr::GROUP.at(i).set(reply, class.group);
        qetcr::BW_ALLOCATION.at(i).set(reply, class.weight);
        card.rate_field(i).set(reply, class.rate);
        qetcr::MAX_BW_UNITS.at(i).set(reply, class.unit);
    }
    Ok(())
}

pub(super) fn set_qetcr(card: &mut Card, port: usize, request: &[u8]) -> Reply {
    require(qetcr::OPERATION_TYPE.get(request) == 0)?;
    let mut classes = card.ports[port].settings.classes;
    for (i, class) in classes.iter_mut().enumerate().take(card.classes()) {
        if qetcr::G.at(i).get(request) == 1 {
            class.group = qetcr::GROUP.at(i).get(request);
        }
        if qetcr::B.at(i).get(request) == 1 {
            class.weight = qetcr::BW_ALLOCATION.at(i).get(request);
        }
        if qetcr::R.at(i).get(request) == 1 {
            class.rate = card.rate_field(i).get(request);
            class.unit = qetcr::MAX_BW_UNITS.at(i).get(request);
        }
        require(class.group < 8 && class.weight <= 100 && matches!(class.unit, 0 | 3 | 4))?;
    }
    card.ports[port].settings.classes = classes;
    Ok(())
}

pub(super) fn get_dcbx(card: &Card, port: usize, _: &[u8], reply: &mut [u8]) -> Reply {
    let (dcbx, link) = (card.ports[port].settings.dcbx, &card.ports[port].link);
    // No version is in operation until the switch has answered.
    let is_answered = link.peer_pfc.is_some() && !link.unplugged;
    let in_operation = if is_answered { dcbx.version.min(2) } else { 0 };
    for (field, value) in [
        (dcbx_param::DCBX_IEEE_CAP, 1),
        (dcbx_param::DCBX_CEE_CAP, 1),
        (dcbx_param::VERSION_ADMIN, dcbx.version),
        (dcbx_param::VERSION_OPER, in_operation),
        (dcbx_param::WILLING_ADMIN, dcbx.willing.into()),
        (dcbx_param::NUM_OF_TC_ADMIN, 8),
        (dcbx_param::NUM_OF_TC_OPER, 8),
        (dcbx_param::PFC_CAP_ADMIN, 8),
        (dcbx_param::PFC_CAP_OPER, 8),
    ] {
        field.set(reply, value);
    }
    Ok(())
}

impl Card {
    /// The switch starts to answer DCBX on a port, and asks for PFC on these priorities.
    pub fn hear_dcbx(&mut self, port: usize, pfc: u8) {
        self.ports[port].link.peer_pfc = Some(pfc);
        flow::negotiate(&mut self.ports[port]);
    }
}

pub(super) fn set_dcbx(card: &mut Card, port: usize, request: &[u8]) -> Reply {
    let version = dcbx_param::VERSION_ADMIN.get(request);
    require(version <= 3)?;
    let willing = dcbx_param::WILLING_ADMIN.get(request) == 1;
    card.ports[port].settings.dcbx = Dcbx { version, willing };
    flow::negotiate(&mut card.ports[port]);
    Ok(())
}
