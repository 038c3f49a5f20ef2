//! Which files make a table, and what is never taken for one.

use std::fs;

use serde_json::json;
use tempfile::TempDir;

use super::{folder_of, rows, types};
use crate::support::{
    assert_has, assert_refused, assert_warns, copy_of, copy_to, files_below, fixture, icegauge, printed, report,
    repository, run, scan, scanning, write,
};

#[test]
fn a_folder_is_its_data_files_less_markers_and_hidden_ones() {
    let folder = folder_of(&[
        ("a.csv", "n\n1\n"),
        ("deep/er/b.CSV", "n\n2\n"),
        ("empty.csv", ""),
        ("header.csv", "n\n"),
        ("_SUCCESS", "done"),
        (".a.csv.crc", "sum"),
        ("_temporary/0/c.csv", "n\n4\n"),
    ]);
    assert_eq!(rows(folder.path(), "SELECT sum(n) AS n FROM t", &[]), json!([{"n": 3}]));
    assert_eq!(rows(folder.path().join("*.csv"), "SELECT sum(n) AS n FROM t", &[]), json!([{"n": 1}]));
    assert_eq!(rows(folder.path().join("**/?.[cC]*"), "SELECT sum(n) AS n FROM t", &[]), json!([{"n": 3}]));
    assert_eq!(rows(folder.path().join("de*"), "SELECT sum(n) AS n FROM t", &[]), json!([{"n": 2}]));
}

#[test]
fn no_file_is_left_out_unseen() {
    let folder = folder_of(&[("one/a.csv", "n\n1\n"), ("one/b.csv.bz2", "BZh"), ("two/a.csv", "n\n1\n")]);
    write(folder.path().join("two/a.jsonl"), "{\"n\": 1}\n");
    assert_refused(folder.path().join("one"), &[], &["b.csv.bz2", "give a glob"]);
    assert_refused(folder.path().join("two"), &[], &["a.csv", "a.jsonl", "two formats"]);
    assert_refused(folder.path().join("*/*.parquet"), &[], &["*/*.parquet", "no file matches"]);
    assert_refused(folder.path().join("one/c.csv"), &[], &["c.csv", "no such file"]);
}

#[test]
fn folders_of_keys_and_values_are_columns_and_partitions() {
    let folder = folder_of(&[
        ("day=2024-01-01/place=a%2Fb/0.csv", "n\n1\n"),
        ("day=2024-01-02/place=__HIVE_DEFAULT_PARTITION__/0.csv", "n\n2\n"),
        ("day=2024-01-03/0.csv", "n\n3\n"),
    ]);
    let all = json!([
        {"n": 1, "day": "2024-01-01", "place": "a/b"},
        {"n": 2, "day": "2024-01-02", "place": null},
        {"n": 3, "day": "2024-01-03", "place": null},
    ]);
    assert_eq!(rows(folder.path(), "SELECT * FROM t ORDER BY n", &[]), all);
    assert_eq!(rows(folder.path().join("day=2024-01-01"), "SELECT * FROM t", &[]), json!([all[0]]));
    let report = scan(folder.path(), &["--where", "day > '2024-01-01'"]);
    assert_eq!(types(&report), ["n long", "day date", "place string"]);
    assert_has(&report["work"], json!({"files_read": 2, "files_pruned": 1}));
}

#[test]
fn files_whose_columns_differ_are_matched_by_name() {
    let folder = folder_of(&[("a.csv", "id,n\n1,2\n"), ("b.csv", "n,note,id\n2.5,x,2\n")]);
    let all = json!([{"id": 1, "n": 2.0, "note": null}, {"id": 2, "n": 2.5, "note": "x"}]);
    assert_eq!(rows(folder.path(), "SELECT * FROM t ORDER BY id", &[]), all);
    assert_warns(&scan(folder.path(), &[]), "a.csv: it lacks the column `note`");
    write(folder.path().join("c.csv"), "3,4,y\n5,6,z\n");
    assert_refused(folder.path(), &[], &["c.csv", "no column in common"]);
}

#[test]
fn an_iceberg_table_that_is_broken_is_not_read_as_files() {
    let table = copy_of(&fixture("deletes_parquet"));
    let metadata = table.path().join("metadata");
    assert_refused(table.path().join("data"), &[], &["part of an Iceberg table"]);
    assert_refused(table.path().join("*"), &[], &["part of an Iceberg table"]);
    for file in files_below(&metadata).iter().filter(|file| file.extension().is_some_and(|ending| ending != "avro")) {
        fs::remove_file(metadata.join(file)).unwrap();
    }
    assert_refused(table.path(), &[], &["no metadata/*.metadata.json", "part of an Iceberg table"]);
    let only_data = TempDir::new().unwrap();
    copy_to(&table.path().join("data"), &only_data.path().join("data"));
    assert_refused(only_data.path(), &[], &["part of an Iceberg table"]);
    assert_refused(only_data.path().join("**/*.parquet"), &[], &["lists its deleted rows"]);

    let without_deletes = copy_of(&repository("examples/orders"));
    fs::remove_dir_all(without_deletes.path().join("metadata")).unwrap();
    assert_refused(without_deletes.path(), &[], &["has field ids", "part of an Iceberg table"]);
}

#[test]
fn the_tables_of_other_formats_are_not_read_as_files() {
    for (part, kind) in [("_delta_log/0.json", "Delta"), (".hoodie/x", "Hudi"), ("delta_0000002_0000002/b", "Hive")] {
        let folder = folder_of(&[("sub/a.csv", "n\n1\n"), (&format!("sub/{part}"), "x")]);
        assert_refused(folder.path(), &[], &[kind, "deleted or replaced"]);
    }
    let delta = folder_of(&[("_delta_log/0.json", "{}"), ("day=1/.keep", "")]);
    let (orders, file) = (repository("examples/orders"), delta.path().join("day=1/part-0.parquet"));
    printed(icegauge(&["sql", orders.to_str().unwrap(), "SELECT order_id FROM t", "-o", file.to_str().unwrap()]), 0);
    assert_refused(delta.path().join("day=1"), &[], &["a Delta table"]);
    assert_warns(&scan(delta.path().join("*/*.parquet"), &[]), "a Delta table");
}

#[test]
fn a_glob_of_a_tables_data_files_is_read_with_a_warning() {
    let (table, files) = (repository("examples/orders"), repository("examples/orders/data/*/*.parquet"));
    let (of_table, of_files) = (scan(table, &[]), scan(files, &[]));
    assert_warns(&of_files, "no delete was applied");
    assert_has(&of_files["table"], json!({"name": "data/*/*.parquet", "format_version": 0}));
    assert_eq!(of_files["rows"], 5000);
    for (theirs, ours) in of_table["columns"].as_array().unwrap().iter().zip(of_files["columns"].as_array().unwrap()) {
        let figures = ["name", "type", "count", "nulls", "min", "max", "distinct", "top"];
        assert_eq!(figures.map(|figure| &ours[figure]), figures.map(|figure| &theirs[figure]));
    }
}

#[test]
fn what_needs_commits_is_refused() {
    let folder = folder_of(&[("a.csv", "n\n1\n"), ("_rules.yaml", "rules: [{check: freshness, max_age: 1d}]")]);
    for option in [["--ref", "audit"], ["--snapshot", "1"], ["--as-of", "2024-01-01"], ["--since", "1"]] {
        assert_refused(folder.path(), &option, &["plain files have no"]);
    }
    for command in ["health", "relocate"] {
        let output = run(icegauge(&[command, folder.path().to_str().unwrap()]));
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains("no Iceberg table"));
    }
    let output = run(scanning(folder.path(), &["--rules", folder.path().join("_rules.yaml").to_str().unwrap()]));
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("plain files have no commits"));
}

#[test]
fn stored_work_is_reused_only_while_a_file_is_unchanged() {
    let folder = folder_of(&[("t/a.csv", "n\n1\nNA\n"), ("_rules.yaml", "rules: [{check: range, column: n, max: 5}]")]);
    let [table, state, rules] = ["t", "state", "_rules.yaml"].map(|name| folder.path().join(name));
    let scanned = |null: &str, code| {
        let args = ["--state", state.to_str().unwrap(), "--rules", rules.to_str().unwrap(), "--null", null];
        let report = report(scanning(&table, &args), code);
        json!([report["rows"], report["work"]["files_read"], report["work"]["files_reused"]])
    };
    assert_eq!([scanned("NA", 0), scanned("NA", 0)], [json!([2, 1, 0]), json!([2, 0, 1])]);
    write(table.join("b.csv"), "n\n2\n");
    assert_eq!(scanned("NA", 0), json!([3, 1, 1]));

    // The same size, and the same time of modification.
    let modified = fs::metadata(table.join("b.csv")).unwrap().modified().unwrap();
    write(table.join("b.csv"), "n\n9\n");
    fs::File::options().write(true).open(table.join("b.csv")).unwrap().set_modified(modified).unwrap();
    assert_eq!(scanned("NA", 1), json!([3, 1, 1]));

    write(table.join("a.csv"), "n\n1\n");
    assert_eq!(scanned("9", 0), json!([2, 2, 0]));
    assert_eq!(scanned("8", 1), json!([2, 2, 0]));
}

#[test]
fn a_redacted_folder_is_in_no_report_or_error() {
    let folder = folder_of(&[("email=ann@example.test/a.csv", "n,m\n1,\n,\n")]);
    let shown = run(scanning(folder.path(), &["--redact", "email", "--by-partition"]));
    let shown = String::from_utf8(shown.stdout).unwrap();
    assert!(shown.contains("email=redacted/a.csv") && !shown.contains("ann@"), "{shown}");
    write(folder.path().join("email=ann@example.test/a.csv"), "n,m\n1\n");
    assert_refused(folder.path(), &["--redact", "email"], &["email=redacted/a.csv: line 2"]);
}
