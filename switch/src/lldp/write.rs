//! Neighbours in the forms that they are read from, with nothing but what is read of them.

use serde_json::{Value, json};

use super::frame::{IEEE_802_3, MAXIMUM_FRAME_SIZE};
use super::{ETHERTYPE, IEEE_802_1, Neighbor};

const NEAREST_BRIDGE: [u8; 6] = [0x01, 0x80, 0xc2, 0x00, 0x00, 0x0e];
/// The subtype of an identifier that is plain text.
const LOCAL: u8 = 7;
const LONGEST_TLV: usize = 0x1ff;

impl Neighbor {
    /// The same neighbour, whose port has this name.
    pub fn with_port_name(self, port: String) -> Self {
        Self {
            port,
            port_is_address: false,
            port_description: None,
            ..self
        }
    }

    fn description(&self) -> String {
        self.os.map(|os| format!("{os:?}")).unwrap_or_default()
    }

    /// A frame with the same names and facts, from no address.
    pub fn to_frame(&self) -> Vec<u8> {
        let mut frame = [&NEAREST_BRIDGE[..], &[0; 6], &ETHERTYPE.to_be_bytes()].concat();
        let mut add = |kind: u16, parts: &[&[u8]]| {
            let mut body = parts.concat();
            body.truncate(LONGEST_TLV);
            frame.extend((kind << 9 | body.len() as u16).to_be_bytes());
            frame.extend(body);
        };
        add(1, &[&[LOCAL], self.chassis.as_bytes()]);
        add(2, &[&[LOCAL], self.port_name().as_bytes()]);
        add(3, &[&[0, if self.withdrawn { 0 } else { 120 }]]);
        if let Some(name) = &self.name {
            add(5, &[name.as_bytes()]);
        }
        add(6, &[self.description().as_bytes()]);
        if let Some(Ok(size)) = self.frame_size.map(u16::try_from) {
            add(
                127,
                &[&IEEE_802_3, &[MAXIMUM_FRAME_SIZE], &size.to_be_bytes()],
            );
        }
        for (subtype, body) in &self.dcbx {
            add(127, &[&IEEE_802_1, &[*subtype], body]);
        }
        add(0, &[]);
        frame
    }
}

/// What `lldpctl -f json0` would print of neighbours with the same names and facts.
pub fn to_lldpctl(neighbors: &[Neighbor]) -> String {
    let list = |bytes: &[u8]| Vec::from_iter(bytes.iter().map(|it| format!("{it:02X}"))).join(",");
    let tlv = |(subtype, body): &(u8, Vec<u8>)| json!({ "oui": list(&IEEE_802_1), "subtype": subtype, "len": body.len(), "value": list(body) });
    let interface = |neighbor: &Neighbor| {
        json!({
            "name": neighbor.interface,
            "chassis": { "id": neighbor.chassis, "name": neighbor.name, "descr": neighbor.description() },
            "port": { "id": neighbor.port_name(), "mfs": neighbor.frame_size },
            "unknown-tlvs": { "unknown-tlv": Value::from_iter(neighbor.dcbx.iter().map(tlv)) },
        })
    };
    json!({ "lldp": { "interface": Value::from_iter(neighbors.iter().map(interface)) } })
        .to_string()
}
