//! The settings and functions that give SQL the same meaning everywhere.

use std::sync::{Arc, LazyLock};

use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::prelude::SessionConfig;
use datafusion_functions_json::udfs as json;
use datafusion_spark::function::{datetime, hash, string};
use icegauge_common::schema::UTC;

use crate::functions;
use crate::plan::Independent;

/// Those that a plan needs in order to run, and those that the comparison with DuckDB has borne out. The rule that
/// pushes projections down mixes up the columns of a mark join.
const PHYSICAL_RULES: [&str; 9] = [
    "OutputRequirements",
    "join_selection",
    "EnforceDistribution",
    "CombinePartialFinalAggregate",
    "EnforceSorting",
    "OptimizeAggregateOrder",
    "LimitPushdown",
    "EnsureCooperative",
    "SanityCheckPlan",
];

/// For conditions, which name no table.
pub(crate) static PLANNER: LazyLock<SessionState> =
    LazyLock::new(|| with_features(SessionStateBuilder::new().with_config(config())).build());

pub fn config() -> SessionConfig {
    let mut config = SessionConfig::new();
    let options = config.options_mut();
    options.execution.time_zone = Some(UTC.into());
    options.sql_parser.map_string_types_to_utf8view = false;
    options.sql_parser.parse_float_as_decimal = true;
    options.sql_parser.enable_subquery_sort_elimination = false;
    options.optimizer.enable_dynamic_filter_pushdown = false;
    options.optimizer.enable_join_dynamic_filter_pushdown = false;
    options.optimizer.enable_topk_dynamic_filter_pushdown = false;
    options.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
    config
}

/// Adds the functions, of which ours take the place of DataFusion's of the same name, and the physical rules.
pub fn with_features(builder: SessionStateBuilder) -> SessionStateBuilder {
    let mut builder = builder.with_default_features();
    let scalars = builder.scalar_functions().get_or_insert_default();
    *scalars = std::mem::take(scalars).into_iter().map(functions::bounded).collect();
    scalars.extend([json::json_as_text_udf(), json::json_get_json_udf(), json::json_length_udf()]);
    scalars.extend([datetime::last_day(), hash::crc32(), hash::sha1(), hash::sha2(), string::luhn_check()]);
    scalars.extend(functions::all());
    builder.aggregate_functions().get_or_insert_default().extend([false, true].map(functions::sliding_extreme));
    builder.window_functions().get_or_insert_default().extend(functions::window_functions());
    let mut rules = PhysicalOptimizer::new().rules;
    rules.retain(|rule| PHYSICAL_RULES.contains(&rule.name()));
    builder.with_physical_optimizer_rules(rules).with_relation_planners(vec![Arc::new(Independent::default())])
}

pub(crate) fn is_scalar_function(name: &str) -> bool {
    PLANNER.scalar_functions().contains_key(name)
}

pub(crate) fn needs_window(name: &str) -> bool {
    PLANNER.window_functions().contains_key(name) && !PLANNER.aggregate_functions().contains_key(name)
}

pub(crate) fn is_function(name: &str) -> bool {
    is_scalar_function(name)
        || PLANNER.aggregate_functions().contains_key(name)
        || PLANNER.window_functions().contains_key(name)
        || matches!(name, "unnest" | "grouping" | "array")
        || crate::syntax::everyday_names().any(|known| known == name)
}

pub(crate) fn function_names() -> Vec<&'static str> {
    let registered = PLANNER.scalar_functions().keys().chain(PLANNER.aggregate_functions().keys());
    let mut names: Vec<&str> = registered.chain(PLANNER.window_functions().keys()).map(String::as_str).collect();
    names.extend(crate::syntax::everyday_names());
    names.retain(|name| !name.contains(' '));
    names.sort_unstable();
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_chosen_rule_is_there() {
        for name in PHYSICAL_RULES {
            assert!(PLANNER.physical_optimizers().iter().any(|rule| rule.name() == name), "{name}");
        }
    }
}
