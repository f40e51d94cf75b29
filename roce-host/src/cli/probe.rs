//! `probe`.

use clap::Args;

use super::{Context, Status};
use crate::Result;

#[derive(Args)]
pub struct Probe {}

impl Probe {
    pub(super) fn run(&self, _: &Context) -> Result<Status> {
        Ok(Status::CouldNotTell)
    }
}
