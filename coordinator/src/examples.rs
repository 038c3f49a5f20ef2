//! What the examples of a failed rule lack once its verdict is known: their keys, and that they lie in groups that fail.
//! Both take a small read of their own, so that a scan that passes pays nothing for them.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use icegauge_common::Result;
use icegauge_common::column_ref::ColumnRef;
use icegauge_common::encoding::fingerprint;
use icegauge_common::report::{Example, Report, Status};
use icegauge_common::value::Value;
use icegauge_measure::keys::KeyTask;
use icegauge_measure::measurement::{Kind, Measurement, RowRule};
use icegauge_measure::partial::{MAX_EXAMPLES, Tally};
use icegauge_measure::task::{Fetch, Scan, Work};
use icegauge_scan::plan::pack;
use icegauge_scan::split::Split;
use itertools::Itertools;

use crate::Job;
use crate::execute::{dispatch, references};
use crate::judge::{self, Answer, Answers, Group};
use crate::keys::tally_of;
use crate::run::{Reason, Run};
use crate::scheduler::Traffic;
use crate::selection;
use crate::state::reuse::Reuse;

struct Reader<'a> {
    job: &'a Job,
    run: &'a Arc<Run>,
    reuse: Option<&'a Reuse>,
}

pub(crate) async fn complete(
    job: &Job,
    run: &Arc<Run>,
    reuse: Option<&Reuse>,
    answers: &Answers,
    report: &mut Report,
) -> Result<()> {
    let reader = Reader { job, run, reuse };
    for (index, rule) in report.rules.iter_mut().enumerate().filter(|(_, rule)| rule.status == Status::Failed) {
        let (bound, answer) = (&run.bound.rules[index], answers.get(&index).and_then(|answer| answer.as_ref().ok()));
        if let Some((groups, measurement)) =
            judge::failing_groups(run, bound, answer)?.zip(judge::measurement_of(run, bound))
        {
            rule.examples = reader.examples_in(&groups[..groups.len().min(MAX_EXAMPLES)], index, measurement).await?;
        }
    }
    reader.add_keys(report.rules.iter_mut().flat_map(|rule| &mut rule.examples).collect()).await
}

impl Reader<'_> {
    async fn examples_in(&self, groups: &[Group], index: usize, measurement: &Measurement) -> Result<Vec<Example>> {
        let Some(rule) = measurement.rule() else { return Ok(Vec::new()) };
        let values: Vec<&[Value]> = groups
            .iter()
            .filter_map(|group| if let Group::Values(values) = group { Some(&values[..]) } else { None })
            .collect();
        let has = |split: &&Split| {
            groups.iter().any(|group| !matches!(group, Group::Partition(id) if *id != split.file.partition))
        };
        let mut splits: Vec<Split> = self.run.plan.all_splits().await?.iter().filter(has).cloned().collect();
        let filter = match &values[..] {
            [] => measurement.filter.clone(),
            // Better no example than one that misleads.
            values => match selection::in_groups(measurement, values, self.run.now) {
                None => return Ok(Vec::new()),
                filter => filter,
            },
        };
        let ungrouped = RowRule { group_by: Vec::new(), by_partition: false, ..rule.clone() };
        let narrowed = Measurement { kind: Kind::Rule(Box::new(ungrouped)), filter, ..measurement.clone() };
        let misses = self.run.totals.lock().misses.get(&index).cloned();
        splits.retain(|split| misses.as_ref().is_none_or(|misses| misses.has_file(&split.file)));
        let question =
            (narrowed.is_storable() && !narrowed.reads_redacted && misses.is_none()).then(|| fingerprint(&narrowed));
        let work = |run: Arc<Run>, splits: &[Split]| {
            let (measurement, misses) =
                (narrowed.clone(), misses.as_ref().map(|misses| Arc::new(misses.within(splits))));
            async move {
                if let Some(misses) = misses {
                    return Ok(Work::Keys(Box::new(KeyTask::Judge(measurement, misses, None))));
                }
                let measurements = Arc::new(vec![measurement]);
                Ok(Work::Scan(Scan {
                    references: references(&run, &measurements).await?,
                    measurements,
                    ..Scan::default()
                }))
            }
        };
        let tally = self.read(splits, question, true, work).await?;
        Ok(tally.examples.iter().map(|(row, values)| judge::example(rule, row, values)).collect())
    }

    async fn add_keys(&self, mut examples: Vec<&mut Example>) -> Result<()> {
        // Those of a comparison come with its key.
        examples.retain(|example| example.key.is_empty());
        let key = &self.run.bound.row_key;
        let names: Vec<String> = key.iter().map(|column| column.column().name()).collect();
        examples.retain_mut(|example| {
            let shown = names.iter().map(|name| Some((name.clone(), example.values.get(name)?.clone())));
            example.key = shown.collect::<Option<_>>().filter(|_| example.pos.is_some()).unwrap_or_default();
            example.key.len() < names.len() && example.pos.is_some()
        });
        if examples.is_empty() {
            return Ok(());
        }
        // An example has its file's name as a report may show it, which two files may share.
        let (plan, all) = (&self.run.plan, self.run.plan.all_splits().await?);
        let paths = all.iter().map(|split| &split.file.path).dedup();
        let paths: HashMap<String, Vec<&String>> =
            paths.map(|path| (plan.reading.conceal(path), path)).into_group_map();
        let row_of = |example: &Example| {
            Some((String::clone(paths.get(example.file.as_ref()?)?.iter().exactly_one().ok()?), example.pos?))
        };
        let fetch =
            Fetch { rows: examples.iter().filter_map(|example| row_of(example)).collect(), columns: key.clone() };
        let files: BTreeSet<&String> = fetch.rows.iter().map(|(path, _)| path).collect();
        let splits = all.iter().filter(|split| files.contains(&split.file.path)).cloned().collect();
        let question = fingerprint(&fetch);
        let found =
            self.read(splits, Some(question), false, |_, _| std::future::ready(Ok(Work::Fetch(fetch.clone())))).await?;
        for example in examples {
            let values = row_of(example).and_then(|row| found.examples.get(&(fingerprint(&row.0).to_string(), row.1)));
            let member = |(column, value): (&ColumnRef, &Value)| (column.column().name(), value.to_json(column.ty()));
            example.key = key.iter().zip(values.into_iter().flatten()).map(member).collect();
        }
        Ok(())
    }

    /// The examples that tasks find in these splits: the first few, or all. `question` is a hash of the work, if its
    /// answer may be stored.
    async fn read<F: Future<Output = Result<Work>> + Send + 'static>(
        &self,
        splits: Vec<Split>,
        question: Option<u128>,
        only_first: bool,
        work: impl Fn(Arc<Run>, &[Split]) -> F + Send + Sync,
    ) -> Result<Tally> {
        let ids: Vec<_> = splits.iter().map(|split| self.run.plan.split_id(split)).collect();
        let kept = self.reuse.zip(question.map(|question| fingerprint(&("examples", question, ids))));
        if let Some((reuse, question)) = kept
            && let Some(Answer::Tally(tally)) = reuse.answer(question).await
        {
            return Ok(tally);
        }
        self.run.totals.lock().note(&splits, if self.reuse.is_some() { Reason::Examples } else { Reason::NoState });
        let rows = splits.iter().map(Split::rows).fold(0, u64::saturating_add);
        let shares: Vec<Vec<Split>> = pack(stream::iter([Ok(splits)]).boxed(), rows, 1, None).try_collect().await?;
        let work = &work;
        let task = |share: Vec<Split>| {
            dispatch(self.job, self.run, share.clone(), Traffic::Rows, move |run| work(run, &share))
        };
        let mut all = Tally::default();
        for done in futures::future::try_join_all(shares.into_iter().map(task).collect::<Vec<_>>()).await? {
            all.examples.extend(tally_of(done.outcome.partial)?.examples);
        }
        if only_first {
            all.trim_examples();
        }
        if let Some((reuse, question)) = kept {
            reuse.keep_answer(question, &Answer::Tally(all.clone())).await;
        }
        Ok(all)
    }
}
