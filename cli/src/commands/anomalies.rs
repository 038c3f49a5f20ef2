//! `icegauge anomalies`.

use clap::Args;
use icegauge_common::{Error, Result};

#[derive(Args)]
pub struct Anomalies {}

impl Anomalies {
    pub async fn run(self) -> Result<u8> {
        Err(Error::new("not built"))
    }
}
