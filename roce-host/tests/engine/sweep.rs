//! Every operation of a full change in turn is failed, silently dropped, or is where the process dies.

use std::any::Any;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use mlxreg_sys::{Cause, Method, Route, RouteKind};
use roce_host::machine::{Machine, Simulated};
use roce_host::{Error, Goal, Host, Outcome, Selection, Timer, Unfinished};
use roce_sim::Fault;

use crate::bench::{Bench, Everything, NCCL, options, profile};

const LAYOUT: &str = "ofed,cards=2";
/// Touches every group of settings but the two that take over from a rival.
const EVERYTHING: &str = "lossless tos=104 mtu=9000 cable_length=30 pfc_stall_ms=100 roce_version=1 tcp_ecn=1 \
    traffic_class_rules=8,src_ip=10.0.0.1 dscp_map.10=3 ets.classes=0,0,0,3,0,0,6,0 rate_limit_mbps=0,0,0,0,0,0,100,0 \
    buffer.sizes=81920,163840,0,0,0,0,0,0 buffer.map=0,0,0,1,0,0,0,0 ecn.rp=0-6 cnp.dscp=40 cc.slot.15=off cc.param.0.4=36";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mishap {
    Fail,
    Drop,
    Crash,
}

/// Counts operations, and strikes at one. Only writes can be dropped, and a crash matters only
/// before a write, so those two count writes alone.
struct Saboteur {
    mishap: Mishap,
    at: usize,
    count: AtomicUsize,
    is_dead: AtomicBool,
}

impl Saboteur {
    fn pass<T>(
        &self,
        is_write: bool,
        dropped: impl FnOnce() -> T,
        action: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        let strikes = (is_write || self.mishap == Mishap::Fail)
            && self.count.fetch_add(1, Relaxed) == self.at;
        self.is_dead
            .fetch_or(strikes && self.mishap == Mishap::Crash, Relaxed);
        match (self.is_dead.load(Relaxed), strikes, self.mishap) {
            (false, false, _) => action(),
            (false, true, Mishap::Drop) => Ok(dropped()),
            _ => Err(io::Error::from_raw_os_error(libc::EIO)),
        }
    }

    fn read<T>(&self, action: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        self.pass(false, || unreachable!("a read is never dropped"), action)
    }

    fn write(&self, action: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        self.pass(true, || (), action)
    }
}

struct Sabotaged<T>(T, Arc<Saboteur>);

impl Machine for Sabotaged<Simulated> {
    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.1.read(|| self.0.read(path))
    }
    fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.1.write(|| self.0.write(path, bytes))
    }
    fn replace(&self, path: &Path, bytes: Option<&[u8]>) -> io::Result<()> {
        self.1.write(|| self.0.replace(path, bytes))
    }
    fn rewrite(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.1.write(|| self.0.rewrite(path, bytes))
    }
    fn rdma_netlink(&self, request: &[u8]) -> io::Result<Vec<u8>> {
        self.1.read(|| self.0.rdma_netlink(request))
    }
    fn writable(&self, path: &Path) -> bool {
        self.0.writable(path)
    }
    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        self.1.read(|| self.0.list(path))
    }
    fn read_link(&self, path: &Path) -> io::Result<PathBuf> {
        self.1.read(|| self.0.read_link(path))
    }
    fn make_dir(&self, path: &Path) -> io::Result<()> {
        self.1.write(|| self.0.make_dir(path))
    }
    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        self.1.write(|| self.0.remove_dir(path))
    }
    fn try_lock(&self, path: &Path) -> io::Result<Option<Box<dyn Any + Send>>> {
        self.1.read(|| self.0.try_lock(path))
    }
    fn netlink(&self, request: &[u8]) -> io::Result<Vec<u8>> {
        let kind = u16::from_ne_bytes([request[4], request[5]]);
        let header = |length: u32, kind: u16| {
            [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &[0; 10]].concat()
        };
        let status_zero = [
            &[0; 4][..],
            &5u16.to_ne_bytes(),
            &13u16.to_ne_bytes(),
            &[0; 4],
        ]
        .concat();
        let success = || [header(28, kind), status_zero, header(36, 2), vec![0; 20]].concat();
        self.1.pass(
            [libc::RTM_SETDCB, libc::RTM_SETLINK].contains(&kind),
            success,
            || self.0.netlink(request),
        )
    }
    fn ethtool(&self, netdev: &str, buffer: &mut [u8]) -> io::Result<()> {
        let command = u32::from_ne_bytes(*buffer.first_chunk().unwrap());
        self.1.pass(
            [0x13, 0x49].contains(&command),
            || (),
            || self.0.ethtool(netdev, buffer),
        )
    }
    fn registers(&self, pci: &str, only: Option<RouteKind>) -> Result<Box<dyn Route>, Cause> {
        let route = self
            .1
            .read(|| Ok(self.0.registers(pci, only)))
            .map_err(|error| Cause::io("opening", error))??;
        Ok(Box::new(Sabotaged(route, self.1.clone())))
    }
    fn run(&self, program: &str, args: &[&str]) -> io::Result<bool> {
        self.1.pass(true, || true, || self.0.run(program, args))
    }
}

impl Route for Sabotaged<Box<dyn Route>> {
    fn kind(&self) -> RouteKind {
        self.0.kind()
    }
    fn access(&mut self, method: Method, id: u16, data: &mut [u8]) -> Result<(), Cause> {
        let passed = self.1.pass(
            method == Method::Set,
            || Ok(()),
            || Ok(self.0.access(method, id, data)),
        );
        passed.map_err(|error| Cause::io("the gateway", error))?
    }
}

fn fresh() -> Bench {
    let bench = Bench::new(LAYOUT);
    std::fs::write(bench.path(NCCL), "NCCL_DEBUG=INFO\nNCCL_IB_TC=160").unwrap();
    bench
}

fn apply(host: &Host) -> Result<Outcome, Error> {
    host.apply(&profile(EVERYTHING), &Selection::all(), &options())
}

/// The state, but for the empty configfs folder that a read leaves when it is disturbed. It holds no value.
fn state(bench: &Bench) -> Everything {
    let mut state = bench.everything();
    state.settings.configfs.clear();
    state
}

struct Ends {
    before: Everything,
    after: Everything,
}

impl Ends {
    fn new() -> Self {
        let bench = fresh();
        let before = state(&bench);
        apply(&bench.host).unwrap();
        Self {
            before,
            after: state(&bench),
        }
    }

    /// A change may succeed in spite of a mishap, but then all of it has to be in force and saved.
    #[track_caller]
    fn judge(&self, bench: &Bench, result: &Result<Outcome, Error>, point: &str) {
        let saved = bench.host.saved().unwrap();
        match result {
            Ok(_) => {
                assert_eq!(state(bench), self.after, "{point}");
                assert!(
                    !saved.is_empty()
                        && bench
                            .host
                            .diff(Goal::Saved, &Selection::all())
                            .unwrap()
                            .is_empty(),
                    "{point}"
                );
            }
            Err(error) => {
                assert!(error.exit_code() < 4, "{point}: {error}");
                assert_eq!(state(bench), self.before, "{point}: {error}");
                assert_eq!(saved, [], "{point}");
            }
        }
    }
}

/// Runs `check` with the mishap at each point, and returns how many there were.
fn sweep(mishap: Mishap, prepare: fn() -> Bench, check: impl Fn(&Bench, &Host, &str)) -> usize {
    for at in 0.. {
        let bench = prepare();
        let saboteur = Arc::new(Saboteur {
            mishap,
            at,
            count: AtomicUsize::new(0),
            is_dead: AtomicBool::new(false),
        });
        let host = Host::on(Sabotaged(Simulated(bench.sim.clone()), saboteur.clone()))
            .with_caller(None)
            .with_timer(Timer::Caller);
        check(&bench, &host, &format!("{mishap:?} at {at}"));
        if saboteur.count.load(Relaxed) <= at {
            return at;
        }
    }
    unreachable!()
}

/// A sweep that finds next to nothing to disturb would prove nothing.
#[track_caller]
fn assert_swept(what: &str, points: usize, at_least: usize) {
    println!("{what}: {points} points");
    assert!(points >= at_least, "{what}: only {points} points");
}

#[test]
fn any_operation_may_fail() {
    let ends = Ends::new();
    assert_swept(
        "Each operation fails",
        sweep(Mishap::Fail, fresh, |bench, host, point| {
            ends.judge(bench, &apply(host), point)
        }),
        50,
    );
}

#[test]
fn forgetting_is_all_or_nothing() {
    let saved = || {
        let bench = Bench::new("cards=1");
        bench.apply("tos=106");
        bench
    };
    sweep(Mishap::Fail, saved, |bench, host, point| {
        let is_forgotten = host.forget(&options()).is_ok();
        assert_eq!(
            bench.host.saved().unwrap().is_empty(),
            is_forgotten,
            "{point}"
        );
    });
}

#[test]
fn any_write_may_be_dropped() {
    let ends = Ends::new();
    assert_swept(
        "Each write is dropped",
        sweep(Mishap::Drop, fresh, |bench, host, point| {
            ends.judge(bench, &apply(host), point)
        }),
        50,
    );
}

#[test]
fn the_process_may_die_before_any_write() {
    let ends = Ends::new();
    let points = sweep(Mishap::Crash, fresh, |bench, host, point| {
        let result = apply(host);
        let is_reported = matches!(
            bench.host.unfinished().unwrap(),
            Some(Unfinished::Abandoned(_))
        );
        assert!(
            result.is_ok() || is_reported || state(bench) == ends.before,
            "{point} went unreported"
        );
        bench.host.settle(&options()).unwrap();
        ends.judge(
            bench,
            &result.map_err(|error| Error::Undone {
                cause: error.to_string().into(),
            }),
            point,
        );
    });
    assert_swept(
        "The process dies before each write of the change",
        points,
        50,
    );
}

#[test]
fn the_process_may_die_at_any_point_of_a_rollback() {
    let ends = Ends::new();
    let applied = || {
        let bench = fresh();
        apply(&bench.host).unwrap();
        bench
    };
    let points = sweep(Mishap::Crash, applied, |bench, host, point| {
        if host.rollback(&options()).is_err() || bench.host.unfinished().unwrap().is_some() {
            bench.host.rollback(&options()).unwrap();
        }
        ends.judge(bench, &Err(Error::Undone { cause: "".into() }), point);
    });
    assert_swept(
        "The process dies before each write of its rollback",
        points,
        50,
    );
}

/// Inside the driver, one of our operations is several writes to firmware.
#[test]
fn firmware_may_refuse_or_ignore_any_write() {
    let ends = Ends::new();
    let clean = fresh();
    apply(&clean.host).unwrap();
    let writes = clean.writes() as u32;
    for fault in
        (1..=writes).flat_map(|nth| [Fault::RefuseNthWrite(nth), Fault::IgnoreNthWrite(nth)])
    {
        let bench = fresh();
        bench.sim.inject(fault).unwrap();
        let result = apply(&bench.host);
        // The driver ignores a refusal to bring the link back up, and then never tries again.
        let result = result.map_err(|error| match error {
            Error::Incomplete { left, cause } => {
                let carrier = bench
                    .sim
                    .read(format!("/sys/class/net/{}/carrier", left[0].device).as_ref())
                    .unwrap();
                assert_eq!(
                    (left.len(), &*left[0].key, &*carrier),
                    (1, "link", &b"0\n"[..]),
                    "{fault:?}"
                );
                Error::Undone { cause }
            }
            other => other,
        });
        bench.sim.clear_faults().unwrap();
        ends.judge(&bench, &result, &format!("{fault:?}"));
    }
    assert_swept(
        "Firmware refuses or ignores each write",
        2 * writes as usize,
        50,
    );
}

/// From some point on, firmware takes no more writes, so the undo cannot succeed either.
#[test]
fn what_cannot_be_put_back_is_listed_truly() {
    use mlxreg_sys::reg;
    let mut incomplete = 0;
    for layout in reg::ALL {
        let bench = fresh();
        let before = bench.host.snapshot(&Selection::all()).unwrap();
        let refuse = || {
            bench
                .sim
                .inject(Fault::RefuseWrites(layout.id))
                .map_err(|error| error.to_string())
                .and(Err("the check failed".into()))
        };
        let options = roce_host::Options {
            verify: Some(&refuse),
            ..options()
        };
        let error = bench
            .host
            .apply(&profile(EVERYTHING), &Selection::all(), &options)
            .unwrap_err();
        let mut listed: Vec<_> = match error {
            Error::Incomplete { left, .. } => left
                .into_iter()
                .map(|left| (left.device, left.key, left.wanted, left.found))
                .collect(),
            Error::Undone { .. } => Vec::new(),
            other => panic!("{other}"),
        };
        let steps = bench.host.diff(&before, &Selection::all()).unwrap().steps;
        let mut found: Vec<_> = steps
            .into_iter()
            .map(|step| (step.device, step.key, step.new, step.old.to_string()))
            .collect();
        listed.sort();
        found.sort();
        assert_eq!(listed, found, "{}", layout.name);
        incomplete += usize::from(!listed.is_empty());

        bench.sim.clear_faults().unwrap();
        if !listed.is_empty() {
            bench.host.rollback(&crate::bench::options()).unwrap();
        }
        assert!(
            bench
                .host
                .diff(&before, &Selection::all())
                .unwrap()
                .is_empty(),
            "{}",
            layout.name
        );
    }
    assert_swept("Undos that end in exit 4", incomplete, 5);
}
