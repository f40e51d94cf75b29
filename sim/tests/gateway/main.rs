//! The gateway route of `mlxreg-sys`, on the firmware model.

mod batches;
mod bench;
mod semaphores;

use bench::Bench;
use mlxreg_sys::reg::ppcc::{self, command};
use mlxreg_sys::reg::{self, qpts};
use mlxreg_sys::{Cause, Method, Register};
use roce_sim::firmware::{Model, Quirk};

const HARDWARE_ID: Option<(u32, u32)> = Some((0x2, 0xf0014));
const COMMAND_CONTROL: Option<(u32, u32)> = Some((0x3, 0));

fn trust() -> Register {
    Register::new(&qpts::LAYOUT)
}

fn ppcc_command(number: u32) -> Register {
    Register::new(&ppcc::LAYOUT).with(ppcc::CMD_TYPE, number)
}

/// MGIR has a clock in it.
fn steady_registers() -> impl Iterator<Item = Register> {
    let layouts = reg::ALL.iter().copied();
    layouts
        .filter(|layout| layout.name != "MGIR")
        .map(Register::new)
}

#[test]
fn every_model_takes_a_write_and_reads_it_back() {
    for model in Model::ALL {
        let bench = Bench::new(model);
        let mut device = bench.open().unwrap();
        device
            .set(trust().with(qpts::TRUST_STATE, qpts::TRUST_DSCP))
            .unwrap();
        assert_eq!(
            device.get(trust()).unwrap().get(qpts::TRUST_STATE),
            qpts::TRUST_DSCP
        );
        assert_eq!(bench.semaphores(), [0, 0]);
    }
}

#[test]
fn replies_equal_firmwares_own_whatever_the_mailbox_held_before() {
    let bench = Bench::new(Model::Cx7);
    let mut device = bench.open().unwrap();
    let commands = (0..=command::SLOT_TABLE)
        .filter(|number| ![command::GET_AND_CLEAR_PARAMETER, 9].contains(number))
        .map(ppcc_command);
    for request in steady_registers().chain(commands) {
        device.get(ppcc_command(command::GET_PARAMETERS)).unwrap();
        let (id, mut expected) = (request.layout().id, request.bytes().to_vec());
        bench
            .state()
            .card
            .access_register(0, Method::Get, id, &mut expected)
            .unwrap();
        assert_eq!(
            device.get(request.clone()).unwrap().bytes(),
            expected,
            "{request:?}"
        );
    }
}

#[test]
fn configuration_accesses_are_few() {
    let bench = Bench::new(Model::Cx7);
    let open = bench.count(|| bench.open().unwrap());
    let mut device = bench.open().unwrap();
    let first = bench.count(|| device.get(trust()).unwrap());
    let set = bench.count(|| device.set(ppcc_command(command::ENABLE)).unwrap());
    let mut get = |request| bench.count(|| device.get(request).unwrap());
    let state = get(ppcc_command(command::ENABLE_STATE));
    let info = get(ppcc_command(command::PARAMETER_INFO));
    assert_eq!(
        [open, first, get(trust()), set, state, info],
        [38, 72, 69, 246, 435, 435]
    );
}

#[test]
fn a_refusal_names_device_register_and_cause() {
    let bench = Bench::new(Model::Cx5);
    let mut device = bench.open().unwrap();
    assert_eq!(
        device
            .get(ppcc_command(command::SLOT_TABLE))
            .unwrap_err()
            .to_string(),
        "mlx5_0: register PPCC: firmware does not support this register"
    );
    let refusal = device.get(trust().with(qpts::LOCAL_PORT, 9)).unwrap_err();
    assert_eq!(refusal.cause, Cause::BadParameter);
    assert_eq!(bench.semaphores(), [0, 0]);
}

#[test]
fn a_failed_mailbox_command_carries_its_syndrome() {
    let bench = Bench::new(Model::Cx7);
    let mut device = bench.open().unwrap();
    bench.hook(|step| match step.fetching {
        COMMAND_CONTROL => Some(Ok(0x9001_0300)),
        Some((0x3, 0x1008)) => Some(Ok(0xff12_3456)),
        _ => None,
    });
    assert_eq!(
        device.get(trust()).unwrap_err().cause.to_string(),
        "firmware answered \"operational error\" (status 0x3, syndrome 0x123456)"
    );
}

#[test]
fn a_refusal_as_a_failed_command_may_mean_no() {
    let bench = Bench::new(Model::Cx5);
    bench.state().card.quirks.insert(Quirk::NoIsFailedCommand);
    let mut device = bench.open().unwrap();
    let refusal = device.get(ppcc_command(command::SLOT_TABLE)).unwrap_err();
    assert_eq!(refusal.cause, Cause::from_mailbox_status(3, 0));
    assert!(refusal.cause.is_ambiguous() && device.get(trust()).is_ok());
}

#[test]
fn a_locked_or_unknown_chip_is_no_route() {
    for (id, words) in [
        (0xbad0_cafe, "secure host"),
        (0x999, "unknown hardware id 0x999"),
    ] {
        let bench = Bench::new(Model::Cx7);
        bench.hook(move |step| (step.fetching == HARDWARE_ID).then_some(Ok(id)));
        let cause = bench.open().err().unwrap();
        assert!(
            cause.is_denied() && cause.to_string().contains(words),
            "{cause}"
        );
        assert_eq!(bench.semaphores(), [0, 0]);
    }
}

#[test]
fn firmware_that_is_starting_gets_no_command() {
    let bench = Bench::new(Model::Cx7);
    let mut device = bench.open().unwrap();
    bench.hook(|step| (step.fetching == Some((0x2, 0xb5f04))).then_some(Ok(1 << 31)));
    assert!(
        device
            .get(trust())
            .unwrap_err()
            .to_string()
            .contains("not finished starting")
    );
    assert_eq!(bench.state().gateway.commands, 0);
}

#[test]
fn a_card_that_leaves_the_bus_at_any_point_never_gives_a_wrong_value() {
    let bench = Bench::new(Model::Cx7);
    let mut device = bench.open().unwrap();
    let expected = device.get(trust()).unwrap();
    for point in 0..bench.count(|| device.get(trust())) {
        let bench = Bench::new(Model::Cx7);
        let mut device = bench.open().unwrap();
        device.get(trust()).unwrap();
        let gone = bench.state().accesses + point;
        bench.hook(move |step| (step.number >= gone).then_some(Ok(u32::MAX)));
        match device.get(trust()) {
            Ok(reply) => assert_eq!(reply, expected, "at access {point}"),
            Err(error) => assert!(
                error.to_string().contains("does not answer"),
                "{point}: {error}"
            ),
        }
    }
}
