//! Writes a configured host down as a profile.

use std::fmt::Write;

use super::Profile;
use crate::{Port, PortRole, Record, Scope, Snapshot, Value, Values, keys, settings};

impl Profile {
    /// The TOML of a profile that makes another host like this one. What all ports share stands at
    /// the top, and the rest in a section for each port.
    pub fn toml_from(snapshot: &Snapshot) -> String {
        let storage = || (keys::ROLE.to_string(), PortRole::Storage.into());
        let ports: Vec<(&Record, Values)> = (snapshot.ports())
            .map(|Port { record: port, .. }| {
                (
                    port,
                    [Some(port), snapshot.rdma_of(&port.device)]
                        .into_iter()
                        .flatten()
                        .flat_map(copyable)
                        .chain(snapshot.storage.contains(&port.device.id).then(storage))
                        .collect(),
                )
            })
            .collect();
        let mut shared = ports
            .first()
            .map(|(_, values)| values.clone())
            .unwrap_or_default();
        shared.retain(|key, value| {
            ports
                .iter()
                .all(|(_, values)| values.get(key) == Some(value))
        });
        let mut top = shared.clone();
        top.extend(
            snapshot
                .of(Scope::Host)
                .flat_map(copyable)
                .filter(|(key, _)| key != keys::LLDPAD.name()),
        );

        let mut toml = format!(
            "# The RoCE settings of {:?} at {}.\n",
            snapshot.hostname, snapshot.taken
        );
        // These differ with the card, firmware and driver; the rest must hold.
        toml += &format!(
            "optional = [\"accl.*\", \"cc.*\", \"cnp.*\", \"dcqcn.*\", \"ecn.*\", \"rtt_response.*\", \"{}*\", \"ucx.*\"]\n\n",
            keys::TRAFFIC_CLASS
        );
        toml += &Self::toml_lines(&top);
        for (port, mut values) in ports {
            values.retain(|key, _| !shared.contains_key(key));
            if !values.is_empty() {
                let _ = write!(
                    toml,
                    "\n[[port]]\npci = {}\n{}",
                    literal(&port.device.pci.as_str().into()),
                    Self::toml_lines(&values)
                );
            }
        }
        toml
    }

    /// One `key = value` line for each value.
    pub fn toml_lines(values: &Values) -> String {
        let entries = settings::arrange(values.iter().map(|(key, value)| (key.as_str(), value)));
        entries
            .into_iter()
            .map(|(key, value)| format!("{key} = {}\n", literal(value)))
            .collect()
    }
}

fn copyable(record: &Record) -> Values {
    let mut values = settings::savable(record.settings.clone());
    values.retain(|key, value| {
        settings::find(key).is_some_and(|setting| setting.kind.accept(value).is_some())
    });
    if keys::PFC_RX.among(&values) == keys::PFC.among(&values) {
        values.remove(keys::PFC_RX.name());
    }
    values
}

fn literal(value: &Value) -> String {
    match value {
        Value::Bool(on) => on.to_string(),
        Value::Int(number) => number.to_string(),
        Value::List(items) => format!(
            "[{}]",
            items.iter().map(literal).collect::<Vec<_>>().join(", ")
        ),
        Value::Text(_) | Value::Unset => toml::Value::from(value.to_string()).to_string(),
    }
}
