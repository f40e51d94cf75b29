//! A modelled card behind `ConfigSpace`, with a hook on every access.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use mlxreg_sys::gateway::{self, ConfigSpace, Lock, Waits};
use mlxreg_sys::{Cause, Device};
use roce_sim::firmware::{Card, Gateway, Model};

pub const PCI: &str = "0000:3b:00.0";
const CAPABILITY: u16 = 0xc0;

/// One access to configuration space, seen before it happens.
pub struct Step<'a> {
    /// How many came before.
    pub number: usize,
    /// The space and address that the gateway's data comes from, if this reads it.
    pub fetching: Option<(u32, u32)>,
    pub gateway: &'a mut Gateway,
}

/// May answer in the card's place.
type Hook = Box<dyn FnMut(Step) -> Option<Result<u32, Cause>> + Send>;

pub struct State {
    pub card: Card,
    pub gateway: Gateway,
    pub accesses: usize,
    hook: Hook,
    place: (u32, u32),
}

#[derive(Clone)]
pub struct Bench {
    state: Arc<Mutex<State>>,
    run: Arc<tempfile::TempDir>,
    pub wait: Duration,
}

impl Bench {
    pub fn new(model: Model) -> Self {
        let state = State {
            card: Card::new(model, 1, 0x02_00_00_00_00_10),
            gateway: Gateway::default(),
            accesses: 0,
            hook: Box::new(|_| None),
            place: (0, 0),
        };
        Self {
            state: Arc::new(Mutex::new(state)),
            run: Arc::new(tempfile::tempdir().unwrap()),
            wait: Duration::from_millis(300),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn hook(&self, hook: impl FnMut(Step) -> Option<Result<u32, Cause>> + Send + 'static) {
        self.state().hook = Box::new(hook);
    }

    pub fn lock(&self) -> Lock {
        Lock::open(
            self.run.path(),
            PCI,
            Waits {
                semaphore: self.wait,
                command: self.wait,
            },
        )
        .unwrap()
    }

    pub fn open(&self) -> Result<Device, Cause> {
        Ok(Device::new(
            "mlx5_0",
            gateway::open(self.clone(), self.lock())?,
        ))
    }

    /// The holders of the gateway and of the mailbox.
    pub fn semaphores(&self) -> [u32; 2] {
        let gateway = &self.state().gateway;
        [gateway.semaphore, gateway.mailbox_semaphore]
    }

    pub fn count<T>(&self, work: impl FnOnce() -> T) -> usize {
        let before = self.state().accesses;
        work();
        self.state().accesses - before
    }

    fn access(&self, offset: u16, written: Option<u32>) -> Result<u32, Cause> {
        let state = &mut *self.state();
        let word = offset.checked_sub(CAPABILITY);
        let step = Step {
            number: state.accesses,
            fetching: (word == Some(0x14) && written.is_none()).then_some(state.place),
            gateway: &mut state.gateway,
        };
        state.accesses += 1;
        if let Some(answer) = (state.hook)(step) {
            return answer;
        }
        Ok(match (word, written) {
            (Some(word), None) => state.gateway.read(word.into()),
            (Some(word), Some(value)) => {
                match word {
                    0x04 => state.place.0 = value & 0xffff,
                    0x10 => state.place.1 = value,
                    _ => {}
                }
                state.gateway.write(&mut state.card, 0, word.into(), value);
                0
            }
            // A capability list: PCI Express, VPD, MSI-X, then the gateway.
            (None, None) if offset == 0x34 => 0x60,
            (None, None) if offset == 0x60 => 0x4810,
            (None, None) if offset == 0x48 => 0x9c03,
            (None, None) if offset == 0x9c => 0xc011,
            (None, _) => panic!("stray access to configuration space at {offset:#x}"),
        })
    }
}

impl ConfigSpace for Bench {
    fn read(&mut self, offset: u16) -> Result<u32, Cause> {
        self.access(offset, None)
    }

    fn write(&mut self, offset: u16, value: u32) -> Result<(), Cause> {
        self.access(offset, Some(value)).map(drop)
    }
}
