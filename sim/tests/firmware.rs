//! The rules of the registers that are easy to get wrong.

use mlxreg_sys::reg::ppcc::command;
use mlxreg_sys::reg::{pfcc, ppcc, roce_accl};
use mlxreg_sys::{Method, Register};
use roce_sim::Model;
use roce_sim::firmware::{Card, Status};

fn access(
    card: &mut Card,
    port: usize,
    method: Method,
    request: Register,
) -> Result<Register, Status> {
    let mut data = request.bytes().to_vec();
    card.access_register(port, method, request.layout().id, &mut data)?;
    Ok(Register::from_bytes(request.layout(), &data).unwrap())
}

fn slot(number: u32, kind: u32) -> Register {
    Register::new(&ppcc::LAYOUT)
        .with(ppcc::ALGO_SLOT, number)
        .with(ppcc::CMD_TYPE, kind)
}

#[test]
fn pfc_takes_only_masked_bits_and_excludes_pause() {
    let card = &mut Card::new(Model::Cx6Dx, 1, 2);
    let pfc = |request: Register| {
        request
            .with(pfcc::PRIO_MASK_TX, 0x08)
            .with(pfcc::PFCTX, 0x09)
    };
    assert_eq!(
        access(card, 0, Method::Set, pfc(pfcc::unchanged())),
        Err(Status::BadParameter)
    );
    access(card, 0, Method::Set, pfc(Register::new(&pfcc::LAYOUT))).unwrap();
    let flow = card.ports[0].settings.flow;
    assert_eq!((flow.pfc_tx, flow.pfc_rx, flow.pause()), (0x08, 0, false));
    assert_eq!(card.buffers(0).priority_buffer, [0, 0, 0, 1, 0, 0, 0, 0]);
}

#[test]
fn slots_are_the_ports_own_and_a_parameter_out_of_range_is_ignored() {
    let card = &mut Card::new(Model::Cx6Dx, 2, 2);
    access(card, 0, Method::Set, slot(15, command::DISABLE)).unwrap();
    let state = |port| access(card, port, Method::Get, slot(15, command::ENABLE_STATE));
    assert_eq!(
        [0, 1].map(state).map(|it| it.unwrap().get(ppcc::VALUE)),
        [0, 1]
    );
    for bandwidth in [200, 801] {
        access(
            card,
            0,
            Method::Set,
            slot(0, command::SET_PARAMETER).with(ppcc::VALUE, bandwidth),
        )
        .unwrap();
    }
    assert_eq!(
        [0, 1].map(|port| card.ports[port].settings.rtt_parameters[0]),
        [200, 100]
    );
}

#[test]
fn a_get_that_clears_a_parameter_is_a_write() {
    let card = &mut Card::new(Model::Cx6Dx, 1, 2);
    let clear = |_| {
        access(
            card,
            0,
            Method::Get,
            slot(0, command::GET_AND_CLEAR_PARAMETER),
        )
    };
    assert_eq!(
        [1, 2].map(clear).map(|it| it.unwrap().get(ppcc::VALUE)),
        [100, 0]
    );
    assert_eq!(card.ports[0].statistics.writes, 2);
}

#[test]
fn an_old_card_lacks_ppcc_and_most_accelerations() {
    let card = &mut Card::new(Model::Cx4, 1, 2);
    assert_eq!(
        access(card, 0, Method::Get, slot(0, command::SLOT_TABLE)),
        Err(Status::UnknownRegister)
    );
    let accl = access(card, 0, Method::Get, Register::new(&roce_accl::LAYOUT)).unwrap();
    assert_eq!(accl.bytes()[..4], [0, 0, 0, 1]);
}
