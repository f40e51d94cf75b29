//! `profile`: presets, validation, export and the list of keys.

use clap::Subcommand;
use serde_json::json;

use super::output::{BOLD, GOOD, paint, warn};
use super::source::{self, Source};
use super::{Context, Devices, Status};
use crate::settings::{self, Entries, Setting};
use crate::{PRESETS, Profile, Result};

#[derive(Subcommand)]
pub enum ProfileCommand {
    /// Print a preset as TOML, or list the presets
    Show { preset: Option<String> },
    /// Check a profile, with no NIC
    Validate {
        /// A TOML profile or a preset; - is standard input
        source: String,
        /// Set one key, whatever SOURCE says; may repeat
        #[arg(long, value_name = "KEY=VALUE")]
        set: Vec<String>,
    },
    /// Print a profile that makes other hosts like this one
    Export {
        /// Use this baseline or snapshot file instead of the host as it is now
        #[arg(long, value_name = "NAME|FILE", conflicts_with_all = ["devices", "vfs"])]
        from: Option<String>,
        #[command(flatten)]
        devices: Devices,
    },
    /// List the keys that profiles and --set take
    Keys,
}

impl ProfileCommand {
    pub(super) fn run(&self, context: &Context) -> Result<Status> {
        let out = &context.out;
        match self {
            Self::Show { preset: Some(name) } => out.toml(Profile::preset_text(name)?.1, false)?,
            Self::Show { preset: None } => {
                let names: Vec<_> = PRESETS.iter().map(|(name, _)| *name).collect();
                out.result(&json!({ "presets": names }), || names.join("\n") + "\n")?;
            }
            Self::Validate { source, set } => {
                let profile = source::with_assignments(
                    Some(Source::find(source, None)?.into_profile()?),
                    set,
                )?;
                let warnings = profile.validate()?;
                warnings.iter().for_each(warn);
                out.result(&json!({ "valid": true, "warnings": warnings }), || {
                    paint(GOOD, format_args!("{source} is valid.")) + "\n"
                })?;
            }
            Self::Export { from, devices } => {
                let host = context.host_to_read()?;
                let mut snapshot = from.as_ref().map_or_else(
                    || host.export(&devices.selection()),
                    |name| source::snapshot(name, &host),
                )?;
                if !devices.devices.is_empty() {
                    // They would change the other ports' traffic wherever this is applied.
                    snapshot
                        .devices
                        .retain(|record| record.device.scope != crate::Scope::Host);
                }
                out.toml(&Profile::toml_from(&snapshot), snapshot.simulated)?;
            }
            Self::Keys => {
                let settable = || settings::all().filter(|setting| setting.is_settable());
                let text = || {
                    settable()
                        .map(|setting| {
                            format!(
                                "{}: {}\n    {}\n",
                                paint(BOLD, spelling(setting)),
                                setting.kind,
                                setting.help
                            )
                        })
                        .collect()
                };
                out.result(
                    &json!({ "keys": settable().map(describe).collect::<Vec<_>>() }),
                    text,
                )?;
            }
        }
        Ok(Status::Fine)
    }
}

fn spelling(setting: &Setting) -> String {
    match setting.entries {
        None => setting.key.into(),
        Some(Entries::Numbered(_)) => format!("{}.N", setting.key),
        Some(Entries::Named(form)) => format!("{}.{form}", setting.key),
    }
}

fn describe(setting: &Setting) -> serde_json::Value {
    json!({
        "key": spelling(setting),
        "scope": setting.scope(),
        "values": setting.kind.to_string(),
        "help": setting.help,
        "drops_link": setting.drops_link,
        "mlxconfig": setting.mlxconfig,
    })
}
