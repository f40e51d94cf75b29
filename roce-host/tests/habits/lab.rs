//! `reg --get` beside Debian's `mstreg`, under the real driver.

use std::collections::BTreeMap;

use mlxreg_sys::{Access, Layout};
use roce_lab::{Lab, Options};

/// The registers whose default instance says little: indexes, and then `--op`.
const INSTANCES: [(&str, &str, &str); 6] = [
    ("QTCT", "switch_prio=3", ""),
    ("PPCNT", "grp=0x10,prio_tc=3", ""),
    // By address too, as only mstreg names each counter.
    ("PPCNT", "0x0.0:6=0x10,0x4.0:5=3", ""),
    ("PPCC", "algo_slot=0", "cmd_type=3"),
    ("PPCC", "algo_param_index=4", "cmd_type=5"),
    ("PPCC", "algo_slot=0", "cmd_type=0xa"),
];

/// Each row's name and value, in order.
fn rows(table: &str) -> Vec<(&str, &str)> {
    let cells = table.lines().filter_map(|line| line.split_once(" | "));
    cells
        .map(|(name, value)| (name.trim(), value.trim()))
        .filter(|(_, value)| value.starts_with("0x"))
        .collect()
}

/// Leaves no register that can change in its factory state, and without using roce-host.
fn unsettle(lab: &Lab) {
    lab.ok("dcb app add dev eth0 dscp-prio 10:3 63:1 && ip link set eth0 mtu 4200 &&
        dcb pfc set dev eth0 prio-pfc 3:on && dcb buffer set dev eth0 prio-buffer 5:2 buffer-size 2:12800 &&
        dcb ets set dev eth0 prio-tc 3:5 tc-tsa all:strict 0:ets 5:ets tc-bw all:0 0:30 5:70 &&
        dcb maxrate set dev eth0 tc-maxrate 1:2Gbit && ethtool --set-tunable eth0 pfc-prevention-tout 200");
    lab.card(0, |card| {
        let port = &mut card.ports[0];
        port.counters.priorities[3].rx_pause = 0x1_2345_6789;
        let settings = &mut port.settings;
        (settings.flow.pfc_rx, settings.flow.cable_length) = (0x28, 0x45);
        (settings.dcbx.version, settings.dcbx.willing) = (2, false);
        (settings.slots.dcqcn, settings.slots.rtt_counters) = (false, true);
        settings.default_priority = 6;
        settings.accl[..4].copy_from_slice(&[0, 1, 0, 1]);
        (settings.accl[10], settings.accl[11]) = (46, 2);
        settings.rtt_parameters[4] = 36;
    });
}

/// The same arguments for both tools. A register that `mstreg`'s database lacks is read by id.
fn arguments(layout: &Layout, is_named: bool, indexes: &str, op: &str) -> String {
    let has = |name| {
        layout
            .field(name)
            .is_some_and(|field| field.access == Access::Index)
    };
    let port = ["local_port", "port_number"]
        .into_iter()
        .find(|name| has(name));
    let (register, port) = if is_named {
        (
            format!("--reg_name {}", layout.name),
            port.map(|name| format!("{name}=1")),
        )
    } else {
        (
            format!("--reg_id {:#x} --reg_len {}", layout.id, layout.len),
            port.map(|_| "0x0.16:8=1".into()),
        )
    };
    let indexes = [&port.unwrap_or_default(), indexes].join(",");
    let lists = [("--indexes", indexes.trim_matches(',')), ("--op", op)].into_iter();
    let lists = lists
        .filter(|(_, list)| !list.is_empty())
        .map(|(flag, list)| format!("{flag} {list} "));
    format!("-d 01:00.0 {register} {}--get", lists.collect::<String>())
}

#[test]
#[ignore = "boots QEMU, and builds the guest on first use"]
fn get_agrees_with_mstreg_at_under_half_its_cost() {
    let lab = Lab::boot(Options::default()).unwrap();
    lab.copy(env!("CARGO_BIN_EXE_roce-host"), "/usr/local/bin/roce-host")
        .unwrap();
    unsettle(&lab);
    let run = |line: String| {
        let before = lab.statistics(0, 0);
        let output = lab.ok(&line);
        let cost = lab.statistics(0, 0) - before;
        assert_eq!(cost.writes, 0, "{line}");
        (output, cost.config_accesses)
    };

    let known = lab.ok("mstreg -d 01:00.0 --show_regs");
    let defaults = mlxreg_sys::reg::ALL
        .iter()
        .map(|layout| (layout.name, "", ""));
    let defaults = defaults.filter(|(name, ..)| INSTANCES.iter().all(|other| other.0 != *name));
    for (name, indexes, op) in defaults.chain(INSTANCES) {
        let is_named = !indexes.contains(':') && known.lines().any(|line| line.trim() == name);
        let arguments = arguments(Layout::by_name(name).unwrap(), is_named, indexes, op);
        let id = Layout::by_name(name).unwrap().id;
        if lab.card(0, |card| card.register_ids().all(|offered| offered != id)) {
            for program in ["roce-host reg", "mstreg"] {
                let refusal = lab.run(&format!("{program} {arguments}")).stderr;
                assert!(refusal.contains("not support"), "{program}: {refusal}");
            }
            continue;
        }
        let (ours, our_cost) = run(format!("roce-host reg {arguments}"));
        let (theirs, their_cost) = run(format!("mstreg {arguments}"));
        let mut unmatched: BTreeMap<_, _> = rows(&ours).into_iter().collect();
        let mut shared = 0;
        // mstreg repeats a name for structures that we leave out; the first is ours.
        for (field, value) in rows(&theirs) {
            // The clock moves between the two reads.
            if let Some(our_value) = unmatched.remove(field).filter(|_| field != "uptime") {
                assert_eq!(our_value, value, "{field} of {arguments}");
                shared += 1;
            }
        }
        println!("{arguments}: {shared} fields agree; {our_cost} accesses to {their_cost}");
        assert!(shared > 0, "{ours}\n{theirs}");
        if name == "QPTS" {
            assert_eq!(ours, theirs);
            assert!(
                2 * our_cost < their_cost,
                "{our_cost} accesses to {their_cost}"
            );
        }
    }
}
