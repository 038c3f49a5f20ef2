//! `icegauge relocate`.

use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use icegauge_care::relocate::{Outcome, Request, Scan, Tally, relocate};
use icegauge_catalog::Catalogs;
use icegauge_common::words::{bytes, counted};
use icegauge_common::{Context, Error, Result, location};
use icegauge_report::inert;
use icegauge_scan::Reader;
use icegauge_scan::digest::{Sum, sum_of};
use icegauge_scan::plan::{Opened, Plan};
use icegauge_scan::split::Reading;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::options::{BudgetOptions, CareOptions, Format};
use crate::output;

const EXAMPLES: &str = "\
Examples:
  icegauge relocate s3://backup/orders
  icegauge relocate prod.shop.orders --to gs://lake/orders --register new.shop.orders

The last line of the output is the new metadata file.";

/// Make a copied table whole where it lies, or copy it first
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Relocate {
    #[command(flatten)]
    table: CareOptions,
    /// Copy the table into this folder first
    #[arg(long, value_name = "DEST")]
    to: Option<String>,
    /// Write to DEST with the storage settings of this catalog in .pyiceberg.yaml
    #[arg(long, value_name = "NAME", requires = "to")]
    to_profile: Option<String>,
    /// Enter the result in a REST or SQL catalog under this new name
    #[arg(long, value_name = "CATALOG.NAMESPACE.TABLE")]
    register: Option<String>,
    /// Show the plan and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Leave out these snapshots
    #[arg(long, value_name = "ID", value_delimiter = ',', allow_negative_numbers = true)]
    skip_snapshot: Vec<i64>,
    /// Leave out every older snapshot whose files are gone
    #[arg(long)]
    skip_broken: bool,
    /// Check files and sizes only, and do not compare the rows before and after
    #[arg(long)]
    no_scan: bool,
    /// How many files are in flight at once
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = clap::value_parser!(u16).range(1..=256))]
    parallel: u16,
    #[command(flatten)]
    budget: BudgetOptions,
}

impl Relocate {
    pub async fn run(self) -> Result<u8> {
        let catalogs = Catalogs::from_environment()?;
        // A mistyped catalog is found out before the copy, and not after it.
        let registering = self.register.as_deref().map(|name| catalogs.access_for_name(name)).transpose()?;
        let to_access = match &self.to_profile {
            Some(profile) => catalogs.access_of(profile)?,
            None => registering.clone().unwrap_or_else(|| catalogs.access()),
        };
        let source = catalogs.find(&self.table.table, &location::absolute(".")?).await?;
        let request = Request {
            table: source.location.clone(),
            access: match registering {
                Some(access) if self.to.is_none() && source.name.is_none() => access,
                _ => source.access().await?,
            },
            to: self.to.as_deref().map(destination).transpose()?.map(|folder| (folder, to_access)),
            maps: self.table.maps,
            skip_snapshots: self.skip_snapshot,
            skip_broken: self.skip_broken,
            for_catalog: self.register.is_some(),
            from_catalog: source.name.is_some(),
            scan: !self.no_scan,
            dry_run: self.dry_run,
            parallel: self.parallel.into(),
        };
        let style = ProgressStyle::with_template("{spinner} {msg} {wide_bar} {elapsed}").map_err(Error::caused_by)?;
        let progress = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
        progress.enable_steady_tick(Duration::from_millis(100));
        let budget = self.budget;
        let mut outcome =
            relocate(&request, &progress, |asked| digest(asked, budget.clone(), progress.clone())).await?;
        progress.finish_and_clear();
        match (&self.register, &source.name) {
            (Some(name), _) if !outcome.dry_run => {
                let whole = || format!("the table is whole at {}, but it was not registered", outcome.metadata_file);
                catalogs.register(name, &outcome.metadata_file).await.context(whole)?;
                outcome.notes.push(format!("Registered as {name}."));
            }
            (None, Some(name)) if request.to.is_none() && outcome.metadata_file != source.location => {
                outcome.notes.push(format!("{name} still points to the old metadata file; register the new one."));
            }
            _ => {}
        }
        let is_json = self.table.format == Format::Json;
        output::print(&if is_json { icegauge_report::json(&outcome)? } else { text(&outcome) }).map(|_| 0)
    }
}

async fn digest(asked: Scan, budget: BudgetOptions, progress: ProgressBar) -> Result<Sum> {
    let reader = Reader::new(budget.budget()?)?;
    let source = Catalogs::with_access(asked.access).find(&asked.metadata_file, &location::absolute(".")?).await?;
    let mut table = Opened::new(source, None, None, &asked.maps, &Default::default()).await?;
    table.memory = reader.memory.clone();
    let reading = Reading::of(&table.table);
    let plan = Plan::new(Arc::new(table), reading, None).await?;
    progress.set_length(plan.rows_expected());
    sum_of(&plan, &reader, move |rows| progress.set_position(rows)).await
}

/// Some engines take a bare path to be on their cluster's file system, so `file://` stays if it was typed.
fn destination(typed: &str) -> Result<String> {
    let scheme = if location::Location::parse(typed).scheme == "file" { "file://" } else { "" };
    Ok(format!("{scheme}{}", location::absolute(typed)?))
}

fn text(outcome: &Outcome) -> String {
    let snapshots = counted(outcome.snapshots, "snapshot");
    let mut lines = vec![match (outcome.changed, outcome.dry_run) {
        (false, _) => format!("The table is whole at {}, with {snapshots}.", outcome.to),
        (true, true) => format!("Would relocate {snapshots} from {} to {}.", outcome.from, outcome.to),
        (true, false) => format!("Relocated {snapshots} from {} to {}.", outcome.from, outcome.to),
    }];
    let (copied, rewritten) = if outcome.dry_run { ("To copy", "To rewrite") } else { ("Copied", "Rewritten") };
    for (what, tally) in [(copied, outcome.copied), (rewritten, outcome.rewritten), ("There already", outcome.present)]
    {
        if let Tally { files: files @ 1.., bytes: size } = tally {
            lines.push(format!("{what}: {}, {}.", counted(files, "file"), bytes(size)));
        }
    }
    lines.extend(outcome.notes.iter().cloned());
    lines.push(match outcome.verified_rows {
        Some(rows) if !outcome.changed => {
            format!(
                "The digest of {} is the source's. It needs no new metadata file. The current one is:",
                counted(rows, "row")
            )
        }
        _ if !outcome.changed => "It needs no new metadata file. The current one is:".into(),
        _ if outcome.dry_run => "Nothing was written. The new metadata file would be:".into(),
        Some(rows) => format!("Every file is in place, and the digest of {} is unchanged.", counted(rows, "row")),
        None => "Every file is in place. The rows were not compared.".into(),
    });
    lines.push(outcome.metadata_file.clone());
    lines.iter().map(|line| inert(line) + "\n").collect()
}
