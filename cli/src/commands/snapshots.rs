//! `icegauge snapshots`.

use clap::Args;
use icegauge_common::location;
use icegauge_session::{Budget, Catalogs, ClientOptions, Request, Result, Session};

use crate::options::{CareOptions, Format};
use crate::output;

const EXAMPLES: &str = "\
Examples:
  icegauge snapshots warehouse/shop/orders
  icegauge snapshots prod.shop.orders --ref audit --last 5 --format json";

/// List a table's commits, newest first: time, operation, rows, writer, branches and tags
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Snapshots {
    #[command(flatten)]
    table: CareOptions,
    /// List only the commits that lead to this branch or tag
    #[arg(long = "ref", value_name = "NAME")]
    reference: Option<String>,
    /// List only the newest N
    #[arg(long, value_name = "N")]
    last: Option<usize>,
    #[command(flatten)]
    remote: ClientOptions,
}

impl Snapshots {
    pub async fn run(self) -> Result<u8> {
        let CareOptions { table, maps, format } = self.table;
        let request =
            Request { table, base: location::absolute(".")?, maps, reference: self.reference, ..Request::default() };
        let session = if self.remote.server.is_empty() {
            Session::local(Budget::detect(), Catalogs::from_environment()?)?
        } else {
            Session::remote(self.remote.client()?)
        };
        let mut commits = session.snapshots(request).await?;
        commits.truncate(self.last.unwrap_or(usize::MAX));
        output::print(&match format {
            Format::Text => icegauge_report::snapshots::text(&commits, &output::render_options(None)),
            Format::Json => icegauge_report::json(&commits)?,
        })?;
        Ok(0)
    }
}
