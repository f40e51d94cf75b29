//! Properties, signals and methods.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::StreamExt;
use roce_host::{Profile, Selection};
use roce_sim::Fault;
use zbus::{Message, MessageStream, OwnedObjectPath, OwnedVariant, Variant};

use crate::rig::{MANAGER, NAME, Options, PORT, Rig, eventually};

type Properties = HashMap<String, OwnedVariant>;
type Findings = Vec<(String, String, String, String, String, String)>;

pub fn option<'a>(key: &'a str, value: impl Into<Variant<'a>>) -> Options<'a> {
    [(key, value.into())].into()
}

pub fn confirm_within(seconds: u64) -> Options<'static> {
    option("ConfirmUSec", seconds * 1_000_000)
}

#[track_caller]
pub fn assert_fails(reply: zbus::Result<Message>, name: &str, cause: &str) {
    let error = reply.unwrap_err().to_string();
    let name = format!("org.rocehost.Agent1.Error.{name}");
    assert!(error.contains(&name) && error.contains(cause), "{error}");
}

pub async fn signals(rig: &Rig, member: &str) -> MessageStream {
    let rule = format!("type='signal',path_namespace='{MANAGER}',member='{member}'");
    let stream = MessageStream::for_match_rule(rule.as_str(), &rig.client, None);
    stream.await.unwrap()
}

pub async fn next(signals: &mut MessageStream) -> Message {
    let signal = tokio::time::timeout(Duration::from_secs(60), signals.next());
    signal.await.unwrap().unwrap().unwrap()
}

#[tokio::test]
#[ignore = "needs dbus-daemon"]
async fn properties_are_typed_and_show_a_change_once_it_returns() {
    let rig = Rig::new("ofed", "").await;
    assert_eq!(
        rig.get(PORT, "SavedState").await,
        Some("unsaved".to_owned())
    );
    assert_eq!(rig.apply("lossless", Options::new()).await, 1);
    let settings: Properties = rig.get(PORT, "Settings").await.unwrap();
    assert_eq!(*settings["trust"], "dscp".into());
    assert_eq!(*settings["tos"], 106u32.into());
    assert_eq!(*settings["pfc"], vec![3u32].into());
    assert_eq!(*settings["accl.slow_restart"], false.into());
    assert_eq!(
        *settings["traffic_class_rules"],
        Vec::<String>::new().into()
    );
    for (name, value) in [
        ("Name", "ens1np0"),
        ("RdmaDevice", "mlx5_0"),
        ("SavedState", "matches"),
    ] {
        assert_eq!(rig.get::<String>(PORT, name).await.unwrap(), value);
    }
    assert_eq!(rig.apply("lossless", Options::new()).await, 0);
    let who = rig.host.history().unwrap().remove(0).unwrap().who;
    assert!(
        who.contains(&format!("pid {})", std::process::id())),
        "{who}"
    );
    assert!(rig.log().contains(&format!("Apply by {who}")));
}

#[tokio::test]
#[ignore = "needs dbus-daemon"]
async fn ports_come_and_go_as_objects() {
    let rig = Rig::new("inbox", "").await;
    let manager = Some("org.freedesktop.DBus.ObjectManager");
    let objects = (rig.client).call_method(Some(NAME), MANAGER, manager, "GetManagedObjects", &());
    let objects: HashMap<OwnedObjectPath, HashMap<String, Properties>> =
        objects.await.unwrap().body().deserialize().unwrap();
    assert_eq!(
        objects
            .values()
            .filter(|o| o.contains_key("org.rocehost.Agent1.Port"))
            .count(),
        2
    );

    let mut removed = signals(&rig, "InterfacesRemoved").await;
    let mut added = signals(&rig, "InterfacesAdded").await;
    rig.sim().remove_card("0000:17:00.0").unwrap();
    let (path, _): (OwnedObjectPath, Vec<String>) =
        next(&mut removed).await.body().deserialize().unwrap();
    assert_eq!(path.as_str(), PORT);
    rig.sim().return_card("0000:17:00.0").unwrap();
    let (path, _): (OwnedObjectPath, HashMap<String, Properties>) =
        next(&mut added).await.body().deserialize().unwrap();
    assert_eq!(path.as_str(), PORT);
    rig.sim().rename("ens1np0", "rail0").unwrap();
    rig.until(PORT, "Name", "rail0").await;
}

#[tokio::test]
#[ignore = "needs dbus-daemon"]
async fn a_snapshot_or_a_baseline_is_restored_exactly() {
    let rig = Rig::new("inbox", "").await;
    let before = rig.settings();
    let snapshot = rig.call("Snapshot", &(Options::new(),)).await.unwrap();
    let snapshot: String = snapshot.body().deserialize().unwrap();
    rig.call("SaveBaseline", &("start", Options::new()))
        .await
        .unwrap();
    rig.call("Plan", &("lossless", Options::new()))
        .await
        .unwrap();
    assert_eq!(rig.sim().stats().unwrap().writes(), 0);
    for source in [snapshot.as_str(), "start", "original"] {
        rig.apply("trust = 'dscp'\npfc = [4]", option("Set", vec!["mtu=4200"]))
            .await;
        assert_ne!(rig.settings(), before);
        rig.call("Restore", &(source, Options::new()))
            .await
            .unwrap();
        assert_eq!(rig.settings(), before);
    }
    let names = rig.call("ListBaselines", &()).await.unwrap();
    assert_eq!(
        names.body().deserialize::<Vec<String>>().unwrap(),
        ["original", "start"]
    );
}

#[tokio::test]
#[ignore = "needs dbus-daemon"]
async fn errors_are_named_and_change_nothing() {
    let rig = Rig::new("inbox", "").await;
    let before = rig.settings();
    let file = rig.path("profile.toml");
    std::fs::write(&file, "mtu = 9000").unwrap();
    let (file, large) = (file.to_str().unwrap(), "#".repeat(5 << 20));
    for (method, source, options, cause) in [
        ("Apply", "losless", Options::new(), "did you mean"),
        ("Apply", "", Options::new(), "give a preset"),
        ("Apply", file, Options::new(), "is not a preset"),
        ("Restore", file, Options::new(), "not a baseline's name"),
        ("Plan", &large, Options::new(), "over the limit"),
        (
            "Apply",
            "lossless",
            option("Confirm", 5u64),
            "not an option",
        ),
        (
            "Apply",
            "lossless",
            option("ConfirmUSec", 5u32),
            "type t, not u",
        ),
        (
            "Apply",
            "lossless",
            option("ConfirmUSec", 300u64),
            "microseconds",
        ),
        (
            "Apply",
            "lossless",
            option("Devices", Vec::<&str>::new()),
            "no device",
        ),
        ("Apply", "lossless", option("Devices", vec!["eth9"]), "eth9"),
    ] {
        assert_fails(rig.call(method, &(source, options)).await, "Invalid", cause);
    }
    let inbox_lacks = ("traffic_class = 106", Options::new());
    assert_fails(rig.call("Apply", &inbox_lacks).await, "Unsupported", "OFED");
    rig.sim().inject(Fault::RefuseNthWrite(2)).unwrap();
    assert_fails(
        rig.call("Apply", &("lossless", Options::new())).await,
        "Undone",
        "undone",
    );
    assert_eq!(rig.settings(), before);
}

#[tokio::test]
#[ignore = "needs dbus-daemon, and roce-host built"]
async fn a_change_begun_on_one_side_is_confirmed_on_the_other() {
    let rig = Rig::new("inbox", "").await;
    let id = rig.apply("lossless", confirm_within(600)).await;
    assert_eq!(rig.get(MANAGER, "PendingChange").await, Some(id));
    rig.until(PORT, "SavedState", "changing").await;
    assert_fails(
        rig.call("Apply", &("lossy", Options::new())).await,
        "Busy",
        "waits for",
    );
    rig.host.confirm(&Default::default()).unwrap();
    rig.until(PORT, "SavedState", "matches").await;

    let saved = rig.host.saved().unwrap();
    let options = roce_host::Options {
        confirm: Some(Duration::from_secs(600)),
        ..Default::default()
    };
    let lossy = Profile::preset("lossy").unwrap();
    rig.host.apply(&lossy, &Selection::all(), &options).unwrap();
    rig.until(MANAGER, "PendingChange", id + 1).await;
    rig.call("Confirm", &()).await.unwrap();
    assert_ne!(rig.host.saved().unwrap(), saved);
    rig.call("Rollback", &()).await.unwrap();
    assert_eq!(rig.host.saved().unwrap(), saved);
}

#[tokio::test]
#[ignore = "needs dbus-daemon"]
async fn properties_answer_while_a_change_waits_for_a_link() {
    let mut rig = Rig::new("inbox", "").await;
    let before = rig.settings();
    rig.sim().inject(Fault::LinkStaysDown).unwrap();
    let arguments = ("lossless", Options::new());
    let read = async {
        while rig.sim().stats().unwrap().ports["0000:17:00.0"].link_drops == 0 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        rig.until(PORT, "Name", "ens1np0").await;
    };
    tokio::select! {
        reply = rig.call("Apply", &arguments) => panic!("{reply:?}"),
        () = read => {}
    }

    // The next agent undoes what this one dies in the middle of.
    rig.agent = None;
    rig.sim().clear_faults().unwrap();
    assert_ne!(rig.settings(), before);
    rig.start_agent().await;
    assert_eq!(rig.settings(), before);
}

#[tokio::test]
#[ignore = "needs dbus-daemon"]
async fn the_switch_is_known_from_lldp() {
    let rig = Rig::new("inbox", "").await;
    rig.until(PORT, "SwitchState", "faults").await;
    rig.until(PORT, "SwitchPort", "leaf01 swp2").await;
    rig.apply("lossless", option("Set", vec!["mtu=9000"])).await;
    rig.until(PORT, "SwitchState", "incomplete").await;
    let reply = rig
        .call("Check", &(Vec::<&str>::new(), Options::new()))
        .await
        .unwrap();
    assert_eq!(
        reply.body().deserialize::<(String, Findings)>().unwrap().0,
        "incomplete"
    );
}

#[tokio::test]
#[ignore = "needs dbus-daemon"]
async fn switch_files_are_followed_and_metrics_kept_fresh() {
    let config =
        "poll = '100ms'\nlldp = false\nswitch_files = ['{}/leaf']\nmetrics_file = '{}/roce.prom'";
    let rig = Rig::new("inbox", config).await;
    let metrics = || std::fs::read_to_string(rig.path("roce.prom")).unwrap();
    eventually(|| rig.log().contains("leaf: No such file"));
    let first = metrics();
    assert!(first.contains("roce_host_info"), "{first}");
    rig.apply("lossy", Options::new()).await;
    assert_ne!(metrics(), first);

    let lossless = "nv set qos roce mode lossless";
    std::fs::write(rig.path("leaf"), lossless).unwrap();
    rig.until(PORT, "SwitchState", "faults").await;
    assert_eq!(
        rig.get(MANAGER, "Problems").await,
        Some(Vec::<String>::new())
    );
    let findings: Findings = rig.get(PORT, "SwitchFindings").await.unwrap();
    assert!(
        findings.iter().any(|found| found.2 == "pfc-switch-only"),
        "{findings:?}"
    );

    let arguments = (vec![lossless], option("Devices", vec!["ens1np0"]));
    let reply = rig.call("Check", &arguments).await.unwrap();
    let checked: (String, Findings) = reply.body().deserialize().unwrap();
    assert_eq!(checked, ("faults".into(), findings));
}

#[tokio::test]
#[ignore = "needs dbus-daemon"]
async fn management_ports_are_recorded_and_not_compared_with_the_switch() {
    let rig = Rig::new("management-bond", "").await;
    let reply = rig.call("Snapshot", &(Options::new(),)).await.unwrap();
    let json: String = reply.body().deserialize().unwrap();
    let snapshot = roce_host::Snapshot::parse(&json, "reply").unwrap();
    assert_eq!(snapshot.management.len(), 2);

    let arguments = (vec!["nv set qos roce"], Options::new());
    let reply = rig.call("Check", &arguments).await.unwrap();
    let (verdict, findings): (String, Findings) = reply.body().deserialize().unwrap();
    assert_eq!(verdict, "faults");
    assert!(findings.iter().all(|found| found.0 != "ens1np0"));

    let ports: Vec<OwnedObjectPath> = rig.get(MANAGER, "Ports").await.unwrap();
    rig.until(&ports[2], "SwitchState", "faults").await;
    rig.until(PORT, "SwitchState", "unknown").await;
}

#[tokio::test]
#[ignore = "needs dbus-daemon"]
async fn profiles_are_named_listed_replaced_and_forgotten() {
    let rig = Rig::new("inbox", "").await;
    let listed = async || {
        let reply = rig.call("ListProfiles", &()).await.unwrap();
        let profiles: Vec<(String, String, Vec<String>)> = reply.body().deserialize().unwrap();
        Vec::from_iter(
            profiles
                .iter()
                .map(|(name, hash, _)| format!("{name} {hash:.8}")),
        )
    };
    let mtu = async || {
        let settings: Properties = rig.get(PORT, "Settings").await.unwrap();
        u32::try_from(&settings["mtu"]).unwrap()
    };
    rig.apply("mtu = 9000", option("Name", "site")).await;
    rig.apply("tos = 106", option("Name", "jobs")).await;
    assert_eq!(mtu().await, 9000);
    rig.apply("trust = 'dscp'", option("Name", "site")).await;
    assert_eq!(mtu().await, 1500);
    assert_eq!(listed().await, ["jobs d3075150", "site 3c8df5d1"]);

    let before = rig.settings();
    let reply = rig.call("Forget", &(vec!["site"], Options::new())).await;
    assert_eq!(reply.unwrap().body().deserialize::<u64>().unwrap(), 4);
    assert_eq!(listed().await, ["jobs d3075150"]);
    assert_eq!(rig.settings(), before);

    let reply = rig.call("Forget", &(vec!["jbos"], Options::new())).await;
    assert_fails(reply, "Invalid", "no saved profile");
    let reply = rig
        .call("Plan", &("lossless", option("Name", "site")))
        .await;
    assert_fails(reply, "Invalid", "can be given a name");
    let reply = rig
        .call("Plan", &("mtu = 9000", option("Name", true)))
        .await;
    assert_fails(reply, "Invalid", "has type s");
}

#[tokio::test]
#[ignore = "needs dbus-daemon"]
async fn health_has_the_command_s_verdict_and_findings() {
    type Found = Vec<(String, String, String, String, Vec<String>, Vec<String>)>;
    let rig = Rig::new("inbox", "").await;
    let health = async || -> (String, Found) {
        let reply = rig.call("Health", &(Options::new(),)).await.unwrap();
        reply.body().deserialize().unwrap()
    };
    assert_eq!(health().await, ("fit".into(), Vec::new()));
    rig.sim().set_link("0000:1a:00.0", false).unwrap();
    let (verdict, found) = health().await;
    let (device, severity, code, _, evidence, fix) = &found[0];
    assert_eq!(
        [&verdict, device, severity, code],
        ["unfit", "ens2np0", "fault", "link-down"]
    );
    assert!(!evidence.is_empty() && !fix.is_empty());
}
