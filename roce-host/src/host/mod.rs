//! A host: the library's entry point, and everything that only reads.

mod changes;
mod saved;
mod state;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use mlxreg_sys::RouteKind;

use crate::access::Session;
use crate::change::{Engine, Journal};
#[cfg(feature = "sim")]
use crate::machine::Simulated;
use crate::machine::{Linux, Machine};
use crate::plan::{Request, Site};
use crate::settings::Need;
use crate::store::Store;
use crate::{Caller, Device, Error, Goal, Plan, Result, Selection, Snapshot, Timer, Topology};

const STATE_DIRECTORY: &str = "/var/lib/roce-host";

/// A host with its NICs, and the directory where its baselines and journal are kept.
#[derive(Clone)]
pub struct Host {
    machine: Arc<dyn Machine>,
    #[cfg(feature = "sim")]
    simulation: Option<(PathBuf, roce_sim::Host)>,
    state_directory: PathBuf,
    route: Option<RouteKind>,
    /// `None` until it is set: then this process's own is looked up.
    caller: Option<Option<Caller>>,
    timer: Timer,
    recorded: Option<Recorded>,
    /// How many runs of `health` are past their deadline, and still wait for a card.
    pub(crate) overdue: Arc<AtomicUsize>,
}

/// What a host that is replayed has beside its machine.
#[derive(Clone)]
pub(crate) struct Recorded {
    pub is_simulated: bool,
    /// The machine at the second reading of its counters.
    pub later: Arc<dyn Machine>,
}

impl Host {
    /// The Linux host that this process runs on.
    pub fn linux() -> Self {
        Self::on(Linux)
    }

    /// The simulated host that is kept in `directory`, made there on first use.
    #[cfg(feature = "sim")]
    pub fn simulated(directory: impl AsRef<Path>) -> Result<Self> {
        let directory = directory.as_ref();
        let failure = |error| {
            Error::io(format!(
                "the simulated host in {}: {error}",
                directory.display()
            ))
        };
        let directory = std::path::absolute(directory).map_err(failure)?;
        let simulation = roce_sim::Host::open(&directory).map_err(failure)?;
        Ok(Self {
            simulation: Some((directory, simulation.clone())),
            ..Self::on(Simulated(simulation))
        })
    }

    /// A host behind a [`Machine`] of your own.
    pub fn on(machine: impl Machine + 'static) -> Self {
        Self {
            machine: Arc::new(machine),
            #[cfg(feature = "sim")]
            simulation: None,
            state_directory: STATE_DIRECTORY.into(),
            route: None,
            caller: None,
            timer: Timer::default(),
            recorded: None,
            overdue: Arc::default(),
        }
    }

    /// Keeps state somewhere other than `/var/lib/roce-host`.
    pub fn with_state_directory(self, directory: impl Into<PathBuf>) -> Self {
        let directory = directory.into();
        Self {
            state_directory: std::path::absolute(&directory).unwrap_or(directory),
            ..self
        }
    }

    /// Reaches registers by this route only, instead of the best one.
    pub fn with_route(self, route: Option<RouteKind>) -> Self {
        Self { route, ..self }
    }

    /// Protects this SSH connection's ports, instead of those of this process's own connection.
    pub fn with_caller(self, caller: Option<Caller>) -> Self {
        Self {
            caller: Some(caller),
            ..self
        }
    }

    /// Chooses who undoes a change that is not confirmed in time.
    pub fn with_timer(self, timer: Timer) -> Self {
        Self { timer, ..self }
    }

    pub(crate) fn with_machine(self, machine: Arc<dyn Machine>) -> Self {
        Self { machine, ..self }
    }

    pub(crate) fn with_record(self, recorded: Recorded) -> Self {
        let recorded = Some(recorded);
        Self { recorded, ..self }
    }

    pub(crate) fn is_replayed(&self) -> bool {
        self.recorded.is_some()
    }

    /// The host once `time` has passed. A replay has one later moment, and does not wait for it.
    pub(crate) fn after(&self, time: Duration) -> Self {
        let Some(Recorded { later, .. }) = &self.recorded else {
            std::thread::sleep(time);
            return self.clone();
        };
        self.clone().with_machine(later.clone())
    }

    /// Whether this came from [`Host::simulated`], or from a capture of such a host.
    pub fn is_simulated(&self) -> bool {
        if let Some(recorded) = &self.recorded {
            return recorded.is_simulated;
        }
        #[cfg(feature = "sim")]
        return self.simulation.is_some();
        #[cfg(not(feature = "sim"))]
        false
    }

    /// The simulator behind a simulated host, for injecting faults and events.
    #[cfg(feature = "sim")]
    pub fn simulation(&self) -> Option<&roce_sim::Host> {
        self.simulation.as_ref().map(|(_, simulation)| simulation)
    }

    /// The host's devices. This sends nothing to firmware.
    pub fn topology(&self) -> Result<Topology> {
        Ok(Topology::discover(self.machine())?)
    }

    /// Reads every setting of the host and of the selected devices. It writes no register.
    pub fn snapshot(&self, selection: &Selection) -> Result<Snapshot> {
        self.read(
            &mut self.session(),
            &self.topology()?,
            selection,
            &Need::All,
        )
    }

    pub(crate) fn caller(&self) -> Option<Caller> {
        self.caller.unwrap_or_else(Caller::own)
    }

    /// Finds how the host differs from a goal. It needs no privilege beyond reading.
    pub fn diff<'g>(&self, goal: impl Into<Goal<'g>>, selection: &Selection) -> Result<Plan> {
        let (store, topology, mut session) = (self.store(), self.topology()?, self.session());
        let site = self.site(&store, &topology);
        let request = Request::new(&site, &mut session, goal.into(), selection, false)?;
        Ok(request.work(&mut session, false)?.summary())
    }

    pub(crate) fn read(
        &self,
        session: &mut Session,
        topology: &Topology,
        selection: &Selection,
        need: &Need,
    ) -> Result<Snapshot> {
        let chosen = topology.select(selection)?;
        let host = Device::host();
        let mut records: Vec<_> = [&host]
            .into_iter()
            .chain(&chosen.ports)
            .map(|device| session.io(device).read(need, |_| true))
            .collect();
        let twins = chosen.functions().filter(|function| function.is_twin());
        records.extend(twins.map(|twin| session.io(twin).read(need, |_| true)));
        records.extend(
            chosen
                .rdma
                .iter()
                .map(|device| session.io(device).read(need, |_| true)),
        );
        Ok(Snapshot {
            skipped: chosen.skipped,
            ..self.store().describe(records)?
        })
    }

    /// The command-line options that name this host.
    fn arguments(&self) -> Vec<OsString> {
        let mut args = vec!["--state-dir".into(), self.state_directory.clone().into()];
        #[cfg(feature = "sim")]
        args.extend(
            self.simulation
                .iter()
                .flat_map(|(directory, _)| ["--sim".into(), directory.into()]),
        );
        args.extend(
            self.route
                .iter()
                .flat_map(|route| ["--route".into(), route.to_string().into()]),
        );
        args
    }

    /// Where baselines and the journal are kept, as a path on [`Host::machine`].
    pub fn state_directory(&self) -> &Path {
        &self.state_directory
    }

    /// The boundary through which this host is read and written.
    pub fn machine(&self) -> &dyn Machine {
        &*self.machine
    }

    pub(crate) fn site<'a>(&self, store: &'a Store, topology: &'a Topology) -> Site<'a> {
        Site::new(store, topology, self.caller)
    }

    pub(crate) fn session(&self) -> Session<'_> {
        Session::new(self.machine(), self.route)
    }

    fn engine(&self) -> Engine<'_> {
        Engine {
            machine: self.machine(),
            route: self.route,
            journal: Journal::new(self.store()),
            caller: self.caller,
            timer: &self.timer,
            arguments: self.arguments(),
        }
    }

    pub(crate) fn store(&self) -> Store<'_> {
        Store {
            machine: self.machine(),
            directory: self.state_directory.clone(),
            is_simulated: self.is_simulated(),
        }
    }
}
