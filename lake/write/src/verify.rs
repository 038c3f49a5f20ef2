//! Reading files to see whether what a manifest says of them is so. An engine skips a file by those claims, and misses its
//! rows if they are wrong.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Scalar};
use arrow::compute::kernels::cmp::{distinct, gt, lt};
use arrow::compute::{cast, or, take};
use arrow::datatypes::{DataType, Float64Type};
use icegauge_common::Result;
use icegauge_common::schema::{Column, Field, Schema, Type};
use icegauge_common::value::Value;
use icegauge_scan::digest::{RowDigester, Sum};
use icegauge_scan::read::{Batch, Values};
use icegauge_scan::rows::{Decoded, LiveRows, Rows};
use tokio::sync::Mutex;

use crate::grouping::{apply, member};
use crate::{ColumnMetrics, PartitionPart};

/// What a manifest says of a data file.
#[derive(Default)]
pub struct Claims {
    pub records: u64,
    pub partition: Vec<(PartitionPart, Value)>,
    pub columns: Vec<ColumnMetrics>,
}

#[derive(Default)]
pub struct Found {
    /// Of all the rows, if it was asked for.
    pub digest: Sum,
    /// A file's recorded path, and what is wrong. It quotes no value.
    pub faults: BTreeSet<(String, String)>,
    records: HashMap<String, u64>,
}

/// One claim about a column, and the last dictionary that was held against it, with the entries that break it.
struct Check<'a> {
    root: usize,
    column: Column<'a>,
    claim: Claim<'a>,
    dictionary: Option<(ArrayRef, BooleanArray)>,
}

enum Claim<'a> {
    Metrics(&'a ColumnMetrics),
    Partition(&'a PartitionPart, &'a Value),
}

/// Reads these columns of a slice that has no deletes. `claims` are by the files' recorded paths.
pub async fn check(
    rows: &Arc<Rows>,
    fields: &[Field],
    claims: HashMap<String, Claims>,
    wants_digest: bool,
) -> Result<Found> {
    let (shared, found) =
        (Arc::new((Schema { fields: fields.to_vec() }, claims)), Arc::new(Mutex::new(Found::default())));
    let (source, known, sink) = (rows.clone(), shared.clone(), found.clone());
    let visit = move |LiveRows { row_group, .. }: LiveRows| {
        let (rows, known, found) = (source.clone(), known.clone(), sink.clone());
        async move {
            let (path, selection) = (row_group.data_file().path.clone(), row_group.select(&known.0.fields)?);
            let read = move |mut decoded: Decoded| async move {
                let (schema, mut own) = (&known.0, Found::default());
                let mut checks = known.1.get(&path).map(|claims| checks(schema, claims)).unwrap_or_default();
                let (mut digester, mut records) = (wants_digest.then(|| RowDigester::new(&schema.fields)), 0);
                for batch in decoded.next_selection()? {
                    let batch = batch?;
                    digester
                        .iter_mut()
                        .for_each(|digester| own.digest.add(&digester.of(&batch.columns, batch.rows), None));
                    for check in &mut checks {
                        own.faults.extend(check.fault(&batch)?.map(|fault| (path.clone(), fault)));
                    }
                    records += batch.rows as u64;
                }
                let mut all = found.lock().await;
                all.digest.merge(own.digest);
                all.faults.extend(own.faults);
                *all.records.entry(path).or_default() += records;
                Ok(())
            };
            rows.compute(&row_group, vec![selection], read).await
        }
    };
    rows.walk(|_| true, visit).await?;
    let mut found = std::mem::take(&mut *found.lock().await);
    for (path, Claims { records: said, .. }) in &shared.1 {
        let records = found.records.get(path).copied().unwrap_or(0);
        found
            .faults
            .extend((records != *said).then(|| (path.clone(), format!("it has {records} rows, and not {said}"))));
    }
    Ok(found)
}

fn checks<'a>(schema: &'a Schema, claims: &'a Claims) -> Vec<Check<'a>> {
    let plain = schema.columns().into_iter().filter(|column| column.ty().is_ordered() && !column.is_element());
    let columns: HashMap<_, Column> = plain.map(|column| (column.field().id, column)).collect();
    let roots: HashMap<_, usize> = schema.fields.iter().enumerate().map(|(at, field)| (field.id, at)).collect();
    let metrics = claims.columns.iter().map(|metrics| (metrics.id, Claim::Metrics(metrics)));
    let partition = claims.partition.iter().filter(|(part, _)| part.transform != "void");
    let all = metrics.chain(partition.map(|(part, value)| (part.source_id, Claim::Partition(part, value))));
    let check = |(id, claim)| {
        let column = columns.get(&id)?.clone();
        Some(Check { root: roots[&column.0[0].id], column, claim, dictionary: None })
    };
    all.filter_map(check).collect()
}

impl Check<'_> {
    fn fault(&mut self, batch: &Batch) -> Result<Option<String>> {
        let values = match &batch.columns[self.root] {
            top_level if self.column.0.len() == 1 => top_level.clone(),
            root => Values::Plain(member(&root.to_array()?, &self.column)?),
        };
        let nulls = values.nulls().map_or(0, |nulls| nulls.null_count());
        let is_broken = match &values {
            Values::Plain(array) => self.breaking(array)?.true_count() > 0,
            Values::Coded { dictionary, codes } => {
                let known = self.dictionary.take().filter(|(known, _)| Arc::ptr_eq(known, dictionary));
                let known = known.map_or_else(|| self.breaking(dictionary).map(|it| (dictionary.clone(), it)), Ok)?;
                let (_, entries) = self.dictionary.insert(known);
                entries.true_count() > 0 && take(entries, codes, None)?.as_boolean().true_count() > 0
            }
        };
        let name = || self.column.name();
        Ok(match self.claim {
            Claim::Metrics(_) if is_broken => Some(format!("`{}` has values that its statistics rule out", name())),
            // Writers differ on whether a member of a null struct is a null.
            Claim::Metrics(said) if said.nulls == Some(0) && nulls > 0 && self.column.0.len() == 1 => {
                Some(format!("`{}` has nulls, and is said to have none", name()))
            }
            Claim::Metrics(said) if said.nulls.is_some() && said.nulls == said.values && nulls < batch.rows => {
                Some(format!("`{}` has values, and is said to be all null", name()))
            }
            Claim::Partition(part, value) if is_broken || (nulls > 0 && !value.is_null()) => {
                Some(format!("some of its rows belong to another partition by `{}`", part.name))
            }
            Claim::Metrics(_) | Claim::Partition(..) => None,
        })
    }

    /// Which of the values that are not null break the claim.
    fn breaking(&self, array: &ArrayRef) -> Result<BooleanArray> {
        let ty = self.column.ty();
        match self.claim {
            Claim::Metrics(said) if ty.is_float() => {
                let bound = |bytes: &Option<Vec<u8>>| match Value::from_binary(bytes.as_deref()?, ty)? {
                    Value::Float(number) => Some(number),
                    _ => None,
                };
                let [lower, upper] = [&said.lower, &said.upper].map(|bytes| bound(bytes).unwrap_or(f64::NAN));
                let breaks = |value: f64| value < lower || value > upper || (value.is_nan() && said.nans == Some(0));
                Ok(BooleanArray::from_unary(cast(array, &DataType::Float64)?.as_primitive::<Float64Type>(), breaks))
            }
            Claim::Metrics(said) => {
                let is_bytes = matches!(array.data_type(), DataType::Binary | DataType::FixedSizeBinary(_));
                let array = if is_bytes { cast(array, &DataType::Binary)? } else { array.clone() };
                let bound = |bytes: &Option<Vec<u8>>| -> Option<ArrayRef> {
                    match bytes.as_deref()? {
                        // Writers differ in how they order these.
                        _ if *ty == Type::Uuid => None,
                        bytes if is_bytes => Some(Arc::new(BinaryArray::from_iter_values([bytes]))),
                        bytes => Value::to_array(&[&Value::from_binary(bytes, ty)?], ty).ok(),
                    }
                };
                let below = bound(&said.lower).map(|lower| lt(&array, &Scalar::new(lower))).transpose()?;
                let above = bound(&said.upper).map(|upper| gt(&array, &Scalar::new(upper))).transpose()?;
                Ok(match (below, above) {
                    (Some(below), Some(above)) => or(&below, &above)?,
                    (below, above) => below.or(above).unwrap_or_else(|| BooleanArray::new_null(array.len())),
                })
            }
            Claim::Partition(part, value) => {
                if *ty == Type::Uuid && part.transform == "identity" || matches!(value, Value::Float(it) if it.is_nan())
                {
                    return Ok(BooleanArray::new_null(array.len()));
                }
                // Text that is not UTF-8 becomes null, and is not judged.
                let source = if *ty == Type::Uuid { array.clone() } else { cast(array, &ty.to_arrow())? };
                let found = cast(&apply(&part.transform, source.clone())?, &part.ty.to_arrow())?;
                let differs = distinct(&found, &Scalar::new(Value::to_array(&[value], &part.ty)?))?;
                Ok(BooleanArray::new(differs.values().clone(), source.logical_nulls()))
            }
        }
    }
}
