//! The routes to a card's registers, past the driver.

use mlxreg_sys::{Cause, Method, Route, RouteKind};

use crate::Host;
use crate::firmware::{Card, Quirk, Status};

impl Host {
    /// The best route to the firmware of the physical function at `pci`.
    pub fn registers(&self, pci: &str) -> Result<Box<dyn Route>, Cause> {
        self.registers_by(pci, None)
    }

    /// That route, or `only` the one named. The gateway stands for every route but fwctl, which is
    /// there only under [`Quirk::NarrowFwctl`].
    pub fn registers_by(
        &self,
        pci: &str,
        only: Option<RouteKind>,
    ) -> Result<Box<dyn Route>, Cause> {
        let found = self.call(|world, _| {
            Ok(match world.pci_function(pci)? {
                _ if !world.is_root() => Err(Cause::NeedsRoot),
                at if !world.is_physical(at) => Err(Cause::NoRoute("a VF has no gateway".into())),
                at => Ok((
                    world.card(at).has(Quirk::NarrowFwctl),
                    world.system.layout.lockdown,
                )),
            })
        });
        let (has_fwctl, is_locked_down) = found.map_err(|error| Cause::io(pci, error))??;
        let (host, pci) = (self.clone(), pci.to_owned());
        let open = move |kind| -> Result<Box<dyn Route>, Cause> {
            if is_locked_down && kind != RouteKind::Fwctl {
                return Err(Cause::Lockdown);
            }
            let (host, pci) = (host.clone(), pci.clone());
            Ok(Box::new(Registers { host, pci, kind }))
        };
        let first = match only {
            None | Some(RouteKind::Fwctl) if has_fwctl => open(RouteKind::Fwctl),
            _ => open(RouteKind::Gateway),
        }?;
        Ok(mlxreg_sys::with_fallback(first, only, move || {
            open(RouteKind::Gateway)
        }))
    }
}

struct Registers {
    host: Host,
    pci: String,
    kind: RouteKind,
}

impl Route for Registers {
    fn kind(&self) -> RouteKind {
        self.kind
    }

    fn access(&mut self, method: Method, id: u16, data: &mut [u8]) -> Result<(), Cause> {
        let send = match self.kind {
            RouteKind::Fwctl => over_fwctl,
            _ => through_the_mailbox,
        };
        let sent = self.host.call(|world, _| {
            let at = world.pci_function(&self.pci)?;
            Ok(world.firmware(at, |card, port| send(card, port, method, id, data)))
        });
        sent.map_err(|error| Cause::io(&self.pci, error))?
    }
}

type Answer = Result<(), Cause>;

fn over_fwctl(card: &mut Card, port: usize, method: Method, id: u16, data: &mut [u8]) -> Answer {
    card.admit_over_fwctl(id)
        .and_then(|()| card.access_register(port, method, id, data))
        .map_err(|status| Cause::from_command_status(status.command(), 0))
}

fn through_the_mailbox(
    card: &mut Card,
    port: usize,
    method: Method,
    id: u16,
    data: &mut [u8],
) -> Answer {
    let answer = match card.takes_length(id, data.len()) {
        true => card.access_register(port, method, id, data),
        false => Err(Status::BadParameter),
    };
    answer.map_err(|status| match card.failed_command() {
        Some(failed) => Cause::from_mailbox_status(failed, 0),
        None => Cause::from_tlv_status(status.tlv()),
    })
}
