//! The driver's commands that reach modelled state, as they stand in its command queue.

use mlxreg_sys::reg::{dcbx_param, pfcc, ppcc, qpdpm, qpts, roce_accl};
use mlxreg_sys::{Access, Field, Method};

use super::congestion::{PARAMS, STATUS};
use super::{Card, Quirk, Status};

const QUERY_VPORT_COUNTER: u16 = 0x770;
const QUERY_Q_COUNTER: u16 = 0x773;
const ACCESS_REG: u16 = 0x805;
const MODIFY_STATUS: u16 = STATUS + 1;
const MODIFY_PARAMS: u16 = PARAMS + 1;
const QUERY_CONG_STATISTICS: u16 = 0x826;

const OPCODE: Field = Field::new("opcode", 0, 31, 16, Access::Op);
/// 0 for the driver itself, and else the context of an fwctl node.
const USER: Field = Field::new("uid", 0, 15, 0, Access::Op);
const OP_MOD: Field = Field::new("op_mod", 4, 15, 0, Access::Op);
const REGISTER_ID: Field = Field::new("register_id", 8, 15, 0, Access::Index);
const PRIORITY: Field = Field::new("priority", 8, 7, 4, Access::Index);
const PROTOCOL: Field = Field::new("cong_protocol", 8, 3, 0, Access::Index);
const ENABLE: Field = Field::new("enable", 12, 31, 31, Access::ReadWrite);
const SELECT: Field = Field::new("field_select", 12, 31, 0, Access::Op);

const HEADER: usize = 16;

impl Card {
    /// Runs ACCESS_REG, a counter query or a congestion command (0x822 to 0x826), and fills all of
    /// `output`, its status byte included. Any other command returns `false` and touches nothing.
    pub fn execute(&mut self, port: usize, input: &[u8], output: &mut [u8]) -> bool {
        let mut reply = vec![0; output.len().max(HEADER + 0x100)];
        if input.len() < HEADER {
            return false;
        }
        match self.answer(port, input, &mut reply) {
            Ok(false) => return false,
            Ok(true) => {}
            Err(status) => reply[0] = status.command(),
        }
        output.copy_from_slice(&reply[..output.len()]);
        true
    }

    fn answer(&mut self, port: usize, input: &[u8], reply: &mut [u8]) -> Result<bool, Status> {
        let (protocol, priority) = (PROTOCOL.get(input), PRIORITY.get(input));
        match OPCODE.get(input) as u16 {
            ACCESS_REG => {
                let method = if OP_MOD.get(input) == 0 {
                    Method::Set
                } else {
                    Method::Get
                };
                let length = input.len().min(reply.len());
                reply[HEADER..length].copy_from_slice(&input[HEADER..length]);
                let id = REGISTER_ID.get(input) as u16;
                if USER.get(input) != 0 {
                    self.admit_over_fwctl(id)?;
                }
                self.access_register(port, method, id, &mut reply[HEADER..])?;
            }
            STATUS => ENABLE.set(
                reply,
                self.congestion_status(port, protocol, priority)?.into(),
            ),
            MODIFY_STATUS => {
                self.set_congestion_status(port, protocol, priority, ENABLE.get(input) == 1)?;
            }
            PARAMS => {
                let block = self.congestion_parameters(port, protocol)?;
                reply[HEADER..][..block.len()].copy_from_slice(&block);
            }
            MODIFY_PARAMS => {
                let block = input.get(2 * HEADER..).unwrap_or_default();
                self.set_congestion_parameters(port, protocol, SELECT.get(input), block)?;
            }
            QUERY_VPORT_COUNTER => self.query_counters(port)?.encode_vport(reply),
            QUERY_Q_COUNTER => self.query_counters(port)?.queue.encode(reply),
            QUERY_CONG_STATISTICS => self.query_counters(port)?.congestion.encode(reply),
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub(crate) fn admit_over_fwctl(&self, id: u16) -> Result<(), Status> {
        let withheld = [
            &qpts::LAYOUT,
            &qpdpm::LAYOUT,
            &pfcc::LAYOUT,
            &dcbx_param::LAYOUT,
            &roce_accl::LAYOUT,
            &ppcc::LAYOUT,
        ];
        let is_withheld = withheld.iter().any(|layout| layout.id == id);
        super::card::require(!(is_withheld && self.has(Quirk::NarrowFwctl)))
    }

    /// The counters, at the price of one command.
    pub(crate) fn query_counters(&mut self, port: usize) -> Result<super::Counters, Status> {
        self.admit(port, Method::Get, QUERY_Q_COUNTER)?;
        Ok(self.ports[port].counters_now())
    }
}
