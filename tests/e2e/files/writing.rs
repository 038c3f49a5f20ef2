//! A query's rows and failed rows, as CSV and Parquet.

use std::fs;

use serde_json::json;

use super::{folder_of, rows};
use crate::support::{files_below, icegauge, printed, run};

const PEOPLE: &str = "id,=name,total\n1,=1+1,-2.5\n2,\"a,b\",\n";

#[test]
fn in_csv_text_stays_text_and_numbers_stay_numbers() {
    let folder = folder_of(&[("t.csv", PEOPLE)]);
    let table = folder.path().to_str().unwrap();
    let csv = |query| printed(icegauge(&["sql", table, query, "--format", "csv"]), 0);
    assert_eq!(csv("SELECT * FROM t ORDER BY id"), "id,\"'=name\",total\n1,\"'=1+1\",-2.5\n2,\"a,b\",\n");
    assert_eq!(csv("SELECT id, total FROM t WHERE id > 9"), "id,total\n");
    assert_eq!(csv("SELECT [id, 2] AS list, '' AS blank FROM t WHERE id = 1"), "list,blank\n\"[1,2]\",\"\"\n");
}

#[test]
fn a_files_ending_tells_its_format() {
    let folder = folder_of(&[("t.csv", PEOPLE)]);
    let path = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    let query = "SELECT a.id, b.id, a.total, DATE '2024-01-31' AS day FROM t a JOIN t b ON a.id < b.id";
    for name in ["out.csv", "out.parquet"] {
        assert_eq!(printed(icegauge(&["sql", &path("t.csv"), query, "-o", &path(name)]), 0), "");
        let expected = json!([{"id": 1, "id_1": 2, "total": -2.5, "day": "2024-01-31"}]);
        assert_eq!(rows(path(name), "SELECT * FROM t", &[]), expected);
    }
    printed(icegauge(&["sql", &path("t.csv"), "SELECT id FROM t WHERE id > 9", "-o", &path("out.parquet")]), 0);
    assert_eq!(rows(path("out.parquet"), "SELECT count(id) AS n FROM t", &[]), json!([{"n": 0}]));
}

#[test]
fn a_query_that_fails_leaves_the_earlier_file() {
    let folder = folder_of(&[("t.csv", PEOPLE), ("out.csv", "earlier")]);
    let path = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    for args in [["-o", &path("out.csv")], ["-o", &path("out.xlsx")], ["--format", "parquet"]] {
        let output = run(icegauge(&["sql", &path("t.csv"), "SELECT 1 / (id - 2) FROM t", args[0], args[1]]));
        assert_eq!(output.status.code(), Some(2));
    }
    assert_eq!(fs::read_to_string(path("out.csv")).unwrap(), "earlier");
    assert_eq!(files_below(folder.path()).len(), 2);
}

#[test]
fn failed_rows_go_to_a_csv_file_a_parquet_file_or_a_folder() {
    let folder = folder_of(&[("t.csv", PEOPLE), ("rules.yaml", "rules: [{check: range, column: total, min: 0}]")]);
    let path = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    for (given, written) in [("new/bad.csv", "new/bad.csv"), ("bad.parquet", "bad.parquet"), ("bad", "bad")] {
        printed(icegauge(&["scan", &path("t.csv"), "--rules", &path("rules.yaml"), "--failed-rows", &path(given)]), 1);
        let found = rows(path(written), "SELECT id, total, _pos FROM t", &[]);
        assert_eq!(found, json!([{"id": 1, "total": -2.5, "_pos": 0}]));
    }
    assert!(folder.path().join("bad/failed-rows.parquet").is_file());
    assert!(fs::read_to_string(path("new/bad.csv")).unwrap().contains("\n1,\"'=1+1\",-2.5,"));
}
