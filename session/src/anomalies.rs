//! What is unusual in a table's periods. It is a scan with one rule and no profile.

use icegauge_checks::checks::anomaly;
use icegauge_common::anomalies::{AnomalyReport, Watch};
use icegauge_common::report::Severity;
use icegauge_common::{Context, Error};

use crate::{Request, Result, Session, Status};

impl Session {
    /// The run has no place in the table's history.
    pub async fn anomalies(&self, request: Request, watch: &Watch) -> Result<AnomalyReport> {
        watch.every.as_deref().map(anomaly::every).transpose().context(|| "--every")?;
        watch.last.as_deref().map(anomaly::last).transpose().context(|| "--last")?;
        // Names come in as variables, so that no text of theirs is read as one.
        let mut request = Request { no_profile: true, allow_empty: true, unrecorded: true, ..request };
        // By this, a cluster's list of jobs knows what it is.
        request.watch = Some(Severity::Error);
        let mut variable = |text: &String| {
            let name = format!("NAME_{}", request.variables.len());
            request.variables.insert(name.clone(), text.clone());
            format!("'${{{name}}}'")
        };
        let mut keys = vec!["check: anomaly".to_owned()];
        for (key, text) in [("time", &watch.time), ("every", &watch.every), ("last", &watch.last)] {
            keys.extend(text.iter().map(|text| format!("{key}: {}", variable(text))));
        }
        if !watch.columns.is_empty() {
            keys.push(format!("columns: [{}]", watch.columns.iter().map(variable).collect::<Vec<_>>().join(", ")));
        }
        request.rules = Some(format!("rules: [{{{}}}]", keys.join(", ")));

        let report = self.run(&request).await?.report;
        let rule = report.rules.into_iter().next().context(|| "the rule was not run")?;
        if rule.status == Status::Error {
            let message = rule.message.unwrap_or_default();
            return Err(Error::new(message.strip_prefix("line 1: ").unwrap_or(&message)));
        }
        let found = rule.anomalies.context(|| "the server knows no anomalies; upgrade it")?;
        Ok(AnomalyReport {
            table: report.table,
            status: rule.status,
            found,
            warnings: report.warnings,
            work: report.work,
        })
    }
}
