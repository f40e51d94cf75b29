//! Runs every reader of the library, for the sake of what it asks. What it makes of the answers
//! is dropped: a failure is an answer too.

use mlxreg_sys::Register;
use mlxreg_sys::reg::ppcc::{VALUE, command};
use mlxreg_sys::reg::{self, ppcnt, qtct};
use nix::sys::signal::SigSet;

use super::Options;
use crate::access::Io;
use crate::counters::Interval;
use crate::diagnosis::SwitchEvidence;
use crate::kernel::link::Link;
use crate::kernel::rdma::Census;
use crate::plan::NetworkConfig;
use crate::settings::{self, Need, ppcc};
use crate::topology::{function_called, management_ports};
use crate::{Device, Goal, Host, PRESETS, Profile, Selection, Topology, Value, Values};

/// PPCNT's groups of the whole port, and those with counters for each priority or class.
const PORT_GROUPS: [u32; 7] = [0x00, 0x01, 0x02, 0x03, 0x05, 0x12, 0x16];
const PRIORITY_GROUPS: [u32; 3] = [0x10, 0x11, 0x13];
/// More than any algorithm has, and a bound on a count that makes no sense.
const MOST_PARAMETERS: u32 = 256;

fn everything() -> Selection {
    Selection {
        vfs: true,
        ..Selection::all()
    }
}

/// `later` is the same host, for the second reading of the counters.
pub fn all(host: &Host, later: &Host, options: &Options) {
    let topology = host.topology().unwrap_or_default();
    let readings = std::thread::scope(|scope| {
        if let Some(wait) = options.lldp_wait {
            let netdevs: Vec<_> = topology.ports.iter().map(|port| &*port.name).collect();
            scope.spawn(move || {
                // The other thread holds signals back while it has a card's semaphore.
                _ = SigSet::all().thread_block();
                _ = host.hear_neighbors(&netdevs, wait, |_| ());
            });
        }
        let before = host.counters(&everything()).ok()?;
        std::thread::sleep(options.interval);
        Some((before, later.counters(&everything()).ok()?))
    });
    let moved = readings.and_then(|(before, after)| Interval::between(&before, &after).ok());
    commands(host, moved);
    state(host);
    planning(host, &topology);
    let mut session = host.session();
    for port in topology.functions() {
        registers(&mut session.io(port));
        let rdma = topology.rdma_of(port).map(|rdma| &rdma.name);
        for name in [&port.name, &port.pci]
            .into_iter()
            .chain(rdma)
            .chain(&port.bond)
        {
            _ = function_called(host.machine(), name);
        }
    }
}

fn commands(host: &Host, moved: Option<Interval>) {
    let all = &everything();
    _ = host.export(all);
    // A port that is named is examined even if it is a spare.
    let ports = host.topology().unwrap_or_default().ports.into_iter();
    _ = host.checkup(Goal::Saved, &Selection::of(ports.map(|port| port.name)));
    _ = host.glance(all);
    _ = host.inspect(all, true);
    if let Some(moved) = moved {
        _ = host.report(all, moved, &SwitchEvidence::default(), None);
    }
    _ = host.saved_values(all);
    _ = host.plan(Goal::Saved, &Selection::all());
    for profile in PRESETS.iter().flat_map(|(name, _)| Profile::preset(name)) {
        _ = host.plan(&profile, all);
    }
}

fn state(host: &Host) {
    let (store, machine) = (host.store(), host.machine());
    _ = machine.list(host.state_directory());
    _ = store.booted_or_new(&machine.boot_id().unwrap_or_default());
    for name in host.baselines().unwrap_or_default() {
        _ = host.baseline(&name);
    }
    _ = host.history();
    _ = host.unfinished();
    _ = host.preview_rollback(None);
    for change in host.incomplete().unwrap_or_default() {
        _ = host.preview_rollback(Some(change.id));
    }
}

/// What only some profiles lead to. A plan that is refused early would never come to it.
fn planning(host: &Host, topology: &Topology) {
    let (machine, mut session) = (host.machine(), host.session());
    let unset = |key: &str| (key.to_owned(), Value::Unset);
    for device in [&Device::host()]
        .into_iter()
        .chain(topology.functions())
        .chain(&topology.rdma)
    {
        let mut io = session.io(device);
        let held = io.read(&Need::Described, |_| true).settings;
        let keys = settings::all().map(|setting| setting.key);
        let others: Values = keys
            .chain(held.keys().map(|key| &**key))
            .map(unset)
            .collect();
        for wanted in [held, others] {
            io.read(&Need::For(&wanted), |_| true);
        }
    }
    _ = management_ports(machine, topology, host.caller());
    _ = machine.has_net_admin();
    _ = machine.uptime_ms();
    NetworkConfig::read(machine);
    for port in topology.functions() {
        for netdev in [&port.name].into_iter().chain(&port.bond) {
            let link = Link { machine, netdev };
            _ = (
                link.readiness(),
                link.mtu(),
                link.speed(),
                link.drops_seen(),
                link.was_up(),
            );
            _ = machine.text(&format!("/sys/class/net/{netdev}/address"));
        }
    }
    let census = Census::take(machine);
    for rdma in &topology.rdma {
        census.live(&rdma.name, rdma.rdma_port.unwrap_or(1));
    }
}

/// What `reg --get` can ask for, with the indexes that are in use.
fn registers(io: &mut Io) {
    io.fetch(reg::ALL.iter().map(|layout| Register::new(layout)));
    let counters = |group| Register::new(&ppcnt::LAYOUT).with(ppcnt::GRP, group);
    io.fetch(PORT_GROUPS.map(counters));
    for priority in 0..8 {
        io.fetch([Register::new(&qtct::LAYOUT).with(qtct::SWITCH_PRIO, priority)]);
        io.fetch(PRIORITY_GROUPS.map(|group| counters(group).with(ppcnt::PRIO_TC, priority)));
    }
    // A card without any slot is asked about the usual two, for the sake of its refusal.
    let usual = |_| vec![(0, 0), (ppcc::DCQCN_SLOT, 0)];
    for (slot, _) in ppcc::slots(io).unwrap_or_else(usual) {
        let whole = [
            command::ALGORITHM_INFO,
            command::ENABLE_STATE,
            command::GET_PARAMETERS,
            command::GET_COUNTERS,
        ];
        io.fetch(whole.map(|command| ppcc::request(command, slot, 0)));
        for (count, each) in [
            (command::PARAMETER_COUNT, command::GET_PARAMETER),
            (command::PARAMETER_COUNT, command::PARAMETER_INFO),
            (command::COUNTER_COUNT, command::COUNTER_INFO),
        ] {
            let count = io.get(ppcc::request(count, slot, 0));
            let count = count.map_or(0, |reply| reply.get(VALUE).min(MOST_PARAMETERS));
            io.fetch((0..count).map(|index| ppcc::request(each, slot, index)));
        }
    }
}
