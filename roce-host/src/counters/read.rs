//! Reads counters from the driver, the RDMA device and the card's congestion-control algorithms.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use mlxreg_sys::reg::ppcc::{COUNTER_EN, TEXT, TEXT_LENGTH, VALUE, command};

use super::catalog::{self, ALGORITHM, Source};
use super::{Counters, Interval, Totals};
use crate::access::Io;
use crate::kernel::statistics::Statistics;
use crate::model::{Attempt, if_present};
use crate::settings::ppcc::{self, DCQCN_SLOT, request};
use crate::{Error, FORMAT, Host, Result, Selection, Topology};

/// Reads the same devices again and again.
pub struct Meter<'a> {
    host: &'a Host,
    devices: Topology,
    algorithms: bool,
    statistics: Statistics,
    /// Our key for each of the driver's names.
    keys: HashMap<Vec<u8>, String>,
}

impl Host {
    /// Reads the counters of the selected ports and of their RDMA devices.
    pub fn counters(&self, selection: &Selection) -> Result<Counters> {
        self.meter(selection)?.read()
    }

    /// Waits, and tells what moved meanwhile. A replay tells of the time that was captured.
    pub fn observe(&self, selection: &Selection, time: Duration) -> Result<Interval> {
        let before = self.counters(selection)?;
        Interval::between(&before, &self.after(time).counters(selection)?)
    }

    /// Finds the selected devices once, for many readings.
    pub fn meter(&self, selection: &Selection) -> Result<Meter<'_>> {
        let devices = self.topology()?.select(selection)?;
        if devices.ports.is_empty() && devices.rdma.is_empty() {
            return Err(Error::unsupported(
                "this host has no ConnectX or BlueField Ethernet port",
            ));
        }
        Ok(self.meter_of(devices))
    }

    pub(crate) fn meter_of(&self, devices: Topology) -> Meter<'_> {
        let keys = catalog::ALL
            .iter()
            .filter(|counter| matches!(counter.source, Source::Priority | Source::Port))
            .flat_map(catalog::Counter::keys);
        Meter {
            host: self,
            devices,
            algorithms: true,
            statistics: Statistics::new(),
            keys: keys.map(|(key, name)| (name.into_bytes(), key)).collect(),
        }
    }
}

type Values = BTreeMap<String, u64>;

impl Meter<'_> {
    /// Leaves out the counters of congestion-control algorithms, the only ones that need registers.
    pub fn without_algorithms(self) -> Self {
        Self {
            algorithms: false,
            ..self
        }
    }

    /// Takes a reading. What a device cannot give is noted with that device.
    pub fn read(&mut self) -> Result<Counters> {
        let machine = self.host.machine();
        let boot = machine.text("/proc/sys/kernel/random/boot_id")?;
        let mut session = self.host.session();
        let mut devices: Vec<Totals> = Vec::new();
        for port in &self.devices.ports {
            let mut io = session.io(port);
            // A reloaded driver makes a new netdev.
            let index = machine.text(&format!("/sys/class/net/{}/ifindex", port.name));
            let mut totals = Totals::new(&io, format!("{boot}/{}", index.unwrap_or_default()));
            totals.add(self.statistics.read(&io.ethtool()).map(|all| {
                all.filter_map(|(name, value)| Some((self.keys.get(name)?.clone(), value)))
                    .collect()
            }));
            if self.algorithms {
                totals.add(if_present(algorithm_counters(&mut io)).map(Option::unwrap_or_default));
            }
            devices.push(totals);
        }
        for rdma in &self.devices.rdma {
            let port = devices.iter().find(|port| rdma.uses(&port.device));
            let io = session.io(rdma);
            let mut totals = Totals::new(&io, port.map_or(&boot, |port| &port.epoch).clone());
            totals.add(rdma_counters(&io));
            devices.push(totals);
        }
        Ok(Counters {
            format: FORMAT,
            hostname: machine.text("/proc/sys/kernel/hostname")?,
            devices,
        })
    }
}

impl Totals {
    fn new(io: &Io, epoch: String) -> Self {
        Self {
            device: io.device.clone(),
            taken: io.machine.now(&io.device.name),
            epoch,
            counters: Values::new(),
            unreadable: Vec::new(),
        }
    }

    fn add(&mut self, read: Attempt<Values>) {
        match read {
            Ok(mut values) => self.counters.append(&mut values),
            Err(failure) => self.unreadable.push(failure.to_string()),
        }
    }
}

fn rdma_counters(io: &Io) -> Attempt<Values> {
    let (name, port) = (&io.device.name, io.device.rdma_port.unwrap_or(1));
    // In switchdev mode the device has its own counters, and its ports at most those of VFs.
    let mut folder = format!("/sys/class/infiniband/{name}/hw_counters");
    if io.machine.names(&folder)?.is_empty() {
        folder = format!("/sys/class/infiniband/{name}/ports/{port}/hw_counters");
    }
    let mut values = Values::new();
    for counter in catalog::ALL {
        if matches!(counter.source, Source::Rdma | Source::Transport) {
            let path = format!("{folder}/{}", counter.kernel_name);
            let value = if_present(io.machine.number(&path))?;
            values.extend(value.map(|value| (counter.name.to_owned(), value)));
        }
    }
    Ok(values)
}

/// The counters of the algorithms that keep any.
fn algorithm_counters(io: &mut Io) -> Attempt<Values> {
    let mut values = Values::new();
    for (slot, _) in ppcc::slots(io)? {
        if slot == DCQCN_SLOT || io.get(ppcc::state_request(slot))?.get(COUNTER_EN) == 0 {
            continue;
        }
        let count = io.get(request(command::COUNTER_COUNT, slot, 0))?.get(VALUE);
        let all = io.get(request(command::GET_COUNTERS, slot, 0))?;
        let count = count.min(all.get(TEXT_LENGTH) / 4).min(TEXT.count as u32);
        let descriptions = ppcc::describe(io, command::COUNTER_INFO, slot, count)?;
        for (index, name) in descriptions.iter().map(ppcc::name).enumerate() {
            let mut key = format!("{ALGORITHM}{slot}.{}", name.to_ascii_lowercase());
            if name.is_empty() || values.contains_key(&key) {
                key += &index.to_string();
            }
            values.insert(key, all.get(TEXT.at(index)).into());
        }
    }
    Ok(values)
}
