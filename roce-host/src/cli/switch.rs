//! `switch`: prints what a switch's output or configuration says about a port.

use std::fmt::Display;
use std::path::PathBuf;

use clap::Args;
use roce_switch::{Fact, FactMap};

use super::output::{BOLD, DIM, WARN, paint};
use super::table::{Cell, Table, cell, styled};
use super::{Context, Status, switch_input};
use crate::check::{Derived, Given, PortChoice, Query, SwitchPort};
use crate::{Error, Result, text};

#[derive(Args)]
pub struct Switch {
    /// NVUE, NetQ or DCB output, an NVUE or SONiC configuration, lldpctl output or a capture;
    /// several are merged, and - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The port, if the input covers several that differ
    #[arg(long, value_name = "[SWITCH:]PORT")]
    port: Option<PortChoice>,
    /// The switch, if the input covers several
    #[arg(long, value_name = "SWITCH")]
    hostname: Option<String>,
    /// Print the host profile that matches the port
    #[arg(long)]
    print_profile: bool,
    /// Set one key of that profile, such as a dscp that the input does not give; may repeat
    #[arg(long, value_name = "KEY=VALUE", requires = "print_profile")]
    set: Vec<String>,
}

impl Switch {
    pub(super) fn run(&self, context: &Context) -> Result<Status> {
        let choice = self.port.as_ref();
        if choice.is_some_and(|choice| choice.device.is_some()) {
            return Err(Error::invalid(
                "--port: `switch` reads no host port; give PORT or SWITCH:PORT",
            ));
        }
        let switches = switch_input::finish(switch_input::read(&self.files)?)?;
        let port = switches.port(Query {
            hostname: choice
                .and_then(|choice| choice.hostname.as_deref())
                .or(self.hostname.as_deref()),
            port: choice.map(|choice| choice.port.as_str()),
        })?;
        if self.print_profile {
            switch_input::print_profile(
                &Derived::from_port(&port, &Given::new(&self.set)?)?,
                context,
            )?;
        } else {
            context.out.result(&port, || render(&port))?;
        }
        Ok(Status::Fine)
    }
}

fn render(port: &SwitchPort) -> String {
    let (identity, settings) = (&port.identity, &port.settings);
    let mut table = Table::default();
    let mut row = |name: &str, value: Option<(String, bool)>, always: bool| {
        let cells: [Cell; 2] = match value {
            Some((text, false)) => [cell(name), cell(text)],
            Some((text, true)) => [cell(name), cell(format_args!("{text}  (assumed)"))],
            None if always => [cell(name), styled(DIM, "unknown")],
            None => return,
        };
        table.row(cells);
    };
    let name = |name: &Option<String>| name.clone().map(|name| (name, false));
    row("alias", name(&identity.alias), false);
    row("bond", name(&identity.bond), false);
    row(
        "neighbour",
        identity
            .neighbor
            .as_ref()
            .map(|link| (format!("{} {}", link.name, link.port), false)),
        false,
    );
    row("mode", fact(settings.mode), true);
    row("trust", fact(settings.trust), true);
    row("RoCE DSCP", fact(settings.roce_dscp), false);
    row("RoCE priority", fact(settings.roce_priority), false);
    row("DSCP: priority", map(&settings.dscp_priority), true);
    row("priority: PFC group", map(&settings.priority_group), false);
    row("priority: class", map(&settings.priority_class), true);
    row("class: scheduling", map(&settings.class_schedule), true);
    row("PFC priorities", fact(settings.pfc_priorities), true);
    row("PFC rx (obeys)", flag(settings.pfc_rx), true);
    row("PFC tx (sends)", flag(settings.pfc_tx), true);
    row("PFC watchdog", flag(settings.watchdog), false);
    row(
        "deadlocked classes",
        fact(settings.deadlocked_classes),
        false,
    );
    row("ECN classes", fact(settings.ecn_classes), true);
    row("ECN for RoCE", flag(settings.roce_ecn), false);
    row("MTU", fact(settings.mtu), true);
    row("cable length (m)", fact(settings.cable_length_m), true);
    row("link pause rx", flag(settings.link_pause_rx), true);
    row("link pause tx", flag(settings.link_pause_tx), true);
    row("IEEE DCBX", flag(settings.dcbx), false);
    let contradictions: String = settings
        .contradictions
        .iter()
        .map(|text| paint(WARN, text) + "\n")
        .collect();
    let sources = paint(DIM, format_args!("from {}", port.sources.join(", ")));
    format!(
        "{}  {sources}\n{}{contradictions}",
        paint(BOLD, identity),
        table.render("  ")
    )
}

/// A known value as text, and whether it is assumed.
fn fact<T: Copy + Display>(fact: Fact<T>) -> Option<(String, bool)> {
    Some((fact.get()?.to_string(), fact.is_assumed()))
}

fn flag(fact: Fact<bool>) -> Option<(String, bool)> {
    Some((
        crate::Value::from(fact.get()?).to_string(),
        fact.is_assumed(),
    ))
}

fn map<T: Copy + Display + PartialEq>(map: &FactMap<T>) -> Option<(String, bool)> {
    let runs = text::runs(map.iter().map(|(key, value)| (key.into(), value)));
    let runs: Vec<_> = runs
        .iter()
        .map(|(keys, value)| format!("{keys}: {value}"))
        .collect();
    (!map.is_empty()).then(|| (runs.join(", "), map.is_assumed()))
}
