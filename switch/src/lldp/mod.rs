//! LLDP neighbours and their IEEE DCBX, from frames, captures and lldpd.

mod frame;
pub(crate) mod lldpctl;
pub(crate) mod pcap;
mod write;

use std::sync::Arc;

pub use write::to_lldpctl;

use crate::Fact::{Assumed, Stated};
use crate::record::{Rank, Record};
use crate::{Os, Schedule, Set8, Settings};

pub const ETHERTYPE: u16 = 0x88cc;
const IEEE_802_1: [u8; 3] = [0x00, 0x80, 0xc2];
const ETS_CONFIGURATION: u8 = 9;
const ETS_RECOMMENDATION: u8 = 10;
const PFC: u8 = 11;
const APPLICATION_PRIORITY: u8 = 12;
const ROCE_V2_PORT: u16 = 4791;

/// What one device says about its end of a cable. Its strings are safe to print.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Neighbor {
    /// The host interface that heard it, where the input says.
    pub interface: Option<String>,
    pub chassis: String,
    pub name: Option<String>,
    pub port: String,
    /// The sender is shutting down and takes back what it said.
    pub withdrawn: bool,
    port_is_address: bool,
    port_description: Option<String>,
    os: Option<Os>,
    frame_size: Option<u32>,
    /// Subtype and body of each DCBX TLV.
    dcbx: Vec<(u8, Vec<u8>)>,
}

impl Neighbor {
    /// The name of the neighbour's port. A sender that identifies it by address names it in the description.
    pub fn port_name(&self) -> &str {
        self.port_description
            .as_deref()
            .filter(|_| self.port_is_address)
            .unwrap_or(&self.port)
    }

    pub fn sends_dcbx(&self) -> bool {
        !self.dcbx.is_empty()
    }

    fn describe(&mut self, description: &str) {
        let description = description.to_lowercase();
        let known = [("cumulus", Os::Cumulus), ("sonic", Os::Sonic)];
        self.os = known
            .into_iter()
            .find(|(name, _)| description.contains(name))
            .map(|(_, os)| os);
    }

    fn organisational(&mut self, oui: &[u8], subtype: u8, body: &[u8]) {
        if oui == IEEE_802_1 && (ETS_CONFIGURATION..=APPLICATION_PRIORITY).contains(&subtype) {
            self.dcbx.push((subtype, body.into()));
        }
    }

    pub(crate) fn record(&self) -> Record {
        Record::new(
            Rank::Lldp,
            self.name.clone(),
            Some(self.port_name().into()),
            self.os,
            Arc::new(self.settings()),
        )
    }

    /// A TLV that is absent or too short leaves its facts unknown: no DCBX does not mean no PFC.
    fn settings(&self) -> Settings {
        let mut settings = Settings {
            dcbx: Stated(self.sends_dcbx()),
            ..Settings::default()
        };
        if let Some(size) = self.frame_size.filter(|&size| size > 0) {
            // Cumulus sends its MTU. Others may count the header too, which makes this an upper bound.
            settings.mtu = if self.os == Some(Os::Cumulus) {
                Stated(size)
            } else {
                Assumed(size)
            };
        }
        let bodies = |wanted| {
            self.dcbx
                .iter()
                .filter(move |(subtype, _)| *subtype == wanted)
                .map(|(_, body)| body.as_slice())
        };
        if let Some(&[flags, priorities, ..]) = bodies(PFC).next() {
            settings.pfc_willing = Stated(flags & 0x80 != 0);
            settings.pfc_priorities = Stated(Set8(priorities));
        }
        if let Some(ets) = bodies(ETS_CONFIGURATION)
            .chain(bodies(ETS_RECOMMENDATION))
            .find(|body| body.len() >= 21)
        {
            for index in 0..8 {
                let at = usize::from(index);
                settings
                    .priority_class
                    .state(index, ets[1 + at / 2] >> (4 - at % 2 * 4) & 0xf);
                match ets[13 + at] {
                    0 => settings.class_schedule.state(index, Schedule::Strict),
                    2 => settings
                        .class_schedule
                        .state(index, Schedule::Weight(ets[5 + at])),
                    _ => {}
                }
            }
        }
        for entry in bodies(APPLICATION_PRIORITY)
            .flat_map(|body| body.get(1..).unwrap_or_default().chunks_exact(3))
        {
            let priority = entry[0] >> 5;
            // Selectors: 3 is a UDP port, 4 a TCP or UDP port, 5 a DSCP.
            match (entry[0] & 7, u16::from_be_bytes([entry[1], entry[2]])) {
                (3 | 4, ROCE_V2_PORT) => settings.roce_priority = Stated(priority),
                (5, dscp @ 0..64) => settings.dscp_priority.state(dscp as u8, priority),
                _ => {}
            }
        }
        settings
    }
}
