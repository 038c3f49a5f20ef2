//! Rules that a table passes today.

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int32Type, UInt64Type};
use futures::TryStreamExt;
use icegauge_checks::suggest::{Details, Inquiry, candidates, confirmed, render};
use icegauge_common::report::RuleReport;

use crate::{Request, Result, Session, SuggestionFormat};

impl Session {
    /// The text of a rules file or a contract. A profile and a closer look at some columns give the candidates, and a
    /// last scan tries them on every row.
    pub async fn suggest(&self, request: Request, format: SuggestionFormat) -> Result<String> {
        let request = Request { unrecorded: true, ..request };
        let profile = self.run(&request).await?.report;
        let (schema, name) = (profile.schema()?, &profile.table.name);
        let request = Request { no_profile: true, ..request };
        let details = self.inquire(&request, &Inquiry::new(&schema, &profile)).await?;
        let mut suggestions = candidates(&schema, &profile, &details);
        if !suggestions.is_empty() {
            let verdicts = self.verdicts(&request, render(&suggestions, SuggestionFormat::Rules, name)).await?;
            suggestions = confirmed(suggestions, &verdicts);
        }
        Ok(render(&suggestions, format, name))
    }

    async fn verdicts(&self, request: &Request, rules: String) -> Result<Vec<RuleReport>> {
        Ok(self.run(&Request { rules: Some(rules), ..request.clone() }).await?.report.rules)
    }

    async fn inquire(&self, request: &Request, inquiry: &Inquiry) -> Result<Details> {
        let mut verdicts = Vec::new();
        for rules in inquiry.rules_files() {
            verdicts.extend(self.verdicts(request, rules).await?);
        }
        let mut details = inquiry.details(&verdicts);
        for sql in inquiry.queries() {
            let query = Request { sql: Some(sql), columns: Vec::new(), ..request.clone() };
            let mut rows = self.rows(&query);
            while let Some(batch) = rows.try_next().await? {
                add_codes(&mut details, &batch)?;
            }
        }
        Ok(details)
    }
}

fn add_codes(details: &mut Details, batch: &RecordBatch) -> Result<()> {
    let ids = cast(batch.column(0), &DataType::Int32)?;
    let codes = cast(batch.column(1), &DataType::Utf8)?;
    let counts = cast(batch.column(2), &DataType::UInt64)?;
    for row in 0..batch.num_rows() {
        let (id, count) = (ids.as_primitive::<Int32Type>().value(row), counts.as_primitive::<UInt64Type>().value(row));
        details.add_code(id, codes.as_string::<i32>().value(row), count);
    }
    Ok(())
}
