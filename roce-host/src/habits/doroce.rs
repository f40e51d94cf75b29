//! The profile that `doRoCE.sh`'s flags stand for.

use crate::{CcAlgorithm, Profile, Result, Trust, keys};

/// What the script does about packet loss.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Fabric {
    /// No flag: PFC and the lossy accelerations.
    #[default]
    Either,
    /// `-l`: PFC alone.
    Lossless,
    /// `-s`: the accelerations alone.
    Lossy,
}

/// The flags that decide settings.
#[derive(Clone, Copy, Debug)]
pub struct Flags {
    /// `-t`
    pub tos: u8,
    /// `-m`
    pub mtu: Option<u32>,
    /// `-g`
    pub gid_index: Option<u8>,
    /// `-l` or `-s`
    pub fabric: Fabric,
    /// `-c`
    pub rttcc: bool,
    /// `-r`
    pub selective_repeat: bool,
    /// `-y`: skip what the host cannot do, unless another flag asks for it.
    pub best_effort: bool,
}

impl Flags {
    /// The profile. `pcp_ports` names the ports that trust PCP now: like `mlnx_qos`, it gives
    /// those the default DSCP map, and lets the others keep theirs.
    pub fn profile(&self, pcp_ports: &[String]) -> Result<Profile> {
        let mut profile = Profile::parse(&self.toml(pcp_ports), "doroce")?.adding_up();
        if let Some(mtu) = self.mtu {
            profile = profile.with(keys::MTU, mtu)?;
        }
        if let Some(index) = self.gid_index {
            profile = profile.with(keys::NCCL_GID_INDEX, Some(index))?;
        }
        if self.selective_repeat {
            profile = profile.with(keys::ACCL_SELECTIVE_REPEAT, true)?;
        }
        if self.rttcc {
            profile = profile.with(keys::CC_ALGORITHM, CcAlgorithm::ZtrRttcc)?;
        }
        Ok(profile.named(self.to_string()))
    }

    fn toml(&self, pcp_ports: &[String]) -> String {
        let priority = self.tos >> 5;
        let pfc = (self.fabric != Fabric::Lossy).then_some(priority);
        let accelerate = self.fabric != Fabric::Lossless;
        let mut lines = vec![
            if self.best_effort {
                "optional = true".into()
            } else {
                format!("optional = ['{}']", keys::ACCL_ADAPTIVE_ROUTING)
            },
            format!("{} = '{}'", keys::TRUST, Trust::Dscp),
            format!("{} = {}", keys::TOS, self.tos),
            format!("{} = {priority}", keys::PRIORITY),
            format!("{} = {:?}", keys::PFC, pfc.as_slice()),
            format!("{} = {accelerate}", keys::ACCL_ADAPTIVE_RETRANSMISSION),
            format!("{} = {accelerate}", keys::ACCL_TX_WINDOW),
            format!("{} = {accelerate}", keys::ACCL_SLOW_RESTART),
        ];
        if self.selective_repeat {
            lines.push(format!("{} = false", keys::ACCL_ADAPTIVE_ROUTING));
        }
        if !pcp_ports.is_empty() {
            let names = toml::Value::from(pcp_ports.to_vec());
            lines.push(format!("[[port]]\nname = {names}"));
            lines.extend(
                (0..8).map(|p| format!("{}.{}-{} = {p}", keys::DSCP_MAP, 8 * p, 8 * p + 7)),
            );
        }
        lines.join("\n")
    }
}

/// The command line, for the history.
impl std::fmt::Display for Flags {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let flag = |is_given: bool, flag: &str| is_given.then(|| flag.to_owned());
        write!(f, "doroce -t {}", self.tos)?;
        [
            flag(self.fabric == Fabric::Lossless, "-l"),
            flag(self.fabric == Fabric::Lossy, "-s"),
            flag(self.rttcc, "-c"),
            flag(self.selective_repeat, "-r"),
            self.mtu.map(|mtu| format!("-m {mtu}")),
            self.gid_index.map(|index| format!("-g {index}")),
        ]
        .iter()
        .flatten()
        .try_for_each(|flag| write!(f, " {flag}"))
    }
}
