use std::fs;

use super::{Host, PCI};
use crate::reg::qpts;
use crate::{Cause, Device, Register, RouteKind, Semaphore};

const TABLE: &str = "\
Address    | Data
=======================
0x00000000 | 0x00010000
0x00000004 | 0x00000002
=======================
";

fn answering(stdout: &str, stderr: &str) -> (Host, Device) {
    let host = Host::new();
    host.write("bin/stdout", stdout);
    host.write("bin/stderr", stderr);
    let device = Device::new("mlx5_1", host.open(Some(RouteKind::Tool)).unwrap());
    (host, device)
}

fn arguments(host: &Host) -> String {
    fs::read_to_string(host.path("bin/arguments"))
        .unwrap()
        .replace('\n', " ")
}

fn request() -> Register {
    Register::new(&qpts::LAYOUT)
}

#[test]
fn a_get_names_every_dword_and_is_out_of_the_terminals_reach() {
    let (host, mut device) = answering(&format!("Sending access register...\n\n{TABLE}"), "");
    assert_eq!(device.get(request()).unwrap().get(qpts::TRUST_STATE), 2);
    assert_eq!(
        arguments(&host),
        "-d 0000:3b:00.1 --reg_id 0x4002 --reg_len 8 --indexes 0x0.0:32=0x10000,0x4.0:32=0x0 --get "
    );
    assert!(host.path("bin/leads-its-group").exists());
}

#[test]
fn a_set_counts_only_if_the_tool_says_that_it_sent_it() {
    let asked = format!("{TABLE}\n Do you want to continue ? (y/n) [n] : ");
    let (host, mut device) = answering(&format!("{asked}y\n Sending access register...\n"), "");
    device.set(request().with(qpts::TRUST_STATE, 2)).unwrap();
    assert_eq!(
        arguments(&host),
        "-d 0000:3b:00.1 --reg_id 0x4002 --reg_len 8 --set 0x0.0:32=0x10000,0x4.0:32=0x2 --yes "
    );
    for stdout in ["", &asked] {
        host.write("bin/stdout", stdout);
        assert!(matches!(
            device.set(request()).unwrap_err().cause,
            Cause::Tool(_)
        ));
    }
}

#[test]
fn empty_short_or_shuffled_output_is_an_error() {
    let short = TABLE.replace("0x00000004 | 0x00000002\n", "");
    for stdout in [
        "",
        &short,
        &TABLE.replace("0x00000004", "0x00000008"),
        &TABLE.repeat(2),
    ] {
        let (_host, mut device) = answering(stdout, "");
        let message = device.get(request()).unwrap_err().to_string();
        assert!(message.starts_with("mlx5_1: register QPTS: "), "{message}");
        assert!(
            message.ends_with("mstreg: did not print the whole register"),
            "{message}"
        );
    }
}

#[test]
fn the_wordings_of_old_and_new_versions_give_the_same_causes() {
    let held = Cause::SemaphoreHeld {
        semaphore: Semaphore::Mailbox,
        pci: PCI.into(),
    };
    for (reason, cause) in [
        ("Register not supported", Cause::RegisterNotSupported),
        (
            "Register access Method not supported",
            Cause::MethodNotSupported,
        ),
        ("Bad parameter", Cause::BadParameter),
        (
            "Register access bad parameter and the syndrome number is: 0x1",
            Cause::BadParameter,
        ),
        (
            "ICMD error 0x3: ICMD operational error, Please check icmd.ctrl.status field",
            Cause::from_mailbox_status(3, 0),
        ),
        (
            "ME_ICMD_OPERATIONAL_ERROR",
            Cause::from_mailbox_status(3, 0),
        ),
        ("ME_ICMD_BAD_PARAM", Cause::BadParameter),
        (
            "Register access resource unavailable",
            Cause::from_tlv_status(8),
        ),
        ("Register access failed, device is busy", Cause::Busy),
        ("ME_ICMD_STATUS_SEMAPHORE_TO", held.clone()),
        ("Timed out trying to take the ICMD semaphore", held),
    ] {
        let stderr = format!("-E- Failed send access register: {reason}\n");
        let (_host, mut device) = answering(TABLE, &stderr);
        assert_eq!(device.get(request()).unwrap_err().cause, cause);
    }
}

#[test]
fn other_complaints_are_passed_on_as_plain_text() {
    let (_host, mut device) = answering("", "-W- old\n-E- Failed to \x1b[2Jopen device\n");
    let message = device.get(request()).unwrap_err().to_string();
    assert!(
        message.ends_with("mstreg: Failed to [2Jopen device"),
        "{message}"
    );
}
