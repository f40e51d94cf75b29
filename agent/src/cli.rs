//! The agent's command line.

use std::path::PathBuf;

/// Keep saved RoCE settings in place, and offer the host's state on D-Bus as org.rocehost.Agent1.
#[derive(clap::Parser)]
#[command(name = "roce-agent", version, max_term_width = 100)]
pub struct Cli {
    /// Serve a simulated host kept in DIR, on the session bus
    #[arg(long, value_name = "DIR", env = "ROCE_HOST_SIM")]
    pub sim: Option<PathBuf>,
    /// Read this configuration [default: /etc/roce-host/agent.toml, if it exists]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Keep baselines and the journal in DIR [default: /var/lib/roce-host]
    #[arg(long, value_name = "DIR", env = "ROCE_HOST_STATE_DIR")]
    pub state_dir: Option<PathBuf>,
}
