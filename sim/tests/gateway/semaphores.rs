//! Crashes, failures and rivals.

use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc;
use std::time::Duration;
use std::{fs, io, thread};

use mlxreg_sys::reg::{qpts, qtct};
use mlxreg_sys::{Cause, Register, Semaphore, gateway};
use roce_sim::firmware::Model;

use crate::bench::{Bench, PCI};
use crate::{COMMAND_CONTROL, trust};

/// What mstreg would use as a key: its process id.
const RIVAL: u32 = 4242;

fn job(bench: &Bench) -> Result<u32, Cause> {
    let mut device = bench.open()?;
    let written = device.set(trust().with(qpts::TRUST_STATE, qpts::TRUST_DSCP));
    written.map_err(|error| error.cause)?;
    let replies: Result<Vec<_>, _> = device.get_all(vec![trust(); 2]).into_iter().collect();
    Ok(replies.map_err(|error| error.cause)?[1].get(qpts::TRUST_STATE))
}

/// A fresh bench for each access that the job makes.
fn every_point() -> impl Iterator<Item = (usize, Bench)> {
    let bench = Bench::new(Model::Cx7);
    (0..bench.count(|| job(&bench).unwrap())).map(|point| (point, Bench::new(Model::Cx7)))
}

/// Unwinding stands for SIGKILL: it drops the file lock, and runs no code that frees a semaphore.
fn crash_at(point: usize, bench: &Bench) {
    bench.hook(move |step| (step.number == point).then(|| panic::resume_unwind(Box::new(()))));
    assert!(panic::catch_unwind(AssertUnwindSafe(|| job(bench))).is_err());
}

fn held(semaphore: Semaphore) -> Result<u32, Cause> {
    Err(Cause::SemaphoreHeld {
        semaphore,
        pci: PCI.into(),
    })
}

#[test]
fn a_crash_at_any_access_is_cleaned_up_by_the_next_open() {
    let mut left_held = Vec::new();
    for (point, bench) in every_point() {
        crash_at(point, &bench);
        left_held.push(bench.semaphores().map(|holder| holder != 0));
        assert!(bench.semaphores() == [0, 0] || bench.lock().is_unfinished() == Ok(true));
        let mut device = bench
            .open()
            .unwrap_or_else(|cause| panic!("access {point}: {cause}"));
        assert_eq!(bench.semaphores(), [0, 0], "access {point}");
        assert_eq!(bench.lock().is_unfinished(), Ok(false));
        device.get(trust()).unwrap();
    }
    assert!(left_held.contains(&[true, false]) && left_held.contains(&[true, true]));
}

#[test]
fn after_a_crash_at_any_access_a_rivals_semaphores_are_left_alone() {
    for (point, mut bench) in every_point() {
        crash_at(point, &bench);
        bench.wait = Duration::ZERO;
        let ticket = bench.state().gateway.read(0x08);
        bench.state().gateway.semaphore = ticket;
        bench.state().gateway.mailbox_semaphore = RIVAL;
        assert_eq!(job(&bench), held(Semaphore::Gateway), "access {point}");
        assert_eq!(bench.semaphores(), [ticket, RIVAL]);

        bench.state().gateway.semaphore = 0;
        assert_eq!(job(&bench), held(Semaphore::Mailbox), "access {point}");
        assert_eq!(bench.semaphores(), [0, RIVAL]);
    }
}

#[test]
fn a_failure_of_any_access_leaves_both_semaphores_free() {
    for (point, bench) in every_point() {
        let failure = Cause::from(io::Error::other("injected"));
        let injected = failure.clone();
        bench.hook(move |step| (step.number == point).then(|| Err(injected.clone())));
        let outcome = job(&bench);
        assert!(
            [Ok(qpts::TRUST_DSCP), Err(failure)].contains(&outcome),
            "{point}: {outcome:?}"
        );
        assert_eq!(bench.semaphores(), [0, 0], "access {point}");
    }
}

#[test]
fn a_rival_that_takes_the_gateway_at_any_access_is_waited_for() {
    for (point, bench) in every_point() {
        let mut holds_until = None;
        bench.hook(move |step| {
            match holds_until {
                None if step.number >= point && step.gateway.semaphore == 0 => {
                    step.gateway.semaphore = RIVAL;
                    holds_until = Some(step.number + 4);
                }
                Some(end) if step.number <= end => {
                    assert_eq!((step.gateway.semaphore, step.fetching), (RIVAL, None));
                    if step.number == end {
                        step.gateway.semaphore = 0;
                    }
                }
                _ => {}
            }
            None
        });
        assert_eq!(job(&bench), Ok(qpts::TRUST_DSCP), "access {point}");
    }
}

#[test]
fn a_rival_in_the_mailbox_gets_the_gateway_to_finish() {
    let bench = Bench::new(Model::Cx7);
    bench.state().gateway.mailbox_semaphore = RIVAL;
    let mut refused = false;
    bench.hook(move |step| {
        refused |= step.fetching == Some((0xa, 0));
        if refused && step.gateway.semaphore == 0 && step.gateway.mailbox_semaphore == RIVAL {
            step.gateway.mailbox_semaphore = 0;
        }
        None
    });
    assert_eq!(job(&bench), Ok(qpts::TRUST_DSCP));
}

#[test]
fn slow_firmware_is_awaited_with_the_gateway_free_and_a_time_out_frees_both() {
    let bench = Bench::new(Model::Cx7);
    let mut seen_free = false;
    bench.hook(move |step| {
        seen_free |= step.gateway.semaphore == 0 && step.gateway.mailbox_semaphore != 0;
        (step.fetching == COMMAND_CONTROL && step.gateway.commands > 0 && !seen_free)
            .then_some(Ok(1))
    });
    assert_eq!(job(&bench), Ok(qpts::TRUST_DSCP));

    bench.hook(|step| (step.fetching == COMMAND_CONTROL).then_some(Ok(1)));
    assert_eq!(
        job(&bench),
        Err(Cause::Timeout("firmware to finish a command"))
    );
    assert_eq!(
        bench.state().gateway.commands,
        3,
        "none was started over a running one"
    );
    assert_eq!(bench.semaphores(), [0, 0]);
}

#[test]
fn the_operator_can_clear_a_rivals_semaphores() {
    let bench = Bench::new(Model::Cx7);
    bench.state().gateway.semaphore = 7;
    bench.state().gateway.mailbox_semaphore = RIVAL;
    let message = job(&bench).unwrap_err().to_string();
    assert!(
        message.contains("`roce-host unlock -d 0000:3b:00.0`"),
        "{message}"
    );
    let clear = || gateway::clear_semaphores(bench.clone(), bench.lock()).unwrap();
    assert_eq!(clear(), [Semaphore::Gateway, Semaphore::Mailbox]);
    assert_eq!(clear(), []);
    assert_eq!(job(&bench), Ok(qpts::TRUST_DSCP));
}

#[test]
fn signals_are_blocked_whenever_a_semaphore_is_held() {
    /// SIGHUP, SIGINT, SIGQUIT, SIGTERM and SIGTSTP.
    const SIGNALS: u64 = 0b111 | 1 << 14 | 1 << 19;
    fn blocked() -> u64 {
        let status = fs::read_to_string("/proc/thread-self/status").unwrap();
        let mask = status
            .lines()
            .find_map(|line| line.strip_prefix("SigBlk:\t"));
        u64::from_str_radix(mask.unwrap(), 16).unwrap()
    }
    let bench = Bench::new(Model::Cx7);
    let (sender, masks) = mpsc::channel();
    bench.hook(move |step| {
        if step.gateway.semaphore | step.gateway.mailbox_semaphore != 0 {
            sender.send(blocked() & SIGNALS).unwrap();
        }
        None
    });
    let before = blocked();
    job(&bench).unwrap();
    assert_eq!(masks.try_iter().min(), Some(SIGNALS));
    assert_eq!(blocked(), before);
}

#[test]
fn our_own_threads_take_turns() {
    let mut bench = Bench::new(Model::Cx7);
    bench.wait = Duration::from_secs(30);
    bench.hook(|step| {
        if step.number % 16 == 0 {
            thread::yield_now();
        }
        None
    });
    thread::scope(|scope| {
        for priority in 0..4 {
            let mut device = bench.open().unwrap();
            let request = Register::new(&qtct::LAYOUT).with(qtct::SWITCH_PRIO, priority);
            scope.spawn(move || {
                for class in 0..8 {
                    let wanted = request.clone().with(qtct::TCLASS, class);
                    device.set(wanted).unwrap();
                    let reply = device.get(request.clone()).unwrap();
                    assert_eq!(
                        [reply.get(qtct::SWITCH_PRIO), reply.get(qtct::TCLASS)],
                        [priority, class]
                    );
                }
            });
        }
    });
    assert_eq!(bench.semaphores(), [0, 0]);
}
