//! `unlock`.

use clap::Args;
use serde_json::json;

use super::{Context, Status};
use crate::{Error, Result};

#[derive(Args)]
pub struct Unlock {
    /// The port. Make sure first that no other tool is still using its card
    #[arg(short = 'd', long = "device", value_name = "DEV")]
    device: String,
}

impl Unlock {
    pub(super) fn run(&self, context: &Context) -> Result<Status> {
        let host = context.host()?;
        let mut freed = Vec::new();
        // A simulated host's registers are reached without semaphores.
        for port in host
            .topology()?
            .named(&self.device)?
            .into_iter()
            .filter(|_| !host.is_simulated())
        {
            let held = mlxreg_sys::clear_semaphores(&port.pci)
                .map_err(|cause| Error::io(format!("{}: {cause}", port.pci)))?;
            freed.extend(
                held.iter()
                    .map(|semaphore| format!("{}: {semaphore}", port.pci)),
            );
        }
        super::relay::start(Default::default());
        let text = || {
            if freed.is_empty() {
                "No semaphore was held.\n".into()
            } else {
                freed
                    .iter()
                    .map(|name| format!("Freed {name}.\n"))
                    .collect()
            }
        };
        context.out.result(&json!({ "freed": freed }), text)?;
        Ok(Status::Fine)
    }
}
