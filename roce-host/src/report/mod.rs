//! One page of evidence for a ticket.

mod markdown;
mod page;

use std::collections::BTreeMap;

use mlxreg_sys::reg::ppcc::command;
use mlxreg_sys::reg::{pfcc, ppcc, qpts, roce_accl};
use mlxreg_sys::{Layout, Register};
use serde::{Serialize, Serializer};

use crate::access::Io;
use crate::counters::Interval;
use crate::diagnosis::{self, Diagnosis, SwitchEvidence};
use crate::health::Health;
use crate::settings::ppcc::{request, slots};
use crate::{Goal, Host, Note, Plan, PortFacts, Result, Selection, Snapshot, check};

/// All that is known of a host's RoCE. [`Report::to_markdown`] makes the page.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Of roce-host, the kernel and the driver.
    pub versions: BTreeMap<&'static str, String>,
    /// The inventory and the settings.
    pub snapshot: Snapshot,
    /// What is wrong with the settings in themselves.
    pub warnings: Vec<Note>,
    /// Each port's registers, as firmware gave them.
    pub registers: Vec<RegisterRead>,
    /// How the host differs from what is saved, or why that is not known.
    #[serde(serialize_with = "value_or_error")]
    pub drift: Result<Plan, String>,
    /// Whether the node is fit for jobs.
    pub health: Health,
    /// What the counters did.
    pub counters: Interval,
    /// The comparison with the switch, if one was made.
    pub check: Option<check::Report>,
    /// The likely causes.
    pub diagnosis: Diagnosis,
    #[serde(skip)]
    ports: Vec<PortFacts>,
}

/// One read of a register.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RegisterRead {
    /// The port's netdev.
    pub device: String,
    /// The register, and for PPCC what it was asked.
    pub request: String,
    /// The reply's dwords, or why there is none.
    #[serde(serialize_with = "value_or_error")]
    pub reply: Result<Vec<u32>, String>,
    /// The reply's fields that are not zero.
    pub fields: Vec<(String, u32)>,
}

/// The value itself, or `{"error": why}`.
fn value_or_error<S: Serializer>(
    result: &Result<impl Serialize, String>,
    output: S,
) -> Result<S::Ok, S::Error> {
    match result {
        Ok(value) => value.serialize(output),
        Err(why) => output.collect_map([("error", why)]),
    }
}

impl Host {
    /// Gathers the settings, registers and drift, and diagnoses `counters`. It only reads.
    pub fn report(
        &self,
        selection: &Selection,
        counters: Interval,
        switch: &SwitchEvidence,
        check: Option<check::Report>,
    ) -> Result<Report> {
        let inspection = self.inspect(selection, false)?;
        let mut session = self.session();
        let ports = inspection.each_port();
        let registers = ports
            .flat_map(|(port, _)| registers(&mut session.io(&port.device)))
            .collect();
        let text = |path| self.machine().text(path).ok();
        let versions = [
            ("roce-host", Some(env!("CARGO_PKG_VERSION").into())),
            ("kernel", text("/proc/sys/kernel/osrelease")),
            // Only a driver from outside the kernel has a version of its own.
            (
                "mlx5_core",
                text("/sys/module/mlx5_core/version").or(Some("the kernel's own".into())),
            ),
        ];
        let health = self.checkup_or_why_not(selection);
        Ok(Report {
            versions: versions
                .map(|(name, version)| (name, version.unwrap_or("unknown".into())))
                .into(),
            diagnosis: diagnosis::diagnose(&inspection, &counters, switch)?.with_health(&health),
            health,
            warnings: inspection.warnings(),
            drift: self
                .diff(Goal::Saved, selection)
                .map_err(|error| error.to_string()),
            snapshot: inspection.snapshot,
            ports: inspection.ports,
            registers,
            counters,
            check,
        })
    }
}

fn registers(io: &mut Io) -> Vec<RegisterRead> {
    let whole = |layout: &'static Layout| (layout.name.to_owned(), Register::new(layout));
    let mut requests = Vec::from([&qpts::LAYOUT, &pfcc::LAYOUT, &roce_accl::LAYOUT].map(whole));
    let mut ask = |what: &str, command, slot| {
        let name = format!(
            "{} {what} (cmd_type={command:#x}, algo_slot={slot})",
            ppcc::LAYOUT.name
        );
        requests.push((name, request(command, slot, 0)));
    };
    ask("slot table", command::SLOT_TABLE, 0);
    for (slot, _) in slots(io).unwrap_or_default() {
        ask("state", command::ENABLE_STATE, slot);
    }
    let read = |(name, request)| {
        let reply = io.get(request);
        let fields = reply.iter().flat_map(|reply| {
            let fields = reply.layout().elements().into_iter();
            fields.map(|field| (field.to_string(), reply.get(field)))
        });
        RegisterRead {
            device: io.device.name.clone(),
            request: name,
            fields: fields.filter(|&(_, value)| value != 0).collect(),
            reply: reply
                .map(|reply| {
                    reply
                        .bytes()
                        .as_chunks()
                        .0
                        .iter()
                        .map(|&dword| u32::from_be_bytes(dword))
                        .collect()
                })
                .map_err(|failure| failure.to_string()),
        }
    };
    requests.into_iter().map(read).collect()
}
