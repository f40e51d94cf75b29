//! `show` on simulated cards in the states of three published ROCE_ACCL replies.

use mlxreg_sys::reg::roce_accl::{ADAPTIVE_ROUTING_FORCED_EN, OPTIONS};
use roce_sim::firmware::Card;

use crate::shell::{FIRST_PORT, Shell};

/// The options that `show` finds on the card, and those of them that are not 0.
fn shown(model: &str, prepare: impl FnOnce(&mut Card)) -> [String; 2] {
    let shell = Shell::on(&format!("cards=1,model={model}"));
    shell
        .sim
        .with_card(FIRST_PORT, |card, _| prepare(card))
        .unwrap();
    let shown: serde_json::Value = serde_json::from_str(&shell.ok("show --all --json")).unwrap();
    let settings = shown["ports"][0]["settings"].as_object().unwrap().iter();
    let options: Vec<_> = settings
        .filter_map(|(key, value)| {
            Some((key.strip_prefix("accl.")?, *value != false && *value != 0))
        })
        .collect();
    [false, true].map(|only_on| {
        let picked = options.iter().filter(|(_, is_on)| *is_on || !only_on);
        let mut names: Vec<_> = picked.map(|(name, _)| *name).collect();
        names.sort();
        names.join(" ")
    })
}

#[test]
fn a_connectx_5_ex_has_four_options() {
    assert_eq!(
        shown("cx5", |_| {}),
        [
            "adaptive_retransmission slow_restart slow_restart_idle tx_window",
            "adaptive_retransmission slow_restart"
        ]
    );
}

#[test]
fn a_card_with_forced_adaptive_routing_has_seven() {
    let forced = OPTIONS
        .iter()
        .position(|it| it.0 == ADAPTIVE_ROUTING_FORCED_EN);
    assert_eq!(
        shown("bf2", |card| card.ports[0].settings.accl[forced.unwrap()] =
            1),
        [
            "adaptive_retransmission adaptive_routing no_min_ack_timeout selective_repeat \
             slow_restart slow_restart_idle tx_window",
            "adaptive_retransmission adaptive_routing slow_restart"
        ]
    );
}

#[test]
fn the_card_in_nvidia_s_manual_has_ten_and_no_adaptive_routing() {
    assert_eq!(
        shown("cx7", |card| card.lacks_adaptive_routing = true),
        [
            "ack_dscp ack_dscp_force adaptive_retransmission cc_burst_size ifa2_turn_around \
             no_min_ack_timeout selective_repeat slow_restart slow_restart_idle tx_window",
            "adaptive_retransmission slow_restart"
        ]
    );
}
