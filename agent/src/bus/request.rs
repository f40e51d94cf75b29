//! The arguments of a method: its options, and the content or name that it was given.

use std::collections::HashMap;
use std::time::Duration;

use roce_host::check::Reader;
use roce_host::{Error, Host, Options, Profile, Result, Selection, Snapshot};
use zbus::OwnedVariant;

use crate::switches::Fabric;

pub type Dictionary = HashMap<String, OwnedVariant>;

/// Anyone may call, so what waits in the queue has to be small.
const MOST_ITEMS: usize = 4096;
const LARGEST_TEXT: usize = 4 << 20;

#[derive(Default)]
pub struct Request {
    pub selection: Selection,
    pub replace: bool,
    switch_ports: Vec<String>,
    assignments: Vec<String>,
    confirm: Option<Duration>,
    once: bool,
}

impl Request {
    /// An option that is misspelt must not be ignored: it may be the confirm timeout.
    pub fn parse(options: Dictionary, allowed: &[&str]) -> Result<Self> {
        let mut request = Self::default();
        for (key, value) in options {
            let known = allowed.iter().find(|name| **name == key).copied();
            match known.unwrap_or_default() {
                "Devices" => request.selection.devices = list(&key, value)?,
                "Vfs" => request.selection.vfs = typed(&key, value)?,
                "Set" => request.assignments = list(&key, value)?,
                "Once" => request.once = typed(&key, value)?,
                "Replace" => request.replace = typed(&key, value)?,
                "SwitchPorts" => request.switch_ports = list(&key, value)?,
                "ConfirmUSec" => request.confirm = Some(confirm_time(typed(&key, value)?)?),
                _ => {
                    let allowed = allowed.join(", ");
                    return Err(Error::invalid(format!(
                        "`{key}` is not an option of this method ({allowed})"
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
    pub fn profile(&self, source: &str) -> Result<Profile> {
        let profile = match source.trim() {
            "" if self.assignments.is_empty() => Err(Error::invalid(
                "give a preset's name, a profile's TOML, or the option `Set`",
            )),
            "" => Ok(Profile::new()),
            name if !name.contains(['=', '\n']) => Profile::preset(name),
            _ => Profile::parse(source, "a profile from D-Bus"),
        };
        profile?.assign_all(&self.assignments)
    }

    /// From the contents of switch files.
    pub fn fabric(&self, files: &[String]) -> Result<Fabric> {
        let mut reader = Reader::default();
        for (number, content) in (1..).zip(files) {
            reader.add(&format!("switch file {number}"), content.as_bytes())?;
        }
        let ports = self.switch_ports.iter().map(|text| text.parse());
        Fabric::new(reader, ports.collect::<Result<_>>()?, false)
    }
}

/// From a baseline's name, or a snapshot's JSON.
pub fn snapshot(host: &Host, source: &str) -> Result<Snapshot> {
    if source.contains('{') {
        Snapshot::parse(source, "a snapshot from D-Bus")
    } else {
        host.baseline(source)
    }
}

fn typed<T: TryFrom<OwnedVariant> + zbus::Type>(key: &str, value: OwnedVariant) -> Result<T> {
    let (given, wanted) = (value.value_signature(), T::SIGNATURE);
    let wrong = Error::invalid(format!("the option `{key}` has type {wanted}, not {given}"));
    if given != wanted {
        return Err(wrong);
    }
    value.try_into().map_err(|_| wrong)
}

fn list(key: &str, value: OwnedVariant) -> Result<Vec<String>> {
    let items: Vec<String> = typed(key, value)?;
    // An empty `Devices` would otherwise mean every port.
    if key == "Devices" && items.is_empty() {
        return Err(Error::invalid("the option `Devices` names no device"));
    }
    check_size(key, &items)?;
    Ok(items)
}

pub fn check_size(argument: &str, texts: &[String]) -> Result<()> {
    if texts.len() > MOST_ITEMS || texts.iter().map(String::len).sum::<usize>() > LARGEST_TEXT {
        return Err(Error::invalid(format!(
            "`{argument}` is over the limit of {MOST_ITEMS} items or {} MiB",
            LARGEST_TEXT >> 20
        )));
    }
    Ok(())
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
