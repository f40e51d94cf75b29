//! The arguments of a method: its options, and the content or name that it was given.

use std::time::Duration;

use roce_host::check::Reader;
use roce_host::{Error, Host, Options, Profile, Result, Selection, Snapshot};

use super::arguments::{Dictionary, Given, MOST_ITEMS};
use super::lane::aside;
use crate::switches::Fabric;

/// How much a caller may have parsed.
#[derive(Clone, Copy, Default)]
pub struct Limits {
    items: usize,
    /// The bytes of a profile, or of an option.
    text: usize,
    switch_files: usize,
    /// What switch files may expand to.
    switch_memory: usize,
}

impl Limits {
    pub const TRUSTED: Self = Self {
        items: MOST_ITEMS,
        text: 4 << 20,
        switch_files: 4 << 20,
        switch_memory: 1 << 30,
    };
    /// The keeper works through every section of a profile, so that has to be short.
    pub const ANYONE: Self = Self {
        items: 64,
        text: 4 << 10,
        switch_files: 256 << 10,
        switch_memory: 16 << 20,
    };

    fn copy(self, argument: &str, texts: &[&str], bytes: usize) -> Result<Vec<String>> {
        if texts.len() > self.items || texts.iter().map(|text| text.len()).sum::<usize>() > bytes {
            return Err(Error::invalid(format!(
                "`{argument}` is over the limit of {} items or {} KiB",
                self.items,
                bytes >> 10
            )));
        }
        Ok(texts.iter().map(|&text| text.into()).collect())
    }
}

#[derive(Default)]
pub struct Request {
    pub selection: Selection,
    pub replace: bool,
    switch_ports: Vec<String>,
    assignments: Vec<String>,
    name: Option<String>,
    confirm: Option<Duration>,
    once: bool,
    limits: Limits,
}

impl Request {
    /// An option that is misspelt must not be ignored: it may be the confirm timeout.
    pub fn parse(options: Dictionary, allowed: &[&str], limits: Limits) -> Result<Self> {
        let mut request = Self {
            limits,
            ..Self::default()
        };
        for (key, value) in options.0 {
            let wrong = |wanted| {
                let given = value.signature();
                Error::invalid(format!("the option `{key}` has type {wanted}, not {given}"))
            };
            let flag = || match value {
                Given::Flag(on) => Ok(on),
                _ => Err(wrong("b")),
            };
            let list = || match &value {
                // It would otherwise mean every port.
                Given::List(items) if key == "Devices" && items.0.is_empty() => {
                    Err(Error::invalid("the option `Devices` names no device"))
                }
                Given::List(items) => limits.copy(key, &items.0, limits.text),
                _ => Err(wrong("as")),
            };
            match if allowed.contains(&key) { key } else { "" } {
                "Devices" => request.selection.devices = list()?,
                "Vfs" => request.selection.vfs = flag()?,
                "Set" => request.assignments = list()?,
                "Once" => request.once = flag()?,
                "Replace" => request.replace = flag()?,
                "SwitchPorts" => request.switch_ports = list()?,
                "Name" => match value {
                    Given::Text(name) => request.name = limits.copy(key, &[name], 1 << 10)?.pop(),
                    _ => return Err(wrong("s")),
                },
                "ConfirmUSec" => match value {
                    Given::Number(time) => request.confirm = Some(confirm_time(time)?),
                    _ => return Err(wrong("t")),
                },
                _ => {
                    let allowed = allowed.join(", ");
                    return Err(Error::invalid(format!(
                        "`{key:.64}` is not an option of this method ({allowed})"
                    )));
                }
            }
        }
        Ok(request)
    }

    pub fn options<'a>(&self, base: Options<'a>) -> Options<'a> {
        Options {
            confirm: self.confirm,
            once: self.once,
            ..base
        }
    }

    /// From a preset's name, a profile's TOML, or nothing, with `Set` over it.
    pub async fn profile(&self, source: &str) -> Result<Profile> {
        let source = self
            .limits
            .copy("profile", &[source], self.limits.text)?
            .concat();
        let (assignments, name) = (self.assignments.clone(), self.name.clone());
        aside(move || {
            let profile = match source.trim() {
                "" if assignments.is_empty() => Err(Error::invalid(
                    "give a preset's name, a profile's TOML, or the option `Set`",
                )),
                "" => Ok(Profile::new()),
                name if !name.contains(['=', '\n']) => Profile::preset(name),
                _ => Profile::parse(&source, "a profile from D-Bus"),
            };
            (name.as_deref().into_iter())
                .try_fold(profile?, Profile::saved_as)?
                .assign_all(&assignments)
        })
        .await
    }

    /// The names and keys to forget.
    pub fn words(&self, words: &[&str]) -> Result<Vec<String>> {
        self.limits.copy("names", words, self.limits.text)
    }

    /// From the contents of switch files.
    pub async fn fabric(&self, files: &[&str]) -> Result<Fabric> {
        let files = (self.limits).copy("switch_files", files, self.limits.switch_files)?;
        let ports = self.switch_ports.iter().map(|text| text.parse());
        let ports = ports.collect::<Result<_>>()?;
        let mut reader = Reader::within(self.limits.switch_memory);
        aside(move || {
            for (number, content) in (1..).zip(files) {
                reader.add(&format!("switch file {number}"), content.as_bytes())?;
            }
            Fabric::new(reader, ports, false)
        })
        .await
    }
}

/// What to restore.
pub enum Source {
    Baseline(String),
    Snapshot(Box<Snapshot>),
}

impl Source {
    /// From a baseline's name, or a snapshot's JSON.
    pub async fn parse(text: &str) -> Result<Self> {
        let text = text.to_owned();
        if !text.contains('{') {
            return Ok(Self::Baseline(text));
        }
        let snapshot = aside(move || Snapshot::parse(&text, "a snapshot from D-Bus")).await?;
        Ok(Self::Snapshot(snapshot.into()))
    }

    pub fn snapshot(self, host: &Host) -> Result<Snapshot> {
        match self {
            Self::Baseline(name) => host.baseline(&name),
            Self::Snapshot(snapshot) => Ok(*snapshot),
        }
    }
}

fn confirm_time(microseconds: u64) -> Result<Duration> {
    let time = Duration::from_micros(microseconds);
    if roce_host::Options::CONFIRM_RANGE.contains(&time) {
        return Ok(time);
    }
    Err(Error::invalid(
        "the option `ConfirmUSec` is in microseconds, from a second to a week",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_the_trusted_may_have_much_parsed() {
        let profile = format!("mtu = 9000\n#{}", "x".repeat(5000));
        let long = format!("nv set qos roce\n#{}", "x".repeat(300_000));
        let wide = "nv set interface swp1-16384 link mtu 9000\n".repeat(3);
        for (limits, is_allowed) in [(Limits::TRUSTED, true), (Limits::ANYONE, false)] {
            let request = Request::parse(Dictionary(Vec::new()), &[], limits).unwrap();
            assert_eq!(request.profile(&profile).await.is_ok(), is_allowed);
            for file in [&long, &wide] {
                assert_eq!(request.fabric(&[file]).await.is_ok(), is_allowed);
            }
            assert!(
                request
                    .fabric(&["nv set interface swp1-64s0-7 link mtu 9000"])
                    .await
                    .is_ok()
            );
        }
    }
}
