//! `icegauge health`.

use std::sync::Arc;

use clap::Args;
use icegauge_care::health;
use icegauge_catalog::{Catalogs, Source};
use icegauge_common::health::Health as Found;
use icegauge_common::report::Report;
use icegauge_common::request::Request;
use icegauge_common::{Result, location};
use icegauge_report::inert;
use icegauge_scan::Reader;
use icegauge_storage::Storage;

use crate::options::{BudgetOptions, CareOptions, Format};
use crate::output;
use crate::run::exit_code;

const EXAMPLES: &str = "\
Examples:
  icegauge health warehouse/shop/orders
  icegauge health prod.shop.orders --verify
  icegauge health prod.shop --format json

Exit code: 1 if a file is missing, has the wrong size or is misdescribed, 2 if it could not finish, else 0.";

/// Report missing files, stale paths, small files, delete debt and old snapshots, and how to mend them
///
/// It takes a namespace, a catalog or a warehouse folder too, and then reports on each table there.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Health {
    #[command(flatten)]
    table: CareOptions,
    /// Read the rows too, and find bounds, counts and partition values that would make an engine miss some
    #[arg(long)]
    verify: bool,
    #[command(flatten)]
    budget: BudgetOptions,
}

impl Health {
    pub async fn run(self) -> Result<u8> {
        let reader = self.verify.then(|| Reader::new(self.budget.budget()?)).transpose()?;
        let (catalogs, base) = (Catalogs::from_environment()?, location::absolute(".")?);
        let of = async |table: &str| {
            let source = catalogs.find(table, &base).await?;
            check(&source, &source.location, &self.table.maps, reader.clone()).await
        };
        let text = |health: &Found| icegauge_report::health(health, &output::render_options(None));
        let is_json = self.table.format == Format::Json;
        let tables = match of(&self.table.table).await {
            Ok(health) => {
                output::print(&if is_json { icegauge_report::json(&health)? } else { text(&health) })?;
                return Ok(exit_code(health.status));
            }
            Err(error) => match catalogs.tables(&self.table.table, &base).await {
                Ok(listed) if listed.found.iter().any(|table| !is_itself(table, &self.table.table)) => listed,
                _ => return Err(error),
            },
        };
        let (mut all, mut errors) = (Vec::new(), tables.refusals);
        for table in &tables.found {
            match of(table).await {
                Ok(health) => all.push(health),
                Err(error) => errors.push(error.within(table)),
            }
        }
        output::print(&if is_json {
            icegauge_report::json(&all)?
        } else {
            all.iter().map(text).collect::<Vec<_>>().join("\n")
        })?;
        errors.iter().for_each(|error| eprintln!("icegauge: {}", inert(&error.message)));
        Ok(all
            .iter()
            .map(|health| exit_code(health.status))
            .chain(errors.first().map(|_| crate::ERROR))
            .max()
            .unwrap_or(0))
    }
}

/// A folder that holds a broken table lists that table.
fn is_itself(listed: &str, typed: &str) -> bool {
    location::absolute(typed).is_ok_and(|typed| location::same(listed.trim_end_matches('/'), &typed))
}

/// For a scan's HTML report: the health of the version that was scanned.
pub async fn section(request: &Request, report: &Report) -> Result<icegauge_report::Health> {
    let mut health = check(&find(&request.table).await?, &report.table.metadata_file, &request.maps, None).await?;
    // Rules may redact a column that the report does not list.
    let may_redact_more = request.rules.is_some() && !request.columns.is_empty();
    if request.no_values || !request.redact.is_empty() || may_redact_more || report.columns.iter().any(|it| it.redacted)
    {
        health.redact();
    }
    Ok((&health).into())
}

async fn find(table: &str) -> Result<Source> {
    Catalogs::from_environment()?.find(table, &location::absolute(".")?).await
}

async fn check(
    source: &Source,
    table: &str,
    maps: &[(String, String)],
    verify_with: Option<Arc<Reader>>,
) -> Result<Found> {
    let request = health::Request { table, name: source.name_parts(), maps, now: chrono::Utc::now(), verify_with };
    health::check(&Storage::new(source.access().await?), request).await
}
