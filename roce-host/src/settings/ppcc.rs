//! PPCC, the command register of programmable congestion control.

use mlxreg_sys::Register;
use mlxreg_sys::reg::ppcc::{self, command};

use super::Parameter;
use crate::access::Io;
use crate::model::{Attempt, Failure, if_present};

/// The slot of the built-in DCQCN, which the slot table may omit and which has no parameters here.
pub const DCQCN_SLOT: u32 = 15;
const MOST_PARAMETERS: u32 = 1024;

pub fn request(command: u32, slot: u32, index: u32) -> Register {
    Register::new(&ppcc::LAYOUT)
        .with(ppcc::CMD_TYPE, command)
        .with(ppcc::ALGO_SLOT, slot)
        .with(ppcc::ALGO_PARAM_INDEX, index)
}

pub fn slots_request() -> Register {
    let ids: [_; 16] = std::array::from_fn(|slot| ppcc::TEXT.at(slot));
    request(command::SLOT_TABLE, 0, 0).only(&ids)
}

/// Asks whether a slot is on, and what it was enabled with.
pub fn state_request(slot: u32) -> Register {
    let fields = [
        ppcc::VALUE,
        ppcc::SL_BITMASK,
        ppcc::COUNTER_EN,
        ppcc::TRACE_EN,
        ppcc::COUNTER_GROUP_ID,
    ];
    request(command::ENABLE_STATE, slot, 0).only(&fields)
}

/// The reply to that, unless firmware refuses a slot that its table does not list.
pub fn state(io: &mut Io, (slot, id): (u32, u32)) -> Attempt<Option<Register>> {
    match id {
        0 => if_present(io.get_or_unsupported(state_request(slot))),
        _ => io.get(state_request(slot)).map(Some),
    }
}

pub fn count_request(slot: u32) -> Register {
    request(command::PARAMETER_COUNT, slot, 0).only(&[ppcc::VALUE])
}

pub fn values_request(slot: u32) -> Register {
    request(command::GET_PARAMETERS, slot, 0).only(&[ppcc::TEXT_LENGTH, ppcc::TEXT])
}

/// The slots in use, each with its algorithm's id and version. DCQCN's is among them even if it is
/// not listed, and so has the id 0: NVIDIA's own script and collector address it all the same.
pub fn slots(io: &mut Io) -> Attempt<Vec<(u32, u32)>> {
    let table = match io.get_or_unsupported(slots_request()) {
        Err(Failure::Unsupported(_)) => Err(Failure::Unsupported(
            "this card has no programmable congestion control".into(),
        )),
        table => table,
    }?;
    let slots = (0..16).map(|slot| (slot, table.get(ppcc::TEXT.at(slot as usize))));
    Ok(slots
        .filter(|&(slot, id)| id != 0 || slot == DCQCN_SLOT)
        .collect())
}

/// A reply's text is "name,description".
pub fn name(reply: &Register) -> String {
    ppcc::text(reply)
        .split(',')
        .next()
        .unwrap_or_default()
        .trim()
        .to_owned()
}

pub fn algorithm_name(io: &mut Io, slot: u32) -> Attempt<String> {
    if slot == DCQCN_SLOT {
        Ok("DCQCN".into())
    } else {
        Ok(name(&io.get(request(command::ALGORITHM_INFO, slot, 0))?))
    }
}

pub fn parameter_values(io: &mut Io, slot: u32) -> Attempt<Vec<u32>> {
    // Some firmware refuses the bulk read, and a reply holds only so many.
    let bulk = if_present(io.get_or_unsupported(values_request(slot)))?;
    let listed = |reply: Register| {
        let count = (reply.get(ppcc::TEXT_LENGTH) as usize / 4).min(ppcc::TEXT.count);
        (0..count).map(|i| reply.get(ppcc::TEXT.at(i))).collect()
    };
    let mut values: Vec<u32> = bulk.map(listed).unwrap_or_default();
    let count = io
        .get_or_unsupported(count_request(slot))?
        .get(ppcc::VALUE)
        .min(MOST_PARAMETERS);
    values.truncate(count as usize);
    for index in values.len() as u32..count {
        values.push(
            io.get_or_unsupported(request(command::GET_PARAMETER, slot, index))?
                .get(ppcc::VALUE),
        );
    }
    Ok(values)
}

pub fn parameters(io: &mut Io, slot: u32, count: u32) -> Attempt<Vec<Parameter>> {
    let replies = describe(io, command::PARAMETER_INFO, slot, count)?;
    let parameter = |reply: &Register| Parameter {
        name: name(reply),
        default: reply.get(ppcc::PARAM_VALUE1),
        min: reply.get(ppcc::PARAM_VALUE2),
        max: reply.get(ppcc::PARAM_VALUE3),
        writable: reply.get(ppcc::PRM) == 1,
    };
    Ok(replies.iter().map(parameter).collect())
}

/// The replies to an `_INFO` command for the first `count` parameters or counters of a slot.
pub fn describe(io: &mut Io, command: u32, slot: u32, count: u32) -> Attempt<Vec<Register>> {
    let requests = (0..count).map(|index| request(command, slot, index));
    io.fetch(requests.clone());
    requests.map(|request| io.get(request)).collect()
}
