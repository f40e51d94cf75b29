//! lldpd's view of its neighbours: the `plain`, `keyvalue`, `json` and `json0` outputs.
//!
//! lldpd does not decode DCBX, and lists it among the unknown TLVs.

use serde_json::Value;

use super::Neighbor;
use crate::document::scalar;
use crate::error::{Invalid, Parsed};
use crate::text::{Line, after, printable};

impl Neighbor {
    fn heard_on(interface: &str) -> Self {
        Self {
            interface: Some(printable(interface)),
            ..Self::default()
        }
    }

    fn identify_port(&mut self, kind: &str, id: &str) {
        self.port_is_address = kind.eq_ignore_ascii_case("mac") || kind.eq_ignore_ascii_case("ip");
        self.port = printable(id);
    }

    fn unknown_tlv(&mut self, [oui, subtype, length, body]: [&str; 4]) -> Parsed<()> {
        let bytes = |list: &str| -> Option<Vec<u8>> {
            list.split(',')
                .map(str::trim)
                .filter(|byte| !byte.is_empty())
                .map(|byte| u8::from_str_radix(byte, 16).ok())
                .collect()
        };
        match (
            bytes(oui),
            subtype.trim().parse(),
            length.trim().parse::<usize>(),
            bytes(body),
        ) {
            (Some(oui), Ok(subtype), Ok(length), Some(body)) if body.len() == length => {
                self.organisational(&oui, subtype, &body)
            }
            (Some(oui), ..) if oui != super::IEEE_802_1 => {}
            _ => {
                return Err(Invalid::new(
                    "a TLV is cut short or wrapped: its bytes do not match its length",
                ));
            }
        }
        Ok(())
    }
}

/// Reads the `plain` and `keyvalue` outputs.
pub fn text(lines: &[Line]) -> Parsed<Vec<Neighbor>> {
    let mut neighbors = Vec::new();
    let mut tlv = [""; 3];
    for line in lines {
        let read = match after(line.text, "lldp.").and_then(|rest| rest.split_once('=')) {
            Some((key, value)) => keyvalue(key, value, &mut tlv, &mut neighbors),
            None => plain(line.text, &mut neighbors),
        };
        read.map_err(|error| error.at(line.number))?;
    }
    neighbors.retain(|neighbor| !neighbor.port.is_empty());
    Ok(neighbors)
}

fn plain(line: &str, neighbors: &mut Vec<Neighbor>) -> Parsed<()> {
    let Some((key, value)) = line.split_once(':') else {
        return Ok(());
    };
    let (key, value) = (key.trim().to_lowercase(), value.trim());
    if key == "interface"
        && let Some((name, rest)) = value.split_once(',')
        && after(rest, "via:").is_some()
    {
        neighbors.push(Neighbor::heard_on(name));
    }
    let Some(neighbor) = neighbors.last_mut() else {
        return Ok(());
    };
    let (kind, id) = value.split_once(char::is_whitespace).unwrap_or(("", value));
    match key.as_str() {
        "chassisid" => neighbor.chassis = printable(id),
        "sysname" => neighbor.name = Some(printable(value)),
        "sysdescr" => neighbor.describe(value),
        "portid" => neighbor.identify_port(kind, id),
        "portdescr" => neighbor.port_description = Some(printable(value)),
        "mfs" => neighbor.frame_size = value.parse().ok(),
        "tlv" => {
            let word = |at| {
                value
                    .split_whitespace()
                    .nth(at)
                    .unwrap_or_default()
                    .trim_end_matches(',')
            };
            neighbor.unknown_tlv([1, 3, 5, 6].map(word))?;
        }
        _ => {}
    }
    Ok(())
}

/// Keys repeat, so they are read in order. An interface name may hold dots.
fn keyvalue<'a>(
    key: &str,
    value: &'a str,
    tlv: &mut [&'a str; 3],
    neighbors: &mut Vec<Neighbor>,
) -> Parsed<()> {
    let lower = key.trim_end().to_ascii_lowercase();
    let value = value.trim();
    if let Some(interface) = lower.strip_suffix(".via") {
        neighbors.push(Neighbor::heard_on(&key[..interface.len()]));
    }
    let Some(neighbor) = neighbors.last_mut() else {
        return Ok(());
    };
    let mut parts = lower.rsplit('.');
    let (leaf, parent) = (
        parts.next().unwrap_or_default(),
        parts.next().unwrap_or_default(),
    );
    match (parent, leaf) {
        ("chassis", "name") => neighbor.name = Some(printable(value)),
        ("chassis", "descr") => neighbor.describe(value),
        ("chassis", "mac" | "ifname" | "ifalias" | "local" | "ip") => {
            neighbor.chassis = printable(value)
        }
        ("port", "mac" | "ifname" | "ifalias" | "local" | "ip") => {
            neighbor.identify_port(leaf, value)
        }
        ("port", "descr") => neighbor.port_description = Some(printable(value)),
        ("port", "mfs") => neighbor.frame_size = value.parse().ok(),
        ("unknown-tlv", "oui") => tlv[0] = value,
        ("unknown-tlv", "subtype") => tlv[1] = value,
        ("unknown-tlv", "len") => tlv[2] = value,
        (_, "unknown-tlv") => neighbor.unknown_tlv([tlv[0], tlv[1], tlv[2], value])?,
        _ => {}
    }
    Ok(())
}

/// Reads the `json` and `json0` outputs.
pub fn json(document: &Value) -> Parsed<Vec<Neighbor>> {
    let mut neighbors = Vec::new();
    for entry in children(document, "lldp").flat_map(|lldp| children(lldp, "interface")) {
        for (name, interface) in named(entry, "port") {
            let mut neighbor = Neighbor::heard_on(&name.unwrap_or_default());
            for (name, chassis) in
                children(interface, "chassis").flat_map(|chassis| named(chassis, "id"))
            {
                neighbor.name = name.as_deref().map(printable);
                neighbor.chassis = printable(&field(chassis, "id").unwrap_or_default());
                neighbor.describe(&field(chassis, "descr").unwrap_or_default());
            }
            for port in children(interface, "port") {
                let kind = children(port, "id").find_map(|id| field(id, "type"));
                neighbor.identify_port(
                    &kind.unwrap_or_default(),
                    &field(port, "id").unwrap_or_default(),
                );
                neighbor.port_description = field(port, "descr").as_deref().map(printable);
                neighbor.frame_size = field(port, "mfs").and_then(|size| size.parse().ok());
            }
            for tlv in
                children(interface, "unknown-tlvs").flat_map(|list| children(list, "unknown-tlv"))
            {
                let parts = ["oui", "subtype", "len", "value"]
                    .map(|key| field(tlv, key).unwrap_or_default());
                neighbor.unknown_tlv(parts.each_ref().map(String::as_str))?;
            }
            neighbors.extend((!neighbor.port.is_empty()).then_some(neighbor));
        }
    }
    Ok(neighbors)
}

/// `json` writes one item bare and several as an array; `json0` always writes an array.
fn children<'a>(parent: &'a Value, key: &str) -> std::slice::Iter<'a, Value> {
    parent
        .get(key)
        .map_or(&[][..], |child| {
            child
                .as_array()
                .map_or(std::slice::from_ref(child), Vec::as_slice)
        })
        .iter()
}

fn field(parent: &Value, key: &str) -> Option<String> {
    children(parent, key).find_map(|child| scalar(child.get("value").unwrap_or(child)))
}

/// `json` puts an item that has a name one level down, under that name. `marker` is a key of every item.
fn named<'a>(entry: &'a Value, marker: &str) -> Vec<(Option<String>, &'a Value)> {
    if entry.get(marker).is_some() {
        return vec![(field(entry, "name"), entry)];
    }
    entry
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, item)| (Some(name.clone()), item))
        .collect()
}
