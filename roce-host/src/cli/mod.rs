//! The command line. Each command, or family of them, is a file with its arguments and its output.

mod between;
mod capture;
mod change;
mod check;
mod counters;
mod diagnose;
mod doroce;
mod duration;
mod fleet;
mod health;
mod history;
mod metrics;
mod output;
mod plan;
mod probe;
mod profile;
mod reg;
mod relay;
mod report;
mod safety;
mod saved;
mod show;
mod sim;
mod snapshot;
mod source;
mod switch;
mod switch_input;
mod table;
mod unlock;
mod watch;
mod window;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use output::Output;

use crate::{Host, Result, RouteKind, Selection, Timer};

const EXIT_CODES: &str = "\
Exit status:
  0  done, or everything matches
  1  differences or faults found
  2  refused, or could not tell; nothing was changed
  3  the change failed and was undone
  4  the change failed and something could not be undone; it is listed";

/// Set up NVIDIA ConnectX and BlueField NICs for RoCE, check them, and undo any change exactly.
#[derive(Parser)]
#[command(name = "roce-host", version, after_help = EXIT_CODES, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
struct Global {
    /// Print results as JSON
    #[arg(long, global = true)]
    json: bool,
    /// Work on a simulated host kept in DIR, made on first use
    #[arg(long, global = true, value_name = "DIR", env = "ROCE_HOST_SIM")]
    sim: Option<PathBuf>,
    /// Read the host from FILE, which `capture` wrote, and not from this machine
    #[arg(long, global = true, value_name = "FILE")]
    replay: Option<PathBuf>,
    /// Keep baselines and the journal in DIR [default: /var/lib/roce-host]
    #[arg(long, global = true, value_name = "DIR", env = "ROCE_HOST_STATE_DIR")]
    state_dir: Option<PathBuf>,
    /// Reach registers only by this route: fwctl, module, gateway or tool
    #[arg(long, global = true, env = "ROCE_HOST_ROUTE")]
    route: Option<RouteKind>,
}

#[derive(Subcommand)]
enum Command {
    /// Show every port and its settings
    Show(show::Show),
    /// Record the present settings as a named baseline or a file
    Snapshot(snapshot::Snapshot),
    /// Compare the host with a profile, a snapshot or what is saved, or two snapshots
    Diff(plan::Diff),
    /// Bring the host to a preset or profile, or leave it as it was
    Apply(change::Apply),
    /// Return to a baseline or a snapshot file
    Restore(change::Restore),
    /// Keep the change that waits for confirmation
    Confirm(change::Confirm),
    /// Undo the latest change, confirmed or not
    Rollback(change::Rollback),
    /// Bring the host to its saved profiles, as after a reboot
    Reapply(change::Reapply),
    /// List the profiles that the host follows, and which one each value comes from
    Saved(saved::Saved),
    /// Stop keeping a saved profile or a key; it changes no setting
    Forget(saved::Forget),
    /// List past changes and the baselines
    History(history::History),
    /// Print what a switch's output or configuration says about a port
    Switch(switch::Switch),
    /// Check the host against its switch or its peer
    Check(check::Check),
    /// Group many hosts' snapshots, and show how the outliers differ
    Fleet(fleet::Fleet),
    /// Print traffic, pause, ECN and retransmission counters, or what moved
    Counters(counters::Counters),
    /// Show every port's traffic, pause and CNPs live
    Watch(watch::Watch),
    /// Tell whether this node is fit for jobs. It needs no traffic, and writes to no device
    Health(health::Health),
    /// Send a few packets down each rail, and tell what the path did to them
    Probe(probe::Probe),
    /// Name the likely cause of slow RoCE, with its evidence and its fix
    Diagnose(diagnose::Diagnose),
    /// Print one Markdown page of evidence for a ticket
    Report(report::Report),
    /// Record all that reading this host takes, for --replay on any machine
    Capture(capture::Capture),
    /// Print conformance, drift and counters for Prometheus
    Metrics(metrics::Metrics),
    /// Print, validate or export profiles, and list their keys
    #[command(subcommand)]
    Profile(profile::ProfileCommand),
    /// Read or write a register, with mlxreg's arguments
    Reg(reg::Reg),
    /// Set RoCE up with doRoCE.sh's arguments
    Doroce(doroce::Doroce),
    /// Free a card's semaphores after another tool died holding them
    Unlock(unlock::Unlock),
    /// Make a simulated host, or make things happen to it
    #[command(subcommand)]
    Sim(sim::Sim),
    /// Undo a change unless it is confirmed in time
    #[command(hide = true)]
    Timer { id: u64 },
}

/// The `-d` and `--vfs` options.
#[derive(Args)]
struct Devices {
    /// An RDMA device, netdev, bond, PCI address or /dev/mst node; may repeat [default: every port]
    #[arg(
        short = 'd',
        long = "device",
        value_name = "DEV",
        value_delimiter = ','
    )]
    devices: Vec<String>,
    /// Include the ports' VFs and SFs: their marking and MTU
    #[arg(long)]
    vfs: bool,
}

impl Devices {
    fn selection(&self) -> Selection {
        Selection {
            devices: self.devices.clone(),
            vfs: self.vfs,
        }
    }
}

/// The `-d` option, for a command that covers VFs anyway.
#[derive(Args)]
struct Only {
    /// Only this device; may repeat [default: all]
    #[arg(
        short = 'd',
        long = "device",
        value_name = "DEV",
        value_delimiter = ','
    )]
    devices: Vec<String>,
}

impl Only {
    fn selection(&self) -> Selection {
        Selection::of(&self.devices)
    }
}

/// The exit status of a command that ran to its end.
#[derive(Clone, Copy, PartialEq)]
enum Status {
    Fine = 0,
    Found = 1,
    CouldNotTell = 2,
}

/// What every command gets.
struct Context {
    global: Global,
    out: Output,
    replayed: Option<Host>,
}

impl Context {
    fn is_simulated(&self) -> bool {
        (self.replayed.as_ref()).map_or(self.global.sim.is_some(), Host::is_simulated)
    }

    fn host(&self) -> Result<Host> {
        if let Some(host) = &self.replayed {
            return Ok(host.clone());
        }
        let Global {
            sim,
            state_dir,
            route,
            ..
        } = &self.global;
        let mut host = sim
            .as_ref()
            .map_or_else(|| Ok(Host::linux()), Host::simulated)?
            .with_route(*route);
        if let Some(directory) = state_dir {
            host = host.with_state_directory(directory);
        }
        Ok(host.with_timer(
            std::env::current_exe()
                .map(Timer::Program)
                .unwrap_or_default(),
        ))
    }

    /// The host, for a command that only reads: it first hears of any unfinished change.
    fn host_to_read(&self) -> Result<Host> {
        let host = self.host()?;
        history::report_unfinished(&host);
        Ok(host)
    }
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let matches = Cli::command().get_matches();
    let Cli { command, global } = Cli::from_arg_matches(&matches).unwrap_or_else(|why| why.exit());
    let json = global.json;
    let replayed = (global.replay.as_ref()).map(|file| capture::open(file, &matches, json));
    let mut context = match replayed.transpose() {
        Ok(replayed) => Context {
            out: Output::new(json, false),
            global,
            replayed,
        },
        Err(error) => return Output::new(json, false).fail(&error).into(),
    };
    context.out = Output::new(json, context.is_simulated());
    let status = match command {
        Command::Show(show) => show.run(&context),
        Command::Snapshot(snapshot) => snapshot.run(&context),
        Command::Diff(diff) => diff.run(&context),
        Command::Apply(apply) => apply.run(&context),
        Command::Restore(restore) => restore.run(&context),
        Command::Confirm(confirm) => confirm.run(&context),
        Command::Rollback(rollback) => rollback.run(&context),
        Command::Reapply(reapply) => reapply.run(&context),
        Command::Saved(saved) => saved.run(&context),
        Command::Forget(forget) => forget.run(&context),
        Command::History(history) => history.run(&context),
        Command::Counters(counters) => counters.run(&context),
        Command::Watch(watch) => watch.run(&context),
        Command::Health(health) => health.run(&context),
        Command::Probe(probe) => probe.run(&context),
        Command::Diagnose(diagnose) => diagnose.run(&context),
        Command::Report(report) => report.run(&context),
        Command::Capture(capture) => capture.run(&context),
        Command::Metrics(metrics) => metrics.run(&context),
        Command::Switch(switch) => switch.run(&context),
        Command::Check(check) => check.run(&context),
        Command::Fleet(fleet) => fleet.run(&context),
        Command::Profile(profile) => profile.run(&context),
        Command::Reg(reg) => reg.run(&context),
        Command::Doroce(doroce) => doroce.run(&context),
        Command::Unlock(unlock) => unlock.run(&context),
        Command::Sim(sim) => sim.run(&context),
        Command::Timer { id } => change::timer(id, &context),
    };
    let code = status.map_or_else(|error| context.out.fail(&error), |status| status as u8);
    relay::finish();
    ExitCode::from(code)
}
