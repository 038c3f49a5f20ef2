//! Whether a query's results can be told by their names.

use datafusion::sql::sqlparser::ast::{Expr, SelectItem, SetExpr, Statement, TableFactor, WildcardAdditionalOptions};

use super::only_query;

/// Whether each result is a column of a table, under its own name. It errs towards no.
pub fn selects_only_columns(text: &str) -> bool {
    let Ok(Statement::Query(query)) = only_query(text) else { return false };
    let SetExpr::Select(select) = &*query.body else { return false };
    let is_table = |factor: &TableFactor| matches!(factor, TableFactor::Table { alias, args: None, .. } if alias.as_ref().is_none_or(|alias| alias.columns.is_empty()));
    let mut factors =
        select.from.iter().flat_map(|from| from.joins.iter().map(|join| &join.relation).chain([&from.relation]));
    let keeps_names =
        |options: &WildcardAdditionalOptions| options.opt_replace.is_none() && options.opt_rename.is_none();
    let is_column = |item: &SelectItem| match item {
        SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) => keeps_names(options),
        SelectItem::UnnamedExpr(expr) => matches!(expr, Expr::Identifier(_)),
        _ => false,
    };
    query.with.is_none()
        && query.pipe_operators.is_empty()
        && factors.all(is_table)
        && select.projection.iter().all(is_column)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_under_another_name_is_never_taken_for_a_column() {
        for plain in ["SELECT * FROM t WHERE a IN (SELECT b AS a FROM u)", "SELECT t.*, b FROM t JOIN u ON t.a = u.a"] {
            assert!(selects_only_columns(plain), "{plain}");
        }
        for renamed in [
            "SELECT secret AS a FROM t",
            "SELECT secret.part FROM t",
            "SELECT * REPLACE (secret AS a) FROM t",
            "SELECT a FROM (SELECT secret AS a FROM t)",
            "SELECT a FROM t AS u (a)",
            "WITH u AS (SELECT secret AS a FROM t) SELECT a FROM u",
            "SELECT a FROM t UNION SELECT secret FROM t",
        ] {
            assert!(!selects_only_columns(renamed), "{renamed}");
        }
    }
}
