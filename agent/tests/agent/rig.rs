//! A private bus, a simulated host, and an agent on the two.

use std::collections::HashMap;
use std::fmt::Debug;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use roce_host::{Host, Timer};
use serde::Serialize;
use tempfile::TempDir;
use zbus::{Connection, DynamicType, Message, OwnedVariant, Variant};

pub const AGENT: &str = env!("CARGO_BIN_EXE_roce-agent");
pub const NAME: &str = "org.rocehost.Agent1";
pub const MANAGER: &str = "/org/rocehost/Agent1";
pub const PORT: &str = "/org/rocehost/Agent1/port/0000_17_00_0";
pub const PROPERTIES: &str = "org.freedesktop.DBus.Properties";

pub type Options<'a> = HashMap<&'a str, Variant<'a>>;

/// Killed when it is dropped.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub struct Rig {
    pub agent: Option<Process>,
    pub bus: Option<Process>,
    pub client: Connection,
    pub host: Host,
    pub folder: TempDir,
}

impl Rig {
    /// `{}` in the configuration stands for the rig's folder.
    pub async fn new(layout: &str, config: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path();
        roce_sim::Host::create(&path.join("sim"), &layout.parse().unwrap()).unwrap();
        let config = config.replace("{}", path.to_str().unwrap());
        std::fs::write(path.join("agent.toml"), config).unwrap();
        let host = Host::simulated(path.join("sim")).unwrap();
        let mut rig = Self {
            agent: None,
            bus: Some(start_bus(path)),
            client: connect(path).await,
            host: host.with_timer(Timer::Caller),
            folder,
        };
        rig.start_agent().await;
        rig
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn sim(&self) -> &roce_sim::Host {
        self.host.simulation().unwrap()
    }

    /// Without configfs, where the agent has a folder for as long as it reads a ToS.
    pub fn settings(&self) -> roce_sim::HostSettings {
        let mut settings = self.sim().state().unwrap().settings;
        settings.configfs.clear();
        settings
    }

    /// A program that finds the rig's bus and host in its environment.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .env("DBUS_SESSION_BUS_ADDRESS", address(self.folder.path()))
            .env("ROCE_HOST_SIM", self.path("sim"))
            .env_remove("NOTIFY_SOCKET");
        command
    }

    pub async fn start_agent(&mut self) {
        let mut log = std::fs::File::options();
        let log = log.create(true).append(true).open(self.path("log"));
        let mut agent = self.command(AGENT);
        let unit = include_str!("../../../systemd/roce-agent.service").lines();
        agent.envs(unit.filter_map(|line| line.strip_prefix("Environment=")?.split_once('=')));
        agent.arg("--config").arg(self.path("agent.toml"));
        self.agent = Some(Process(agent.stderr(log.unwrap()).spawn().unwrap()));
        self.until(MANAGER, "Simulated", true).await;
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.path("log")).unwrap()
    }

    pub async fn call(
        &self,
        method: &str,
        arguments: &(impl Serialize + DynamicType),
    ) -> zbus::Result<Message> {
        let interface = Some(interface(MANAGER));
        (self
            .client
            .call_method(Some(NAME), MANAGER, interface, method, arguments))
        .await
    }

    /// Returns the change's number.
    pub async fn apply(&self, profile: &str, options: Options<'_>) -> u64 {
        type Outcome = (
            u64,
            Vec<(String, String, String, String, bool)>,
            Vec<(String, String)>,
        );
        let reply = self.call("Apply", &(profile, options)).await.unwrap();
        reply.body().deserialize::<Outcome>().unwrap().0
    }

    pub async fn get<T: TryFrom<OwnedVariant>>(&self, path: &str, name: &str) -> Option<T> {
        let arguments = (interface(path), name);
        let reply =
            (self.client).call_method(Some(NAME), path, Some(PROPERTIES), "Get", &arguments);
        let value: OwnedVariant = reply.await.ok()?.body().deserialize().unwrap();
        value.try_into().ok()
    }

    /// Waits for a property to have a value.
    pub async fn until<T, W>(&self, path: &str, name: &str, wanted: W)
    where
        T: TryFrom<OwnedVariant> + PartialEq<W> + Debug,
        W: Expected<Owned = T>,
    {
        let start = Instant::now();
        loop {
            let found = self.get::<T>(path, name).await;
            if found.as_ref().is_some_and(|found| *found == wanted) {
                return;
            }
            assert!(
                start.elapsed() < PATIENCE,
                "{name} is {found:?}\n{}",
                self.log()
            );
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}

pub trait Expected {
    type Owned;
}
impl Expected for &str {
    type Owned = String;
}
impl Expected for bool {
    type Owned = bool;
}
impl Expected for u64 {
    type Owned = u64;
}

const PATIENCE: Duration = Duration::from_secs(60);

#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "it never came about");
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn interface(path: &str) -> &'static str {
    match path {
        MANAGER => "org.rocehost.Agent1.Manager",
        _ => "org.rocehost.Agent1.Port",
    }
}

fn address(folder: &Path) -> String {
    format!("unix:path={}/bus", folder.display())
}

pub fn start_bus(folder: &Path) -> Process {
    let mut daemon = Command::new("dbus-daemon");
    daemon.args([
        "--session",
        "--nofork",
        "--print-address",
        "--address",
        &address(folder),
    ]);
    let mut daemon = Process(
        daemon
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    let mut output = BufReader::new(daemon.0.stdout.as_mut().unwrap());
    output.read_line(&mut String::new()).unwrap();
    daemon
}

pub async fn connect(folder: &Path) -> Connection {
    let builder = zbus::connection::Builder::address(address(folder).as_str());
    builder.build().await.unwrap()
}
