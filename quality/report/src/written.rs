//! What came of a write.

use icegauge_common::Result;
use icegauge_common::report::{Report, Status};
use icegauge_common::writing::Written;
use serde::Serialize;

use crate::{Format, Options, inert, json};

#[derive(Serialize)]
struct Told<'a> {
    status: Status,
    table: &'a str,
    #[serde(flatten)]
    written: Written,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a String>,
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
        }),
        Format::Text => {
            let scan = judged.map(|scan| crate::text::report(scan, options) + "\n").unwrap_or_default();
            Ok(format!("{scan}{}\n", inert(&written.summary)))
        }
        Format::Html | Format::Markdown | Format::Junit => crate::report(&scan, format, options),
    }
}
