//! The agent's configuration file.

use std::path::{Path, PathBuf};
use std::time::Duration;

use roce_host::Host;
use roce_host::check::PortChoice;
use roce_host::history::Policy;
use serde::{Deserialize, Deserializer};

const DEFAULT_PATH: &str = "/etc/roce-host/agent.toml";
const LARGEST_FILE: usize = 1 << 20;
const SHORTEST_POLL: Duration = Duration::from_millis(100);
const LONGEST_POLL: Duration = Duration::from_secs(24 * 3600);
const DAY: u64 = 24 * 3600;
const MEGABYTE: u64 = 1_000_000;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[serde(with = "jiff::fmt::serde::unsigned_duration::friendly::compact::required")]
    pub poll: Duration,
    pub correct_drift: bool,
    pub lldp: bool,
    pub switch_files: Vec<PathBuf>,
    #[serde(deserialize_with = "port_choices")]
    pub switch_ports: Vec<PortChoice>,
    pub metrics_file: Option<PathBuf>,
    history: bool,
    #[serde(with = "jiff::fmt::serde::unsigned_duration::friendly::compact::required")]
    history_period: Duration,
    history_days: u64,
    history_megabytes: u64,
}

impl Default for Config {
    fn default() -> Self {
        let history = Policy::default();
        Self {
            poll: Duration::from_secs(60),
            correct_drift: false,
            lldp: true,
            switch_files: Vec::new(),
            switch_ports: Vec::new(),
            metrics_file: None,
            history: true,
            history_period: history.period,
            history_days: history.max_age.as_secs() / DAY,
            history_megabytes: history.max_bytes / MEGABYTE,
        }
    }
}

fn port_choices<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<PortChoice>, D::Error> {
    let texts = Vec::<String>::deserialize(input)?;
    let choices: Result<_, _> = texts.iter().map(|text| text.parse()).collect();
    choices.map_err(serde::de::Error::custom)
}

impl Config {
    /// Only the default file may be absent.
    pub fn load(named: Option<&Path>, host: &Host) -> Result<Self, String> {
        let default = crate::real_path(host, DEFAULT_PATH.as_ref());
        let path = named.unwrap_or(&default);
        if named.is_none() && matches!(path.try_exists(), Ok(false)) {
            return Ok(Self::default());
        }
        let text = roce_host::read_input(path, LARGEST_FILE).map_err(|error| error.to_string())?;
        Self::parse(&text).map_err(|cause| format!("{}: {cause}", path.display()))
    }

    /// `None` if nothing is to be recorded.
    pub fn history(&self) -> Option<Policy> {
        self.history.then(|| Policy {
            period: self.history_period,
            max_age: Duration::from_secs(self.history_days * DAY),
            max_bytes: self.history_megabytes * MEGABYTE,
        })
    }

    fn parse(text: &str) -> Result<Self, String> {
        let config: Self = toml::from_str(text).map_err(|error| error.to_string())?;
        if !(SHORTEST_POLL..=LONGEST_POLL).contains(&config.poll) {
            return Err("`poll` must be between 100ms and 24h".into());
        }
        if !Policy::PERIODS.contains(&config.history_period) {
            return Err("`history_period` must be between 1s and 1h".into());
        }
        if !(1..=366).contains(&config.history_days) {
            return Err("`history_days` must be between 1 and 366".into());
        }
        if !(4..=1000).contains(&config.history_megabytes) {
            return Err("`history_megabytes` must be between 4 and 1000".into());
        }
        let mut paths = config.switch_files.iter().chain(&config.metrics_file);
        match paths.find(|path| !path.is_absolute()) {
            Some(path) => Err(format!("`{}` is not an absolute path", path.display())),
            None => Ok(config),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let config =
            Config::parse("\u{feff}poll = \"5s\"\r\n\r\ncorrect_drift = true\r\n").unwrap();
        let expected = Config {
            poll: Duration::from_secs(5),
            correct_drift: true,
            ..Config::default()
        };
        assert_eq!(config, expected);
    }

    #[test]
    fn mistakes_are_named() {
        for (text, cause) in [
            ("\ncorect_drift = true", "line 2"),
            ("corect_drift = true", "unknown field `corect_drift`"),
            ("poll = \"0s\"", "between 100ms and 24h"),
            ("switch_ports = [\"eth0=\"]", "expected PORT"),
            ("history_period = \"0s\"", "between 1s and 1h"),
            ("history_days = 0", "between 1 and 366"),
            ("history_megabytes = 1001", "between 4 and 1000"),
            ("poll = 60", "line 1"),
            ("metrics_file = \"x.prom\"", "`x.prom` is not an absolute"),
        ] {
            let error = Config::parse(text).unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
