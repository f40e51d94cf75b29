//! A replay says what its host said, and does nothing else.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use roce_host::capture::{Capture, Options};
use roce_host::{Host, PRESETS, Profile, Selection, settings};

use crate::rig::{Rig, without_addresses};

/// Their output holds no time.
const TIMELESS: [&str; 25] = [
    "health --deadline 10m",
    "health lossless -d 17:00.0 --deadline 10m",
    "show",
    "show -d 17:00.0 --vfs",
    "diff",
    "diff lossless --vfs --json",
    "diff original",
    "diff earlier",
    "diff unheard-of",
    "check --lldp",
    "check --peer peer.json",
    "saved",
    "history",
    "history 1",
    "reg -d 17:00.0 --reg_name PFCC --get",
    "reg -d mlx5_0 --reg_name PPCC -i algo_slot=15 --op cmd_type=3 --get",
    "reg -d ens1np0 --reg_name PPCNT -i grp=0x10,prio_tc=3 --get",
    "reg -d unheard-of --reg_name QPTS --get",
    "reg -d 17:00.0 --reg_name QPTS --set trust_state=1",
    "apply --dry-run --vfs --set mtu=4200,vf_mtu=4000 --set lldpad=false",
    "apply --dry-run --from-lldp",
    "doroce --dry-run",
    "restore original --dry-run",
    "rollback --dry-run",
    "reapply --dry-run",
];
const TIMED: [&str; 7] = [
    "profile export --vfs",
    "snapshot -o - --vfs",
    "counters --vfs",
    "counters --since reading.json",
    "diagnose",
    "report --lldp",
    "metrics lossless",
];

fn replays_alike(layout: &str) {
    let rig = Rig::on(layout);
    rig.put(
        "/etc/netplan/50.yaml",
        "network: {ethernets: {all: {match: {name: 'e*'}, mtu: 1500}}}",
    );
    rig.put(
        "/etc/ucx/ucx.conf",
        "UCX_TLS=rc\n[amd]\nCPU vendor=AMD\nUCX_IB_TRAFFIC_CLASS: 96\n",
    );
    // A host that may not be changed has a shorter history.
    for step in [
        "snapshot earlier",
        "apply lossless --vfs",
        "apply --set mtu=9000",
        "snapshot -o peer.json",
    ] {
        rig.live(step);
    }
    std::fs::write(rig.path("reading.json"), rig.live("counters --json").stdout).unwrap();
    let live = TIMELESS.map(|command| rig.live(command));
    rig.capture("--keep-identities");
    for (command, live) in TIMELESS.iter().zip(&live) {
        assert_eq!(&rig.replay(command), live, "{layout}: {command}");
    }
    for command in TIMED {
        let ran = rig.replay(command);
        assert!(
            !ran.stderr.contains("node.json"),
            "{layout}: {command}: {ran:?}"
        );
    }
    rig.capture("");
    for (command, live) in TIMELESS.iter().zip(&live) {
        let ran = rig.replay(command);
        assert_eq!(ran.status, live.status, "{layout}: {command}: {ran:?}");
        // These name the host or the switch, or find a port by its real address.
        if !["lldp", "peer", "history"]
            .iter()
            .any(|word| command.contains(word))
        {
            let [ran, live] =
                [&ran, live].map(|it| without_addresses(&(it.stdout.clone() + &it.stderr)));
            assert_eq!(ran, live, "{layout}: {command}");
        }
    }
}

macro_rules! layouts {
    ($($name:ident: $layout:literal,)*) => {$(
        mod $name {
            #[test]
            fn every_command_replays_alike() {
                super::replays_alike($layout);
            }

            #[test]
            fn every_profile_plans_alike() {
                super::plans_alike($layout);
            }
        }
    )*};
}

layouts! {
    inbox: "cards=1,vfs=2,sfs=1,infiniband,other-vendor",
    ofed: "cards=1,ofed,model=cx7,bond,vfs=1,switchdev",
    management: "management-bond,model=cx5,lldpad",
    diskless: "diskless,firmware-dcbx,broken,model=cx4",
    unprivileged: "cards=1,unprivileged,ofed",
    lockdown: "cards=1,lockdown,stale-driver",
    restricted: "cards=1,bluefield-restricted",
    twins: "twins,ofed,model=cx7,vfs=1",
    multiport: "cards=1,multiport-eswitch,vfs=1",
    empty: "cards=0",
}

fn quickly() -> Options {
    let mut options = Options::default();
    (options.keep_identities, options.interval) = (true, Duration::from_millis(1));
    options
}

/// Each preset, each example, and each key by itself with values of every kind.
fn plans_alike(layout: &str) {
    let rig = Rig::on(layout);
    let host = Host::simulated(rig.path("host")).unwrap().with_caller(None);
    let capture = host.capture(&quickly()).unwrap();
    let mut profiles = Vec::from_iter(
        PRESETS
            .iter()
            .map(|(name, _)| Profile::preset(name).unwrap()),
    );
    for example in
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/profiles")).unwrap()
    {
        profiles.push(Profile::load(example.unwrap().path()).unwrap());
    }
    for setting in settings::all().filter(|setting| setting.is_settable()) {
        let words = setting.kind.to_string();
        let words = words.split(|c: char| !c.is_alphanumeric() && c != '-');
        let values = words.chain(["1", "4200", "true", "0,0,0,1,0,0,0,0"]);
        let lines = values.flat_map(|value| {
            ["", ".0", ".0.0"].map(|entry| format!("{}{entry}={value}", setting.key))
        });
        profiles.extend(
            lines
                .flat_map(|line| Profile::new().assign_all(&[line]))
                .take(2),
        );
    }
    assert!(profiles.len() > settings::all().count());
    let mut all = Selection::all();
    all.vfs = true;
    for profile in &profiles {
        let plan = |host: &Host| {
            Ok(format!(
                "{:?}",
                host.plan(profile, &all).map_err(|it| it.to_string())
            ))
        };
        assert_eq!(
            capture.replay(plan).unwrap(),
            plan(&host).unwrap(),
            "{layout}"
        );
    }
}

#[test]
fn the_counters_are_the_two_readings_of_the_capture() {
    let rig = Rig::on("cards=1");
    rig.ok("sim traffic pause-storm");
    let live = rig.live("diagnose --for 1s --json");
    rig.ok("capture --for 1s -o node.json");
    rig.ok("sim traffic healthy");
    let codes = |json: &str| {
        Vec::from_iter(
            json.lines()
                .filter(|it| it.contains("\"code\""))
                .map(str::to_owned),
        )
    };
    let replayed = rig.replay("diagnose --json");
    assert_eq!((replayed.status, live.status), (1, 1));
    assert_eq!(codes(&replayed.stdout), codes(&live.stdout));
    // No clock but the capture's shows in them.
    for command in ["report", "metrics", "snapshot -o -", "counters --json"] {
        let first = rig.replay(command);
        assert_eq!((first.status, &first), (0, &rig.replay(command)));
    }
    let taken = Capture::load(rig.path("node.json")).unwrap().taken();
    assert!(
        rig.replay("report")
            .stdout
            .contains(&format!("Taken {taken}."))
    );
    for command in ["diagnose --for 5s", "counters -- true", "report --for 1s"] {
        rig.refuses(command, "takes its two readings from the capture");
    }
}

#[test]
fn an_interrupted_change_is_seen_and_no_state_is_made() {
    let rig = Rig::on("cards=1");
    let files = || -> BTreeMap<_, _> {
        let entries = walkdir::WalkDir::new(rig.sim.files()).into_iter().flatten();
        // Every reader of configfs leaves its locks there.
        entries
            .filter(|it| {
                !it.path()
                    .to_string_lossy()
                    .contains("/run/roce-host/configfs")
                    && it.file_type().is_file()
            })
            .map(|it| (it.path().to_owned(), std::fs::read(it.path()).ok()))
            .collect()
    };
    let leaves_no_trace = || {
        let state = || {
            (
                files(),
                rig.sim.stats().unwrap().writes(),
                rig.sim.state().unwrap().settings,
            )
        };
        let before = state();
        rig.capture("");
        assert_eq!(state(), before);
    };
    leaves_no_trace();
    rig.ok("apply lossless");
    let entry = rig
        .sim
        .files()
        .join("var/lib/roce-host/journal/00000001.json");
    let running = std::fs::read_to_string(&entry)
        .unwrap()
        .replace("\"state\": \"done\"", "\"state\": \"running\"");
    std::fs::write(entry, running).unwrap();
    leaves_no_trace();
    let replayed = rig.replay("apply lossy --dry-run");
    assert!(replayed.stderr.contains("was interrupted"), "{replayed:?}");
    assert_eq!(replayed, rig.live("apply lossy --dry-run"));
}

#[test]
fn what_would_change_something_is_refused() {
    let rig = Rig::on("cards=1");
    rig.ok("apply lossless");
    rig.capture("--no-lldp");
    let before = rig.sim.state().unwrap().settings;
    for command in [
        "apply lossy",
        "restore original",
        "rollback",
        "reapply",
        "confirm",
        "forget",
        "doroce",
        "doroce --uninstall",
        "snapshot name",
        "reg -d mlx5_0 --reg_name QPTS --set trust_state=1 -y",
        "unlock -d mlx5_0",
        "sim reboot",
        "timer 1",
    ] {
        rig.refuses(command, "a capture can only be read");
    }
    rig.refuses("watch", "needs a running host");
    rig.refuses("capture -o other.json", "needs a running host");
    rig.refuses(
        "show -d /dev/mst/mt4125_pciconf0",
        "would be this machine's",
    );
    rig.refuses("--sim host show", "--sim cannot be used");
    rig.refuses(
        "profile export --state-dir /tmp",
        "--state-dir cannot be used",
    );
    rig.refuses("check --lldp", "captured without LLDP");

    let capture = Capture::load(rig.path("node.json")).unwrap();
    let lossy = Profile::preset("lossy").unwrap();
    let applied = capture.replay(|host| host.apply(&lossy, &Selection::all(), &Default::default()));
    assert!(
        applied
            .unwrap_err()
            .to_string()
            .contains("a capture can only be read")
    );
    assert_eq!(rig.sim.state().unwrap().settings, before);
}

#[test]
fn only_its_owner_may_read_the_file() {
    let rig = Rig::on("cards=1");
    std::fs::write(rig.path("node.json"), "").unwrap();
    rig.capture("");
    let mode = rig
        .path("node.json")
        .metadata()
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o600);
    assert_eq!(rig.live("capture -o nowhere/node.json").status, 2);
}

#[test]
fn a_capture_grows_in_step_with_its_host() {
    let size = |layout: String| {
        let rig = Rig::on(&layout);
        let capture = Host::simulated(rig.path("host"))
            .unwrap()
            .capture(&quickly());
        capture.unwrap().to_json().len() as f64
    };
    for word in ["cards=1,vfs", "cards"] {
        let [one, two, eight] = [1, 2, 8].map(|count| size(format!("{word}={count}")));
        let ratio = (eight - one) / (two - one) / 7.0;
        assert!((0.95..1.05).contains(&ratio), "{word}: {ratio}");
    }
}
