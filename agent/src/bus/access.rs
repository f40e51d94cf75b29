//! Who is calling, and whether they may change the host.

use std::collections::HashMap;

use nix::unistd::{Uid, User};
use roce_host::Caller;
use zbus::Connection;
use zbus::fdo::DBusProxy;
use zbus::message::{Flags, Header};
use zbus_polkit::policykit1::{AuthorityProxy, CheckAuthorizationFlags, Subject};

use super::error::{Error, Result};

pub const CHANGE: &str = "org.rocehost.agent1.change";
pub const CONFIRM: &str = "org.rocehost.agent1.confirm";
pub const SAVE_BASELINE: &str = "org.rocehost.agent1.save-baseline";

/// The sender of a message, as the bus knows it.
#[derive(Clone, Copy)]
pub struct Client {
    uid: Uid,
    pid: Option<u32>,
}

impl Client {
    pub async fn of(connection: &Connection, header: &Header<'_>) -> Result<Self> {
        let unknown = || Error::NotAuthorized("the bus does not say who is calling".into());
        let sender = header.sender().ok_or_else(unknown)?.clone();
        let bus = DBusProxy::new(connection).await?;
        let credentials = bus.get_connection_credentials(sender.into()).await;
        let credentials = credentials.map_err(zbus::Error::from)?;
        Ok(Self {
            uid: credentials.unix_user_id().ok_or_else(unknown)?.into(),
            pid: credentials.process_id(),
        })
    }

    /// Root, or the agent's own user.
    pub fn is_trusted(self) -> bool {
        self.uid.is_root() || self.uid == Uid::effective()
    }

    /// The trusted need no consent. For anyone else, no polkit means no.
    pub async fn authorized(
        connection: &Connection,
        header: &Header<'_>,
        action: &str,
    ) -> Result<Self> {
        let client = Self::of(connection, header).await?;
        if client.is_trusted() {
            return Ok(client);
        }
        let why = match ask_polkit(connection, header, action).await {
            Ok(true) => return Ok(client),
            Ok(false) => format!("this needs root, or polkit's consent to {action}"),
            Err(error) => format!("this needs root, since polkit could not be asked: {error}"),
        };
        tracing::warn!("refused {action} to uid {}", client.uid);
        Err(Error::NotAuthorized(why))
    }

    /// For the log and the history. It may wait for a directory service.
    pub fn name(self) -> String {
        let user = User::from_uid(self.uid).ok().flatten();
        let name = user.map_or_else(String::new, |user| user.name + " ");
        let pid = self
            .pid
            .map_or_else(String::new, |pid| format!(", pid {pid}"));
        format!("{name}(uid {}{pid}) over D-Bus", self.uid)
    }

    /// The caller's process can make this wait.
    pub fn ssh_connection(self) -> Option<Caller> {
        self.pid.and_then(Caller::of_process)
    }
}

async fn ask_polkit(
    connection: &Connection,
    header: &Header<'_>,
    action: &str,
) -> std::result::Result<bool, Box<dyn std::error::Error>> {
    let subject = Subject::new_for_message_header(header)?;
    let mut flags = CheckAuthorizationFlags::empty();
    let may_prompt = (header.primary().flags()).contains(Flags::ALLOW_INTERACTIVE_AUTH);
    flags.set(CheckAuthorizationFlags::ALLOW_USER_INTERACTION, may_prompt);
    let authority = AuthorityProxy::new(connection).await?;
    let details = HashMap::new();
    let answer = authority.check_authorization(&subject, action, &details, flags, "");
    Ok(answer.await?.is_authorized)
}
