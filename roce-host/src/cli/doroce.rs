//! `doroce`: doRoCE.sh's arguments.

use clap::Args;

use super::safety::Safety;
use super::{Context, Devices, Status};
use crate::habits::doroce::{Fabric, Flags};
use crate::keys::TRUST;
use crate::{Host, ORIGINAL, Profile, Result, Selection};

const SETTINGS: [&str; 7] = [
    "tos",
    "mtu",
    "gid_index",
    "lossless_opt",
    "lossy_buf",
    "rttcc",
    "selective_repeat",
];

#[derive(Args)]
#[command(rename_all = "snake_case")]
pub struct Doroce {
    /// The ToS byte; PFC goes on priority TOS / 32
    #[arg(short, default_value_t = 106)]
    tos: u8,
    /// The MTU [default: left alone]
    #[arg(short)]
    mtu: Option<u32>,
    /// Pin NCCL's GID index [default: left alone]
    #[arg(short, value_name = "INDEX")]
    gid_index: Option<u8>,
    /// For a lossless fabric: turn the lossy accelerations off
    #[arg(short, long, conflicts_with = "lossy_buf")]
    lossless_opt: bool,
    /// For a lossy fabric: turn PFC off. As with the script, global pause is left alone
    #[arg(short = 's', long)]
    lossy_buf: bool,
    /// Force ZTR-RTTCC congestion control, on every port of the card
    #[arg(short = 'c', long)]
    rttcc: bool,
    /// Force selective repeat, and stop forcing adaptive routing
    #[arg(short = 'r', long)]
    selective_repeat: bool,
    /// Return to the baseline `original`
    #[arg(short, long, conflicts_with_all = SETTINGS)]
    back_to_def: bool,
    /// The same as --once
    #[arg(long)]
    run_once: bool,
    /// Bring nothing back after a reboot any more, and leave the present settings alone
    #[arg(long, conflicts_with_all = SETTINGS, conflicts_with_all = ["back_to_def", "dry_run", "confirm", "verify", "devices", "vfs"])]
    uninstall: bool,
    /// Skip what this host cannot do, unless a flag asks for it
    #[arg(short, long, conflicts_with = "no")]
    yes: bool,
    /// Refuse if this host cannot do everything, which is the default
    #[arg(short, long)]
    no: bool,
    /// Has no effect, nor has -u (--debug): every change is always listed
    #[arg(short, long, short_alias = 'u', alias = "debug", action = clap::ArgAction::Count)]
    verbose: u8,
    #[command(flatten)]
    devices: Devices,
    #[command(flatten)]
    safety: Safety,
}

impl Doroce {
    pub(super) fn run(mut self, context: &Context) -> Result<Status> {
        let (host, selection) = (context.host()?, self.devices.selection());
        self.safety.once |= self.run_once;
        if self.uninstall {
            return self.uninstall(context, &host);
        }
        if self.back_to_def {
            let original = host.baseline(ORIGINAL)?;
            return self
                .safety
                .change(context, &host, (&original).into(), &selection);
        }
        let flags = Flags {
            tos: self.tos,
            mtu: self.mtu,
            gid_index: self.gid_index,
            fabric: match (self.lossless_opt, self.lossy_buf) {
                (true, _) => Fabric::Lossless,
                (_, true) => Fabric::Lossy,
                _ => Fabric::Either,
            },
            rttcc: self.rttcc,
            selective_repeat: self.selective_repeat,
            best_effort: self.yes,
        };
        let profile = flags.profile(&pcp_ports(&host, &selection)?)?;
        self.safety
            .change(context, &host, (&profile).into(), &selection)
    }

    fn uninstall(&self, context: &Context, host: &Host) -> Result<Status> {
        super::saved::forget(context, host, &[], &Selection::all(), &self.safety.patience)
    }
}

fn pcp_ports(host: &Host, selection: &Selection) -> Result<Vec<String>> {
    let dscp = Profile::parse(&format!("optional = true\n{TRUST} = 'dscp'"), "doroce")?;
    let steps = host.diff(&dscp, selection)?.steps.into_iter();
    Ok(steps
        .filter(|step| step.key == TRUST.name() && step.old == crate::Trust::Pcp.into())
        .map(|step| step.device)
        .collect())
}
