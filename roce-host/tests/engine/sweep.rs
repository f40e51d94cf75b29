//! Every operation of a full change in turn is failed, silently dropped, or is where the process dies.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use roce_host::{Error, Goal, Host, Outcome, Selection, Unfinished};
use roce_sim::{Fault, Model, Quirk};

use crate::bench::{Bench, Everything, NCCL, options, profile};
use crate::sabotage::{Fate, Operation, sabotaged};

/// Touches every group of settings but the two that take over from a rival.
#[rustfmt::skip]
const EVERYTHING: [&str; 16] = [
    "lossless", "tos=104", "mtu=9000", "cable_length=30", "pfc_stall_ms=100", "roce_version=1", "tcp_ecn=1",
    "traffic_class_rules=8,src_ip=10.0.0.1", "dscp_map.10=3", "ets.classes=0,0,0,3,0,0,6,0",
    "rate_limit_mbps=0,0,0,0,0,0,100,0", "buffer.sizes=61440,196608,0,0,0,0,0,0 buffer.map=0,0,0,1,0,0,0,0",
    "ecn.rp=0-6", "cnp.dscp=40", "cc.slot.15=off", "cc.param.0.4=36",
];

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
    fn decide(&self, operation: Operation) -> Fate {
        let strikes = (operation != Operation::Read || self.mishap == Mishap::Fail)
            && self.count.fetch_add(1, Relaxed) == self.at;
        self.is_dead
            .fetch_or(strikes && self.mishap == Mishap::Crash, Relaxed);
        match (self.is_dead.load(Relaxed), strikes, self.mishap) {
            (false, false, _) => Fate::Pass,
            (false, true, Mishap::Drop) => Fate::Drop,
            _ => Fate::Fail,
        }
    }
}

/// A kind of host, with all of that change that it can take.
struct Case {
    layout: String,
    words: String,
}

impl Case {
    fn new(layout: &str) -> Self {
        let layout = format!("{layout},link-ms=5");
        let bench = Bench::new(&layout);
        let mut words = String::new();
        for word in EVERYTHING {
            let more = format!("{words} {word}");
            if bench
                .host
                .preview(&profile(&more), &Selection::all(), &options())
                .is_ok()
            {
                words = more;
            }
        }
        assert!(words.split_whitespace().count() >= 11, "{layout}: {words}");
        Self { layout, words }
    }

    fn usual() -> Self {
        let case = Self::new("ofed,cards=2");
        assert_eq!(case.words.trim(), EVERYTHING.join(" "));
        case
    }

    fn fresh(&self) -> Bench {
        let bench = Bench::new(&self.layout);
        std::fs::write(bench.path(NCCL), "NCCL_DEBUG=INFO\nNCCL_IB_TC=160").unwrap();
        bench
    }

    fn apply(&self, host: &Host) -> Result<Outcome, Error> {
        host.apply(&profile(&self.words), &Selection::all(), &options())
    }
}

/// The state, but for the empty configfs folder that a read leaves when it is disturbed. It holds no value.
fn state(bench: &Bench) -> Everything {
    let mut state = bench.everything();
    state.settings.configfs.clear();
    state
}

/// Without the shared buffer, which the driver alone lays out. It ignores some failures to do so.
fn chosen(mut state: Everything) -> Everything {
    let ports = state
        .settings
        .cards
        .values_mut()
        .flat_map(|card| &mut card.ports);
    (ports.filter_map(|port| port.buffers.as_mut())).for_each(|it| it.shared = Default::default());
    state
}

struct Ends {
    before: Everything,
    after: Everything,
}

impl Ends {
    fn new(case: &Case) -> Self {
        let bench = case.fresh();
        let before = state(&bench);
        case.apply(&bench.host).unwrap();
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
                assert_eq!(chosen(state(bench)), chosen(self.after.clone()), "{point}");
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
fn sweep(
    mishap: Mishap,
    prepare: impl Fn() -> Bench,
    check: impl Fn(&Bench, &Host, &str),
) -> usize {
    for at in 0.. {
        let bench = prepare();
        let saboteur = Arc::new(Saboteur {
            mishap,
            at,
            count: AtomicUsize::new(0),
            is_dead: AtomicBool::new(false),
        });
        let decider = saboteur.clone();
        let host = sabotaged(&bench.sim, move |operation| decider.decide(operation));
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

fn any_operation_may_fail(case: &Case) {
    let ends = Ends::new(case);
    assert_swept(
        "Each operation fails",
        sweep(
            Mishap::Fail,
            || case.fresh(),
            |bench, host, point| ends.judge(bench, &case.apply(host), point),
        ),
        25,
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

fn any_write_may_be_dropped(case: &Case) {
    let ends = Ends::new(case);
    assert_swept(
        "Each write is dropped",
        sweep(
            Mishap::Drop,
            || case.fresh(),
            |bench, host, point| ends.judge(bench, &case.apply(host), point),
        ),
        25,
    );
}

fn the_process_may_die_before_any_write(case: &Case) {
    let ends = Ends::new(case);
    let points = sweep(
        Mishap::Crash,
        || case.fresh(),
        |bench, host, point| {
            let result = case.apply(host);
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
        },
    );
    assert_swept(
        "The process dies before each write of the change",
        points,
        25,
    );
}

fn the_process_may_die_at_any_point_of_a_rollback(case: &Case) {
    let ends = Ends::new(case);
    let applied = || {
        let bench = case.fresh();
        case.apply(&bench.host).unwrap();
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
        25,
    );
}

/// Inside the driver, one of our operations is several writes to firmware.
fn firmware_may_refuse_or_ignore_any_write(case: &Case) {
    let ends = Ends::new(case);
    let clean = case.fresh();
    case.apply(&clean.host).unwrap();
    let writes = clean.writes() as u32;
    for fault in
        (1..=writes).flat_map(|nth| [Fault::RefuseNthWrite(nth), Fault::IgnoreNthWrite(nth)])
    {
        let bench = case.fresh();
        bench.sim.inject(fault).unwrap();
        let result = case.apply(&bench.host);
        // The driver ignores a refusal to bring the link back up, and then never tries again.
        let result = result.map_err(|error| match error {
            Error::Incomplete { left, cause } => {
                // A port's twins lose their link with it.
                assert!(!left.is_empty(), "{fault:?}");
                for left in &left {
                    let path = format!("/sys/class/net/{}/carrier", left.device);
                    let carrier = bench.sim.read(path.as_ref()).unwrap();
                    assert_eq!((&*left.key, &*carrier), ("link", &b"0\n"[..]), "{fault:?}");
                }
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
        25,
    );
}

/// From some point on, firmware takes no more writes, so the undo cannot succeed either.
fn what_cannot_be_put_back_is_listed_truly(case: &Case) {
    use mlxreg_sys::reg;
    let mut incomplete = 0;
    for layout in reg::ALL {
        let bench = case.fresh();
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
            .apply(&profile(&case.words), &Selection::all(), &options)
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
        // What a twin has from its port is left on both, and a plan shows it once.
        let all = listed.clone();
        let ports = bench.host.topology().unwrap().ports;
        listed.retain(|(device, key, ..)| {
            let port = ports
                .iter()
                .find(|port| port.twins.iter().any(|twin| twin.name == *device));
            let is_the_ports =
                port.is_some_and(|port| all.iter().any(|it| (&it.0, &it.1) == (&port.name, key)));
            !is_the_ports || found.iter().any(|it| (&it.0, &it.1) == (device, key))
        });
        listed.sort();
        found.sort();
        if listed
            .iter()
            .all(|left| roce_host::settings::is_public(&left.1))
        {
            assert_eq!(listed, found, "{}", layout.name);
        } else {
            // A plan shows bookkeeping under the setting that it serves.
            let is_shown = |left: &(_, String, _, _)| {
                found.contains(left) || !roce_host::settings::is_public(&left.1)
            };
            assert!(
                !found.is_empty() && listed.iter().all(is_shown),
                "{}",
                layout.name
            );
        }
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
    assert_swept("Undos that end in exit 4", incomplete, 4);
}

macro_rules! sweeps {
    ($($sweep:ident,)*) => {
        const SWEEPS: &[fn(&Case)] = &[$($sweep),*];

        mod usual {
            $(#[test]
            fn $sweep() {
                super::$sweep(&super::Case::usual());
            })*
        }
    };
}

sweeps! {
    any_operation_may_fail,
    any_write_may_be_dropped,
    the_process_may_die_before_any_write,
    the_process_may_die_at_any_point_of_a_rollback,
    firmware_may_refuse_or_ignore_any_write,
    what_cannot_be_put_back_is_listed_truly,
}

/// `ROCE_SWEEP_ONLY` keeps the layouts that have this text.
#[test]
#[ignore = "takes minutes"]
fn on_every_card_with_either_driver_and_under_each_quirk() {
    let models = Model::ALL.map(|model| format!("model={model:?}"));
    let quirks = Quirk::ALL.iter().map(|&quirk| match quirk {
        Quirk::FirstHostRules => format!("twins,quirk={}", quirk.word()),
        Quirk::SlotsPerCard | Quirk::AcclPerCard => format!("dual-port,quirk={}", quirk.word()),
        _ => format!("quirk={}", quirk.word()),
    });
    let hosts = models.into_iter().chain(quirks).chain(["twins".into()]);
    let layouts = hosts.flat_map(|host| ["inbox", "ofed"].map(|it| format!("cards=1,{it},{host}")));
    let only = std::env::var("ROCE_SWEEP_ONLY").unwrap_or_default();
    let layouts: Vec<_> = layouts.filter(|layout| layout.contains(&only)).collect();
    assert!(!layouts.is_empty());
    // All at once, since each spends most of its time waiting for links.
    std::thread::scope(|scope| {
        for layout in &layouts {
            let sweep = || {
                let case = Case::new(layout);
                SWEEPS.iter().for_each(|sweep| sweep(&case));
            };
            let thread = std::thread::Builder::new().name(layout.clone());
            thread.spawn_scoped(scope, sweep).unwrap();
        }
    });
}
