//! DCQCN's files, each of which is one firmware command.

use super::Driver;
use crate::Kernel;
use crate::firmware::congestion::{BLOCK_BYTES, GENERAL, PARAMETERS, Parameter};

impl Driver<'_> {
    pub fn congestion_enabled(&mut self, protocol: u32, priority: u32) -> Kernel<bool> {
        self.send(|card, port| card.congestion_status(port, protocol, priority))
    }

    pub fn enable_congestion(&mut self, protocol: u32, priority: u32, on: bool) -> Kernel {
        self.send(|card, port| card.set_congestion_status(port, protocol, priority, on))
    }

    pub fn congestion_parameter(&mut self, parameter: &Parameter) -> Kernel<u32> {
        let block = self.send(|card, port| card.congestion_parameters(port, parameter.protocol))?;
        Ok(parameter.field.get(&block))
    }

    /// The rest of the block is zero, so a parameter that shares the select bit is zeroed.
    pub fn set_congestion_parameter(&mut self, parameter: &Parameter, value: u32) -> Kernel {
        let Parameter {
            protocol,
            field,
            select,
            ..
        } = *parameter;
        let mut block = [0; BLOCK_BYTES];
        // Writing the DSCP of RTT replies also sets the flag that makes it valid.
        for flag in PARAMETERS
            .iter()
            .filter(|p| protocol == GENERAL && p.protocol == GENERAL)
        {
            flag.field.set(&mut block, (flag.field.width == 1).into());
        }
        field.set(&mut block, value & field.max());
        self.send(|card, port| card.set_congestion_parameters(port, protocol, 1 << select, &block))
    }
}
