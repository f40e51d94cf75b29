//! A profile as a list of words, and what it says of one port, by `docs/settings.md` and the presets.

use std::collections::{BTreeMap, BTreeSet};

use roce_host::Profile;

use crate::keys::is_the_hosts;

/// Settings are `KEY=VALUE`, and ports go by the start of their names. What belongs in a file
/// counts only beside a `File`.
#[derive(Clone, Debug, PartialEq)]
pub enum Word {
    Preset(&'static str),
    File(&'static str),
    Line(String),
    Section(&'static str, String),
    Exclude(&'static str),
    Vfs,
    /// Not written anywhere: it covers VFs for the sake of an earlier profile.
    InheritedVfs,
    Set(String),
}

/// The three parts of a profile, lowest first, and a snapshot's values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Preset,
    File,
    Set,
    Snapshot,
}

/// Each key's value, and the part that it comes from.
pub type Said = BTreeMap<String, (String, Kind)>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Words(pub Vec<Word>);

fn preset(name: &str) -> &'static str {
    match name {
        "lossless" => {
            "trust=dscp tos=106 pfc=roce pause=off \
             accl.adaptive_retransmission=off accl.tx_window=off accl.slow_restart=off"
        }
        "lossy" => {
            "trust=dscp tos=106 pfc=none pause=off \
             accl.adaptive_retransmission=on accl.tx_window=on accl.slow_restart=on"
        }
        _ => {
            "trust=dscp tos=96 pfc=roce pause=off cnp.dscp=48 ecn.rp=0,1,2,3,4,5,6,7 ecn.np=0,1,2,3,4,5,6,7 \
             accl.adaptive_retransmission=on accl.tx_window=on accl.slow_restart=off accl.slow_restart_idle=off \
             accl.adaptive_routing=on cc.slot.0=on cc.counters.0=on cc.slot.15=off"
        }
    }
}

/// A line of a profile's file.
pub fn line(name: &str, value: &str) -> String {
    match value.parse::<u32>() {
        Ok(_) => format!("{name} = {value}\n"),
        Err(_) => format!("{name} = '{value}'\n"),
    }
}

fn split(setting: &str) -> (&str, &str) {
    setting.split_once('=').unwrap()
}

impl Words {
    pub fn name(&self, kind: Kind) -> Option<&'static str> {
        self.0.iter().find_map(|word| match (word, kind) {
            (Word::Preset(name), Kind::Preset) | (Word::File(name), Kind::File) => Some(*name),
            (Word::Set(_), Kind::Set) => Some("set"),
            _ => None,
        })
    }

    pub fn kinds(&self) -> impl Iterator<Item = Kind> {
        let all = [Kind::Preset, Kind::File, Kind::Set].into_iter();
        all.filter(|&kind| self.name(kind).is_some())
    }

    fn in_file(&self) -> impl Iterator<Item = &Word> {
        self.0.iter().filter(|_| self.name(Kind::File).is_some())
    }

    pub fn assigned(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|word| match word {
            Word::Set(setting) => Some(split(setting)),
            _ => None,
        })
    }

    pub fn has_vfs(&self) -> bool {
        self.name(Kind::Preset) == Some("spectrum-x")
            || self.in_file().any(|w| *w == Word::Vfs)
            || self.0.contains(&Word::InheritedVfs)
    }

    pub fn has_class(&self) -> bool {
        self.name(Kind::Preset).is_some()
            || self.assigned().any(|(name, _)| name == "tos")
            || self.in_file().any(|word| matches!(word, Word::Line(line) | Word::Section(_, line) if split(line).0 == "tos"))
    }

    pub fn exclusions(&self) -> BTreeSet<&str> {
        let starts = self.in_file().filter_map(|word| match word {
            Word::Exclude(start) => Some(*start),
            _ => None,
        });
        starts.collect()
    }

    pub fn toml(&self) -> String {
        // A file may not be empty.
        let (mut top, mut tables) = ("optional = false\n".to_owned(), String::new());
        let line = |setting| line(split(setting).0, split(setting).1);
        for word in &self.0 {
            match word {
                Word::Preset(name) => top += &format!("preset = '{name}'\n"),
                Word::Line(setting) => top += &line(setting),
                Word::Vfs => top += "vfs = true\n",
                Word::Section(start, setting) => {
                    tables += &format!("[[port]]\nname = '{start}*'\n{}", line(setting));
                }
                Word::Exclude(start) => tables += &format!("[[exclude]]\nname = '{start}*'\n"),
                Word::File(_) | Word::Set(_) | Word::InheritedVfs => {}
            }
        }
        top + &tables
    }

    pub fn profile(&self) -> Profile {
        let base = match (self.name(Kind::File), self.name(Kind::Preset)) {
            (Some(file), _) => Profile::parse(&self.toml(), file),
            (None, Some(preset)) => Profile::preset(preset),
            (None, None) => Ok(Profile::new()),
        };
        let set = |profile: Profile, (name, value)| profile.assign(&format!("{name}={value}"));
        self.assigned().try_fold(base.unwrap(), set).unwrap()
    }

    /// What it says of a port, and of the host if that port gives the class. `""` is in no section.
    pub fn say(&self, port: &str) -> Said {
        let mut said = Said::new();
        let mut add = |(name, value): (&str, &str), kind| {
            said.insert(name.into(), (value.into(), kind));
        };
        let of_preset = self.name(Kind::Preset).map_or("", preset);
        (of_preset.split_whitespace()).for_each(|setting| add(split(setting), Kind::Preset));
        // The generator puts sections last, as a file has them.
        for word in self.in_file() {
            match word {
                Word::Line(setting) => add(split(setting), Kind::File),
                Word::Section(start, setting) if port.starts_with(start) => {
                    add(split(setting), Kind::File);
                }
                _ => {}
            }
        }
        self.assigned().for_each(|setting| add(setting, Kind::Set));
        let Some(tos) = said.get("tos").cloned() else {
            return said;
        };
        if !of_preset.is_empty() {
            // A preset puts PFC on the priority that carries RoCE, which is DSCP / 8 unless it is named.
            let dscp = tos.0.parse::<u8>().unwrap() / 4;
            let usual = ((dscp / 8).to_string(), Kind::Preset);
            let priority = said.entry(format!("dscp_map.{dscp}")).or_insert(usual);
            let priority = priority.0.clone();
            (said.values_mut().filter(|(value, _)| value == "roce"))
                .for_each(|(value, _)| value.clone_from(&priority));
        }
        for follower in ["traffic_class", "nccl.tos", "ucx.tos"] {
            said.entry(follower.into()).or_insert(tos.clone());
        }
        said
    }

    /// What it says of the host. NCCL and UCX get the class of these compute ports: the top level's
    /// if any of them has it, or else the commonest.
    pub fn say_of_host(&self, compute: &[Said]) -> Said {
        let tos = |said: &Said| said.get("tos").map(|(tos, _)| tos.clone());
        let weight = |said: &&Said| {
            let alike = compute.iter().filter(|other| tos(other) == tos(said));
            (tos(said) == tos(&self.say("")), alike.count())
        };
        let marked = compute.iter().rev().filter(|said| tos(said).is_some());
        marked.max_by_key(weight).cloned().unwrap_or_else(|| {
            let is_named = |word: &&Word| match word {
                Word::Line(setting) | Word::Set(setting) => is_the_hosts(split(setting).0),
                word => matches!(word, Word::File(_)),
            };
            Self(self.0.iter().filter(is_named).cloned().collect()).say("")
        })
    }
}
