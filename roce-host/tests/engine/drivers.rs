//! Where drivers and cards differ in scheduling, congestion settings and marking rules.

use roce_host::counters::catalog::{self, Source};
use roce_host::{Profile, Selection};

use crate::bench::{Bench, assert_has, notes, options};

const CLASS_FILE: &str = "/sys/class/infiniband/mlx5_0/tc/1/traffic_class";

/// ETS with these shares for the first classes, and the others strict.
fn shares(weights: &[u8]) -> (String, String) {
    let each = |word: &dyn Fn(Option<&u8>) -> String| {
        Vec::from_iter((0..8).map(|class| word(weights.get(class)))).join(",")
    };
    let algorithms = each(&|share| share.map_or("strict", |_| "ets").into());
    let weights = each(&|share| share.unwrap_or(&0).to_string());
    (
        format!("ets.algorithms={algorithms} ets.weights={weights}"),
        weights,
    )
}

#[test]
fn one_class_can_have_the_whole_share_beside_idle_ones() {
    for layout in [
        "inbox",
        "lockdown",
        "ofed",
        "ofed,lockdown",
        "ofed,quirk=four-classes",
    ] {
        for weights in [
            &[0, 0, 0, 100][..],
            &[100, 0, 0],
            &[0, 100],
            &[100, 0],
            &[100],
            &[0, 30, 70],
        ] {
            let bench = Bench::new(&format!("cards=1,{layout}"));
            let (words, expected) = shares(weights);
            if layout == "ofed,lockdown" && weights.len() == 2 {
                assert_has(bench.refusal(&words, &[]), "only registers tell");
                continue;
            }
            bench.apply(&words);
            assert_eq!(bench.values("ets.weights"), [expected], "{layout}");
            let before = bench.everything();
            bench.apply(&shares(&[50, 50]).0);
            bench.rolls_back_to(&before);
        }
    }
}

#[test]
fn a_class_that_the_port_lacks_is_refused_beforehand() {
    for driver in ["inbox", "ofed"] {
        let bench = Bench::new(&format!("cards=1,quirk=four-classes,{driver}"));
        let before = bench.everything();
        assert_eq!(bench.values("ets.classes"), ["1,0,2,3,0,0,0,0"]);
        for words in [
            "ets.classes=0,0,0,3,0,0,6,0",
            "rate_limit_mbps=0,0,0,0,100,0,0,0",
            &shares(&[50, 0, 0, 0, 50]).0,
        ] {
            assert_has(bench.refusal(words, &[]), "has 4 traffic classes");
        }
        let words = shares(&[50, 0, 0, 50, 0, 0]).0;
        bench.apply(&format!(
            "lossless ets.classes=0,0,0,3,0,0,2,0 rate_limit_mbps=0,0,100,0,0,0,0,0 {words}"
        ));
        bench.rolls_back_to(&before);
    }
}

#[test]
fn a_rate_above_255_gbit_needs_a_card_and_a_driver_that_hold_it() {
    let words = "rate_limit_mbps=300000,0,0,30100,0,0,0,0";
    for layout in [
        "inbox",
        "linux-7",
        "quirk=wide-rates",
        "linux-7,quirk=wide-rates,ofed",
    ] {
        assert_has(Bench::new(layout).refusal(words, &[]), "above 255000");
    }
    for layout in [
        "linux-7,quirk=wide-rates",
        "linux-7,quirk=wide-rates,lockdown",
    ] {
        let bench = Bench::new(layout);
        let before = bench.everything();
        bench.apply(words);
        let card = &bench.everything().settings.cards["0000:17:00.0"];
        assert_eq!(card.ports[0].classes[0].rate, 3000);
        bench.rolls_back_to(&before);
    }
}

#[test]
fn a_cnp_s_priority_is_not_written_over_a_mode_that_could_not_come_back() {
    for (layout, why) in [
        ("ofed,lockdown,quirk=cnp-priority-mode", "cannot be read"),
        ("ofed,bond,cards=1", "cannot be read"),
        ("ofed,quirk=cnp-priority-mode", "could not be undone"),
        ("quirk=cnp-priority-mode", "could not be undone"),
    ] {
        let bench = Bench::new(layout);
        assert_has(bench.refusal("cnp.priority=5", &[]), why);
        let before = bench.everything();
        bench.apply("lossless cnp.dscp=40");
        bench.rolls_back_to(&before);
    }
    let unseen = Bench::new("ofed,lockdown,quirk=cnp-priority-mode");
    assert_has(notes(&unseen.apply("cnp.priority=6")), "cnp.copy_priority");
}

#[test]
fn a_large_dcqcn_value_works_or_is_refused() {
    for (layout, value) in [("ofed", "3000000000"), ("inbox", "2147483647")] {
        let bench = Bench::new(&format!("cards=1,{layout}"));
        let before = bench.everything();
        bench.apply(&format!("dcqcn.byte_reset={value}"));
        assert_eq!(bench.values("dcqcn.byte_reset"), [value]);
        bench.rolls_back_to(&before);
    }
    let inbox = Bench::new("cards=1");
    assert_has(
        inbox.refusal("dcqcn.byte_reset=3000000000", &[]),
        "2147483647",
    );
    let file = "/sys/kernel/debug/mlx5/0000:17:00.0/cc_params/rp_byte_reset";
    inbox.sim.write(file.as_ref(), b"3000000000").unwrap();
    assert_has(&inbox.values("dcqcn.byte_reset")[0], "unreadable");
    inbox.apply("dcqcn.threshold=2");
}

/// A rule with two of the longest addresses.
fn long_rule(n: usize) -> String {
    let address = "fd00:1111:2222:3333:4444:5555:6666";
    format!("255,src_ip6={address}:7777,dst_ip6={address}:{}", 1000 + n)
}

fn apply_rules(bench: &Bench, rules: &[String]) -> roce_host::Result<roce_host::Outcome> {
    let toml = format!("traffic_class = 106\ntraffic_class_rules = {rules:?}");
    let profile = Profile::parse(&toml, "rules.toml").unwrap();
    bench.host.apply(&profile, &Selection::all(), &options())
}

#[test]
fn rules_work_both_ways_or_are_refused() {
    let bench = Bench::new("ofed,cards=1");
    let (before, rules) = (bench.everything(), Vec::from_iter((0..40).map(long_rule)));
    apply_rules(&bench, &rules[..37]).unwrap();
    assert_eq!(bench.everything().settings.rdma["mlx5_0"].rules.len(), 37);
    bench.rolls_back_to(&before);
    for (rules, why) in [
        (&rules[..38], "could not list"),
        (&["8,dst_ip=0.0.0.0/0".into()], "takes /0 for /32"),
        (&["8,dst_ip=10.1.16.0/20".into()], "multiple of 8"),
    ] {
        let error = apply_rules(&bench, rules).unwrap_err();
        assert_has(&error, why);
        assert_eq!((error.exit_code(), &bench.everything()), (2, &before));
    }
}

#[test]
fn a_listing_of_rules_that_may_be_cut_short_is_unreadable() {
    let bench = Bench::new("ofed,cards=1");
    for rule in (0..40).map(long_rule) {
        bench
            .sim
            .write(CLASS_FILE.as_ref(), rule.as_bytes())
            .unwrap();
    }
    let before = bench.everything();
    assert_has(
        bench.refusal("traffic_class_rules=8,src_ip=10.0.0.1", &[]),
        "one page",
    );
    bench.apply("lossless");
    bench.rolls_back_to(&before);
}

#[test]
fn another_tool_s_odd_prefix_comes_back() {
    let bench = Bench::new("ofed,cards=1");
    (bench
        .sim
        .write(CLASS_FILE.as_ref(), b"8,dst_ip=10.1.16.0/20"))
    .unwrap();
    let before = bench.everything();
    apply_rules(&bench, &[]).unwrap();
    bench.rolls_back_to(&before);
    apply_rules(&bench, &[]).unwrap();
    bench.restore_original();
    assert_eq!(bench.everything(), before);
}

/// The values were published for a ConnectX-5 with firmware 16.29 or 16.34, on DOCA-OFED.
#[test]
fn a_new_connectx_5_has_the_congestion_values_and_classes_of_a_real_one() {
    let bench = Bench::new("model=cx5,ofed,cards=1");
    let all = "0,1,2,3,4,5,6,7";
    for (key, value) in [
        ("ecn.np", all),
        ("ecn.rp", all),
        ("cnp.dscp", "48"),
        ("cnp.priority", "6"),
        ("cnp.min_interval_us", "4"),
        ("dcqcn.ai_rate_mbps", "5"),
        ("dcqcn.hai_rate_mbps", "50"),
        ("dcqcn.gd", "11"),
        ("dcqcn.min_decrease_percent", "50"),
        ("dcqcn.threshold", "1"),
        ("dcqcn.time_reset_us", "300"),
        ("dcqcn.byte_reset", "32767"),
        ("dcqcn.initial_alpha", "1023"),
        ("dcqcn.alpha_g", "1019"),
        ("dcqcn.alpha_period_us", "1"),
        ("dcqcn.reduce_period_us", "4"),
        ("dcqcn.clamp_target_rate", "off"),
        ("dcqcn.clamp_after_timer", "on"),
        ("dcqcn.first_cnp_rate_mbps", "0"),
        ("dcqcn.max_rate_mbps", "0"),
        ("dcqcn.min_rate_mbps", "1"),
        ("ets.classes", "1,0,2,3,4,5,6,7"),
        ("ets.algorithms", &["vendor"; 8].join(",")),
        ("rate_limit_mbps", "0,0,0,0,0,0,0,0"),
        ("cable_length", "7"),
    ] {
        assert_eq!(bench.values(key), [value], "{key}");
    }
}

/// The names are those that the same card lists.
#[test]
fn a_connectx_5_s_counters_are_all_found_among_its_names() {
    let real = "duplicate_request implied_nak_seq_err local_ack_timeout_err np_cnp_sent \
        np_ecn_marked_roce_packets out_of_buffer out_of_sequence packet_seq_err req_cqe_error \
        req_cqe_flush_error req_remote_access_errors req_remote_invalid_request \
        req_rnr_retries_exceeded req_transport_retries_exceeded resp_cqe_error resp_cqe_flush_error \
        resp_local_length_error resp_remote_access_errors rnr_nak_retry_err roce_adp_retrans \
        roce_adp_retrans_to roce_slow_restart roce_slow_restart_cnps roce_slow_restart_trans \
        rp_cnp_handled rp_cnp_ignored rx_atomic_requests rx_dct_connect rx_icrc_encapsulated \
        rx_read_requests rx_write_requests";
    let bench = Bench::new("model=cx5,ofed,cards=1");
    let folder = "/sys/class/infiniband/mlx5_0/ports/1/hw_counters";
    let mut names = bench.sim.list(folder.as_ref()).unwrap();
    names.retain(|name| name != "lifespan");
    assert_eq!(names.join(" "), real);

    let reading = bench.host.counters(&Selection::all()).unwrap();
    let [port, rdma] = &reading.devices[..] else {
        panic!("{reading:?}");
    };
    assert_eq!([&port.unreadable[..], &rdma.unreadable].concat(), [""; 0]);
    let mut own = catalog::ALL
        .iter()
        .filter(|it| matches!(it.source, Source::Rdma | Source::Transport));
    assert!(own.all(|counter| rdma.counters.contains_key(counter.name)));
    let keys = Vec::from_iter(catalog::ALL.iter().flat_map(catalog::Counter::keys));
    let bytes = (0..8).flat_map(|n| [format!("rx_prio{n}_bytes"), format!("tx_prio{n}_bytes")]);
    for name in bytes.chain(["rx_discards_phy".into()]) {
        let (key, _) = keys.iter().find(|(_, its)| *its == name).unwrap();
        assert!(port.counters.contains_key(key), "{name}");
    }
}

#[test]
fn an_optional_cnp_priority_that_could_not_be_undone_is_skipped() {
    let bench = Bench::new("cards=1,quirk=cnp-priority-mode");
    let outcome = bench.apply_file(
        "o.toml",
        "optional = ['cnp.*']\ncnp.priority = 5\nmtu = 9000",
    );
    assert_has(
        crate::bench::notes(&outcome),
        "a change could not be undone",
    );
    assert_eq!(bench.values("mtu"), ["9000"]);
}
