//! The driver's behaviours that a tool has to reckon with.

mod common;

use common::*;
use libc::{EINVAL, ENOENT, ENOMEM, EOPNOTSUPP, EPERM};
use mlxreg_sys::reg::{pfcc, qpts, qtct};
use mlxreg_sys::{Method, Register};
use roce_sim::Fault;

const ETS: u16 = 1;
const MAXRATE: u16 = 7;
const BUFFER: u16 = 10;

fn write_register(host: &Fixture, request: Register) {
    let mut route = host.registers(PCI).unwrap();
    route
        .access(
            Method::Set,
            request.layout().id,
            &mut request.bytes().to_vec(),
        )
        .unwrap();
}

fn ethtool(host: &Fixture, words: &[u32]) -> Result<Vec<u8>, i32> {
    let mut buffer: Vec<u8> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
    buffer.resize(8192, 0);
    let called = host.ethtool(NETDEV, &mut buffer);
    called
        .map(|()| buffer)
        .map_err(|error| error.raw_os_error().unwrap())
}

fn set_buffers(host: &Fixture, mapping: [u8; 8], sizes: [u32; 2]) -> i32 {
    let mut object = [mapping.to_vec(), sizes.map(u32::to_ne_bytes).concat()].concat();
    object.resize(44, 0);
    host.change(IEEE_SET, BUFFER, &object)
}

#[test]
fn the_first_entry_trusts_dscp_and_a_deleted_one_maps_to_priority_0() {
    let host = host("");
    assert_eq!(host.app(IEEE_SET, 26, 3), 0);
    assert_eq!(host.port().trust, qpts::TRUST_DSCP);
    assert_eq!(host.app(IEEE_DEL, 26, 4), ENOENT);
    assert_eq!(host.app(IEEE_DEL, 26, 3), 0);
    assert_eq!(host.port().trust, qpts::TRUST_PCP);
    assert_eq!(host.port().dscp_priority[25..28], [3, 0, 3]);
}

#[test]
fn a_raw_trust_write_shows_only_after_a_reload() {
    let host = host("");
    write_register(
        &host,
        Register::new(&qpts::LAYOUT).with(qpts::TRUST_STATE, 2),
    );
    assert_eq!(host.object(APP_TABLE).unwrap().len(), 0);
    host.reload_driver().unwrap();
    assert_eq!(host.object(APP_TABLE).unwrap().len(), 64 * 8);
}

#[test]
fn adding_an_entry_does_not_repair_a_stale_driver() {
    let host = host("stale-driver");
    assert_eq!(host.app(IEEE_SET, 26, 5), 0);
    assert_eq!(host.port().trust, qpts::TRUST_PCP);
}

#[test]
fn only_a_changed_pfc_mask_drops_the_link_and_clears_pause() {
    let host = host("");
    assert_eq!(host.set_pfc(0), 0);
    assert!(host.port().flow.pause());
    assert_eq!(host.set_pfc(8), 0);
    assert_eq!(host.set_pfc(8), 0);
    assert!(!host.port().flow.pause());
    assert_eq!(host.stats().unwrap().ports[PCI].link_drops, 1);
    ethtool(&host, &[0x13, 0, 1, 1]).unwrap();
    assert_eq!(host.port().flow.pfc(), 0);
}

#[test]
fn a_link_can_be_kept_from_coming_back() {
    let host = host("");
    host.inject(Fault::LinkStaysDown).unwrap();
    host.set_pfc(8);
    assert_eq!(host.cat("/sys/class/net/ens1np0/carrier"), "0");
    assert_eq!(host.cat("/sys/class/net/ens2np0/carrier"), "1");
    host.clear_faults().unwrap();
    assert_eq!(host.cat("/sys/class/net/ens1np0/carrier"), "1");
}

#[test]
fn a_get_costs_28_reads_and_leaves_out_what_failed() {
    let host = host("");
    assert!(host.object(ETS).is_some());
    assert_eq!(host.stats().unwrap().commands, 28);
    host.inject(Fault::RefuseReads(qtct::LAYOUT.id)).unwrap();
    assert!(host.object(ETS).is_none());
    assert!(host.object(PFC).is_some());
}

#[test]
fn a_small_buffer_fails_pfc_after_it_is_written() {
    let host = host("model=cx7");
    let factory = host.state().unwrap();
    host.set_mtu(NETDEV, 9000).unwrap();
    ethtool(&host, &[0x13, 0, 0, 0]).unwrap();
    assert_eq!(set_buffers(&host, [0; 8], [130_944, 0]), 0);
    assert_eq!(host.set_pfc(8), ENOMEM);
    assert_eq!(host.port().flow.pfc_tx, 8);

    assert_eq!(host.set_pfc(0), 0);
    ethtool(&host, &[0x13, 0, 1, 1]).unwrap();
    host.set_mtu(NETDEV, 1500).unwrap();
    assert_ne!(host.state().unwrap(), factory);
    write_register(&host, pfcc::unchanged().with(pfcc::SET_BUF_OWNERSHIP, 1));
    assert_eq!(host.state().unwrap(), factory);
}

#[test]
fn a_new_mapping_is_checked_against_the_old_sizes() {
    let host = host("");
    let (mapping, sizes) = ([0, 0, 0, 1, 0, 0, 0, 0], [200_064, 200_064]);
    assert_eq!(set_buffers(&host, mapping, sizes), ENOMEM);
    assert_eq!(set_buffers(&host, [0; 8], sizes), 0);
    assert_eq!(set_buffers(&host, mapping, sizes), 0);
    assert_eq!(host.object(BUFFER).unwrap()[..8], mapping);
}

#[test]
fn ets_shares_must_total_100_and_a_reload_forgets_them() {
    let host = host("");
    let factory = host.object(ETS).unwrap();
    let mut ets = factory.clone();
    ets[19..27].copy_from_slice(&[2, 2, 2, 2, 2, 2, 0, 0]);
    ets[3..11].copy_from_slice(&[30, 0, 0, 20, 0, 0, 0, 0]);
    assert_eq!(host.change(IEEE_SET, ETS, &ets), EINVAL);
    ets[6] = 70;
    assert_eq!(host.change(IEEE_SET, ETS, &ets), 0);
    assert_eq!(host.object(ETS).unwrap(), ets);
    host.reload_driver().unwrap();
    assert_eq!(host.object(ETS).unwrap(), factory);
}

#[test]
fn rate_limits_round_down_and_wrap_on_ofed() {
    let rates = |list: [u64; 3]| [list.map(u64::to_ne_bytes).concat(), vec![0; 40]].concat();
    let asked = rates([1, 30_900_000, 400_000_000]);
    assert_eq!(host("inbox").change(IEEE_SET, MAXRATE, &asked), EINVAL);
    let ofed = host("ofed");
    assert_eq!(ofed.change(IEEE_SET, MAXRATE, &asked), 0);
    assert_eq!(
        ofed.object(MAXRATE).unwrap(),
        rates([100_000, 30_000_000, 144_000_000])
    );
}

#[test]
fn willing_firmware_keeps_the_switch_s_pfc_until_the_host_takes_over() {
    let host = host("firmware-dcbx");
    let set_mode =
        |mode| find(&host.dcb(NETDEV, 23, &attribute(14, &[mode])).unwrap(), 14).unwrap()[0];
    assert_eq!(host.set_pfc(8), 0);
    assert_eq!(host.port().flow.pfc_tx, 16);
    assert_eq!([set_mode(0x0c), set_mode(0x0d)], [1, 0]);
    host.set_pfc(8);
    assert_eq!(host.port().flow.pfc_tx, 8);
}

#[test]
fn pause_counters_come_and_go() {
    let host = host("");
    let value = |name: &str| {
        let names = ethtool(&host, &[0x1b, 1, 0]).unwrap();
        let padded = format!("{name:\0<32}");
        let index = names[12..]
            .chunks(32)
            .position(|listed| listed == padded.as_bytes())?;
        let values = ethtool(&host, &[0x1d, word(&names[8..])]).unwrap();
        Some(u64::from_ne_bytes(values[8..].as_chunks().0[index]))
    };
    host.with_card(PCI, |card, port| {
        card.ports[port].counters.priorities[3].rx_pause = 7
    })
    .unwrap();
    assert_eq!(
        [value("rx_global_pause"), value("rx_prio3_pause")],
        [Some(0), None]
    );
    host.set_pfc(8);
    assert_eq!(
        [value("rx_global_pause"), value("rx_prio3_pause")],
        [None, Some(7)]
    );
}

#[test]
fn only_a_privileged_caller_changes_dcb_and_only_on_a_physical_port() {
    let host = host("unprivileged,vfs=1");
    assert_eq!(host.dcb(NETDEV, IEEE_SET, &attribute(13, &[])), Err(EPERM));
    assert_eq!(host.dcb("ens1f0v0", 21, &[]), Err(EOPNOTSUPP));
    assert!(host.registers(PCI).err().unwrap().is_denied());
}
