//! The agent on D-Bus: its connection, and the signals that follow the keeper's state.

mod access;
mod arguments;
mod error;
mod lane;
mod manager;
mod port;
mod request;
mod wire;

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use sd_notify::NotifyState;
use zbus::connection::Builder;
use zbus::object_server::Interface;
use zbus::{Connection, OwnedObjectPath, OwnedVariant, Variant, fdo};

use crate::keeper::Handle;
use crate::{Fatal, systemd};
use manager::Manager;
use port::Port;

const NAME: &str = "org.rocehost.Agent1";
const PATH: &str = "/org/rocehost/Agent1";
const RECONNECT: Duration = Duration::from_secs(1);

/// An object's properties, as its clients last heard them.
type Announced = HashMap<String, OwnedVariant>;

/// Serves the bus whenever there is one. It ends only if another agent has the name.
pub async fn serve(keeper: &Handle) -> Fatal {
    // Once ready, saved settings are back and every property is filled.
    let _ = keeper.states().changed().await;
    let mut last_failure = None;
    loop {
        let connection = connect(keeper).await;
        if let Err(zbus::Error::NameTaken) = connection {
            return format!("another agent already owns {NAME}").into();
        }
        systemd::notify(NotifyState::Ready);
        let failure = match connection {
            Ok((connection, ports)) => {
                tracing::info!("serving {NAME}");
                last_failure = None;
                tokio::select! {
                    () = connection.closed() => "the connection was closed".into(),
                    Err(error) = announce(&connection, keeper, ports) => error.to_string(),
                }
            }
            Err(error) => error.to_string(),
        };
        // A refusal names the connection, which has a new number each time.
        let kind = failure.replace(|c: char| c.is_ascii_digit(), "");
        if last_failure.as_ref() != Some(&kind) {
            tracing::warn!("going on without the bus until it is back: {failure}");
        }
        last_failure = Some(kind);
        tokio::time::sleep(RECONNECT).await;
    }
}

/// The connection, and the PCI addresses of the ports that it starts with.
async fn connect(keeper: &Handle) -> zbus::Result<(Connection, Vec<String>)> {
    let mut builder = if keeper.is_simulated {
        Builder::session()
    } else {
        Builder::system()
    };
    let ports: Vec<_> = keeper
        .states()
        .borrow()
        .status
        .ports
        .keys()
        .cloned()
        .collect();
    for pci in &ports {
        builder = builder.serve_at(port_path(pci)?, Port::new(keeper, pci));
    }
    let builder = builder
        .serve_at(PATH, Manager::new(keeper))
        .serve_at(PATH, fdo::ObjectManager)
        .allow_name_replacements(false)
        .replace_existing_names(false)
        .name(NAME);
    Ok((builder.build().await?, ports))
}

fn port_path(pci: &str) -> zbus::Result<OwnedObjectPath> {
    let name = pci.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    format!("{PATH}/port/{name}").try_into()
}

/// Adds and removes objects, and signals changed properties, until the connection fails.
async fn announce(
    connection: &Connection,
    keeper: &Handle,
    ports: Vec<String>,
) -> zbus::Result<()> {
    let server = connection.object_server();
    let mut states = keeper.states();
    let mut manager = Announced::new();
    let mut ports: BTreeMap<_, _> = ports
        .into_iter()
        .map(|pci| (pci, Announced::new()))
        .collect();
    loop {
        let state = states.borrow_and_update().clone();
        let gone: Vec<_> =
            (ports.extract_if(.., |pci, _| !state.status.ports.contains_key(pci))).collect();
        for (pci, _) in gone {
            server.remove::<Port, _>(port_path(&pci)?).await?;
        }
        for pci in state.status.ports.keys() {
            let path = port_path(pci)?;
            if !ports.contains_key(pci) {
                server.at(&path, Port::new(keeper, pci)).await?;
            }
            let announced = ports.entry(pci.clone()).or_default();
            signal_changes::<Port>(connection, &path, announced).await?;
        }
        signal_changes::<Manager>(connection, PATH, &mut manager).await?;
        if states.changed().await.is_err() {
            return Ok(());
        }
    }
}

/// The first time, every property is signalled: one may have changed since the object appeared.
async fn signal_changes<I: Interface>(
    connection: &Connection,
    path: &str,
    announced: &mut Announced,
) -> zbus::Result<()> {
    let server = connection.object_server();
    let object = server.interface::<_, I>(path).await?;
    let emitter = object.signal_emitter();
    let interface = object.get().await;
    let now = interface.get_all(server, connection, None, emitter).await?;
    let changed: HashMap<&str, Variant> = now
        .iter()
        .filter(|(name, value)| announced.get(*name) != Some(value))
        .map(|(name, value)| (name.as_str(), Variant::clone(value)))
        .collect();
    if !changed.is_empty() {
        fdo::Properties::properties_changed(emitter, I::name(), changed, (&[]).into()).await?;
    }
    *announced = now;
    Ok(())
}
