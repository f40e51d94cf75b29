//! What `health` finds. A profile names the codes, and a snapshot keeps the findings.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What a [`Finding`] means for the node, the gravest last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// Worth knowing, and no reason to act.
    Note,
    /// Jobs may suffer.
    Warning,
    /// Something that could be a fault could not be read.
    Unknown,
    /// The node is not fit for jobs.
    Fault,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Unknown => "unknown",
            Self::Fault => "fault",
        })
    }
}

macro_rules! codes {
    ($($name:ident $word:literal $meaning:literal;)*) => {
        /// The kind of a [`Finding`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Code {
            $(#[doc = $meaning] #[serde(rename = $word)] $name,)*
        }

        impl Code {
            /// Every code, causes before their effects.
            pub const ALL: &[Self] = &[$(Self::$name),*];
            const WORDS: &[&str] = &[$($word),*];

            /// Its name in output, and in a profile's `waive`.
            pub fn word(self) -> &'static str {
                Self::WORDS[self as usize]
            }
        }
    };
}

codes! {
    PortMissing "port-missing" "A port that the host should have is not there.";
    DriverFault "driver-fault" "A health reporter of the driver is in error, or has counted errors.";
    LinkDown "link-down" "A port that should be up is down.";
    LinkSlow "link-slow" "A link is slower than expected, or than its like.";
    BadSignal "bad-signal" "Firmware reports trouble on a link that is up.";
    LinkErrors "link-errors" "Errors get past FEC.";
    CorrectedErrors "corrected-errors" "FEC has much to correct.";
    LinkFlaps "link-flaps" "A link has gone down by itself.";
    ModuleLimits "module-limits" "A module's light or temperature is beyond its own limits.";
    CardHot "card-hot" "A card has reached its critical temperature.";
    PcieDegraded "pcie-degraded" "A PCIe link is slower or narrower than both of its ends can be.";
    PcieSlowSlot "pcie-slow-slot" "A PCIe path is too slow for its port by design.";
    PcieErrors "pcie-errors" "A device on the PCIe path has counted errors.";
    AcsRedirect "acs-redirect" "ACS sends traffic between a NIC and its GPU through the CPU.";
    IommuTranslates "iommu-translates" "The IOMMU translates the NIC's addresses.";
    NoGpuRoute "no-gpu-route" "Neither dma-buf nor nvidia-peermem leads to GPU memory.";
    UnfinishedChange "unfinished-change" "A change is not confirmed, or neither finished nor undone.";
    Drift "drift" "A setting is not as the profile says.";
    Headroom "headroom" "A hand-sized lossless buffer has too little headroom.";
    OutsidePfc "outside-pfc" "A port has PFC, and RoCE's class leads to another priority.";
    PortDiffers "port-differs" "A port's settings differ from those of the others of its role.";
    FirmwareVersion "firmware-version" "A card's firmware is not the expected one.";
    NoRdmaDevice "no-rdma-device" "A port has no RDMA device that programs can open.";
    NoDeviceChosen "no-device-chosen" "A list of devices leaves NCCL or UCX with no RDMA device.";
    NoGid "no-gid" "A port has no RoCE v2 GID beyond the link-local one.";
    WrongGid "wrong-gid" "NCCL or UCX would choose a GID that cannot carry routed RoCE v2.";
    SeveralGids "several-gids" "NCCL or UCX has several addresses of a port to choose from.";
    SharedSubnet "shared-subnet" "Ports share a subnet, without the ARP and routing settings for that.";
    VfGuid "vf-guid" "A VF that is in use has no node GUID.";
    Memlock "memlock" "Jobs may lock only a limited amount of memory.";
    Unreadable "unreadable" "Something that should be readable is not.";
    OutOfReach "out-of-reach" "A key of the profile cannot be read by this user, or under lockdown.";
    NoAnswer "no-answer" "A card did not answer in time.";
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.word())
    }
}

/// Something that bears on whether a node is fit for jobs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// Its kind.
    pub code: Code,
    /// What it means for the node.
    pub severity: Severity,
    /// The port's name, or `host`.
    pub device: String,
    /// What is wrong, in a few words that do not name the device.
    pub message: String,
    /// The readings that show it.
    pub evidence: Vec<String>,
    /// What to do, the likeliest first.
    pub fix: Vec<String>,
    /// Whether a profile waives it, so that it does not count.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_waived: bool,
}

impl Finding {
    pub(crate) fn new(
        severity: Severity,
        code: Code,
        device: &str,
        message: impl Into<String>,
    ) -> Self {
        Self {
            code,
            severity,
            device: device.into(),
            message: message.into(),
            evidence: Vec::new(),
            fix: Vec::new(),
            is_waived: false,
        }
    }

    pub(crate) fn evidence(mut self, reading: impl Into<String>) -> Self {
        self.evidence.push(reading.into());
        self
    }

    pub(crate) fn fix(mut self, advice: impl Into<String>) -> Self {
        self.fix.push(advice.into());
        self
    }

    /// Its severity's word, or `waived`.
    pub fn label(&self) -> String {
        if self.is_waived {
            "waived".into()
        } else {
            self.severity.to_string()
        }
    }

    /// Whether it is at least that grave, and not waived.
    pub fn counts_as(&self, severity: Severity) -> bool {
        !self.is_waived && self.severity >= severity
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}: {}", self.device, self.code, self.message)
    }
}
