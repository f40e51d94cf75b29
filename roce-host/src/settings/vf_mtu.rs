//! The MTU of a VF or SF, which is its own and does not follow its port's.

use super::declare::declare;
use super::{Draft, Edit, Group, Need, Stage};
use crate::access::Io;
use crate::kernel::link::Link;
use crate::model::{Attempt, Failure};
use crate::{Detail, Kind, Record, Scope};

declare! {
    SETTINGS = [
        VF_MTU: Key<u32> = "vf_mtu", Kind::Int(1280, 9978),
            "The MTU of each VF and SF, which does not follow its port's. It needs `--vfs`, `vfs = true` or `-d VF`, and a netdev with no VLAN or bond on it.",
            in_network_config();
    ];
}

pub static GROUP: Group = Group {
    is_for_vfs: true,
    complete,
    stage: |_| Stage::Mtu,
    interrupts: |_, edit| edit.changes(VF_MTU),
    ..Group::new(Scope::Rdma, SETTINGS, read, write)
};

fn link<'a>(io: &Io<'a>) -> Attempt<Link<'a>> {
    let absent = || Failure::Unsupported("its netdev is not in this network namespace".into());
    Ok(Link {
        machine: io.machine,
        netdev: io.device.netdev.as_deref().ok_or_else(absent)?,
    })
}

fn read(io: &mut Io, need: &Need, record: &mut Record) {
    let mtu = link(io).and_then(|link| {
        // The kernel would lower a VLAN's MTU with it, which an undo would not bring back.
        if matches!(need, Need::For(_))
            && let Some(upper) = io.machine.stacked(link.netdev, "upper_")?.first()
        {
            record.bar(VF_MTU, format!("{upper} is stacked on it"));
        }
        link.mtu()
    });
    record.put(VF_MTU, mtu);
}

/// A VF that a container has taken must not hold up the others.
fn complete(draft: &mut Draft) -> Result<(), Detail> {
    if draft.current.device.netdev.is_none() {
        draft.required.remove(VF_MTU);
    }
    Ok(())
}

fn write(io: &mut Io, edit: &Edit) -> Attempt {
    (edit.changed_int(VF_MTU)).map_or(Ok(()), |mtu| link(io)?.set_mtu(mtu))
}
