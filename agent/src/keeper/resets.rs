//! Finds the devices that have lost their settings, and brings the saved ones back.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use roce_host::{Device, Goal, Host, NoteKind, Options, Result, Selection, Topology};

/// Outlives the agent, so that a restart tells a reset from drift.
const RECORD: &str = "/run/roce-host/agent.json";
const HOST: &str = "host";
const FIRST_RETRY: Duration = Duration::from_millis(250);
/// Each wait is twice the last, so these span half a minute.
const ATTEMPTS: u32 = 8;

/// For each device's id, a text that changes whenever the device starts afresh.
type Lives = BTreeMap<String, String>;

/// The devices that exist now.
pub struct Present {
    pub topology: Topology,
    pub ifindexes: HashSet<u32>,
    pub lives: Lives,
}

impl Present {
    pub fn find(host: &Host) -> Result<Self> {
        let text = |path: String| {
            let bytes = host.machine().read(path.as_ref()).unwrap_or_default();
            String::from_utf8_lossy(&bytes).trim().to_owned()
        };
        let ifindex = |netdev: &String| text(format!("/sys/class/net/{netdev}/ifindex"));
        let topology = host.topology()?;
        let boot = text("/proc/sys/kernel/random/boot_id".into());
        let mut lives = Lives::from([(HOST.into(), boot.clone())]);
        let mut ifindexes = HashSet::new();
        for port in &topology.ports {
            let (index, bond) = (ifindex(&port.name), port.bond.as_ref().map(ifindex));
            ifindexes.extend(index.parse::<u32>());
            lives.insert(port.id.clone(), format!("{boot} {index} {bond:?}"));
        }
        for rdma in &topology.rdma {
            let ports: Vec<_> = rdma.ports.iter().filter_map(|id| lives.get(id)).collect();
            let life = format!("{ports:?} {:?}", rdma.netdev.as_ref().map(ifindex));
            lives.insert(rdma.id.clone(), life);
        }
        Ok(Self {
            topology,
            ifindexes,
            lives,
        })
    }

    fn devices(&self) -> impl Iterator<Item = &Device> {
        self.topology.ports.iter().chain(&self.topology.rdma)
    }
}

pub struct Resets {
    /// The lives in which saved settings have been brought back.
    served: Lives,
    /// PCI addresses that a uevent has named.
    reported: HashSet<String>,
    failures: u32,
    pub retry_at: Option<Instant>,
}

impl Resets {
    /// Without a record, as after a boot, every device counts as reset.
    pub fn load(host: &Host) -> Self {
        let bytes = host.machine().read(RECORD.as_ref()).unwrap_or_default();
        Self {
            served: serde_json::from_slice(&bytes).unwrap_or_default(),
            reported: HashSet::new(),
            failures: 0,
            retry_at: None,
        }
    }

    pub fn report(&mut self, pci: String) {
        self.reported.insert(pci);
    }

    /// More devices have come or gone, so what failed before may work now.
    pub fn start_over(&mut self) {
        (self.failures, self.retry_at) = (0, None);
    }

    /// `None` if it was not the time to try anything.
    pub fn serve(
        &mut self,
        host: &Host,
        present: &Present,
        options: &Options,
    ) -> Option<Result<()>> {
        if self.retry_at.is_some_and(|at| at > Instant::now()) {
            return None;
        }
        let recorded = self.served.clone();
        let reported = std::mem::take(&mut self.reported);
        for device in present.devices().filter(|d| reported.contains(&d.pci)) {
            self.served.remove(&device.id);
        }
        (self.served).retain(|id, life| present.lives.get(id) == Some(life));
        let outcome = (self.served != present.lives).then(|| self.reapply(host, present, options));
        if self.served != present.lives && self.failures + 1 < ATTEMPTS {
            self.retry_at = Some(Instant::now() + FIRST_RETRY * (1 << self.failures));
            self.failures += 1;
        } else {
            // What is still wrong now shows as drift.
            self.served = present.lives.clone();
            self.start_over();
        }
        if self.served != recorded {
            let json = serde_json::json!(self.served).to_string();
            if let Err(error) = (host.machine()).replace(RECORD.as_ref(), Some(json.as_bytes())) {
                tracing::warn!("writing {RECORD}: {error}");
            }
        }
        outcome
    }

    /// All at once at first. After a failure, one at a time, so that one bad card spoils no other.
    fn reapply(&mut self, host: &Host, present: &Present, options: &Options) -> Result<()> {
        let mut fresh: Vec<_> = present.devices().collect();
        fresh.retain(|device| !self.served.contains_key(&device.id));
        let mut outcome = Ok(());
        if self.failures > 0 {
            for device in &fresh {
                let selection = Selection::of([&device.name]);
                outcome =
                    outcome.and(self.bring_back(host, present, &selection, &[device], options));
            }
        }
        let selection = if !self.served.contains_key(HOST) {
            Selection::all()
        } else if self.failures == 0 {
            Selection::of(fresh.iter().map(|device| &device.name))
        } else {
            return outcome;
        };
        outcome.and(self.bring_back(host, present, &selection, &fresh, options))
    }

    fn bring_back(
        &mut self,
        host: &Host,
        present: &Present,
        selection: &Selection,
        devices: &[&Device],
        options: &Options,
    ) -> Result<()> {
        let notes = host.apply(Goal::Saved, selection, options)?.plan.notes;
        // A device appears before all of its settings do.
        let unready: HashSet<_> = (notes.iter())
            .filter(|note| note.kind != NoteKind::Advice)
            .flat_map(|note| &note.devices)
            .collect();
        let ready = devices.iter().filter(|d| !unready.contains(&d.name));
        for id in ready.map(|device| device.id.as_str()).chain([HOST]) {
            if id != HOST || selection.devices.is_empty() {
                self.served.insert(id.into(), present.lives[id].clone());
            }
        }
        Ok(())
    }
}
