//! `mlxreg`'s requests. A get goes to firmware as it is; a set becomes a profile.

mod keys;
mod request;
mod write;

use mlxreg_sys::Register;
pub use request::{Request, layout, number};
pub use write::Translation;

use crate::{Detail, Device, Error, Host, Result, Scope, Value};

impl Host {
    /// Sends a request as a get, to the device that `-d` would name. Of a bond, that is its first port.
    pub fn read_register(&self, device: &str, request: &Request) -> Result<Register> {
        let query = request.query()?;
        let function = match crate::topology::function_called(self.machine(), device)? {
            Some(pci) => Device {
                pci,
                ..Device::default()
            },
            None => self.topology()?.named(device)?[0].clone(),
        };
        Ok(self.session().io(&function).get(query)?)
    }

    /// Works out the profile that does what a request would do as a set. It writes nothing.
    pub fn translate_register(&self, device: &str, request: &Request) -> Result<Translation> {
        request.check_as_set()?;
        let topology = self.topology()?;
        let port = topology.named(device)?[0];
        if port.scope != Scope::Port {
            return Err(Error::unsupported(Detail::named(
                device,
                "the registers of a VF or SF belong to its physical port",
            )));
        }
        let mut session = self.session();
        let mut io = session.io(port);
        let reply = match request.read_before_set() {
            Some(query) => io.get(query)?,
            None => Register::new(request.layout()),
        };
        let lists = request
            .lists()
            .iter()
            .map(|&key| (key.into(), Value::Unset));
        request.translate(&reply, &io.read_for(&lists.collect()))
    }
}
