//! Typed access to one PCI function.

use crate::{Cause, Error, Method, Register, Route, RouteKind};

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
        self.get_all(vec![request]).remove(0)
    }

    /// Reads several registers, in order. That is quicker than one by one on a route with
    /// semaphores, which it takes once.
    pub fn get_all(&mut self, mut requests: Vec<Register>) -> Vec<Result<Register, Error>> {
        let outcomes = self.route.get_all(&mut requests);
        let answers = requests.into_iter().zip(outcomes);
        answers
            .map(|(reply, outcome)| self.judge(reply, outcome))
            .collect()
    }

    /// Writes a register. What comes back is no proof of the card's state, since firmware
    /// ignores some values silently: read back with [`get`](Self::get).
    ///
    /// # Panics
    /// If the request comes from [`Register::only`], since it would write what was never read.
    pub fn set(&mut self, mut request: Register) -> Result<Register, Error> {
        assert!(request.is_whole(), "only a whole register can be set");
        let id = request.layout().id;
        let outcome = self.route.access(Method::Set, id, &mut request.bytes);
        self.judge(request, outcome)
    }

    fn judge(&self, register: Register, outcome: Result<(), Cause>) -> Result<Register, Error> {
        match outcome {
            Ok(()) => Ok(register),
            Err(cause) => Err(Error {
                device: self.name.clone(),
                register: register.layout().name,
                cause,
            }),
        }
    }
}
