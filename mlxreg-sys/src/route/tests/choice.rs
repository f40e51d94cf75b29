use std::fs;

use super::{Host, PCI, SYSFS};
use crate::RouteKind::{Fwctl, Gateway, Module, Tool};
use crate::route::open::{Opened, first_working, with_fallback};
use crate::route::pci::Function;
use crate::{Cause, Method, Route, RouteKind, Semaphore};

const LOCKDOWN: &str = "sys/kernel/security/lockdown";

fn kind(opened: Opened) -> Result<RouteKind, Cause> {
    opened.map(|route| route.kind())
}

fn no_route(why: &str) -> Cause {
    Cause::NoRoute(why.into())
}

/// A route that always gives one answer.
struct Fixed(RouteKind, Result<(), Cause>);

impl Route for Fixed {
    fn kind(&self) -> RouteKind {
        self.0
    }

    fn access(&mut self, _: Method, _: u16, _: &mut [u8]) -> Result<(), Cause> {
        self.1.clone()
    }
}

#[test]
fn the_tool_is_the_last_resort_and_its_absence_is_not_the_cause() {
    let host = Host::new();
    assert_eq!(kind(host.open(None)), Ok(Tool));
    fs::remove_file(host.path("bin/mstreg")).unwrap();
    let no_gateway = no_route("the function has no gateway in its configuration space");
    assert_eq!(kind(host.open(None)), Err(no_gateway));
    assert_eq!(
        kind(host.open(Some(Tool))),
        Err(no_route("neither mlxreg nor mstreg is in PATH"))
    );
}

#[test]
fn only_the_bracketed_word_is_lockdown_and_it_bars_the_tool_too() {
    let host = Host::new();
    host.write(LOCKDOWN, "[none] integrity confidentiality\n");
    assert_eq!(kind(host.open(None)), Ok(Tool));
    for modes in [
        "none [integrity] confidentiality\n",
        "none integrity [confidentiality]\n",
    ] {
        host.write(LOCKDOWN, modes);
        for only in [None, Some(Gateway), Some(Tool)] {
            assert_eq!(kind(host.open(only)), Err(Cause::Lockdown));
        }
    }
}

#[test]
fn configuration_space_that_ends_at_64_bytes_means_no_privilege() {
    let host = Host::new();
    host.write(&format!("{SYSFS}/config"), [0; 64]);
    assert_eq!(kind(host.open(None)), Err(Cause::NeedsRoot));
}

#[test]
fn virtual_functions_and_other_vendors_have_no_route() {
    let host = Host::new();
    host.link(&format!("{SYSFS}/physfn"), "../0000:3b:00.0");
    assert_eq!(
        kind(host.open(None)),
        Err(no_route("a virtual function has no gateway"))
    );
    host.write(&format!("{SYSFS}/vendor"), "0x8086\n");
    assert_eq!(
        kind(host.open(None)),
        Err(no_route("0000:3b:00.1 is no NVIDIA network device"))
    );
}

#[test]
fn fwctl_is_found_by_its_device_and_works_under_lockdown() {
    let host = Host::new();
    host.write(LOCKDOWN, "none [integrity] confidentiality\n");
    host.write("sys/bus/pci/devices/0000:3b:00.0/vendor", "0x15b3\n");
    host.link(
        "sys/class/fwctl/fwctl0/device",
        host.path("sys/bus/pci/devices/0000:3b:00.0"),
    );
    host.write("dev/fwctl/fwctl0", "");
    assert_eq!(kind(host.open(None)), Err(Cause::Lockdown));
    host.link("sys/class/fwctl/fwctl7/device", host.path(SYSFS));
    host.write("dev/fwctl/fwctl7", "");
    assert_eq!(kind(host.open(None)), Ok(Fwctl));
}

#[test]
fn a_module_that_does_not_know_our_calls_is_passed_over() {
    let host = Host::new();
    host.write(&format!("dev/{PCI}_mstconf"), "");
    let cause = kind(host.open(Some(Module))).unwrap_err();
    assert!(
        cause.is_denied() && cause.to_string().contains("_mstconf: "),
        "{cause}"
    );
    assert_eq!(kind(host.open(None)), Ok(Tool));
}

#[test]
fn a_semaphore_that_we_left_is_freed_whichever_route_is_wanted() {
    const SEMAPHORE: usize = 0x4c;
    let host = Host::new();
    let mut config = [0; 256];
    (config[0x34], config[0x40], config[SEMAPHORE]) = (0x40, 0x09, 77);
    host.write(&format!("{SYSFS}/config"), config);
    let lock = Function::find(host.0.path(), PCI).unwrap().lock().unwrap();
    lock.record_ticket(77).unwrap();
    lock.record_unfinished(true).unwrap();
    assert_eq!(kind(host.open(Some(Tool))), Ok(Tool));
    assert_eq!(
        fs::read(host.path(&format!("{SYSFS}/config"))).unwrap()[SEMAPHORE],
        0
    );
}

#[test]
fn a_fault_is_neither_hidden_by_a_bar_nor_retried_with_the_tool() {
    let held = Cause::SemaphoreHeld {
        semaphore: Semaphore::Gateway,
        pci: PCI.into(),
    };
    for (module, gateway, expected) in [
        (no_route("none"), held.clone(), held.clone()),
        (held.clone(), no_route("none"), held),
        (Cause::Busy, Cause::Lockdown, Cause::Busy),
        (
            no_route("none"),
            Cause::Timeout("the gateway"),
            Cause::Timeout("the gateway"),
        ),
    ] {
        let opened = first_working(&RouteKind::ALL, |kind| match kind {
            Fwctl => Err(no_route("none")),
            Module => Err(module.clone()),
            Gateway => Err(gateway.clone()),
            Tool => Ok(Box::new(Fixed(Tool, Ok(())))),
        });
        assert_eq!(kind(opened), Err(expected));
    }
}

#[test]
fn what_fwctl_refuses_goes_to_the_next_route() {
    let outcome = |first: Result<(), Cause>, next: Result<(), Cause>| {
        let open_next = move || next.clone().map(|()| Box::new(Fixed(Gateway, Ok(()))) as _);
        let mut route = with_fallback(Box::new(Fixed(Fwctl, first)), None, open_next);
        route
            .access(Method::Get, 0x402c, &mut [0; 4])
            .map(|()| route.kind())
    };
    let refused = Cause::RegisterNotSupported;
    let timeout = Cause::Timeout("the gateway");
    assert_eq!(outcome(Ok(()), Ok(())), Ok(Fwctl));
    assert_eq!(outcome(Err(refused.clone()), Ok(())), Ok(Gateway));
    assert_eq!(outcome(Err(Cause::BadParameter), Ok(())), Ok(Gateway));
    assert_eq!(outcome(Err(Cause::Busy), Ok(())), Err(Cause::Busy));
    assert_eq!(outcome(Err(refused), Err(timeout.clone())), Err(timeout));
    // No refusal over fwctl alone means that the card lacks the register, and no failure is a bar.
    for status in 1..=7 {
        let answer = Cause::from_command_status(status, 0);
        let cause = outcome(Err(answer), Err(Cause::Lockdown)).unwrap_err();
        assert_eq!(cause.is_denied(), (2..=5).contains(&status), "{cause}");
        assert!(!cause.is_unsupported() && !cause.is_ambiguous(), "{cause}");
    }
}

#[test]
fn a_named_fwctl_has_nothing_behind_it() {
    let refusing = Box::new(Fixed(Fwctl, Err(Cause::RegisterNotSupported)));
    let mut route = with_fallback(refusing, Some(Fwctl), || unreachable!());
    let cause = route.access(Method::Get, 0x402c, &mut [0; 4]).unwrap_err();
    assert!(cause.is_denied(), "{cause}");
}
