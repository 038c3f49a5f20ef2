//! Users' SQL: a right answer or a clear refusal. The coordinator checks it before any data is read, and workers
//! compile the same text.
//!
//! DataFusion binds names and runs the operators. What a form means is decided here, in three steps:
//!
//! - `syntax` parses within limits, refuses what would be ignored, and turns arithmetic, casts and the everyday
//!   functions into calls of our own `functions`, whose `types` follow rules of our own.
//! - `plan` gives comparisons their types, folds constants, turns subqueries into joins, and runs a chosen few of
//!   DataFusion's optimizer rules.
//! - `errors` puts what goes wrong into the user's terms.
//!
//! [`statement`] reads the statements that define and change tables.
//!
//! `condition` takes a test of one row through those steps, and `query` a query. `tests/system/sql` compares both with
//! DuckDB on generated SQL; a form or a rule that it does not cover is not to be trusted.

mod condition;
mod errors;
mod functions;
mod plan;
mod predicate;
mod query;
mod session;
pub mod statement;
mod syntax;
mod types;

pub use self::condition::{bind, bind_value, compile, compile_value, physical, simplified, value};
pub use self::errors::{explain, into_engine, ours};
pub use self::plan::optimize;
pub use self::predicate::predicate;
pub use self::query::{
    Checked, Needs, can_spread, can_travel, check_query, depends_on_clock, named_tables, plan_query, query_needs,
    register,
};
pub use self::session::{config, with_features};
pub use self::syntax::{NamedTable, TableName, Version, only_query, selects_only_columns};
