//! Keeps saved RoCE settings in place, and offers the host's state on D-Bus.
//!
//! One thread, the keeper, owns the devices and publishes what it reads. The bus is served from
//! that copy on another, so a property never waits for a device.

mod bus;
mod cli;
mod config;
mod events;
mod keeper;
mod recording;
mod state;
mod switches;
mod systemd;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use roce_host::{Host, Timer};
use tokio::signal::unix::{SignalKind, signal};

use cli::Cli;
use config::Config;

type Fatal = Box<dyn std::error::Error>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let cli = Cli::parse();
    systemd::start_logging();
    match run(cli).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error}");
            ExitCode::from(2)
        }
    }
}

async fn run(cli: Cli) -> Result<(), Fatal> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let host = host(&cli)?;
    let config = Config::load(cli.config.as_deref(), &host)?;
    let (keeper, thread) = keeper::start(host, config)?;
    let outcome = tokio::select! {
        failure = bus::serve(&keeper) => Err(failure),
        () = systemd::supervise(&keeper) => Ok(()),
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    };
    keeper.stop();
    systemd::notify(sd_notify::NotifyState::Stopping);
    if let Err(panic) = tokio::task::spawn_blocking(|| thread.join()).await? {
        std::panic::resume_unwind(panic);
    }
    outcome
}

fn host(cli: &Cli) -> Result<Host, Fatal> {
    let mut host = cli
        .sim
        .as_ref()
        .map_or_else(|| Ok(Host::linux()), Host::simulated)?;
    if let Some(directory) = &cli.state_dir {
        host = host.with_state_directory(directory);
    }
    let command = std::env::current_exe()?.with_file_name("roce-host");
    Ok(host.with_timer(Timer::Program(command)))
}

/// Where an absolute path of the host lies for this process.
fn real_path(host: &Host, path: &Path) -> PathBuf {
    match host.simulation() {
        Some(sim) => sim.files().join(path.strip_prefix("/").unwrap_or(path)),
        None => path.into(),
    }
}
