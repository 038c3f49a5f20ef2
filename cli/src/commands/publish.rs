//! `icegauge publish`.

use clap::Args;
use icegauge_common::Result;
use icegauge_common::request::Request;
use icegauge_common::writing::Write;

use super::gate::Gate;

const EXAMPLES: &str = "\
Examples:
  icegauge publish prod.shop.orders --ref audit --rules rules.yaml
  icegauge publish prod.shop.orders --ref audit --rules rules.yaml --quarantine prod.shop.orders_bad

Exit code: 0 if main has what the branch adds, 1 if the rules stopped that, 2 if it could not finish.";

/// Judge what a branch adds, and move main to exactly that
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Publish {
    /// A table's folder or URL, or catalog.namespace.table
    table: String,
    /// The branch to publish
    #[arg(long = "ref", value_name = "BRANCH")]
    reference: String,
    #[command(flatten)]
    gate: Gate,
}

impl Publish {
    pub async fn run(self) -> Result<u8> {
        let Self { table, reference, gate } = self;
        let request = Request { table, reference: Some(reference), write: Some(Write::Publish), ..Request::default() };
        gate.write(&gate.applied_to(request)?).await
    }
}
