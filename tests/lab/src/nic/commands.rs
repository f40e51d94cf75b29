//! The commands that the driver needs and that hold no RoCE state. The model answers the others.

use std::collections::HashMap;

use mlxreg_sys::Field;
use roce_sim::firmware::Card;

use super::function::Function;
use super::queues::Ring;
use super::{bits, capabilities, put};

const BAD_OPCODE: u8 = 2;
const NO_RESOURCES: u8 = 0x0f;
/// Inputs and outputs are padded to this, so that every field exists.
const ROOM: usize = 0x1010;

const OPCODE: Field = bits(0, 16);
const OP_MOD: Field = bits(0x30, 16);
/// Where most commands name an object, in the input or the output.
const NUMBER: Field = bits(0x48, 24);
const SHORT_NUMBER: Field = bits(0x58, 8);
const OTHER_VPORT: Field = bits(0x40, 1);
const VPORT: Field = bits(0x50, 16);
const VPORT_ROCE: Field = bits(0x1f, 1);
const VPORT_MTU: Field = bits(0x130, 16);

/// What the driver has allocated or set.
#[derive(Default)]
pub struct Objects {
    last: u32,
    counter_sets: Vec<u32>,
    pages: Vec<u32>,
    /// The state of each queue pair that is not in reset.
    queue_pairs: HashMap<u32, u32>,
    roce: u32,
    mtu: u32,
}

impl Objects {
    fn fresh(&mut self) -> u32 {
        self.last = self.last % 0xffff + 1;
        self.last
    }
}

/// Takes the lowest free number. Small ranges would run out over many driver reloads otherwise.
fn take(used: &mut Vec<u32>, mut range: std::ops::Range<u32>) -> Result<u32, u8> {
    let number = range.find(|n| !used.contains(n)).ok_or(NO_RESOURCES)?;
    used.push(number);
    Ok(number)
}

impl Function {
    pub(super) fn execute(
        &mut self,
        card: &mut Card,
        mut input: Vec<u8>,
        length: usize,
    ) -> Vec<u8> {
        let mut output = vec![0; length.max(ROOM)];
        let given = input.len();
        input.resize(given.max(ROOM), 0);
        let answer = self.answer(card, &input, &mut output);
        let (model, port) = if self.seat.is_virtual() {
            let fresh = || Card::new(card.model, 1, 0);
            (self.own.get_or_insert_with(fresh), 0)
        } else {
            (card, self.port)
        };
        match answer {
            Ok(()) => {}
            Err(BAD_OPCODE) if model.execute(port, &input[..given], &mut output[..length]) => {}
            Err(status) => output[0] = status,
        }
        output.truncate(length);
        output
    }

    fn answer(&mut self, card: &Card, input: &[u8], output: &mut [u8]) -> Result<(), u8> {
        let (objects, queues) = (&mut self.objects, &mut self.queues);
        // Of the commands that a port may send on behalf of a VF. Its vports count from 1.
        let other_vf = (OTHER_VPORT.get(input) * VPORT.get(input)).checked_sub(1);
        match OPCODE.get(input) {
            // QUERY_HCA_CAP
            0x100 => {
                let seat = other_vf.map_or(self.seat, |vf| self.seat.vf(vf));
                capabilities::fill(
                    seat,
                    card.classes(),
                    OP_MOD.get(input) >> 1,
                    &mut output[16..],
                );
            }
            // QUERY_ADAPTER
            0x101 => {
                bits(0x148, 24).set(output, (card.base_mac >> 24) as u32 & 0xff_ffff);
                bits(0x170, 16).set(output, 0x15b3);
                put(output, 0x100, card.model.board_id().as_bytes());
            }
            // QUERY_ISSI
            0x10a => bits(0x360, 32).set(output, 1 << 1),
            // QUERY_SPECIAL_CONTEXTS: the reserved memory key
            0x203 => bits(0x60, 32).set(output, 0x100),
            // CREATE_EQ, DESTROY_EQ
            0x301 => {
                let number = take(&mut queues.event.keys().copied().collect(), 1..256)?;
                queues.event.insert(number, Ring::new(input));
                SHORT_NUMBER.set(output, number);
            }
            0x302 => drop(queues.event.remove(&SHORT_NUMBER.get(input))),
            // CREATE_CQ, DESTROY_CQ
            0x400 => {
                NUMBER.set(output, objects.fresh());
                queues.completion.insert(objects.last, Ring::new(input));
            }
            0x401 => drop(queues.completion.remove(&NUMBER.get(input))),
            // CREATE_SQ, DESTROY_SQ
            0x904 => {
                NUMBER.set(output, objects.fresh());
                queues.send.insert(objects.last, bits(0x148, 24).get(input));
            }
            0x906 => drop(queues.send.remove(&NUMBER.get(input))),
            // RST2INIT_QP, INIT2RTR_QP, RTR2RTS_QP, 2ERR_QP
            0x502 => drop(objects.queue_pairs.insert(NUMBER.get(input), 1)),
            0x503 => drop(objects.queue_pairs.insert(NUMBER.get(input), 2)),
            0x504 => drop(objects.queue_pairs.insert(NUMBER.get(input), 3)),
            0x507 => drop(objects.queue_pairs.insert(NUMBER.get(input), 6)),
            // DESTROY_QP, 2RST_QP
            0x501 | 0x50a => drop(objects.queue_pairs.remove(&NUMBER.get(input))),
            // QUERY_QP
            0x50b => {
                let state = objects.queue_pairs.get(&NUMBER.get(input));
                bits(0xc0, 4).set(output, state.copied().unwrap_or(0));
            }
            // ALLOC_Q_COUNTER, DEALLOC_Q_COUNTER
            0x771 => SHORT_NUMBER.set(output, take(&mut objects.counter_sets, 1..256)?),
            0x772 => objects
                .counter_sets
                .retain(|&n| n != SHORT_NUMBER.get(input)),
            // ALLOC_UAR, DEALLOC_UAR: pages of BAR0, past those of MSI-X
            0x802 => NUMBER.set(output, take(&mut objects.pages, 16..8192)?),
            0x803 => objects.pages.retain(|&n| n != NUMBER.get(input)),
            // The switch's view of a VF, which holds nothing.
            0x754 | 0x755 if other_vf.is_some() => {}
            0x751..=0x753 => {}
            // QUERY_VPORT_STATE
            0x750 => bits(0x7c, 4).set(output, self.report_carrier().into()),
            // QUERY_NIC_VPORT_CONTEXT
            0x754 => {
                let context = &mut output[16..];
                VPORT_ROCE.set(context, objects.roce);
                VPORT_MTU.set(context, objects.mtu);
                put(context, 0x28, &guid(card.mac(0)));
                // A VF has no address until one is given to it, so its driver makes one up.
                if !self.seat.is_virtual() {
                    put(context, 0x38, &guid(card.mac(self.port)));
                    put(context, 0xf6, &card.mac(self.port));
                }
            }
            // MODIFY_NIC_VPORT_CONTEXT
            0x755 => {
                if bits(0x79, 1).get(input) == 1 {
                    objects.mtu = VPORT_MTU.get(&input[0x100..]);
                }
                if bits(0x7e, 1).get(input) == 1 {
                    objects.roce = VPORT_ROCE.get(&input[0x100..]);
                }
            }
            // QUERY_HCA_VPORT_PKEY
            0x765 => bits(0x90, 16).set(output, 0xffff),
            // ACCESS_REG
            0x805 => {
                let (id, write) = (bits(0x50, 16).get(input), OP_MOD.get(input) == 0);
                let (request, reply) = (&input[16..], &mut output[16..]);
                let known = super::registers::access(card, id, write, request, reply);
                known.then_some(()).ok_or(BAD_OPCODE)?;
            }
            // Objects of which only the number matters: memory key, queue pair, shared receive queue,
            // protection, XRC and transport domains, TIR, receive queues, TIS, RQT, flow table and
            // group, and fwctl's user context.
            0x200 | 0x500 | 0x705 | 0x800 | 0x80e | 0x816 | 0x900 | 0x908 | 0x90c | 0x912
            | 0x916 | 0x930 | 0x933 | 0xa04 => NUMBER.set(output, objects.fresh()),
            // Their modification and teardown.
            0x202 | 0x403 | 0x706 | 0x801 | 0x80f | 0x817 => {}
            0x901 | 0x902 | 0x905 | 0x909 | 0x90a | 0x90e | 0x913 | 0x914 | 0x917 | 0x918 => {}
            0x92f | 0x931 | 0x934 | 0x936 | 0x938 | 0x93c | 0xa06 => {}
            // A hardware bond, which only decides the port that a packet leaves by.
            0x840..=0x845 => {}
            // Bring-up, which asks for no pages; GIDs; the L2 table.
            0x102..=0x105 | 0x107..=0x109 | 0x10b | 0x761 | 0x829 | 0x82b => {}
            _ => return Err(BAD_OPCODE),
        }
        Ok(())
    }
}

fn guid([a, b, c, d, e, f]: [u8; 6]) -> [u8; 8] {
    [a, b, c, 3, 0, d, e, f]
}
