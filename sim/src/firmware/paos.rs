//! PAOS, by which the driver takes a port down and up. No tool needs it, so its layout is here.

use mlxreg_sys::{Access, Field, Layout};

use super::card::{Reply, require};
use super::{Card, Fault, Quirk};

pub const LOCAL_PORT: Field = Field::new("local_port", 0, 23, 16, Access::Index);
pub const ADMIN_STATUS: Field = Field::new("admin_status", 0, 11, 8, Access::ReadWrite);
pub const OPER_STATUS: Field = Field::new("oper_status", 0, 3, 0, Access::ReadOnly);
/// 1 applies [`ADMIN_STATUS`].
pub const ASE: Field = Field::new("ase", 4, 31, 31, Access::Op);
pub const LAYOUT: Layout = Layout {
    name: "PAOS",
    id: 0x5006,
    len: 0x10,
    fields: &[LOCAL_PORT, ADMIN_STATUS, OPER_STATUS, ASE],
};
pub const UP: u32 = 1;
pub const DOWN: u32 = 2;

pub(super) fn get(card: &Card, port: usize, _: &[u8], reply: &mut [u8]) -> Reply {
    let link = &card.ports[port].link;
    ADMIN_STATUS.set(reply, if link.disabled { DOWN } else { UP });
    OPER_STATUS.set(reply, if link.is_up() { UP } else { DOWN });
    Ok(())
}

pub(super) fn set(card: &mut Card, port: usize, request: &[u8]) -> Reply {
    if ASE.get(request) == 0 {
        return Ok(());
    }
    let wanted = ADMIN_STATUS.get(request);
    require(matches!(wanted, UP | DOWN))?;
    let delays = card.faults_on(port).filter_map(|fault| match fault {
        Fault::LinkStaysDown => Some(u64::MAX),
        Fault::LinkDelayMs(ms) => Some(crate::now_ms().saturating_add(ms)),
        _ => None,
    });
    let training_ms = card.ports[port].link.training_ms;
    let trained = (training_ms > 0).then(|| crate::now_ms() + training_ms);
    let fault = delays.max();
    let is_kept_up = card.has(Quirk::LinkKeptUp) && fault.is_none();
    let ready_at_ms = fault.max(trained).unwrap_or(0);

    let port = &mut card.ports[port];
    match (wanted, port.link.disabled) {
        (DOWN, false) => {
            port.statistics.link_drops += 1;
            port.counters.link_down_events += u32::from(!is_kept_up);
            port.link.is_kept_up = is_kept_up;
        }
        (UP, true) if !is_kept_up => port.link.ready_at_ms = ready_at_ms,
        _ => {}
    }
    port.link.disabled = wanted == DOWN;
    Ok(())
}
