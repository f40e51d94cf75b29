use roce_sim::firmware::{Model, Settings};

use crate::shell::{FIRST_PORT, Shell, repository};

type Holds = fn(&Settings) -> bool;

/// Each example, a host that it fits, and something that firmware must then hold.
const EXAMPLES: &[(&str, &str, Holds)] = &[
    ("accelerations", "dual-port", |port| {
        port.accl[..4] == [1, 0, 1, 1]
    }),
    ("buffers", "inbox", |port| {
        port.buffers
            .is_some_and(|all| all.buffers[1].size == 393_216 / 128)
    }),
    ("doroce", "inbox", |port| {
        port.accl[..3] == [1, 1, 1] && port.flow.pfc() == 0x08
    }),
    ("dscp-additions", "bond", |port| {
        port.dscp_priority[26] == 5 && port.flow.pfc() == 0x20
    }),
    ("dscp-whole-table", "inbox", |port| {
        port.dscp_priority.iter().sum::<u8>() == 3 + 6
    }),
    ("ets", "inbox", |port| port.classes[3].weight == 70),
    ("firmware-dcbx", "firmware-dcbx", |port| {
        port.trust == 2 && port.flow.pfc() == 0x10
    }),
    ("global-pause", "inbox", |port| {
        port.flow.pause() && port.mtu == 4222
    }),
    ("mixed-fleet", "cards=3", |port| {
        *port == Settings::default()
    }),
    ("operator-default", "inbox", |port| port.flow.pfc() == 0x08),
    ("roce-config", "ofed", |port| port.flow.pfc() == 0x7e),
    ("spectrum-x-tuned", "ofed,model=bf3,vfs=2", |port| {
        port.rtt_parameters[0] == 400
    }),
    ("spiderpool", "ofed", |port| port.flow.pfc() == 0x20),
    ("university-cluster", "ofed", |port| port.flow.pfc() == 0x08),
];

fn path(name: &str) -> String {
    format!(
        "'{}'",
        repository(&format!("examples/profiles/{name}.toml")).display()
    )
}

#[test]
fn every_example_applies_in_full_and_restores_exactly() {
    let files = repository("examples/profiles").read_dir().unwrap();
    assert_eq!(files.count(), EXAMPLES.len());
    for (name, layout, holds) in EXAMPLES {
        let (shell, file) = (Shell::on(layout), path(name));
        let before = shell.state();
        assert!(
            !shell
                .ok(&format!("profile validate {file}"))
                .contains("warning"),
            "{name}"
        );
        shell.exits(1, &format!("diff {file}"));
        let report = shell.ok(&format!("apply {file}"));
        assert!(
            !layout.contains("ofed") || !report.contains("skipped"),
            "{name}\n{report}"
        );
        assert!(holds(&shell.port(FIRST_PORT)), "{name}\n{report}");
        shell.ok(&format!("diff {file}"));
        shell.ok("restore original");
        assert_eq!(shell.state(), before, "{name}");
    }
}

#[test]
fn the_fleet_profile_tells_ports_apart() {
    let shell = Shell::on("cards=4");
    let [second, third, fourth] = ["0000:1a:00.0", "0000:1d:00.0", "0000:20:00.0"];
    shell.sim.replace_card(second, Model::Cx7).unwrap();
    shell.sim.replace_card(fourth, Model::Cx4).unwrap();
    shell.ok(&format!("apply {}", path("mixed-fleet")));
    let found = [FIRST_PORT, second, third, fourth]
        .map(|pci| shell.port(pci))
        .map(|port| (port.mtu - 22, port.flow.pfc()));
    assert_eq!(found, [(1500, 0), (9000, 0x08), (4200, 0x20), (1500, 0)]);
}
