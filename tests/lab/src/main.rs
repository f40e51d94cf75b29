//! Boots the lab and runs one command in it.

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use roce_lab::{Lab, Options, quote};
use roce_sim::Fault;

/// As with `env` and `timeout`: the lab failed, not the command.
const LAB_FAILED: u8 = 125;

/// Runs a command as root in a Debian guest whose mlx5 drivers hold emulated ConnectX cards.
#[derive(Parser)]
#[command(name = "tests/lab/run", bin_name = "tests/lab/run")]
struct Arguments {
    #[command(flatten)]
    options: Options,
    /// Copy a file or folder into /usr/local/bin, which is on PATH
    #[arg(long, value_name = "HOST_PATH")]
    copy: Vec<PathBuf>,
    /// Make every card misbehave once the guest is up
    #[arg(long, long_help = Fault::HELP)]
    fault: Vec<Fault>,
    /// Kill the command after this long
    #[arg(long, value_name = "SECONDS", default_value_t = 3600)]
    timeout: u32,
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

fn run(arguments: Arguments) -> io::Result<u8> {
    let lab = Lab::boot(arguments.options.clone())?;
    for path in &arguments.copy {
        let whole = std::path::absolute(path)?;
        let name = whole.file_name().unwrap_or_default();
        lab.copy(path, Path::new("/usr/local/bin").join(name))?;
    }
    for card in 0..arguments.options.nics.into() {
        for &fault in &arguments.fault {
            lab.card(card, |card| card.inject(fault));
        }
    }
    let words: Vec<_> = arguments.command.iter().map(|word| quote(word)).collect();
    let limit = Duration::from_secs(arguments.timeout.into());
    lab.stream(&words.join(" "), &[], limit, io::stdout(), io::stderr())
}

fn main() -> ExitCode {
    ExitCode::from(run(Arguments::parse()).unwrap_or_else(|error| {
        eprintln!("lab: {error}");
        LAB_FAILED
    }))
}
