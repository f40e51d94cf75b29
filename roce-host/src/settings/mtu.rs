//! The MTU. A bond's members take theirs from the bond.

use mlxreg_sys::Register;
use mlxreg_sys::reg::pmtu;

use super::declare::declare;
use super::{Draft, Edit, Entries, Group, Need, Role, Stage, buffer_writes, buffers, flow};
use crate::access::{Area, Io};
use crate::kernel::link::Link;
use crate::model::{Attempt, Failure};
use crate::{Detail, Device, Kind, Note, NoteKind, Record, Scope, Value};

/// What PMTU counts beyond the netdev's MTU.
pub const FRAMING: u32 = 22;
const IPV6_MINIMUM: u32 = 1280;
const LOSES_IPV6: &str = "crossing 1280 removes its IPv6 addresses, which could not be undone";

declare! {
    SETTINGS = [
        MTU: Key<u32> = "mtu", Kind::Int(IPV6_MINIMUM, 9978),
            "The port's MTU, set through its bond if it has one. 4200 is enough for the largest RoCE MTU. A change interrupts the interface.",
            in_network_config();
        MTU_ABOVE: Family<u32> = "mtu_above", Kind::Int(0, u32::MAX),
            "The MTU of each VLAN or bridge above the port, which the kernel lowers with the port's.",
            family(Entries::Named("NETDEV")), role(Role::Restored), transient(), following(MTU);
        PORT_MTU: Key<u32> = "port_mtu", Kind::Int(0, u32::MAX),
            "The MTU that firmware has for a port with twins, each of whose drivers writes its own.",
            serving(MTU, "the card has another MTU");
    ];
}

pub static GROUP: Group = Group {
    inputs: &[flow::PFC, buffers::BUFFER_OWNER],
    disturbs: &[MTU_ABOVE, PORT_MTU, buffers::BUFFER_THRESHOLDS],
    complete,
    is_outdated: |edit| {
        edit.wanted.contains_key(MTU)
            && edit
                .old
                .get(PORT_MTU)
                .is_some_and(|card| card != edit.after(MTU))
    },
    derive: |edit| [(PORT_MTU.into(), edit.after(MTU).clone())].into(),
    check,
    stage: |_| Stage::Mtu,
    interrupts: |port, edit| {
        let mut bond = port.device.bond.iter();
        edit.changes(MTU) || bond.any(|bond| edit.changes(&format!("{MTU_ABOVE}.{bond}")))
    },
    follow_up: buffer_writes::remind_driver,
    ..Group::new(Scope::Port, SETTINGS, read, write)
};

/// The largest RoCE payload that fits a port's MTU, as rdma_cm works it out.
pub fn roce_mtu(mtu: u32) -> u32 {
    [4096, 2048, 1024, 512, 256]
        .into_iter()
        .find(|payload| payload + 96 <= mtu)
        .unwrap_or(0)
}

fn crosses_ipv6_minimum(old: Option<&Value>, new: &Value) -> bool {
    let lowest = old.and_then(Value::int).min(new.int());
    old != Some(new) && lowest.is_some_and(|mtu| mtu < IPV6_MINIMUM)
}

fn complete(draft: &mut Draft) -> Result<(), Detail> {
    // A member's MTU is written through its bond, which an undo must leave alone if its change did.
    if let Some((undo, bond)) = draft.undoing.zip(draft.current.device.bond.as_ref()) {
        let key = format!("{MTU_ABOVE}.{bond}");
        if draft.changes(MTU) && undo.before.contains_key(&key) {
            draft.pin(&key);
        }
    }
    let risky = |(key, mtu): (&String, &Value)| {
        let netdev = keys::MTU_ABOVE.entry_of(key)?;
        (draft.will_write && crosses_ipv6_minimum(draft.old(key), mtu))
            .then(|| (key.clone(), format!("{netdev}: {LOSES_IPV6}")))
    };
    let skipped: Vec<_> = draft.wanted.iter().filter_map(risky).collect();
    let (device, new) = (&draft.current.device, draft.after(MTU));
    let lowered = draft.current.settings.iter().filter_map(|(key, mtu)| {
        let netdev = keys::MTU_ABOVE
            .entry_of(key)
            .filter(|&netdev| Some(netdev) != device.bond.as_deref())?;
        (draft.changes(MTU) && mtu > new && !draft.wanted.contains_key(key)).then(|| {
            let warning = format!("the kernel may lower the MTU of {netdev} with the port's");
            Note::about(NoteKind::Advice, &device.name, None, warning)
        })
    });
    let notes: Vec<_> = lowered.collect();
    draft.notes.extend(notes);
    (skipped.iter()).try_for_each(|(key, why)| draft.skip(key, NoteKind::Skipped, why))
}

fn check(edit: &Edit) -> Result<(), Detail> {
    if crosses_ipv6_minimum(edit.old.get(MTU), edit.after(MTU)) {
        return Err(Detail::about(MTU, LOSES_IPV6));
    }
    Ok(())
}

fn read(io: &mut Io, _: &Need, record: &mut Record) {
    let machine = io.machine;
    let mtu = io.link().mtu().and_then(|mtu| {
        for netdev in machine.above(&io.device.name)? {
            record.set(
                format!("{MTU_ABOVE}.{netdev}"),
                Link {
                    machine,
                    netdev: &netdev,
                }
                .mtu()?,
            );
        }
        Ok(mtu)
    });
    if let Err(failure) = &mtu {
        record.fail(MTU_ABOVE, failure);
    }
    record.put(MTU, mtu);
    if io.device.is_twin() || !io.device.twins.is_empty() {
        record.put(PORT_MTU, card_mtu(io));
    }
}

fn write(io: &mut Io, edit: &Edit) -> Attempt {
    let machine = io.machine;
    let set = |netdev: &str, mtu: Option<u32>| {
        let link = Link { machine, netdev };
        match mtu {
            Some(mtu) if link.mtu()? != mtu => link.set_mtu(mtu),
            _ => Ok(()),
        }
    };
    let earlier = |netdev: &str| {
        edit.wanted
            .get(&format!("{MTU_ABOVE}.{netdev}"))
            .and_then(Value::int)
    };
    let (wanted, mut session) = (edit.after(MTU).int(), io.session());
    let mut in_step = ports_reached(io)?;
    in_step.retain(|port| {
        let mut io = session.io(port);
        card_mtu(&mut io).is_ok_and(|card| io.link().mtu().is_ok_and(|own| own == card))
    });
    io.forget(Area::Port);
    session.forget_all();
    if let Some(bond) = &io.device.bond {
        set(bond, earlier(bond).or(wanted))?;
    }
    set(&io.device.name, wanted)?;
    // A netdev reports the MTU that was asked for, whatever the card made of it. Taking it back
    // to the card's lets an undo see that something is left.
    let mut outcome = Ok(());
    for port in &in_step {
        let mut io = session.io(port);
        let card = card_mtu(&mut io)?;
        if card != io.link().mtu()? {
            set(&port.name, Some(card))?;
            outcome = Err(Failure::fault(format!("the card kept MTU {card}")));
        }
    }
    outcome?;
    if let Some(mtu) = edit.wanted.get(PORT_MTU).and_then(Value::int)
        && card_mtu(io)? != mtu
    {
        io.set(Register::new(&pmtu::LAYOUT).with(pmtu::ADMIN_MTU, mtu + FRAMING))?;
    }
    machine
        .above(&io.device.name)?
        .iter()
        .try_for_each(|netdev| set(netdev, earlier(netdev)))
}

/// The port, and those that take their MTU from the same bond.
fn ports_reached(io: &Io) -> Attempt<Vec<Device>> {
    let mut ports = vec![io.device.clone()];
    let Some(bond) = &io.device.bond else {
        return Ok(ports);
    };
    for name in io.machine.stacked(bond, "lower_")? {
        let target = |link: &str| {
            let path = io
                .machine
                .read_link(format!("/sys/class/net/{name}/{link}").as_ref());
            Some(path.ok()?.file_name()?.to_str()?.to_owned())
        };
        let is_port = target("device/driver").is_some_and(|driver| driver == "mlx5_core")
            && target("device/physfn").is_none();
        if let Some(pci) = target("device").filter(|_| is_port && name != io.device.name) {
            ports.push(Device {
                name,
                pci,
                ..Device::default()
            });
        }
    }
    Ok(ports)
}

fn card_mtu(io: &mut Io) -> Attempt<u32> {
    Ok(io
        .get(Register::new(&pmtu::LAYOUT))?
        .get(pmtu::ADMIN_MTU)
        .saturating_sub(FRAMING))
}
