//! The other tables that rules read, and the keys of a lookup.

use std::sync::Arc;

use icegauge_checks::other_table::SAME_TABLE;
use icegauge_checks::{OtherTable, Rule};
use icegauge_common::column_ref::ColumnRef;
use icegauge_common::encoding::fingerprint;
use icegauge_common::schema::{ColumnName, Field, Schema, Type};
use icegauge_common::{Context, Error, Result, location};
use icegauge_measure::task::Reference;
use icegauge_scan::plan::{Opened, Plan};
use icegauge_scan::split::Split;
use icegauge_table::Selector;
use icegauge_table::locate::is_metadata_name;

use super::Binder;
use super::columns::{Columns, condition};
use crate::planning;

/// Up to this many keys, a copy on each worker is cheaper than moving the scanned table's keys.
const MOST_HELD_KEYS: u64 = 32 << 20;

pub(crate) struct Other {
    /// A hash of all that decides its keys.
    pub id: u128,
    pub plan: Plan,
    splits: Vec<Split>,
    pub key: Vec<ColumnRef>,
    pub types: Vec<Type>,
}

impl Other {
    pub(crate) async fn reference(&self) -> Result<Arc<Reference>> {
        let slice = self.plan.slice(self.splits.clone()).await?;
        Ok(Arc::new(Reference { slice, key: self.key.clone(), types: self.types.clone() }))
    }

    /// Whether a worker with this much memory should hold all its keys, beside those of the tables that it holds already.
    pub(super) fn fits_in<'a>(&self, memory: Option<u64>, held: impl Iterator<Item = &'a Arc<Self>>) -> bool {
        let bytes =
            held.filter(|other| other.id != self.id).map(|other| other.bytes()).fold(self.bytes(), u64::saturating_add);
        !self.key[0].column().is_element() && self.rows() <= MOST_HELD_KEYS && bytes <= memory.unwrap_or(1 << 30) / 4
    }

    fn rows(&self) -> u64 {
        self.splits.iter().map(Split::rows).fold(0, u64::saturating_add)
    }

    fn bytes(&self) -> u64 {
        let is_number = matches!(&self.types[..], [ty] if ty.is_number() || ty.is_temporal());
        self.rows().saturating_mul(if is_number { 64 } else { 256 })
    }
}

impl Binder<'_> {
    /// A relative path starts at the rule's file. A text file takes the types of `read_as`.
    pub(super) async fn other_plan(
        &mut self,
        rule: &Rule,
        table: &OtherTable,
        read_as: Option<&Schema>,
    ) -> Result<Plan> {
        let base = rule.file.as_deref().map_or(&*self.request.base, |file| location::split(file).0);
        let key = (base.to_owned(), table.clone(), fingerprint(&read_as));
        if !self.others.contains_key(&key) {
            let opened = self.open(table, base, read_as).await?;
            let filter = table.filter.as_ref().map(|sql| condition(sql, &opened.schema, self.columns.now));
            let filter = filter.transpose().context(|| "`table_where`")?;
            let redaction = self.redaction.in_other(&opened.schema);
            self.others.insert(key.clone(), planning::plan(opened, filter, &redaction).await?);
        }
        Ok(self.others[&key].clone())
    }

    /// The scanned table, under any name but a metadata file's, is the snapshot that is scanned, unless `ref` names another.
    async fn open(&self, table: &OtherTable, base: &str, read_as: Option<&Schema>) -> Result<Arc<Opened>> {
        if table.name == SAME_TABLE {
            return Ok(self.plan.table.clone());
        }
        let selector = table.reference.clone().map_or(Selector::Current, Selector::Reference);
        let opened = self.coordinator.open(&table.name, base, &selector, read_as, self.request, self.job).await?;
        let is_same = location::same(opened.table.resolver.root(), self.plan.table.table.resolver.root())
            && opened.table.metadata.uuid == self.plan.table.table.metadata.uuid
            && table.reference.is_none()
            && !is_metadata_name(location::split(&table.name).1);
        Ok(if is_same { self.plan.table.clone() } else { Arc::new(opened) })
    }

    pub(super) async fn other(
        &mut self,
        rule: &Rule,
        table: &OtherTable,
        key: &[ColumnName],
        columns: &[ColumnRef],
    ) -> Result<Arc<Other>> {
        let plan = self.other_plan(rule, table, Some(&named_as(key, columns))).await?;
        let table = &plan.table.name.clone();
        let key = Columns::new(&plan.table.schema, self.columns.now).find(key).context(|| format!("in {table}"))?;
        let secret_key = key.iter().zip(columns).filter(|(_, ours)| self.redaction.touches(ours.roots()));
        self.redaction.hide_folders(secret_key.map(|(theirs, _)| theirs.root.name.clone()));
        if key.len() != columns.len() {
            return Err(Error::new(format!("it has {} columns, but its `key` has {}", columns.len(), key.len())));
        }
        let types = common_types(columns, &key, table)?;
        let splits = plan.all_splits().await?.to_vec();
        let id = fingerprint(&(plan.content().await?, &key, &types));
        Ok(Arc::new(Other { id, plan, splits, key, types }))
    }
}

/// Our columns under the other table's names, which is how a text file that is compared with them is read.
pub(super) fn named_as<'a>(
    names: impl IntoIterator<Item = &'a ColumnName>,
    ours: impl IntoIterator<Item = &'a ColumnRef>,
) -> Schema {
    let field = |((name, column), id): ((&ColumnName, &ColumnRef), _)| {
        Field::optional(id, name.to_string(), column.ty().clone())
    };
    Schema { fields: names.into_iter().zip(ours).zip(1..).map(field).collect() }
}

/// The types in which our columns are compared with those of the other table.
pub(super) fn common_types(ours: &[ColumnRef], theirs: &[ColumnRef], table: &str) -> Result<Vec<Type>> {
    let common = |(ours, theirs): (&ColumnRef, &ColumnRef)| {
        let describe = |column: &ColumnRef| format!("`{}` is a {}", column.column().name(), column.ty());
        common_type(ours.ty(), theirs.ty())
            .context(|| format!("{}, but in {table} {}", describe(ours), describe(theirs)))
    };
    ours.iter().zip(theirs).map(common).collect()
}

/// A type that holds the values of both, where they can be compared at all.
pub(crate) fn common_type(a: &Type, b: &Type) -> Option<Type> {
    let scale = |ty: &Type| if let Type::Decimal { scale, .. } = ty { *scale } else { 0 };
    Some(match (a, b) {
        _ if a == b => a.is_ordered().then(|| a.clone())?,
        (Type::Int | Type::Long, Type::Int | Type::Long) => Type::Long,
        (Type::Int | Type::Float | Type::Double, Type::Int | Type::Float | Type::Double) => Type::Double,
        _ if a.is_float() || b.is_float() => return None,
        _ if a.is_number() && b.is_number() => Type::Decimal { precision: 38, scale: scale(a).max(scale(b)) },
        (Type::String | Type::Uuid, Type::String | Type::Uuid) => Type::String,
        (Type::Binary | Type::Fixed(_), Type::Binary | Type::Fixed(_)) => Type::Binary,
        (Type::Timestamp { zoned, .. }, Type::Timestamp { zoned: other, .. }) if zoned == other => {
            Type::Timestamp { zoned: *zoned, nanos: true }
        }
        _ => return None,
    })
}
