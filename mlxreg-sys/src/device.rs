//! Typed access to one PCI function.

use crate::{Error, Method, Register, Route, RouteKind};

/// A named route, whose errors say which device and register failed.
pub struct Device {
    name: String,
    route: Box<dyn Route>,
}

impl Device {
    /// `name` is used in errors only.
    pub fn new(name: &str, route: Box<dyn Route>) -> Self {
        Self {
            name: name.to_owned(),
            route,
        }
    }

    /// The route in use.
    pub fn kind(&self) -> RouteKind {
        self.route.kind()
    }

    /// Reads the instance that the request's indexes select.
    pub fn get(&mut self, request: Register) -> Result<Register, Error> {
        self.access(Method::Get, request)
    }

    /// Writes a register. What comes back is no proof of the card's state, since firmware
    /// ignores some values silently: read back with [`get`](Self::get).
    pub fn set(&mut self, request: Register) -> Result<Register, Error> {
        self.access(Method::Set, request)
    }

    fn access(&mut self, method: Method, mut register: Register) -> Result<Register, Error> {
        let layout = register.layout();
        match self.route.access(method, layout.id, &mut register.bytes) {
            Ok(()) => Ok(register),
            Err(cause) => Err(Error {
                device: self.name.clone(),
                register: layout.name,
                cause,
            }),
        }
    }
}
