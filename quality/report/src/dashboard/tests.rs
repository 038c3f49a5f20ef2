use chrono::{DateTime, Duration, Utc};
use icegauge_common::anomalies::{Anomalies, Anomaly, Finding};
use icegauge_common::commits::Commit;
use icegauge_common::history::RunSummary;
use icegauge_common::report::{ColumnReport, Counts, Figures, Report, RuleReport, Scope, Status, TableInfo};
use itertools::Itertools;

use super::*;
use crate::Run;

const FRAME: Frame = Frame { cluster: true, admin: true, signed_in: true };
const PLANTED: &str = "\"'><img src=x onerror=alert(1)></script>\x1b[31m\u{202e}";

fn day(number: usize) -> DateTime<Utc> {
    "2026-03-01T06:00:00Z".parse::<DateTime<Utc>>().unwrap() + Duration::days(number as i64)
}

/// The words of a page's main part.
fn words(page: &str) -> String {
    let main = page.split_once("<main").unwrap().1.split_once("</main>").unwrap().0;
    main.split('<').flat_map(|piece| piece.rsplit('>').next().unwrap().split_whitespace()).join(" ")
}

fn problems(failed: &[&str], warned: Option<&[&str]>) -> Vec<Problem> {
    let owned = |names: &[&str]| names.iter().map(|name| name.to_string()).collect();
    let (failed_rules, warned_rules) = (owned(failed), warned.map(owned));
    Problem::of(&RunSummary { status: Status::Failed, failed_rules, warned_rules, ..RunSummary::default() })
}

fn table(name: &str, product: Option<&str>, scores: &[f64]) -> Table {
    let run = |(number, score): (usize, &f64)| Run {
        time: day(number),
        score: Some(*score),
        rows: Some(1000),
        status: if *score < 90.0 { Status::Failed } else { Status::Passed },
        ..Run::default()
    };
    let has_failed = scores.last().is_some_and(|score| *score < 90.0);
    Table {
        name: name.into(),
        href: Some(format!("/table?name={name}")),
        product: product.map(str::to_owned),
        domain: product.map(|_| "sales".into()),
        runs: scores.iter().enumerate().map(run).collect(),
        problems: if has_failed { problems(&[&format!("unique({name})")], Some(&[])) } else { Vec::new() },
        ..Table::default()
    }
}

fn tables(text: &str) -> [Table; 4] {
    let with = |name: &str| format!("{name}{text}");
    [
        table(&with("visits"), Some(&with("web")), &[100.0]),
        table(&with("refunds"), Some(&with("billing")), &[99.0, 100.0]),
        table(&with("orders"), Some(&with("billing")), &[97.0, 99.0, 80.0]),
        table(&with("scratch"), None, &[]),
    ]
}

fn shown(tables: &[Table], selection: Selection) -> String {
    words(&overview(tables, &selection, day(9), &FRAME).unwrap())
}

fn profile(number: usize, name: &str, nulls: u64) -> Report {
    let profile = Some(Figures { count: 200, nulls, min: name.into(), ..Figures::default() });
    let column = ColumnReport { name: name.into(), field_id: 7, profile, ..ColumnReport::default() };
    let table = TableInfo { uuid: Some("u".into()), ..TableInfo::default() };
    Report { table, started_at: day(number), columns: vec![column], ..Report::default() }
}

/// Every page, with `text` added to all that a user can choose.
fn pages(text: &str) -> [(&'static str, String); 11] {
    let with = |name: &str| format!("{name}{text}");
    let tables = tables(text);
    let stored = |run: &Run| StoredRun {
        run: run.clone(),
        href: Some(with("/run")),
        snapshot_id: Some(with("7")),
        problems: if run.status == Status::Failed { tables[2].problems.clone() } else { Vec::new() },
        series: series_label(None, &Scope { filter: Some(with("id < 5")), ..Scope::default() }),
    };
    let commits = vec![Commit {
        snapshot_id: with("7"),
        committed_at: day(2),
        operation: Some(with("append")),
        writer: Some(with("spark")),
        rows_added: Some(1200),
        branches: vec![with("main")],
        ..Commit::default()
    }];
    let mut past = Past::default();
    past.add(profile(0, &with("note"), 2));
    past.add(profile(1, &with("remark"), 50));
    let table = Runs {
        title: with("orders"),
        table_href: Some(with("/table")),
        is_one_series: true,
        runs: tables[2].runs.iter().map(stored).collect(),
        commits: commits.clone(),
        past,
        columns_href: with("/columns/"),
    };
    let job = Job { id: with("a1"), table: with("orders"), href: with("/job"), submitted: day(0), ..Job::default() };
    let running = Job { state: JobState::Running, progress: Some((500, 500)), seconds: 75.0, ..job.clone() };
    let erred = Job { state: JobState::Ended(Status::Error), message: Some(with("no such table")), ..job.clone() };
    let listing = Job { state: JobState::Done, kind: Some("commits"), ..job };
    let counts = Counts { passed: 3, failed: 1, ..Counts::default() };
    let rules = vec![RuleReport { name: with("not_null(id)"), counts, ..RuleReport::default() }];
    let so_far = Report { rows: 4, rules, ..Report::default() };
    let worker = Worker { address: with("http://w1:7071"), threads: 8, tasks_done: 1200, ..Worker::default() };
    let product = Selection { product: Some(with("billing")), search: text.into(), ..Selection::default() };
    [
        ("overview", overview(&tables, &Selection::default(), day(9), &FRAME)),
        ("product", overview(&tables, &product, day(9), &FRAME)),
        ("table", runs(&table, &FRAME)),
        ("column", table.past.columns.page(7, (&table.title, &with("/table")), &FRAME)),
        ("running job", running_job(&running, Some(&so_far), &FRAME)),
        ("job without a report", ended_job(&erred, &JobResult::None, &FRAME)),
        ("listing", ended_job(&listing, &JobResult::Commits(commits), &FRAME)),
        ("jobs", jobs(&[erred, running, listing], &FRAME)),
        ("workers", workers(&[worker], &FRAME)),
        ("sign-in", sign_in(Some(&with("That token is not known.")), &with("/"))),
        ("problem", problem(&with("Not found"), &with("There is no such run."), &FRAME)),
    ]
    .map(|(name, page)| (name, page.unwrap()))
}

#[test]
fn each_page_gives_its_figures() {
    let expected = [
        "4 tables 1 failing 1 table not scanned as of 06:00:00 UTC",
        "billing Failed Product of sales score 90.00 2 tables 1 failing",
        "2026-03-03 06:00 UTC main append 1,200 spark Failed 7",
        "Nulls 25.0% Minimum remark Nulls last 2 runs 25.0% 1.0%",
        "orders Submitted 2026-03-01 06:00 UTC job a1 Running 99.8% 1 min 15 s So far 4 rows judged",
        "Error 0.00 s No such table",
        "main append 1,200 spark 7",
        "Done orders commits",
        "Idle http:&#x2f;&#x2f;w1:7071 8 0 1,200",
        "That token is not known.",
        "Not found There is no such run.",
    ];
    for ((name, page), expected) in pages("").into_iter().zip(expected) {
        assert!(words(&page).contains(expected), "{name}: {}", words(&page));
    }
}

#[test]
fn planted_tags_stay_text_on_every_page() {
    for (name, page) in pages(PLANTED) {
        assert!(page.contains("&lt;img") && !page.contains("<img") && !page.contains(['\x1b', '\u{202e}']), "{name}");
        assert_eq!(page.matches("</script>").count(), 1, "{name}");
    }
}

#[test]
fn a_domain_scores_the_mean_of_its_products_and_not_of_their_tables() {
    let page = shown(&tables(""), Selection::default());
    assert!(page.contains("sales Failed 2 products 95.00"), "{page}");
    assert!(page.contains("billing Failed sales · 2 tables 90.00"), "{page}");
}

#[test]
fn a_product_that_is_not_there_is_not_found() {
    let selection = Selection { product: Some("hr".into()), ..Selection::default() };
    assert!(overview(&tables(""), &selection, day(9), &FRAME).unwrap_err().is_not_found());
}

#[test]
fn errors_come_first_and_what_is_sought_is_never_folded_away() {
    let problems = problems(&["w1", "e1", "w2", "e2", "e3", "e4"], Some(&["w1", "w2"]));
    let tables = [Table { problems, ..table("t", None, &[50.0]) }];
    let page = shown(&tables, Selection::default());
    assert!(page.contains("error e1 error e2 error e3 error e4 and 2 warnings warning w1"), "{page}");
    let page = shown(&tables, Selection { search: "W2".into(), ..Selection::default() });
    assert!(page.contains("error e4 warning w2 and 1 warning"), "{page}");
}

#[test]
fn a_run_that_was_stored_without_severities_claims_none() {
    let tables = [Table { problems: problems(&["a"], None), ..table("t", None, &[50.0]) }];
    assert!(shown(&tables, Selection::default()).contains("failure a"));
}

#[test]
fn a_column_of_a_new_table_takes_no_past_from_the_one_that_had_its_id() {
    let mut columns = Columns::default();
    columns.add(&profile(0, "note", 2));
    columns.add(&Report { table: TableInfo::default(), ..profile(1, "price", 50) });
    let page = words(&columns.page(7, ("t", "/"), &FRAME).unwrap());
    assert!(page.contains("Nulls 25.0%") && !page.contains("1.0%"), "{page}");
}

#[test]
fn an_anomaly_stays_until_its_period_is_judged_again() {
    let mut past = Past::default();
    for (period, summary) in [("03-01", Some("Early.")), ("03-02", Some("Mended.")), ("03-02", None), ("03-03", None)] {
        let finding = summary.map(|summary| Finding { summary: summary.into(), ..Finding::default() });
        let anomaly = finding.map(|finding| Anomaly { period: period.into(), finding, ..Anomaly::default() });
        let found = Anomalies { judged: vec![period.into()], anomalies: Vec::from_iter(anomaly), ..Default::default() };
        let rule = RuleReport { anomalies: Some(found), ..RuleReport::default() };
        past.add(Report { rules: vec![rule], ..Report::default() });
    }
    let page = words(&runs(&Runs { past, ..Runs::default() }, &FRAME).unwrap());
    assert!(page.contains("Anomalies 1 03-01 Early.") && !page.contains("Mended"), "{page}");
}

#[test]
fn pages_with_nothing_to_show_say_so() {
    assert!(shown(&[], Selection::default()).contains("No table has been scanned"));
    assert!(runs(&Runs::default(), &FRAME).unwrap().contains("has not been scanned"));
    assert!(jobs(&[], &FRAME).unwrap().contains("There are no jobs"));
    assert!(workers(&[], &FRAME).unwrap().contains("No worker has joined"));
}
