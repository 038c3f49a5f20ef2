//! `query`: the one value of a query is within limits.

use icegauge_common::Result;
use icegauge_common::column_ref::ColumnRef;
use icegauge_common::report::Dimension;
use icegauge_common::schema::ColumnName;
use icegauge_common::yaml::Node;

use super::{Check, Demand, Kind, Subject, TableCheck, TableNeed};
use crate::{Evidence, Limits, OtherTable, Verdict, keys, other_table, scalar};

#[derive(Debug)]
pub struct Query {
    pub sql: String,
    pub limits: Limits,
    /// Other tables that the SQL may name, by those names.
    pub tables: Vec<(String, OtherTable)>,
    /// The one that it is scored under.
    pub column: Option<ColumnName>,
}

pub static KIND: Kind = Kind {
    name: "query",
    subject: Subject::Table,
    dimension: Dimension::Accuracy,
    keys: &[keys::SQL, keys::MIN, keys::MAX, other_table::TABLES, keys::SCORED_COLUMN],
    read,
    manual: r"
The one value of a read-only query is within `min` and `max`. A null, or no row at all, fails; with `--allow-empty`,
a scan of no rows leaves it at `no_data`.

| Table | Holds |
| --- | --- |
| `t` | The scanned table, whole even under `--since` |
| `new_rows` | The rows that [`--since`](state.md#judging-only-new-rows) judges. Without that option it is `t` |
| The names in `tables` | Other tables, as `lookup` names them: `c: customers`, or `c: {table: customers, ref: audit, table_where: active}` |

`--where` and the rule's `where` narrow both `t` and `new_rows`.

```yaml
rules:
  - check: query
    name: no order before its customer joined
    sql: SELECT count(*) FROM t JOIN c ON t.customer_id = c.id WHERE t.ordered_at < c.joined_on
    tables: {c: customers}
    max: 0
  - {check: query, name: a load brings money, sql: SELECT sum(total) FROM new_rows, min: 100}
```
",
};

fn read(rule: &Node) -> Result<Check> {
    Ok(Check::table(Query {
        sql: rule.required("sql", keys::words)?,
        limits: keys::limits(rule, scalar::bound)?,
        tables: OtherTable::read_all(rule)?,
        column: rule.optional("column", keys::column)?,
    }))
}

impl Demand for Query {
    fn kind(&self) -> &'static Kind {
        &KIND
    }

    fn columns(&self) -> &[ColumnName] {
        self.column.as_slice()
    }

    fn sentence(&self) -> String {
        format!("a value of {}", self.limits.sentence())
    }

    fn tables(&self) -> Vec<&OtherTable> {
        self.tables.iter().map(|(_, table)| table).collect()
    }

    fn sql(&self) -> Option<&str> {
        Some(&self.sql)
    }
}

impl TableCheck for Query {
    fn need(&self, _: Option<&ColumnRef>) -> Result<TableNeed<'_>> {
        Ok(TableNeed::Query { sql: &self.sql, tables: &self.tables })
    }

    fn judge(&self, evidence: &Evidence) -> Result<Verdict> {
        let verdict = evidence.answer.as_ref().map(|answer| self.limits.judge(answer, evidence)).transpose()?;
        Ok(Verdict { observed_is_data: true, ..verdict.unwrap_or_default() })
    }
}
