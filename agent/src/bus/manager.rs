//! `org.rocehost.Agent1.Manager`: the host as a whole, and every method.

use roce_host::{Host, Options, Outcome, Selection};
use zbus::message::Header;
use zbus::{Connection, OwnedObjectPath};

use super::access::{CHANGE, CONFIRM, Client, SAVE_BASELINE};
use super::error::{Error, Result};
use super::request::{self, Dictionary, Request};
use super::wire::{self, Findings, Notes, Settings, Steps};
use crate::keeper::{Handle, States};
use crate::switches::Fabric;

const APPLY_OPTIONS: &[&str] = &["Devices", "Vfs", "Set", "ConfirmUSec", "Once"];

pub struct Manager {
    keeper: Handle,
    states: States,
}

impl Manager {
    pub fn new(keeper: &Handle) -> Self {
        Self {
            keeper: keeper.clone(),
            states: keeper.states(),
        }
    }

    /// Runs a change for a caller who is authorized, and logs who that was.
    async fn change<T: Send + 'static>(
        &self,
        (connection, header): (&Connection, Header<'_>),
        action: &str,
        work: impl FnOnce(&Host, Options) -> roce_host::Result<T> + Send + 'static,
    ) -> Result<T> {
        let client = Client::authorized(connection, &header, action).await?;
        // Asked now, since the process may be gone when its turn comes.
        let ssh = client.ssh_connection();
        let method = header.member().map(ToString::to_string).unwrap_or_default();
        let outcome = self.keeper.change(move |host, options| {
            let who = client.name();
            tracing::info!("{method} by {who}");
            work(&host.clone().with_caller(ssh), Options { who, ..options })
                .inspect_err(|error| tracing::warn!("{method} failed: {error}"))
        });
        Ok(outcome.await?)
    }
}

fn report(outcome: Outcome) -> (u64, Steps, Notes) {
    let Outcome { id, plan, .. } = outcome;
    (
        id.unwrap_or(0),
        wire::steps(&plan.steps),
        wire::notes(&plan),
    )
}

#[zbus::interface(name = "org.rocehost.Agent1.Manager")]
impl Manager {
    #[zbus(out_args("snapshot"))]
    async fn snapshot(
        &self,
        #[zbus(connection)] connection: &Connection,
        #[zbus(header)] header: Header<'_>,
        options: Dictionary,
    ) -> Result<String> {
        let request = Request::parse(options, &["Devices", "Vfs"])?;
        let client = Client::of(connection, &header).await?;
        let snapshot = self.keeper.read(move |host| {
            let host = host.clone().with_caller(client.ssh_connection());
            Ok(host.export(&request.selection)?.to_json())
        });
        Ok(snapshot.await?)
    }

    #[zbus(out_args("names"))]
    async fn list_baselines(&self) -> Result<Vec<String>> {
        Ok(self.keeper.read(Host::baselines).await?)
    }

    #[zbus(out_args("steps", "notes"))]
    async fn plan(
        &self,
        #[zbus(connection)] connection: &Connection,
        #[zbus(header)] header: Header<'_>,
        profile: String,
        options: Dictionary,
    ) -> Result<(Steps, Notes)> {
        request::check_size("profile", std::slice::from_ref(&profile))?;
        let request = Request::parse(options, APPLY_OPTIONS)?;
        let client = Client::of(connection, &header).await?;
        let plan = self.keeper.read(move |host| {
            let host = host.clone().with_caller(client.ssh_connection());
            host.plan(&request.profile(&profile)?, &request.selection)
        });
        let plan = plan.await?;
        Ok((wire::steps(&plan.steps), wire::notes(&plan)))
    }

    #[zbus(out_args("verdict", "findings"))]
    async fn check(
        &self,
        #[zbus(connection)] connection: &Connection,
        #[zbus(header)] header: Header<'_>,
        switch_files: Vec<String>,
        options: Dictionary,
    ) -> Result<(String, Findings)> {
        request::check_size("switch_files", &switch_files)?;
        let client = Client::of(connection, &header).await?;
        let compare = move |host: &Host, fabric: &Fabric, selection: &Selection| {
            let host = host.clone().with_caller(client.ssh_connection());
            fabric.check(&host, host.snapshot(selection)?, selection)
        };
        let report = if switch_files.is_empty() {
            let request = Request::parse(options, &["Devices", "Vfs"])?;
            let fabric = self.states.borrow().fabric.clone().ok_or_else(|| {
                Error::Unsupported("the agent has no switch file, and has heard no LLDP".into())
            })?;
            let check = move |host: &Host| compare(host, &fabric, &request.selection);
            self.keeper.read(check).await?
        } else {
            let request = Request::parse(options, &["Devices", "Vfs", "SwitchPorts"])?;
            let check = move |host: &Host| {
                compare(host, &request.fabric(&switch_files)?, &request.selection)
            };
            self.keeper.read(check).await?
        };
        let findings = report.ports.iter().flat_map(wire::findings);
        Ok((wire::word(report.verdict), findings.collect()))
    }

    async fn save_baseline(
        &self,
        #[zbus(connection)] connection: &Connection,
        #[zbus(header)] header: Header<'_>,
        name: String,
        options: Dictionary,
    ) -> Result<()> {
        let request = Request::parse(options, &["Devices", "Vfs", "Replace"])?;
        self.change((connection, header), SAVE_BASELINE, move |host, _| {
            host.save_baseline(&name, &host.snapshot(&request.selection)?, request.replace)
        })
        .await
    }

    #[zbus(out_args("id", "steps", "notes"))]
    async fn apply(
        &self,
        #[zbus(connection)] connection: &Connection,
        #[zbus(header)] header: Header<'_>,
        profile: String,
        options: Dictionary,
    ) -> Result<(u64, Steps, Notes)> {
        let request = Request::parse(options, APPLY_OPTIONS)?;
        let outcome = self.change((connection, header), CHANGE, move |host, options| {
            let profile = request.profile(&profile)?;
            host.apply(&profile, &request.selection, &request.options(options))
        });
        outcome.await.map(report)
    }

    #[zbus(out_args("id", "steps", "notes"))]
    async fn restore(
        &self,
        #[zbus(connection)] connection: &Connection,
        #[zbus(header)] header: Header<'_>,
        snapshot: String,
        options: Dictionary,
    ) -> Result<(u64, Steps, Notes)> {
        let request = Request::parse(options, &["Devices", "ConfirmUSec", "Once"])?;
        let outcome = self.change((connection, header), CHANGE, move |host, options| {
            let snapshot = request::snapshot(host, &snapshot)?;
            host.restore(&snapshot, &request.selection, &request.options(options))
        });
        outcome.await.map(report)
    }

    #[zbus(out_args("id", "steps", "notes"))]
    async fn reapply(
        &self,
        #[zbus(connection)] connection: &Connection,
        #[zbus(header)] header: Header<'_>,
    ) -> Result<(u64, Steps, Notes)> {
        let outcome = self.change((connection, header), CHANGE, |host, options| {
            host.reapply(&options)
        });
        outcome.await.map(report)
    }

    #[zbus(out_args("id"))]
    async fn confirm(
        &self,
        #[zbus(connection)] connection: &Connection,
        #[zbus(header)] header: Header<'_>,
    ) -> Result<u64> {
        self.change((connection, header), CONFIRM, |host, options| {
            Ok(host.confirm(&options)?.map_or(0, |change| change.id))
        })
        .await
    }

    #[zbus(out_args("id"))]
    async fn rollback(
        &self,
        #[zbus(connection)] connection: &Connection,
        #[zbus(header)] header: Header<'_>,
    ) -> Result<u64> {
        self.change((connection, header), CHANGE, |host, options| {
            Ok(host.rollback(&options)?.id)
        })
        .await
    }

    async fn confirm_change(
        &self,
        #[zbus(connection)] connection: &Connection,
        #[zbus(header)] header: Header<'_>,
        id: u64,
    ) -> Result<()> {
        self.change((connection, header), CONFIRM, move |host, options| {
            host.confirm_if(Some(id), &options).map(drop)
        })
        .await
    }

    #[zbus(out_args("steps"))]
    async fn rollback_change(
        &self,
        #[zbus(connection)] connection: &Connection,
        #[zbus(header)] header: Header<'_>,
        id: u64,
    ) -> Result<Steps> {
        self.change((connection, header), CHANGE, move |host, options| {
            Ok(wire::steps(&host.rollback_if(Some(id), &options)?.put_back))
        })
        .await
    }

    #[zbus(out_args("id", "steps", "notes"))]
    async fn plan_rollback(&self) -> Result<(u64, Steps, Notes)> {
        let (_, outcome) = self.keeper.read(|host| host.preview_rollback(None)).await?;
        Ok(report(outcome))
    }

    #[zbus(property(emits_changed_signal = "const"))]
    fn version(&self) -> &str {
        env!("CARGO_PKG_VERSION")
    }

    #[zbus(property(emits_changed_signal = "const"))]
    fn simulated(&self) -> bool {
        self.keeper.is_simulated
    }

    #[zbus(property)]
    fn ports(&self) -> Vec<OwnedObjectPath> {
        let state = self.states.borrow();
        (state.ports.keys().flat_map(|pci| super::port_path(pci))).collect()
    }

    #[zbus(property)]
    fn settings(&self) -> Settings {
        wire::settings(&self.states.borrow().settings)
    }

    #[zbus(property)]
    fn saved_state(&self) -> &str {
        self.states.borrow().saved.verdict.word()
    }

    #[zbus(property)]
    fn drift(&self) -> Steps {
        wire::steps(&self.states.borrow().saved.drift)
    }

    #[zbus(property)]
    fn pending_change(&self) -> u64 {
        let state = self.states.borrow();
        let pending = (state.open_change.as_ref()).filter(|open| open.deadline_us.is_some());
        pending.map_or(0, |open| open.id)
    }

    #[zbus(property, name = "ConfirmDeadlineUSec")]
    fn confirm_deadline(&self) -> u64 {
        let state = self.states.borrow();
        (state.open_change.as_ref().and_then(|open| open.deadline_us)).unwrap_or(0)
    }

    #[zbus(property)]
    fn problems(&self) -> Vec<String> {
        self.states
            .borrow()
            .problems
            .iter()
            .map(wire::text)
            .collect()
    }
}
