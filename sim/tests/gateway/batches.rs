//! Gets of a few fields, and of several registers together.

use mlxreg_sys::reg::ppcc::{self, command};
use mlxreg_sys::reg::{qpts, roce_accl};
use mlxreg_sys::{Cause, Device, Register};
use roce_sim::firmware::{Model, Quirk};

use crate::bench::Bench;
use crate::{COMMAND_CONTROL, ppcc_command, steady_registers, trust};

fn window() -> Register {
    Register::new(&roce_accl::LAYOUT).only(&[roce_accl::ROCE_TX_WINDOW_EN])
}

fn fill_the_mailbox_with_ones(device: &mut Device) {
    let ones = Register::from_bytes(&ppcc::LAYOUT, &[0xff; ppcc::LAYOUT.len]).unwrap();
    device.set(ones).unwrap_err();
}

#[test]
fn each_field_reads_alone_as_it_does_with_the_rest() {
    let bench = Bench::new(Model::Cx7);
    let mut device = bench.open().unwrap();
    let commands = [command::ENABLE_STATE, command::SLOT_TABLE].map(ppcc_command);
    for request in steady_registers().chain(commands) {
        let whole = device.get(request.clone()).unwrap();
        for field in request.layout().elements() {
            fill_the_mailbox_with_ones(&mut device);
            let alone = device.get(request.clone().only(&[field])).unwrap();
            assert_eq!(alone.get(field), whole.get(field), "{field} of {request:?}");
        }
    }
}

#[test]
fn a_batch_takes_the_mailbox_once_and_reads_only_what_is_asked_for() {
    let bench = Bench::new(Model::Cx7);
    let mut device = bench.open().unwrap();
    device.get(trust()).unwrap();
    let mut cost = |requests| bench.count(|| device.get_all(requests));
    let whole = Register::new(&roce_accl::LAYOUT);
    assert_eq!(
        [
            cost(vec![whole]),
            cost(vec![window()]),
            cost(vec![window(); 3])
        ],
        [249, 156, 426]
    );
}

#[test]
fn a_refusal_spoils_only_its_own_reply() {
    let bench = Bench::new(Model::Cx5);
    let requests = vec![trust(), ppcc_command(command::SLOT_TABLE), trust()];
    let replies = bench.open().unwrap().get_all(requests);
    let states: Vec<_> = replies
        .into_iter()
        .map(|reply| reply.map(|reply| reply.get(qpts::TRUST_STATE)))
        .map(|state| state.map_err(|error| error.cause))
        .collect();
    assert_eq!(states, [Ok(1), Err(Cause::RegisterNotSupported), Ok(1)]);
}

#[test]
fn a_command_that_never_ends_stops_the_batch() {
    let bench = Bench::new(Model::Cx7);
    bench.hook(|step| {
        (step.fetching == COMMAND_CONTROL && step.gateway.commands == 2).then_some(Ok(1))
    });
    let replies = bench.open().unwrap().get_all(vec![trust(); 3]);
    let timeout = Cause::Timeout("firmware to finish a command");
    let causes: Vec<_> = replies
        .into_iter()
        .map(|reply| reply.unwrap_err().cause)
        .collect();
    assert_eq!(causes, vec![timeout; 3]);
    assert_eq!(bench.state().gateway.commands, 2);
    assert_eq!(bench.semaphores(), [0, 0]);
}

#[test]
fn every_request_is_sent_whole() {
    let bench = Bench::new(Model::Cx7);
    bench.state().card.quirks.insert(Quirk::WholeRequests);
    let mut device = bench.open().unwrap();
    let commands = [
        command::ENABLE_STATE,
        command::SLOT_TABLE,
        command::PARAMETER_INFO,
    ];
    let requests = Vec::from_iter(commands.map(ppcc_command).into_iter().chain([window()]));
    assert!(device.get_all(requests).iter().all(Result::is_ok));
    assert_eq!(bench.state().gateway.commands, 4);
}

#[test]
fn the_gateway_is_free_between_the_commands_of_a_batch() {
    let bench = Bench::new(Model::Cx7);
    let mut device = bench.open().unwrap();
    let (free, seen) = std::sync::mpsc::channel();
    bench.hook(move |step| {
        if step.gateway.semaphore == 0 && step.gateway.mailbox_semaphore != 0 {
            free.send(step.gateway.commands).unwrap();
        }
        None
    });
    device.get_all(vec![trust(); 3]);
    let mut after: Vec<_> = seen.try_iter().collect();
    after.dedup();
    assert_eq!(after, [1, 2]);
}

#[test]
#[should_panic(expected = "time_base was not asked for")]
fn a_field_that_was_left_out_never_reads_as_zero() {
    let reply = Bench::new(Model::Cx7).open().unwrap().get(window());
    reply.unwrap().get(roce_accl::TIME_BASE);
}

#[test]
#[should_panic(expected = "only a whole register can be set")]
fn what_was_read_in_part_cannot_be_written_back() {
    let mut device = Bench::new(Model::Cx7).open().unwrap();
    let reply = device.get(window()).unwrap();
    let _ = device.set(reply);
}
