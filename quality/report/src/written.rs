//! What came of a write, or of maintenance.

use icegauge_common::maintenance::Maintained;
use icegauge_common::report::{Report, Status};
use icegauge_common::writing::Written;
use icegauge_common::{Error, Result};
use serde::Serialize;

use crate::view::Values;
use crate::{Format, Options, inert, json, lineage};

#[derive(Serialize)]
struct Told<'a> {
    status: Status,
    table: &'a str,
    #[serde(flatten)]
    written: Written,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a String>,
    warnings: &'a [String],
    report: Option<&'a Report>,
}

/// The formats that only a scan has show the scan that judged the rows.
pub(crate) fn report(whole: &Report, written: &Written, format: Format, options: &Options) -> Result<String> {
    let scan = Report { status: written.judged.unwrap_or(whole.status), written: None, ..whole.clone() };
    let judged = written.judged.map(|_| &scan);
    match format {
        Format::Json => json(&Told {
            status: whole.status,
            table: &whole.table.name,
            written: Written { judged: None, ..written.clone() },
            reason: whole.reason.as_ref(),
            report: judged,
            warnings: &whole.warnings,
        }),
        Format::Text => {
            let warnings = || whole.warnings.iter().map(|warning| format!("Warning: {}\n", inert(warning))).collect();
            let scan = judged.map_or_else(warnings, |scan| crate::text::report(scan, options) + "\n");
            Ok(format!("{scan}{}\n", inert(&written.summary)))
        }
        Format::Html | Format::Markdown | Format::Junit => crate::report(&scan, format, options),
        Format::OpenLineage => json(&lineage::end(whole, Values::Shown)),
    }
}

pub(crate) fn maintenance(
    whole: &Report,
    maintained: &Maintained,
    format: Format,
    options: &Options,
) -> Result<String> {
    let Maintained { applied, steps } = maintained;
    match format {
        Format::Text => Ok(crate::text::maintenance(&whole.table.name, maintained, options)),
        Format::Json => json(
            &serde_json::json!({"status": whole.status, "table": whole.table.name, "applied": applied, "steps": steps}),
        ),
        Format::Html | Format::Markdown | Format::Junit | Format::OpenLineage => {
            Err(Error::new("maintenance is told as text or json"))
        }
    }
}
