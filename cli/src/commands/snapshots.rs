//! `icegauge snapshots`.

use clap::Args;
use icegauge_common::{Error, Result};

#[derive(Args)]
pub struct Snapshots {}

impl Snapshots {
    pub async fn run(self) -> Result<u8> {
        Err(Error::new("not built"))
    }
}
