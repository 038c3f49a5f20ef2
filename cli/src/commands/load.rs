//! `icegauge load`.

use clap::Args;
use icegauge_common::Result;
use icegauge_common::request::Request;
use icegauge_common::writing::Write;

use super::gate::Gate;
use crate::options::Csv;

const EXAMPLES: &str = "\
Examples:
  icegauge load warehouse/shop/orders 'landing/*.csv' --create
  icegauge load prod.shop.orders 'landing/*.parquet' --rules rules.yaml --quarantine prod.shop.orders_bad

Exit code: 0 if the rows were committed, 1 if the rules stopped them, 2 if it could not finish.";

/// Append the rows of files or of other tables, if they pass the rules
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Load {
    /// A table's folder or URL, or catalog.namespace.table
    table: String,
    /// Data files by name, glob or folder, or tables; their columns are matched by name
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<String>,
    /// Make the table if it is not there, with the columns of the first source
    #[arg(long)]
    create: bool,
    /// Write to this branch, which starts at main if it is new
    #[arg(long = "ref", value_name = "BRANCH")]
    reference: Option<String>,
    /// Add nothing if a load with this id has been committed
    #[arg(long, value_name = "ID")]
    load_id: Option<String>,
    #[command(flatten)]
    csv: Csv,
    #[command(flatten)]
    gate: Gate,
}

impl Load {
    pub async fn run(self) -> Result<u8> {
        let Self { table, sources, create, reference, load_id, csv, gate } = self;
        let write = Some(Write::Load { sources, create, id: load_id });
        gate.write(&gate.applied_to(Request { table, reference, write, csv: csv.options(), ..Request::default() })?)
            .await
    }
}
