//! What a probe returns.

use std::fmt;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::health::Severity;

/// What the packets showed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Probe {
    /// One for each peer, in the order given.
    pub rails: Vec<Rail>,
}

impl Probe {
    /// The level of the gravest finding.
    pub fn severity(&self) -> Option<Severity> {
        self.rails.iter().filter_map(Rail::severity).max()
    }
}

/// The path to one peer.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rail {
    /// The address that was probed.
    pub peer: IpAddr,
    /// The interface that leads there.
    pub interface: Option<String>,
    /// The physical ConnectX ports under that interface.
    pub ports: Vec<String>,
    /// The address that the packets came from.
    pub source: Option<IpAddr>,
    /// The first router, if the peer is not a neighbour.
    pub gateway: Option<IpAddr>,
    /// The MAC address that the kernel has for that router, or else for the peer.
    pub neighbor: Option<Mac>,
    /// Whether the peer answered an echo.
    pub answers: bool,
    /// The interfaces on which replies arrived.
    pub replies_on: Vec<String>,
    /// How large a packet can be.
    pub mtu: Option<Mtu>,
    /// What became of each ToS.
    pub classes: Vec<Class>,
    /// How many packets were sent.
    pub packets: u32,
    /// The gravest first.
    pub findings: Vec<Finding>,
    /// The checks that could not be made on this path or by this user.
    pub not_checked: Vec<NotChecked>,
}

impl Rail {
    pub(super) fn new(peer: IpAddr) -> Self {
        Self {
            peer,
            interface: None,
            ports: Vec::new(),
            source: None,
            gateway: None,
            neighbor: None,
            answers: false,
            replies_on: Vec::new(),
            mtu: None,
            classes: Vec::new(),
            packets: 0,
            findings: Vec::new(),
            not_checked: Vec::new(),
        }
    }

    /// The level of its gravest finding.
    pub fn severity(&self) -> Option<Severity> {
        self.findings.iter().map(|it| it.severity).max()
    }

    pub(super) fn find(
        &mut self,
        severity: Severity,
        code: Code,
        message: impl Into<String>,
    ) -> &mut Finding {
        let (message, evidence, fix) = (message.into(), Vec::new(), Vec::new());
        let place = self.findings.partition_point(|it| it.severity >= severity);
        self.findings.insert(
            place,
            Finding {
                code,
                severity,
                message,
                evidence,
                fix,
            },
        );
        &mut self.findings[place]
    }

    pub(super) fn skip(&mut self, what: impl Into<String>, why: impl Into<String>) {
        let skipped = NotChecked {
            what: what.into(),
            why: why.into(),
        };
        if !self.not_checked.contains(&skipped) {
            self.not_checked.push(skipped);
        }
    }
}

/// Sizes of IP packets, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Mtu {
    /// The interface's MTU.
    pub interface: u32,
    /// The largest packet that got there and back whole. Fragments tell it only to within 7 bytes.
    pub path: u32,
    /// The RoCE MTU that the path allows.
    pub roce: u32,
}

/// What became of one ToS.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Class {
    /// As it was sent.
    pub tos: u8,
    /// Who uses it.
    pub senders: Vec<Sender>,
    /// As it reached the peer. That is asked only if it came back changed.
    pub arrived: Option<u8>,
    /// As it came back.
    pub returned: Option<u8>,
    /// What became of its upper six bits.
    pub dscp: Fate,
    /// What became of its lower two, unless they were 0.
    pub ecn: Option<Fate>,
    /// What the ports counted, if that can tell anything.
    pub counted: Option<Counted>,
}

/// Where a ToS comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Sender {
    /// The caller gave it.
    Given,
    /// OFED forces it on every program.
    Forced,
    /// It is rdma_cm's default.
    RdmaCm,
    /// It is in NCCL's file.
    Nccl,
    /// It is in UCX's file.
    Ucx,
}

impl fmt::Display for Sender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Given => "--tos",
            Self::Forced => "forced on all",
            Self::RdmaCm => "rdma_cm",
            Self::Nccl => "NCCL",
            Self::Ucx => "UCX",
        })
    }
}

/// What a path did to a marking.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Fate {
    /// It came back. A congestion mark counts as ECN that was kept.
    Kept,
    /// It was changed on the way to the peer.
    LostOutbound,
    /// It reached the peer, and came back changed.
    LostReturning,
    /// It was changed, in a direction that is not known.
    Lost,
    /// No packet with it was answered.
    Dropped,
}

pub(super) fn dscp_differs(sent: u8, seen: u8) -> bool {
    sent >> 2 != seen >> 2
}

pub(super) fn loses_ecn(sent: u8, seen: u8) -> bool {
    sent & 3 != 0 && seen & 3 == 0
}

/// The ports' packet counters for one priority, over all the peers that share them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counted {
    /// The priority that the port gives this DSCP.
    pub priority: u8,
    /// What left.
    pub tx: Tally,
    /// What came back.
    pub rx: Tally,
    /// What follows from them.
    pub proof: Proof,
}

/// One direction of [`Counted`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tally {
    /// The probe's packets that must have been counted.
    pub expected: u64,
    /// How far the counter rose.
    pub rise: u64,
}

/// Whether the packets were counted on RoCE's priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Proof {
    /// They were.
    Counted,
    /// Other traffic alone explains the rise.
    Busy,
    /// Too few were.
    Missing,
}

/// An Ethernet address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Mac(pub [u8; 6]);

impl Mac {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let bytes = text.split(':').map(|it| u8::from_str_radix(it, 16).ok());
        bytes.collect::<Option<Vec<_>>>()?.try_into().ok().map(Self)
    }
}

impl fmt::Display for Mac {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.map(|byte| format!("{byte:02x}")).join(":"))
    }
}

impl From<Mac> for String {
    fn from(mac: Mac) -> Self {
        mac.to_string()
    }
}

impl TryFrom<String> for Mac {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("not a MAC address")
    }
}

/// A check that was not made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NotChecked {
    /// Such as `ECN`.
    pub what: String,
    /// Such as a lack of privilege.
    pub why: String,
}

/// Something that bears on whether a rail can carry RoCE.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// Its kind.
    pub code: Code,
    /// What it means for the rail.
    pub severity: Severity,
    /// What is wrong, in a few words.
    pub message: String,
    /// The readings that show it.
    pub evidence: Vec<String>,
    /// What to do, the likeliest first.
    pub fix: Vec<String>,
}

impl Finding {
    pub(super) fn evidence(&mut self, reading: impl Into<String>) -> &mut Self {
        self.evidence.push(reading.into());
        self
    }

    pub(super) fn fix(&mut self, advice: impl Into<String>) -> &mut Self {
        self.fix.push(advice.into());
        self
    }
}

/// The kind of a [`Finding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Code {
    /// No ConnectX interface leads to the peer, and no other was named.
    NoRail,
    /// The interface has no carrier.
    LinkDown,
    /// The interface has no address to send from.
    NoAddress,
    /// No route to the peer goes through the interface.
    NoRoute,
    /// The peer or the first router does not answer ARP or neighbour discovery.
    NoNeighbor,
    /// A router or a firewall refused the echo.
    Unreachable,
    /// The echo met silence.
    NoAnswer,
    /// The peer answers only at times.
    Unsteady,
    /// Several ports answer ARP for the peer's address.
    ArpConflict,
    /// The kernel sends to another MAC address than the one that answers ARP.
    WrongNeighbor,
    /// The peers of several rails have one MAC address.
    SharedMac,
    /// Replies arrive on another interface.
    WrongLocalPort,
    /// The peer replies from another port than the one that has the address.
    WrongPeerPort,
    /// A router refuses packets of the interface's size.
    MtuRouter,
    /// Packets of the interface's size vanish.
    MtuSilent,
    /// Replies of the interface's size come back in fragments.
    MtuReturn,
    /// The ToS that RoCE would send is not known.
    NoTos,
    /// Packets with RoCE's ToS are dropped.
    TosDropped,
    /// The DSCP is rewritten.
    DscpLost,
    /// The ECN bits are cleared.
    EcnLost,
    /// A reply had a congestion mark.
    Congested,
    /// The port did not count the packets on RoCE's priority.
    NotCounted,
    /// Something that the probe needs could not be read.
    Unreadable,
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
