//! `icegauge rules`.

use clap::Args;
use icegauge_checks::Rule;
use icegauge_common::request::Request;
use icegauge_common::schema::Schema;
use icegauge_common::{Error, Result};
use serde_json::{Value as Json, json};

use crate::options::{Format, RuleFiles};
use crate::output;

/// List the rules in some files, without reading any table
#[derive(Args)]
#[command(
    after_help = "Example:\n  icegauge rules --rules rules.yaml --format json",
    mut_arg("rules", |rules| rules.required(true))
)]
pub struct Rules {
    #[command(flatten)]
    files: RuleFiles,
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

impl Rules {
    pub fn run(self) -> Result<u8> {
        let request = self.files.applied_to(Request::default());
        request.rules_error.as_ref().map_or(Ok(()), |cause| Err(Error::new(cause)))?;
        let rules = icegauge_checks::parse_files(&request, "", &Schema::default())?.rules;
        let listed = |rule: &Rule| {
            let Rule { name, file, line, severity, description, owner, tags, .. } = rule;
            json!({
                "name": name, "file": file, "line": line, "severity": severity,
                "description": description, "owner": owner, "tags": tags,
            })
        };
        let text = match self.format {
            Format::Text => rules.iter().map(|rule| format!("{}\n", icegauge_report::inert(&rule.name))).collect(),
            Format::Json => icegauge_report::json(&rules.iter().map(listed).collect::<Json>())?,
        };
        output::print(&text).map(|_| 0)
    }
}
