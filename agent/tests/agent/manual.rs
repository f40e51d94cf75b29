//! docs/agent.md says what the agent does.

use std::collections::BTreeSet;

use crate::rig::{MANAGER, NAME, PORT, Rig};

const MANUAL: &str = include_str!("../../../docs/agent.md");

fn section(title: &str) -> &'static str {
    let (_, rest) = MANUAL.split_once(&format!("# {title}\n")).unwrap();
    rest.split("\n##").next().unwrap()
}

fn block(title: &str, language: &str) -> &'static str {
    let (_, rest) = section(title)
        .split_once(&format!("```{language}\n"))
        .unwrap();
    rest.split_once("```").unwrap().0
}

/// Each member of an interface, as the first column of the manual has it.
fn members(xml: &str, interface: &str) -> BTreeSet<String> {
    let (_, rest) = xml
        .split_once(&format!("<interface name=\"{interface}\">"))
        .unwrap();
    let (mut members, mut method, mut arguments) = (BTreeSet::new(), "", Vec::new());
    for tag in rest.split_once("</interface>").unwrap().0.split('<') {
        let attribute = |name: &str| {
            let (_, rest) = tag.split_once(&format!(" {name}=\"")).unwrap();
            rest.split_once('"').unwrap().0
        };
        match tag.split([' ', '>']).next().unwrap() {
            "method" | "signal" => method = attribute("name"),
            "arg" => arguments.push(["direction", "type", "name"].map(attribute).join(" ")),
            "/method" | "/signal" => {
                members.insert(format!("{method}({})", arguments.join(", ")));
                arguments.clear();
            }
            "property" => {
                assert_eq!(attribute("access"), "read");
                members.insert(["type", "name"].map(attribute).join(" "));
            }
            _ => {}
        }
    }
    members
}

#[tokio::test]
#[ignore = "needs dbus-daemon"]
async fn the_reference_matches_introspection() {
    let rig = Rig::new("inbox", "").await;
    for (path, kind) in [(MANAGER, "Manager"), (PORT, "Port")] {
        let introspectable = Some("org.freedesktop.DBus.Introspectable");
        let reply = (rig.client).call_method(Some(NAME), path, introspectable, "Introspect", &());
        let xml: String = reply.await.unwrap().body().deserialize().unwrap();
        let interface = format!("{NAME}.{kind}");
        let rows = section(&interface)
            .lines()
            .filter_map(|row| row.strip_prefix("| `"));
        let documented = rows.map(|row| row.split('`').next().unwrap().to_owned());
        assert_eq!(
            documented.collect::<BTreeSet<_>>(),
            members(&xml, &interface)
        );
    }
}

#[tokio::test]
#[ignore = "needs dbus-daemon and busctl, and roce-host built"]
async fn the_client_example_runs() {
    let rig = Rig::new("inbox", "").await;
    let mut shell = rig.command("sh");
    let output = shell
        .args(["-ec", block("A client", "sh")])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        block("A client", "text")
    );
}

#[tokio::test]
#[ignore = "needs dbus-daemon"]
async fn the_example_configuration_is_accepted() {
    let config = block("Configuration", "toml").replace("\"/", "\"{}/");
    let rig = Rig::new("inbox", &config).await;
    assert!(
        rig.path("var/lib/prometheus/node-exporter/roce.prom")
            .exists()
    );
}
