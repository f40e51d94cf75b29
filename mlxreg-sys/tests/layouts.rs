//! The field tables, and known register images.

use std::collections::HashSet;

use mlxreg_sys::reg::{self, mgir, pcam, pfcc, ppcc, ppcnt, qcam, qetcr, qpdpm, qpts, roce_accl};
use mlxreg_sys::{Layout, Register, RouteKind};

fn dwords(register: &Register) -> Vec<u32> {
    register
        .bytes()
        .as_chunks()
        .0
        .iter()
        .map(|&dword| u32::from_be_bytes(dword))
        .collect()
}

fn image(layout: &'static Layout, offset: usize, content: &[u8]) -> Register {
    let mut bytes = vec![0; layout.len];
    bytes[offset..][..content.len()].copy_from_slice(content);
    Register::from_bytes(layout, &bytes).unwrap()
}

#[test]
fn fields_fit_their_register_and_share_no_bit_or_name() {
    for &layout in reg::ALL {
        assert_eq!(Layout::by_name(&layout.name.to_lowercase()), Some(layout));
        assert_eq!(Layout::by_id(layout.id), Some(layout));
        let mut bytes = vec![0; layout.len];
        let mut names = HashSet::new();
        for field in layout.elements() {
            assert!(
                names.insert(field.to_string()),
                "{layout:?} has {field} twice"
            );
            assert_eq!(field.get(&bytes), 0, "{layout:?} {field} overlaps another");
            field.set(&mut bytes, field.max());
            assert_eq!(field.get(&bytes), field.max());
        }
    }
}

#[test]
fn elements_are_found_by_the_names_that_mlxreg_prints() {
    assert_eq!(pfcc::LAYOUT.field("PfcTx"), Some(pfcc::PFCTX));
    assert_eq!(ppcc::LAYOUT.field("text[54]"), Some(ppcc::TEXT.at(54)));
    assert_eq!(qetcr::LAYOUT.field("group_3"), Some(qetcr::GROUP.at(3)));
    assert_eq!(ppcc::LAYOUT.field("text[55]"), None);
    assert_eq!(roce_accl::LAYOUT.field("cc_probe_mp"), None);
}

#[test]
fn pfc_on_priority_3_with_pause_off() {
    let request = Register::new(&pfcc::LAYOUT)
        .with(pfcc::PRIO_MASK_TX, 0xff)
        .with(pfcc::PRIO_MASK_RX, 0xff)
        .with(pfcc::PFCTX, 0x08)
        .with(pfcc::PFCRX, 0x08);
    assert_eq!(
        dwords(&request),
        [
            0x0001_0000,
            0x00ff_00ff,
            0x0008_0000,
            0x0008_0000,
            0,
            0,
            0,
            0
        ]
    );
}

#[test]
fn an_unchanged_pfcc_has_the_active_low_masks_set() {
    assert_eq!(
        dwords(&pfcc::unchanged()),
        [0x0001_0010, 0, 0x2000_0000, 0x2000_0000, 0, 0, 0, 0]
    );
}

#[test]
fn a_dscp_entry_is_a_big_endian_half_dword() {
    let mut request = Register::new(&qpdpm::LAYOUT);
    for (dscp, priority) in [(0, 1), (26, 3), (63, 7)] {
        request = request
            .with(qpdpm::E.at(dscp), 1)
            .with(qpdpm::PRIO.at(dscp), priority);
        assert_eq!(request.bytes()[4 + 2 * dscp..][..2], [0x80, priority as u8]);
        assert_eq!(request.get(qpdpm::DSCP.at(dscp)), 0x8000 | priority);
    }
}

#[test]
fn each_acceleration_has_its_select_bit() {
    let bits: Vec<_> = roce_accl::OPTIONS
        .iter()
        .map(|(_, select)| select.shift())
        .collect();
    assert_eq!(bits, [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 10, 11, 27]);
}

#[test]
fn a_value_too_wide_is_refused() {
    let refusal = Register::new(&qpts::LAYOUT)
        .try_with(qpts::TRUST_STATE, 10)
        .unwrap_err();
    assert_eq!(
        refusal.to_string(),
        "10 does not fit trust_state, whose largest value is 7"
    );
}

#[test]
#[should_panic(expected = "does not fit")]
fn a_value_too_wide_is_never_cut() {
    let _ = Register::new(&qpts::LAYOUT).with(qpts::TRUST_STATE, 8);
}

#[test]
fn text_ends_at_its_length_or_a_nul_and_is_printable() {
    let reply = image(&ppcc::LAYOUT, 0x20, b"ALPHA,\x1bgain\0junk");
    let text = |length| ppcc::text(&reply.clone().with(ppcc::TEXT_LENGTH, length));
    assert_eq!([text(0), text(5), text(255)], ["", "ALPHA", "ALPHA,?gain"]);
    assert_eq!(
        mgir::psid(&image(&mgir::LAYOUT, 0x30, b"MT_0000000838")),
        "MT_0000000838"
    );
}

#[test]
fn capability_masks_count_from_their_last_byte() {
    let qos = image(&qcam::LAYOUT, 0x14, &[0, 0x08, 0, 0]);
    assert!(qcam::has_register(&qos, qpdpm::LAYOUT.id));
    assert!(
        [0x4002, 0x3fff, 0x5013]
            .iter()
            .all(|&id| !qcam::has_register(&qos, id))
    );
    assert!(qcam::has_feature(&image(&qcam::LAYOUT, 0x37, &[0x10]), 4));
    assert!(pcam::has_register(
        &image(&pcam::LAYOUT, 0x0a, &[0x40]),
        ppcc::LAYOUT.id
    ));
    assert!(pcam::has_feature(&image(&pcam::LAYOUT, 0x32, &[0x10]), 44));
}

#[test]
fn a_counter_is_64_bits() {
    let reply = image(&ppcnt::LAYOUT, 0x58, &0x1_0000_0002_u64.to_be_bytes());
    assert_eq!(ppcnt::counter(&reply, 10), 0x1_0000_0002);
}

#[test]
fn a_named_counter_has_its_own_width() {
    let reply = image(&ppcnt::LAYOUT, 0x84, &0x1_0000_0002_u64.to_be_bytes());
    let count = |counter| ppcnt::count(&reply, counter);
    assert_eq!(
        count(ppcnt::statistical::PHY_EFFECTIVE_ERRORS),
        0x1_0000_0002
    );
    let reply = image(&ppcnt::LAYOUT, 0xc8, &[0, 0, 0, 7, 0, 0, 0, 9]);
    assert_eq!(ppcnt::count(&reply, ppcnt::physical::LINK_DOWN_EVENTS), 7);
}

#[test]
fn the_first_lane_is_in_the_high_half_and_a_temperature_has_a_sign() {
    let reply = image(&reg::pddr::LAYOUT, 0x58, &[0, 1, 0, 2, 0, 3]);
    let lanes = reg::pddr::module::RX_POWER.elements().take(3);
    assert_eq!(Vec::from_iter(lanes.map(|it| reply.get(it))), [1, 2, 3]);
    let reply = image(&reg::mtmp::LAYOUT, 0x06, &[0xff, 0xec]);
    assert_eq!(reg::mtmp::celsius(&reply, reg::mtmp::TEMPERATURE), -2.5);
}

#[test]
fn route_names_parse_back() {
    for kind in RouteKind::ALL {
        assert_eq!(kind.to_string().to_uppercase().parse().ok(), Some(kind));
    }
    assert!("vfio".parse::<RouteKind>().is_err());
}
