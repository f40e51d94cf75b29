//! Decodes the simulator's own state into keys, with none of the product's readers.

use roce_sim::firmware::{Settings, congestion};
use roce_sim::{DriverSettings, HostSettings};

use crate::keys::{HOST, Keys, key};

pub struct Port {
    pub name: String,
    pub pci: String,
    /// The address of its card's first port.
    pub card: String,
    pub model: roce_sim::Model,
    pub bond: Option<String>,
    /// The second member of a hardware bond has none.
    pub rdma: Option<String>,
    /// The RDMA device of its VF.
    pub vf: Option<String>,
}

impl Port {
    /// Whether that is its name, or one of its RDMA devices'.
    pub fn has(&self, device: &str) -> bool {
        let rdma = self.rdma.iter().chain(&self.vf);
        rdma.chain([&self.name]).any(|own| own == device)
    }
}

#[derive(Clone, Copy)]
pub struct Variable {
    pub key: &'static str,
    pub file: &'static str,
    pub variable: &'static str,
}

#[rustfmt::skip]
pub const VARIABLES: &[Variable] = &[
    Variable { key: "nccl.tos", file: "etc/nccl.conf", variable: "NCCL_IB_TC" },
    Variable { key: "nccl.gid_index", file: "etc/nccl.conf", variable: "NCCL_IB_GID_INDEX" },
    Variable { key: "nccl.foreign", file: "etc/nccl.conf", variable: "NCCL_IB_TIMEOUT" },
    Variable { key: "ucx.tos", file: "etc/ucx/ucx.conf", variable: "UCX_IB_TRAFFIC_CLASS" },
    Variable { key: "ucx.foreign", file: "etc/ucx/ucx.conf", variable: "UCX_IB_SL" },
];

/// The first of ROCE_ACCL's options, in the register's order.
const ACCL: [&str; 6] = [
    "adaptive_retransmission",
    "tx_window",
    "slow_restart",
    "slow_restart_idle",
    "no_min_ack_timeout",
    "adaptive_routing",
];

pub fn ports(sim: &roce_sim::Host) -> Vec<Port> {
    let port = |pci: String| {
        let only = |folder: &str| {
            let path = format!("/sys/bus/pci/devices/{pci}/{folder}");
            sim.list(path.as_ref()).ok()?.pop()
        };
        let name = only("net").unwrap();
        let master = sim.read_link(format!("/sys/class/net/{name}/master").as_ref());
        Port {
            bond: master
                .ok()
                .map(|path| path.file_name().unwrap().display().to_string()),
            model: sim.with_card(&pci, |card, _| card.model).unwrap(),
            rdma: only("infiniband"),
            vf: only("virtfn0/infiniband"),
            card: format!("{}0", &pci[..pci.len() - 1]),
            name,
            pci,
        }
    };
    sim.state()
        .unwrap()
        .settings
        .drivers
        .into_keys()
        .map(port)
        .collect()
}

pub fn decode(sim: &roce_sim::Host, ports: &[Port]) -> Keys {
    let state = sim.state().unwrap().settings;
    let mut keys = Keys::new();
    let mut add = |device: &str, values: Vec<(String, String)>| {
        keys.extend(
            values
                .into_iter()
                .map(|(name, value)| ((device.into(), name), value)),
        );
    };
    add(HOST, host(sim, &state));
    for port in ports {
        let card = &state.cards[&port.card];
        let settings = &card.ports[usize::from(port.pci != port.card)];
        add(&port.name, firmware(settings, port.model.cell_bytes()));
        add(&port.name, driver(&state.drivers[&port.pci]));
        add(
            &port.name,
            owned([
                ("cc.slot.0", on(settings.slots.rtt)),
                ("cc.counters.0", on(settings.slots.rtt_counters)),
                ("cc.slot.15", on(settings.slots.dcqcn)),
            ]),
        );
    }
    for (rdma, marking) in &state.rdma {
        add(
            rdma,
            owned([
                ("tos", marking.tos.to_string()),
                ("roce_version", (2 - u8::from(marking.roce_v1)).to_string()),
                (
                    "traffic_class",
                    marking
                        .class
                        .map_or("unset".into(), |class| class.to_string()),
                ),
                (
                    "traffic_class_rules",
                    list(marking.rules.iter().map(|rule| format!("{rule:?}"))),
                ),
            ]),
        );
    }
    keys.extend(
        state
            .mtus
            .iter()
            .map(|(netdev, mtu)| (key(netdev, "mtu"), mtu.to_string())),
    );
    keys
}

fn host(sim: &roce_sim::Host, state: &HostSettings) -> Vec<(String, String)> {
    let mut values = owned([
        ("tcp_ecn", state.tcp_ecn.to_string()),
        ("lldpad", on(state.lldpad_running)),
    ]);
    for Variable {
        key,
        file,
        variable,
    } in VARIABLES
    {
        let text = std::fs::read_to_string(sim.files().join(file)).unwrap_or_default();
        let lines = text
            .lines()
            .filter_map(|line| line.strip_prefix(variable)?.strip_prefix('='));
        let value = Some(list(lines)).filter(|value| value != "none");
        values.push((key.to_string(), value.unwrap_or("unset".into())));
    }
    values
}

fn firmware(port: &Settings, cell: u32) -> Vec<(String, String)> {
    let flow = port.flow;
    let pause =
        [["off", "tx"], ["rx", "both"]][usize::from(flow.pause_rx)][usize::from(flow.pause_tx)];
    let rates = port
        .classes
        .map(|class| class.rate * [0, 0, 0, 100, 1000][class.unit as usize]);
    let buffers = port.buffers.unwrap_or_default();
    let thresholds = buffers
        .buffers
        .map(|buffer| u32::from(buffer.lossless) * (buffer.xoff << 16 | buffer.xon));
    let owner = port.buffers.map_or("firmware", |_| "software");
    let unnamed = (
        port.default_priority,
        flow.pause_autoneg,
        flow.cable_length,
        port.rtt_parameters,
        &port.accl[ACCL.len()..],
    );
    let mut values = owned([
        ("trust", ["pcp", "dscp"][port.trust as usize - 1].into()),
        ("pfc", priorities(flow.pfc_tx)),
        ("pfc_rx", priorities(flow.pfc_rx)),
        ("pause", pause.into()),
        ("pfc_stall_ms", flow.stall_critical_ms.to_string()),
        ("pfc_stall_warning_ms", flow.stall_minor_ms.to_string()),
        ("card_mtu", (port.mtu - 22).to_string()),
        ("ets.classes", list(port.priority_class)),
        (
            "ets.scheduling",
            format!(
                "{:?}",
                port.classes.map(|class| (class.group, class.weight))
            ),
        ),
        ("rate_limit_mbps", list(rates)),
        ("buffer.owner", owner.into()),
        (
            "buffer.sizes",
            list(buffers.buffers.map(|buffer| buffer.size * cell)),
        ),
        ("buffer.map", list(buffers.priority_buffer)),
        ("buffer.thresholds", list(thresholds)),
        ("buffer.shared", format!("{:?}", buffers.shared)),
        ("dcbx_version", port.dcbx.version.to_string()),
        ("dcbx_willing", u8::from(port.dcbx.willing).to_string()),
        ("ecn.rp", priorities(port.congestion.reaction)),
        ("ecn.np", priorities(port.congestion.notification)),
        ("the rest", format!("{unnamed:?}")),
    ]);
    let map = port.dscp_priority.iter().enumerate();
    values.extend(map.map(|(dscp, priority)| (format!("dscp_map.{dscp}"), priority.to_string())));
    let options = ACCL.iter().zip(port.accl);
    values.extend(options.map(|(name, value)| (format!("accl.{name}"), on(value == 1))));
    let parameters = congestion::PARAMETERS
        .iter()
        .zip(port.congestion.parameters);
    values.extend(parameters.map(|(parameter, value)| {
        (
            parameter.field.name.replace("np_cnp_dscp", "cnp.dscp"),
            value.to_string(),
        )
    }));
    values
}

fn driver(port: &DriverSettings) -> Vec<(String, String)> {
    // Neighbours of one priority make a run: `0-7:0 26:3`.
    let apps = Vec::from_iter(&port.apps);
    let runs = apps
        .chunk_by(|a, b| a.0 + 1 == *b.0 && a.1 == b.1)
        .map(|run| match run {
            [(first, priority), .., (last, _)] => format!("{first}-{last}:{priority}"),
            _ => format!("{}:{}", run[0].0, run[0].1),
        });
    owned([
        (
            "dcbx",
            ["firmware", "host"][usize::from(port.dcbx & 1)].into(),
        ),
        ("cable_length", port.cable_length.to_string()),
        ("driver_dscp_table", list(runs).replace(',', " ")),
    ])
}

fn owned<const N: usize>(values: [(&str, String); N]) -> Vec<(String, String)> {
    values.map(|(name, value)| (name.into(), value)).into()
}

fn on(is_on: bool) -> String {
    if is_on { "on" } else { "off" }.into()
}

fn priorities(mask: u8) -> String {
    list((0..8).filter(|bit| mask >> bit & 1 == 1))
}

fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() {
        "none".into()
    } else {
        items.join(",")
    }
}
