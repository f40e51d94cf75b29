//! The recorder inside the unit's sandbox. `ROCE_LAB_NICS` sets the number of cards.

use roce_sim::Condition;

use super::{MANAGER, guest, log, until};

#[test]
#[ignore = "boots QEMU, and needs the package's path in ROCE_HOST_DEB"]
fn a_cable_that_was_out_is_found_afterwards() {
    let nics = std::env::var("ROCE_LAB_NICS").map_or(1, |it| it.parse().unwrap());
    let lab = guest(nics);
    lab.ok(
        r#"mkdir /etc/roce-host && echo 'history_period = "10s"' >/etc/roce-host/agent.toml
        dpkg -i /root/roce-host.deb
        for n in $(seq $(ls /sys/class/infiniband | wc -l)); do ip address add 10.$n.0.1/24 dev enp${n}s0np0; done
        roce-host apply lossless"#,
    );
    let start = lab.ok("date +%T");
    lab.card(0, |card| card.set_condition(0, Condition::Unplugged));
    let diagnose = format!("roce-host diagnose --at {}", start.trim());
    until(
        &lab,
        &format!("{diagnose} | grep -q 'enp1s0np0: link-down'"),
    );
    let health = lab.ok(&format!(
        "busctl --timeout=300 call {MANAGER} Health 'a{{sv}}' 0"
    ));
    assert!(health.contains(r#""unfit""#), "{health}{}", log(&lab));

    lab.card(0, |card| card.clear_faults());
    until(&lab, "roce-host history | grep -q 'enp1s0np0: link up'");
    let found = lab.run(&diagnose);
    assert_eq!(found.status, 1, "{found:?}");
    let memory =
        lab.ok("grep -E 'VmRSS|RssAnon' /proc/$(systemctl show -P MainPID roce-agent)/status");
    println!("the agent with {nics} cards:\n{memory}");
}
