//! Whether the bounds, counts and partition values of the current snapshot are true of its rows.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use icegauge_common::Result;
use icegauge_common::health::{Finding, FindingKind};
use icegauge_common::schema::FieldId;
use icegauge_common::value::Value;
use icegauge_common::words::counted;
use icegauge_scan::Reader;
use icegauge_scan::rows::Rows;
use icegauge_scan::split::{DataFile, InStore, Reading, Slice, Split};
use icegauge_storage::Storage;
use icegauge_table::manifest::{ColumnStats, ManifestEntry, ManifestFile, PartitionSummary, Wanted};
use icegauge_table::partition::{PartitionField, PartitionSpec, Transform};
use icegauge_write::verify::{self, Claims};
use icegauge_write::{ColumnMetrics, PartitionPart};
use itertools::Itertools;

use super::statements::manual;
use super::{Subject, examples};

/// What is missing is another finding.
pub async fn wrong(storage: &Storage, subject: &Subject<'_>, reader: &Arc<Reader>) -> Result<Option<Finding>> {
    let table = subject.table;
    let view = table.view(&Default::default())?;
    let is_whole = subject.current.items().all(|item| item.found.is_ok());
    let Some(snapshot) = view.snapshot.filter(|_| is_whole) else { return Ok(None) };
    let columns = view.schema.columns().into_iter().filter(|column| column.ty().is_ordered() && !column.is_element());
    let wanted = Wanted { stats: columns.map(|column| column.field().id).collect(), deleted: false };
    let found_at: HashMap<&String, &String> = subject
        .current
        .files
        .iter()
        .filter_map(|file| Some((&file.item.path, &file.item.found.as_ref().ok()?.location)))
        .collect();
    let (reading, mut faults) = (Arc::new(Reading::of(table)), BTreeSet::new());
    for file in table.manifests(storage, snapshot).await? {
        let manifest = table.parse_manifest(&table.resolver.read(storage, &file.path).await?, &file, &wanted)?;
        let spec = &table.metadata.specs[&manifest.spec_id];
        faults.extend(outside_summary(&file, spec, &manifest.entries).map(|fault| (file.path.clone(), fault)));
        if file.holds_deletes {
            continue;
        }
        let splits =
            manifest.entries.iter().map(|entry| split(entry, spec, found_at.get(&entry.path).copied())).collect();
        let claims = manifest
            .entries
            .into_iter()
            .map(|entry| (entry.path.clone(), claims(entry, spec, &wanted.stats)))
            .collect();
        let rows = Rows::new(
            reader.clone(),
            storage.clone(),
            Slice { reading: reading.clone(), splits, ..Slice::default() },
            None,
        );
        faults.extend(verify::check(&rows, &view.schema.fields, claims, false).await?.faults);
    }
    let files = faults.iter().map(|(path, _)| path).dedup().count() as u64;
    Ok((files > 0).then(|| Finding {
        kind: FindingKind::WrongStatistics,
        count: files,
        bytes: 0,
        summary: format!("{} of which the table's metadata says what is not so.", counted(files, "file")),
        cost: "An engine that goes by it skips rows that match a filter, or miscounts them.".into(),
        examples: examples(faults.iter().map(|(path, fault)| format!("{path}: {fault}"))),
        fixes: vec![manual(
            "Load the table's rows into a new table with `icegauge load NEW OLD --create`, which reads every file.",
        )],
    }))
}

fn split(entry: &ManifestEntry, spec: &PartitionSpec, found_at: Option<&String>) -> Split {
    let identities =
        spec.fields.iter().zip(&entry.partition).filter(|(field, _)| field.transform == Transform::Identity);
    let file = DataFile {
        path: entry.path.clone(),
        format: entry.format,
        size: entry.size,
        records: entry.records,
        constants: identities.map(|(field, value)| (field.source_id, value.clone())).collect(),
        in_store: InStore { elsewhere: found_at.cloned(), ..InStore::default() },
        ..DataFile::default()
    };
    Split { file: Arc::new(file), range: 0..u64::MAX }
}

fn claims(entry: ManifestEntry, spec: &PartitionSpec, ids: &[FieldId]) -> Claims {
    let part = |(field, value): (&PartitionField, Value)| {
        let PartitionField { name, source_id, ty, transform, .. } = field.clone();
        Some((PartitionPart { name, source_id, ty, transform: transform.name()? }, value))
    };
    let metrics = |(id, ColumnStats { values, nulls, nans, lower, upper }): (&FieldId, ColumnStats)| ColumnMetrics {
        id: *id,
        size: 0,
        values,
        nulls,
        nans,
        lower,
        upper,
    };
    Claims {
        records: entry.records,
        partition: spec.fields.iter().zip(entry.partition).filter_map(part).collect(),
        columns: ids.iter().zip(entry.stats).map(metrics).collect(),
    }
}

/// An engine skips a whole manifest by what its list says of its partitions.
fn outside_summary(file: &ManifestFile, spec: &PartitionSpec, entries: &[ManifestEntry]) -> Option<String> {
    let is_outside = |summary: &PartitionSummary, field: &PartitionField, value: &Value| {
        let lies = |bound: &Option<Vec<u8>>| value.compare(&Value::from_binary(bound.as_deref()?, &field.ty)?);
        match value {
            Value::Null => summary.contains_null == Some(false),
            Value::Float(number) if number.is_nan() => summary.contains_nan == Some(false),
            _ => lies(&summary.lower) == Some(Ordering::Less) || lies(&summary.upper) == Some(Ordering::Greater),
        }
    };
    let mut fields = file
        .partitions
        .iter()
        .zip(&spec.fields)
        .enumerate()
        .filter(|(_, (_, field))| field.transform != Transform::Void);
    let wrong = fields
        .find(|(at, (summary, field))| entries.iter().any(|entry| is_outside(summary, field, &entry.partition[*at])));
    wrong.map(|(_, (_, field))| format!("it has files that its list rules out by `{}`", field.name))
}
