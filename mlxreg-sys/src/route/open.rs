//! Choosing a route.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use super::fwctl::Fwctl;
use super::mailbox::{self, Mailbox};
use super::module::{self, Module};
use super::pci::Function;
use super::spaces::Spaces;
use super::tool::Tool;
use crate::{Cause, Method, Route, RouteKind, Semaphore, gateway};

pub(super) type Opened = Result<Box<dyn Route>, Cause>;

/// Opens the best route to a PCI function such as `0000:3b:00.0`, or `only` the one named.
///
/// The order is that of [`RouteKind::ALL`]. Unless a route was named, a request that firmware
/// refuses over fwctl is tried on the next route too.
pub fn open(pci: &str, only: Option<RouteKind>) -> Result<Box<dyn Route>, Cause> {
    let function = Function::find(Path::new("/"), pci)?;
    Routes {
        function,
        search_path: env::var_os("PATH").unwrap_or_default(),
    }
    .open(only)
}

/// The PCI address behind a node such as `/dev/mst/mt4129_pciconf0` or `/dev/0000:3b:00.0_mstconf`.
pub fn pci_of_node(node: &Path) -> Result<String, Cause> {
    let node = node
        .canonicalize()
        .map_err(|error| Cause::io(format!("{node:?}"), error))?;
    Ok(module::address_of(&node)?.to_string())
}

/// Frees a function's hardware semaphores, whoever holds them, and returns those that were held.
///
/// This is for an operator who knows that the holder is dead: it corrupts a live tool's command.
pub fn clear_semaphores(pci: &str) -> Result<Vec<Semaphore>, Cause> {
    let function = Function::find(Path::new("/"), pci)?;
    match function
        .config()
        .and_then(|config| gateway::clear_semaphores(config, function.lock()?))
    {
        Err(cause) if cause.is_denied() => {
            // A module reaches the mailbox's semaphore, though not the gateway's own.
            let mut module = Module::open(&function).map_err(|_| cause.clone())?;
            let _turn = module.lock().turn()?;
            match mailbox::clear_semaphore(&mut module) {
                Err(Cause::SemaphoreHeld { .. }) => Err(cause),
                cleared => cleared.map(Vec::from_iter),
            }
        }
        cleared => cleared,
    }
}

pub(super) struct Routes {
    pub function: Function,
    pub search_path: OsString,
}

impl Routes {
    pub fn open(self, only: Option<RouteKind>) -> Opened {
        self.free_what_we_left();
        let route = match only {
            Some(kind) => self.open_one(kind),
            None => first_working(&RouteKind::ALL, |kind| self.open_one(kind)),
        }?;
        Ok(with_fallback(route, only, move || {
            let [_, others @ ..] = RouteKind::ALL;
            first_working(&others, |kind| self.open_one(kind))
        }))
    }

    /// Opening the mailbox frees what a dead process of ours left held. That would block other
    /// tools, so it is done whichever route is wanted now. A failure shows again where it matters.
    fn free_what_we_left(&self) {
        if self.function.lock().and_then(|lock| lock.is_unfinished()) == Ok(true) {
            let _ = first_working(&[RouteKind::Gateway, RouteKind::Module], |kind| {
                self.open_one(kind)
            });
        }
    }

    fn open_one(&self, kind: RouteKind) -> Opened {
        let function = &self.function;
        Ok(match kind {
            RouteKind::Fwctl => Box::new(Fwctl::open(function)?),
            RouteKind::Module => Box::new(Mailbox::open(Module::open(function)?)?),
            RouteKind::Gateway => gateway::open(function.config()?, function.lock()?)?,
            RouteKind::Tool => Box::new(Tool::open(function, &self.search_path)?),
        })
    }
}

/// The first route that opens, or else the cause that tells the most.
pub(super) fn first_working(
    kinds: &[RouteKind],
    mut open: impl FnMut(RouteKind) -> Opened,
) -> Opened {
    let mut fault = None;
    let mut bar = Cause::NoRoute("none was tried".into());
    for &kind in kinds {
        // The tool works the same gateway. It can do better only on a card that we do not know.
        if kind == RouteKind::Tool && (fault.is_some() || !matches!(bar, Cause::NoRoute(_))) {
            break;
        }
        match open(kind) {
            Ok(route) => return Ok(route),
            Err(held @ Cause::SemaphoreHeld { .. }) => return Err(held),
            Err(cause) if !cause.is_denied() => fault = Some(cause),
            Err(Cause::NoRoute(_)) if kind == RouteKind::Tool => {}
            Err(cause) => bar = cause,
        }
    }
    Err(fault.unwrap_or(bar))
}

/// Puts the route that `open_next` opens behind fwctl, unless `only` one was named. Firmware gives
/// an fwctl context fewer rights than the mailbox, so a refusal there says nothing of what the card
/// has: the next route is asked, and without one the cause is [`Cause::Withheld`].
///
/// [`open`] does this itself. It is public so that it can run on a model as well.
pub fn with_fallback(
    first: Box<dyn Route>,
    only: Option<RouteKind>,
    mut open_next: impl FnMut() -> Result<Box<dyn Route>, Cause> + Send + 'static,
) -> Box<dyn Route> {
    if first.kind() != RouteKind::Fwctl {
        return first;
    }
    Box::new(Fallback {
        last_used: first.kind(),
        first,
        next: None,
        open_next: move || match only {
            Some(kind) => Err(Cause::NoRoute(format!("only {kind} was asked for"))),
            None => open_next(),
        },
    })
}

struct Fallback<F> {
    first: Box<dyn Route>,
    next: Option<Box<dyn Route>>,
    open_next: F,
    last_used: RouteKind,
}

impl<F: FnMut() -> Opened + Send> Route for Fallback<F> {
    fn kind(&self) -> RouteKind {
        self.last_used
    }

    fn access(&mut self, method: Method, id: u16, data: &mut [u8]) -> Result<(), Cause> {
        let refusal = match self.first.access(method, id, data) {
            Err(cause) if is_refusal(&cause) => cause,
            outcome => {
                self.last_used = self.first.kind();
                return outcome;
            }
        };
        let next = match &mut self.next {
            Some(next) => next,
            None => match (self.open_next)() {
                Ok(next) => self.next.insert(next),
                Err(bar) if bar.is_denied() => {
                    return Err(Cause::Withheld(format!("over fwctl, {refusal}, and {bar}")));
                }
                Err(fault) => return Err(fault),
            },
        };
        next.access(method, id, data)?;
        self.last_used = next.kind();
        Ok(())
    }
}

fn is_refusal(cause: &Cause) -> bool {
    cause.is_unsupported() || cause.is_denied() || cause.is_ambiguous()
}
