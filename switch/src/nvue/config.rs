//! The RoCE-related part of an NVUE configuration, built up one statement at a time.

use std::collections::{BTreeMap, BTreeSet};

use super::statement::Statement;
use crate::budget::Budget;
use crate::error::{Invalid, Parsed};
use crate::{range, value};

/// The state of RoCE after `nv unset`: off, even in a part of a configuration.
const UNSET: &str = "unset";
/// Of a path and its value. Each port that uses a profile works through its name.
const MAX_SETTING_BYTES: usize = 512;

/// Settings by their path, such as `qos pfc default-global rx`. Every value has been checked.
#[derive(Default)]
pub struct Config {
    settings: BTreeMap<String, String>,
    pub(super) interfaces: BTreeSet<String>,
    /// The input is a switch's whole configuration, so what it leaves out is not set.
    pub(super) whole: bool,
    /// It goes on past the place where QoS would be, so it was not merely cut short.
    pub(super) has_system: bool,
    /// It declares its ports, as an export does, so no others are in use.
    pub(super) lists_ports: bool,
    /// The reader's, for as long as a statement is applied.
    budget: Budget,
    last_list: (String, Vec<String>),
}

impl Config {
    pub fn apply(&mut self, statement: &Statement, budget: &mut Budget) -> Parsed<()> {
        std::mem::swap(&mut self.budget, budget);
        let result = self.take(statement);
        std::mem::swap(&mut self.budget, budget);
        result
    }

    fn take(&mut self, statement: &Statement) -> Parsed<()> {
        let lower: Vec<_> = statement
            .words
            .iter()
            .map(|word| word.to_lowercase())
            .collect();
        let mut words: Vec<_> = lower.iter().map(String::as_str).collect();
        // Profile names keep their letter case.
        match words[..] {
            ["qos", kind, name, ..] if kind != "roce" && name != "default-global" => {
                words[2] = &statement.words[2]
            }
            ["interface", _, "qos", _, "profile", name] if name != "default-global" => {
                words[5] = &statement.words[5]
            }
            _ => {}
        }
        let result = match words[..] {
            ["interface", list, ref rest @ ..] => self.interface(statement.unset, list, rest),
            ["header" | "system", ..] => {
                self.whole |= words[0] == "header" || statement.hostname().is_some();
                self.has_system |= words[0] == "system";
                Ok(())
            }
            ["qos", ..] if statement.unset => self.unset_qos(&words),
            ["qos", ref rest @ ..] => self.set_qos(rest),
            _ => Ok(()),
        };
        result.map_err(|error| match statement.line {
            Some(line) => error.at(line),
            None => error.within(&words[..words.len().saturating_sub(1).min(3)].join(" ")),
        })
    }

    fn set_qos(&mut self, words: &[&str]) -> Parsed<()> {
        if let [kind, profile, ..] = *words
            && kind != "roce"
        {
            self.put(format!("qos {kind} {profile}"), "")?;
        }
        match *words {
            ["roce"] => self.put("qos roce state".into(), "on"),
            ["roce", "enable" | "state", state] => self.checked("qos roce", "state", state),
            ["roce", "mode", mode] => {
                // Naming a mode turns RoCE on, but an export lists the mode after an explicit `enable off`.
                if self.get("qos roce state", value::boolean).is_none() {
                    self.put("qos roce state".into(), "on")?;
                }
                self.checked("qos roce", "mode", mode)
            }
            ["roce", "cable-length", length] => self.checked("qos roce", "cable-length", length),
            ["pfc", profile, "switch-priority", list] => {
                self.each(&format!("qos pfc {profile} switch-priority"), list, 7, None)
            }
            [
                kind @ ("pfc" | "link-pause"),
                profile,
                key @ ("rx" | "tx" | "cable-length"),
                text,
            ]
            | [
                kind @ "mapping",
                profile,
                key @ ("trust" | "port-default-sp"),
                text,
            ] => self.checked(&format!("qos {kind} {profile}"), key, text),
            [
                kind @ "mapping",
                profile,
                by @ ("dscp" | "pcp"),
                list,
                key @ "switch-priority",
                text,
            ]
            | [
                kind @ "egress-queue-mapping",
                profile,
                by @ "switch-priority",
                list,
                key @ "traffic-class",
                text,
            ]
            | [
                kind @ "egress-scheduler",
                profile,
                by @ "traffic-class",
                list,
                key @ ("mode" | "bw-percent"),
                text,
            ]
            | [
                kind @ "congestion-control",
                profile,
                by @ "traffic-class",
                list,
                key @ "ecn",
                text,
            ] => self.each(
                &format!("qos {kind} {profile} {by}"),
                list,
                if by == "dscp" { 63 } else { 7 },
                Some((key, text)),
            ),
            ["congestion-control", profile, "traffic-class", list, ..] => self.each(
                &format!("qos congestion-control {profile} traffic-class"),
                list,
                7,
                None,
            ),
            _ => Ok(()),
        }
    }

    fn unset_qos(&mut self, words: &[&str]) -> Parsed<()> {
        match *words {
            ["qos"] | ["qos", "roce"] | ["qos", "roce", "enable" | "state", ..] => {
                self.remove(&words[..words.len().min(3)].join(" "));
                return self.put("qos roce state".into(), UNSET);
            }
            [
                _,
                kind,
                profile,
                by @ ("switch-priority" | "dscp" | "pcp" | "traffic-class"),
                list,
                ref key @ ..,
            ] => {
                for number in range::numbers(list, 63)? {
                    let path = format!(
                        "qos {kind} {profile} {by} {number} {}",
                        key.first().unwrap_or(&"")
                    );
                    self.budget.keep([&path])?;
                    self.remove(path.trim_end());
                }
            }
            ["qos", "roce", key, ..] => self.remove(&format!("qos roce {key}")),
            _ => self.remove(&words[..words.len().min(4)].join(" ")),
        }
        Ok(())
    }

    fn interface(&mut self, unset: bool, list: &str, words: &[&str]) -> Parsed<()> {
        let is_read = matches!(
            words,
            [] | ["qos", ..] | ["link"] | ["link", "mtu", ..] | ["bond"] | ["bond", "member", ..]
        );
        self.lists_ports |= words == ["type", "swp"];
        if self.last_list.0 != list {
            let names = match range::ports(list) {
                Err(error) if is_read => return Err(error),
                Err(_) => return Ok(()),
                Ok(names) => names,
            };
            self.budget.keep(&names)?;
            self.last_list = (list.into(), names);
        } else if !is_read {
            return Ok(());
        }
        for name in self.last_list.1.clone() {
            let text: usize = words.iter().map(|word| word.len()).sum();
            self.budget.spend(64 + name.len() + text)?;
            let path = format!("interface {name}");
            match *words {
                ["bond", "member", members] => {
                    for member in range::ports(members)? {
                        let key = format!("{path} bond member {member}");
                        self.budget.keep([&key])?;
                        if unset {
                            self.remove(&key)
                        } else {
                            self.put(key, "")?
                        }
                        self.interfaces.insert(member);
                    }
                }
                ["link", "mtu", ..] if unset => self.remove(&format!("{path} link mtu")),
                _ if unset => self
                    .remove(format!("{path} {}", words[..words.len().min(2)].join(" ")).trim_end()),
                ["link", "mtu", mtu] => self.checked(&format!("{path} link"), "mtu", mtu)?,
                ["qos", "pfc-watchdog"] => {
                    self.put(format!("{path} qos pfc-watchdog state"), "on")?
                }
                ["qos", "pfc-watchdog", "state", state] => {
                    self.checked(&format!("{path} qos pfc-watchdog"), "state", state)?
                }
                ["qos", kind, "profile", profile] => {
                    self.put(format!("{path} qos {kind} profile"), profile)?
                }
                _ => {}
            }
            self.whole |= name == "eth0" && !unset;
            self.interfaces.insert(name);
        }
        Ok(())
    }

    /// Adds each number of a list under `path`, with a key and value below it if given.
    fn each(
        &mut self,
        path: &str,
        list: &str,
        max: u8,
        setting: Option<(&str, &str)>,
    ) -> Parsed<()> {
        for number in range::numbers(list, max)? {
            self.put(format!("{path} {number}"), "")?;
            if let Some((key, text)) = setting {
                self.checked(&format!("{path} {number}"), key, text)?;
            }
        }
        Ok(())
    }

    fn checked(&mut self, path: &str, key: &str, text: &str) -> Parsed<()> {
        let check = match key {
            "mode" if path == "qos roce" => value::mode(text).map(drop),
            "mode" if matches!(text, "strict" | "dwrr") => Ok(()),
            "mode" => Err(Invalid::new("expected strict or dwrr")),
            "mtu" => value::mtu(text).map(drop),
            "cable-length" => value::metres(text).map(drop),
            "trust" => value::trust(text).map(drop),
            "bw-percent" => value::up_to(text, 100).map(drop),
            "switch-priority" | "traffic-class" | "port-default-sp" => {
                value::priority(text).map(drop)
            }
            _ => value::boolean(text).map(drop),
        };
        check.map_err(|error| error.within(key))?;
        self.put(format!("{path} {key}"), text)
    }

    fn put(&mut self, path: String, text: &str) -> Parsed<()> {
        if path.len() + text.len() > MAX_SETTING_BYTES {
            return Err(Invalid::new("a name is too long"));
        }
        self.budget.keep([&path, text])?;
        self.settings.insert(path, text.into());
        Ok(())
    }

    fn remove(&mut self, path: &str) {
        // `!` sorts just after the blank that separates words.
        self.settings
            .extract_if(path.to_string()..format!("{path}!"), |_, _| true)
            .for_each(drop);
    }

    pub(super) fn get<T>(&self, path: &str, parse: impl Fn(&str) -> Parsed<T>) -> Option<T> {
        parse(self.settings.get(path)?).ok()
    }

    /// The words that follow `path` in some setting.
    pub(super) fn members(&self, path: &str) -> impl Iterator<Item = &str> {
        let skip = path.len() + 1;
        let below = self.settings.range(format!("{path} ")..format!("{path}!"));
        below
            .map(move |(key, _)| &key[skip..])
            .filter(|rest| !rest.contains(' '))
    }
}
