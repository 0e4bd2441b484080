//! Talking to a standing coordinator.

mod client;
pub(crate) mod follow;

use anyhow::Context;

pub(crate) use self::client::Client;
use crate::credentials::{HEADING, Transport};
use crate::exit::Failure;
use crate::values;

#[derive(Debug, clap::Args)]
pub(crate) struct Remote {
    /// Its address
    #[arg(long, value_name = "HOST:PORT", env = "FLEETRAMP_COORDINATOR", help_heading = HEADING, value_parser = values::address)]
    pub coordinator: Option<String>,
    #[command(flatten)]
    pub transport: Transport,
}

impl Remote {
    pub(crate) fn address(&self) -> anyhow::Result<&str> {
        self.coordinator
            .as_deref()
            .context("give the coordinator's address with --coordinator HOST:PORT or FLEETRAMP_COORDINATOR")
    }

    pub(crate) fn client(&self) -> Result<Client, Failure> {
        let address = self.address().map_err(Failure::WrongInput)?;
        Ok(Client {
            address: address.into(),
            security: self.transport.security(address).map_err(Failure::WrongInput)?.0,
        })
    }
}
