//! `org.rocehost.Agent1.Manager`: the host as a whole, and every method.

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use roce_host::{Goal, Host, Options, Outcome};
use zbus::message::Header;
use zbus::{Connection, OwnedObjectPath};

use super::access::{CHANGE, CONFIRM, Client, SAVE_BASELINE};
use super::arguments::{Dictionary, Texts};
use super::error::{Error, Result};
use super::lane::{Lane, Turn, aside};
use super::request::{self, Limits, Request};
use super::wire::{self, Findings, Notes, Settings, Steps};
use crate::keeper::{Handle, States};

const APPLY_OPTIONS: &[&str] = &["Devices", "Vfs", "Set", "Name", "ConfirmUSec", "Once"];

type Call<'a> = (&'a Connection, Header<'a>);

pub struct Manager {
    keeper: Handle,
    states: States,
    reads: Lane,
    /// The changes whose callers are not yet known to be allowed.
    unproven: Lane,
    changes: Lane,
}

impl Manager {
    pub fn new(keeper: &Handle) -> Self {
        Self {
            keeper: keeper.clone(),
            states: keeper.states(),
            reads: Lane::shared(),
            unproven: Lane::with_reserve(),
            changes: Lane::shared(),
        }
    }

    /// Waits until this is the only read under way, and says how much its caller may ask.
    async fn begin_read(
        &self,
        (connection, header): Call<'_>,
    ) -> Result<(Turn<'_>, Client, Limits)> {
        let place = self.reads.enter(&header)?;
        let client = Client::of(connection, &header).await?;
        let limits = if client.is_trusted() {
            Limits::TRUSTED
        } else {
            Limits::ANYONE
        };
        Ok((place.turn().await, client, limits))
    }

    /// Reads the host as it is for this caller, whose SSH connection counts as management.
    async fn read<T: Send + 'static>(
        &self,
        client: Client,
        work: impl FnOnce(&Host) -> roce_host::Result<T> + Send + 'static,
    ) -> Result<T> {
        let ssh = aside(move || Ok(client.ssh_connection())).await?;
        let read = move |host: &Host| work(&host.clone().with_caller(ssh));
        Ok(self.keeper.read(read).await?)
    }

    /// Runs a change for a caller who is authorized, and logs who that was. `parse` is not even
    /// begun for any other.
    async fn parse_and_change<P: Send + 'static, T: Send + 'static>(
        &self,
        (connection, header): Call<'_>,
        action: &str,
        parse: impl Future<Output = roce_host::Result<P>>,
        work: impl FnOnce(&Host, P, Options) -> roce_host::Result<T> + Send + 'static,
    ) -> Result<T> {
        let place = self.unproven.enter(&header)?;
        let client = Client::authorized(connection, &header, action).await?;
        drop(place);
        let place = self.changes.enter(&header)?;
        // Asked now, since the process may be gone when its turn comes.
        let ssh = client.ssh_connection();
        let (_place, turn) = place.turn().await;
        let method = header.member().map(ToString::to_string).unwrap_or_default();
        let who = aside(move || Ok(client.name())).await?;
        let failed = |error: &roce_host::Error| tracing::warn!("{method} by {who} failed: {error}");
        let parsed = parse.await.inspect_err(failed)?;
        // The next change can then reach the keeper too, and so stand ahead of any read.
        drop(turn);
        tracing::info!("{method} by {who}");
        let who = who.clone();
        let outcome = self.keeper.change(move |host, options| {
            work(
                &host.clone().with_caller(ssh),
                parsed,
                Options { who, ..options },
            )
        });
        Ok(outcome.await.inspect_err(failed)?)
    }

    async fn change<T: Send + 'static>(
        &self,
        call: Call<'_>,
        action: &str,
        work: impl FnOnce(&Host, Options) -> roce_host::Result<T> + Send + 'static,
    ) -> Result<T> {
        let work = |host: &Host, (), options: Options| work(host, options);
        (self.parse_and_change(call, action, async { Ok(()) }, work)).await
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
        options: Dictionary<'_>,
    ) -> Result<String> {
        let (_turn, client, limits) = self.begin_read((connection, header)).await?;
        let request = Request::parse(options, &["Devices", "Vfs"], limits)?;
        let snapshot = self.read(client, move |host| host.export(&request.selection));
        Ok(snapshot.await?.to_json())
    }

    #[zbus(out_args("names"))]
    async fn list_baselines(&self, #[zbus(header)] header: Header<'_>) -> Result<Vec<String>> {
        let _turn = self.reads.enter(&header)?.turn().await;
        Ok(self.keeper.read(Host::baselines).await?)
    }

    #[zbus(out_args("profiles"))]
    async fn list_profiles(&self, #[zbus(header)] header: Header<'_>) -> Result<wire::Profiles> {
        let _turn = self.reads.enter(&header)?.turn().await;
        Ok(wire::profiles(
            &self.keeper.read(Host::saved_profiles).await?,
        ))
    }

    #[zbus(out_args("steps", "notes"))]
    async fn plan(
        &self,
        #[zbus(connection)] connection: &Connection,
        #[zbus(header)] header: Header<'_>,
        profile: &str,
        options: Dictionary<'_>,
    ) -> Result<(Steps, Notes)> {
        let (_turn, client, limits) = self.begin_read((connection, header)).await?;
        let request = Request::parse(options, APPLY_OPTIONS, limits)?;
        let profile = request.profile(profile).await?;
        let plan = self.read(client, move |host| host.plan(&profile, &request.selection));
        let plan = plan.await?;
        Ok((wire::steps(&plan.steps), wire::notes(&plan)))
    }

    #[zbus(out_args("verdict", "findings"))]
    async fn health(
        &self,
        #[zbus(connection)] connection: &Connection,
        #[zbus(header)] header: Header<'_>,
        options: Dictionary<'_>,
    ) -> Result<(String, wire::HealthFindings)> {
        let (_turn, client, limits) = self.begin_read((connection, header)).await?;
        let request = Request::parse(options, &["Devices"], limits)?;
        let health = self.read(client, move |host| {
            host.health(Goal::Saved, &request.selection)
        });
        let health = health.await?;
        Ok((health.verdict().word().into(), wire::health(&health)))
    }

    #[zbus(out_args("verdict", "findings"))]
    async fn check(
        &self,
        #[zbus(connection)] connection: &Connection,
        #[zbus(header)] header: Header<'_>,
        switch_files: Texts<'_>,
        options: Dictionary<'_>,
    ) -> Result<(String, Findings)> {
        let (_turn, client, limits) = self.begin_read((connection, header)).await?;
        let (fabric, selection) = if switch_files.0.is_empty() {
            let request = Request::parse(options, &["Devices", "Vfs"], limits)?;
            let fabric = self.states.borrow().fabric.clone().ok_or_else(|| {
                Error::Unsupported("the agent has no switch file, and has heard no LLDP".into())
            })?;
            (fabric, request.selection)
        } else {
            let request = Request::parse(options, &["Devices", "Vfs", "SwitchPorts"], limits)?;
            (
                Arc::new(request.fabric(&switch_files.0).await?),
                request.selection,
            )
        };
        let read = move |host: &Host| {
            let snapshot = fabric.narrow(host, host.snapshot(&selection)?, &selection)?;
            Ok((fabric, snapshot))
        };
        let (fabric, snapshot) = self.read(client, read).await?;
        let check = move || Ok((fabric.check(&snapshot)?, snapshot));
        let (mut report, snapshot) = aside(check).await?;
        let with_vfs = move |host: &Host| {
            host.note_unmarked_vfs(&snapshot, &mut report)
                .map(|()| report)
        };
        let report = self.read(client, with_vfs).await?;
        let findings = report.ports.iter().flat_map(wire::findings);
        Ok((wire::word(report.verdict), findings.collect()))
    }

    async fn save_baseline(
        &self,
        #[zbus(connection)] connection: &Connection,
        #[zbus(header)] header: Header<'_>,
        name: &str,
        options: Dictionary<'_>,
    ) -> Result<()> {
        let parse = async {
            let request = Request::parse(options, &["Devices", "Vfs", "Replace"], Limits::TRUSTED)?;
            Ok((name.to_owned(), request))
        };
        self.parse_and_change(
            (connection, header),
            SAVE_BASELINE,
            parse,
            |host, (name, request), _| {
                host.save_baseline(&name, &host.snapshot(&request.selection)?, request.replace)
            },
        )
        .await
    }

    #[zbus(out_args("id", "steps", "notes"))]
    async fn apply(
        &self,
        #[zbus(connection)] connection: &Connection,
        #[zbus(header)] header: Header<'_>,
        profile: &str,
        options: Dictionary<'_>,
    ) -> Result<(u64, Steps, Notes)> {
        let parse = async {
            let request = Request::parse(options, APPLY_OPTIONS, Limits::TRUSTED)?;
            Ok((request.profile(profile).await?, request))
        };
        let outcome = self.parse_and_change(
            (connection, header),
            CHANGE,
            parse,
            |host, (profile, request), options| {
                host.apply(&profile, &request.selection, &request.options(options))
            },
        );
        outcome.await.map(report)
    }

    #[zbus(out_args("id", "steps", "notes"))]
    async fn restore(
        &self,
        #[zbus(connection)] connection: &Connection,
        #[zbus(header)] header: Header<'_>,
        snapshot: &str,
        options: Dictionary<'_>,
    ) -> Result<(u64, Steps, Notes)> {
        let parse = async {
            let allowed = ["Devices", "ConfirmUSec", "Once"];
            let request = Request::parse(options, &allowed, Limits::TRUSTED)?;
            Ok((request::Source::parse(snapshot).await?, request))
        };
        let outcome = self.parse_and_change(
            (connection, header),
            CHANGE,
            parse,
            |host, (source, request), options| {
                host.restore(
                    &source.snapshot(host)?,
                    &request.selection,
                    &request.options(options),
                )
            },
        );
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
    async fn forget(
        &self,
        #[zbus(connection)] connection: &Connection,
        #[zbus(header)] header: Header<'_>,
        names: Texts<'_>,
        options: Dictionary<'_>,
    ) -> Result<u64> {
        let parse = async {
            let request = Request::parse(options, &["Devices"], Limits::TRUSTED)?;
            Ok((request.words(&names.0)?, request.selection))
        };
        self.parse_and_change(
            (connection, header),
            CHANGE,
            parse,
            |host, (words, selection), options| {
                let words: Vec<_> = words.iter().map(String::as_str).collect();
                Ok(host.forget_some(&words, &selection, &options)?.unwrap_or(0))
            },
        )
        .await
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
    async fn plan_rollback(
        &self,
        #[zbus(header)] header: Header<'_>,
    ) -> Result<(u64, Steps, Notes)> {
        let _turn = self.reads.enter(&header)?.turn().await;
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
        (state
            .status
            .ports
            .keys()
            .flat_map(|pci| super::port_path(pci)))
        .collect()
    }

    #[zbus(property)]
    fn settings(&self) -> Settings {
        wire::settings(&self.states.borrow().status.settings)
    }

    #[zbus(property)]
    fn saved_state(&self) -> String {
        wire::word(self.states.borrow().status.saved.state)
    }

    #[zbus(property)]
    fn drift(&self) -> Steps {
        wire::steps(&self.states.borrow().status.saved.drift)
    }

    #[zbus(property)]
    fn pending_change(&self) -> u64 {
        let state = self.states.borrow();
        let pending = (state.status.open_change.as_ref()).filter(|open| open.deadline.is_some());
        pending.map_or(0, |open| open.id)
    }

    #[zbus(property, name = "ConfirmDeadlineUSec")]
    fn confirm_deadline(&self) -> u64 {
        let state = self.states.borrow();
        let deadline = (state.status.open_change.as_ref()).and_then(|open| open.deadline);
        let since_1970 = deadline.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        since_1970.map_or(0, |time| time.as_micros().try_into().unwrap_or(u64::MAX))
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
