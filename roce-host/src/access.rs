//! Access to devices during one command. It keeps what was read until a write outdates it.

use std::collections::HashMap;

use mlxreg_sys::reg::{pcam, ppcc, qcam, qpdpm, qpts, roce_accl};
use mlxreg_sys::{Register, RouteKind};

use crate::kernel::dcb::{self, Dcb};
use crate::kernel::ethtool::Ethtool;
use crate::kernel::link::Link;
use crate::machine::Machine;
use crate::model::{Attempt, Failure};
use crate::{Detail, Device};

pub(crate) struct Session<'a> {
    pub machine: &'a dyn Machine,
    route: Option<RouteKind>,
    functions: HashMap<String, Function>,
}

/// A reply, or inside it firmware's refusal of this one request to a register that it has.
type Answer = Attempt<Result<Register, Detail>>;

/// The parts of a port's state. A write to one leaves the others as they were read, as it leaves
/// the driver's own copies of trust and the DSCP map (en_dcbnl.c).
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Area {
    Trust,
    DscpMap,
    /// ROCE_ACCL and PPCC. No source says what else reaches them, so they are read afresh before
    /// they are written.
    Transport,
    /// Flow control, buffers, scheduling and MTU, which firmware and the driver tie together.
    Port,
}

impl Area {
    fn of(register: u16) -> Self {
        match register {
            id if id == qpts::LAYOUT.id => Self::Trust,
            id if id == qpdpm::LAYOUT.id => Self::DscpMap,
            id if id == roce_accl::LAYOUT.id || id == ppcc::LAYOUT.id => Self::Transport,
            _ => Self::Port,
        }
    }
}

/// What is open and what was read on one PCI function.
#[derive(Default)]
struct Function {
    registers: Option<Attempt<mlxreg_sys::Device>>,
    replies: HashMap<Register, Answer>,
    dcb: Option<Attempt<dcb::State>>,
}

impl Function {
    fn forget_all(&mut self) {
        self.replies.clear();
        self.dcb = None;
    }
}

impl<'a> Session<'a> {
    pub fn new(machine: &'a dyn Machine, route: Option<RouteKind>) -> Self {
        Self {
            machine,
            route,
            functions: HashMap::new(),
        }
    }

    /// From here on, everything is read afresh.
    pub fn forget_all(&mut self) {
        self.functions.values_mut().for_each(Function::forget_all);
    }

    pub fn io<'s>(&'s mut self, device: &'s Device) -> Io<'s> {
        let function = self.functions.entry(device.pci.clone()).or_default();
        Io {
            machine: self.machine,
            device,
            route: self.route,
            function,
        }
    }
}

/// Access to one device.
pub(crate) struct Io<'a> {
    pub machine: &'a dyn Machine,
    pub device: &'a Device,
    route: Option<RouteKind>,
    function: &'a mut Function,
}

impl<'a> Io<'a> {
    pub fn dcb(&mut self) -> Dcb<'_> {
        Dcb {
            machine: self.machine,
            netdev: &self.device.name,
            known: &mut self.function.dcb,
        }
    }

    pub fn change_dcb(&mut self, area: Area) -> Dcb<'_> {
        self.forget(area);
        self.dcb()
    }

    pub fn ethtool(&self) -> Ethtool<'a> {
        Ethtool {
            machine: self.machine,
            netdev: &self.device.name,
        }
    }

    pub fn change_ethtool(&mut self) -> Ethtool<'a> {
        self.forget(Area::Port);
        self.ethtool()
    }

    /// A session of its own, for the other devices that a write reaches.
    pub fn session(&self) -> Session<'a> {
        Session::new(self.machine, self.route)
    }

    pub fn link(&self) -> Link<'a> {
        Link {
            machine: self.machine,
            netdev: &self.device.name,
        }
    }

    /// Reads a register, or repeats the answer if nothing was written since.
    pub fn get(&mut self, request: Register) -> Attempt<Register> {
        self.ask(request)?.map_err(Failure::Fault)
    }

    /// As [`Io::get`], for a command that firmware may lack although it has the register.
    pub fn get_or_unsupported(&mut self, request: Register) -> Attempt<Register> {
        self.ask(request)?.map_err(Failure::Unsupported)
    }

    /// Reads registers together, which is quicker, and keeps them for [`Io::get`].
    pub fn fetch(&mut self, requests: impl IntoIterator<Item = Register>) {
        let mut unknown = Vec::new();
        for request in requests {
            if !self.function.replies.contains_key(&request) && !unknown.contains(&request) {
                unknown.push(request);
            }
        }
        if unknown.is_empty() {
            return;
        }
        let answers: Vec<_> = match self.registers() {
            Ok(device) => {
                let replies = unknown.iter().zip(device.get_all(unknown.clone()));
                replies
                    .map(|(request, reply)| judge(device, request, reply))
                    .collect()
            }
            Err(failure) => vec![Err(failure); unknown.len()],
        };
        self.function
            .replies
            .extend(unknown.into_iter().zip(answers));
    }

    fn ask(&mut self, request: Register) -> Answer {
        self.fetch([request.clone()]);
        self.function.replies[&request].clone()
    }

    pub fn set(&mut self, request: Register) -> Attempt {
        self.forget(Area::of(request.layout().id));
        self.registers()?.set(request).map(drop).map_err(failure)
    }

    /// The route to the registers, which is opened on first use.
    pub fn registers(&mut self) -> Attempt<&mut mlxreg_sys::Device> {
        let open = || match self.machine.registers(&self.device.pci, self.route) {
            Ok(route) => Ok(mlxreg_sys::Device::new(&self.device.pci, route)),
            Err(cause) => Err(Failure::register(cause.to_string(), cause)),
        };
        self.function
            .registers
            .get_or_insert_with(open)
            .as_mut()
            .map_err(|failure| failure.clone())
    }

    pub fn forget(&mut self, area: Area) {
        self.function
            .replies
            .retain(|request, _| Area::of(request.layout().id) != area);
        if matches!(area, Area::Trust | Area::Port) {
            self.function.dcb = None;
        }
    }

    pub fn forget_all(&mut self) {
        self.function.forget_all();
    }
}

/// Firmware says "not offered" with some of the statuses that it fails with. Such an answer to a get
/// counts as a no only if it is repeated, and the card can still say which registers it has.
/// An answer to a set never does.
fn judge(
    device: &mut mlxreg_sys::Device,
    request: &Register,
    mut reply: Result<Register, mlxreg_sys::Error>,
) -> Answer {
    if reply
        .as_ref()
        .is_err_and(|error| error.cause.is_ambiguous())
    {
        reply = device.get(request.clone());
    }
    match reply {
        Err(error) if error.cause.is_ambiguous() => match lists(device, request.layout().id) {
            Ok(true) => Ok(Err(failure(error).into())),
            Ok(false) => {
                let what = format!("{}: this card does not offer it", error.register);
                Err(Failure::Unsupported(Detail::caused(what, error.cause)))
            }
            Err(_) => Err(failure(error)),
        },
        reply => reply.map(Ok).map_err(failure),
    }
}

/// Whether the card's capability masks have a register.
fn lists(device: &mut mlxreg_sys::Device, id: u16) -> Result<bool, mlxreg_sys::Error> {
    if id >> 8 == qcam::LAYOUT.id >> 8 {
        match device.get(Register::new(&qcam::LAYOUT)) {
            // Old firmware has no QCAM, and PCAM then shows that it answers at all.
            Err(error) if error.cause.is_unsupported() || error.cause.is_ambiguous() => {}
            mask => return Ok(qcam::has_register(&mask?, id)),
        }
    }
    Ok(pcam::has_register(
        &device.get(Register::new(&pcam::LAYOUT))?,
        id,
    ))
}

fn failure(error: mlxreg_sys::Error) -> Failure {
    Failure::register(format!("{}: {}", error.register, error.cause), error.cause)
}
