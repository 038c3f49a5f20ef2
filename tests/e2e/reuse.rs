//! Stored work and workers' caches serve only for files that are still there, unchanged, and allowed.

use std::fs;

use serde_json::{Value as Json, json};

use crate::builder::{Table, ids, with};
use crate::cluster::Cluster;
use crate::support::{assert_has, assert_refused, assert_warns, report, run, scanning, write};

fn state_of(table: &Table) -> String {
    table.folder.path().join("state").to_str().unwrap().to_owned()
}

/// Its rows are 1 and 4. Gives a data file, and the files that delete 2 by position and 3 by key.
fn with_deletes() -> (Table, [Json; 3]) {
    let mut table = Table::plain();
    let data = table.data(json!([[1], [2], [3], [4]]));
    table.commit(std::slice::from_ref(&data));
    let deletes = [table.position_deletes(&data, &[1]), table.equality_deletes(&[1], json!([[3]]))];
    table.commit(&deletes);
    let [by_position, by_key] = deletes;
    (table, [data, by_position, by_key])
}

/// Puts another file's bytes under a file's name, which keeps its size and its time of modification.
fn replace(table: &Table, file: &Json, other: &Json) {
    let (path, bytes) = (table.path(file), fs::read(table.path(other)).unwrap());
    let before = fs::metadata(&path).unwrap();
    assert_eq!(before.len(), bytes.len() as u64);
    write(&path, bytes);
    fs::File::options().write(true).open(path).unwrap().set_modified(before.modified().unwrap()).unwrap();
}

#[test]
fn a_rescan_names_a_file_that_is_gone_or_cut_short() {
    for (index, is_gone) in (0..3).flat_map(|index| [(index, true), (index, false)]) {
        let (table, files) = with_deletes();
        let state = ["--state", &state_of(&table)];
        assert_eq!(ids(&table.scan(&state)), [1, 4]);
        assert_eq!(table.scan(&state)["work"]["files_read"], 0);
        let path = table.path(&files[index]);
        if is_gone {
            fs::remove_file(&path).unwrap()
        } else {
            write(&path, &fs::read(&path).unwrap()[..40])
        }
        assert_refused(&table.root, &state, &[path.to_str().unwrap()]);
    }
}

#[test]
fn a_rescan_reads_a_file_that_was_replaced_under_its_name() {
    let (table, [data, _, by_key]) = with_deletes();
    let state = ["--state", &state_of(&table)];
    table.scan(&state);

    replace(&table, &by_key, &table.equality_deletes(&[1], json!([[4]])));
    let rescan = table.scan(&state);
    assert_eq!((ids(&rescan), &rescan["work"]["read_because"]), (vec![1, 3], &json!({"with changed deletes": 1})));

    replace(&table, &data, &table.data(json!([[5], [6], [7], [8]])));
    let rescan = table.scan(&state);
    assert_eq!((ids(&rescan), &rescan["work"]["read_because"]), (vec![5, 7, 8], &json!({"changed in the store": 1})));
}

#[test]
fn stored_answers_follow_the_files_of_both_tables() {
    let mut table = Table::plain();
    let data = table.data(json!([[1], [2]]));
    table.commit(std::slice::from_ref(&data));
    let mut other = Table::plain();
    let keys = other.data(json!([[1], [2]]));
    other.commit(std::slice::from_ref(&keys));
    let joined = "SELECT count(*) FROM t JOIN o USING (id)";
    let rules = table.rules(json!([
        {"check": "unique", "column": "id"},
        {"check": "lookup", "column": "id", "table": other.saved()},
        {"check": "query", "sql": joined, "tables": {"o": other.saved()}, "min": 2},
    ]));
    let args = ["--state", &state_of(&table), "--rules", &rules];
    let statuses = |code: i32| -> Vec<Json> {
        let output = run(scanning(table.saved(), &args));
        assert_eq!(output.status.code(), Some(code));
        let found: Json = serde_json::from_slice(&output.stdout).unwrap();
        found["rules"].as_array().unwrap().iter().map(|rule| rule["status"].clone()).collect()
    };
    let files = |work: &Json| (work["files_read"].as_u64().unwrap(), work["files_reused"].as_u64().unwrap());
    assert_eq!(files(&table.scan(&args)["work"]), (2, 0));
    assert_eq!(files(&table.scan(&args)["work"]), (0, 2));

    replace(&other, &keys, &other.data(json!([[1], [9]])));
    assert_eq!(statuses(1), ["passed", "failed", "failed"]);
    replace(&table, &data, &table.data(json!([[1], [1]])));
    assert_eq!(statuses(1), ["failed", "passed", "passed"]);
    fs::remove_file(other.path(&keys)).unwrap();
    assert_eq!(statuses(2), ["failed", "error", "error"]);
}

#[test]
fn workers_keep_no_deletes_or_keys_of_a_file_that_is_gone() {
    let cluster = Cluster::start();
    let (table, [_, _, by_key]) = with_deletes();
    let (other, [other_data, ..]) = with_deletes();
    let rules = table.rules(json!([{"check": "lookup", "column": "id", "table": other.saved()}]));
    let scan =
        |more: &[&str]| run(scanning(table.saved(), &[&["--server", &cluster.url, "--rules", &rules], more].concat()));
    let bytes_read =
        |more: &[&str]| serde_json::from_slice::<Json>(&scan(more).stdout).unwrap()["work"]["bytes_read"].clone();
    // One of the three workers comes to run the one task twice.
    let first = bytes_read(&[]);
    (0..3).for_each(|_| assert_eq!(bytes_read(&["--no-cache"]), first));

    for gone in [other.path(&other_data), table.path(&by_key)] {
        fs::remove_file(&gone).unwrap();
        for more in [&[][..], &["--no-cache"]] {
            let output = scan(more);
            let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
            assert!(output.status.code() == Some(2) && printed.contains(gone.to_str().unwrap()), "{printed}");
        }
    }
}

#[test]
fn a_shared_delete_file_has_its_warning_once_however_many_tasks_read_it() {
    let mut table = Table::plain();
    table.commit(&[1, 2, 3, 4].map(|id| table.data(json!([[id]]))));
    table.commit(&[with(&table.equality_deletes(&[1], json!([[1]])), json!({"file_size_in_bytes": 100}))]);
    let local = table.scan(&[]);
    assert_warns(&local, "parquet: the size differs");
    let cluster = Cluster::start();
    for columns in ["id", "name", "id,name"] {
        assert_eq!(table.scan(&["--server", &cluster.url, "--columns", columns])["warnings"], local["warnings"]);
    }
}

#[test]
fn work_counts_what_queries_and_key_checks_read_here_and_on_a_cluster() {
    let of_files = |count: i64| {
        let mut table = Table::plain();
        let files: Vec<Json> = (0..count).map(|id| table.data(json!([[id]]))).collect();
        table.commit(&files);
        (table, files.iter().map(|file| file["file_size_in_bytes"].as_u64().unwrap()).sum::<u64>())
    };
    let (table, own_bytes) = of_files(6);
    let (other, other_bytes) = of_files(9);
    let cluster = Cluster::start();
    let joined = "SELECT sum(id) FROM t JOIN o USING (id)";
    for on in [&[][..], &["--server", &cluster.url, "--no-cache"]] {
        let work = |rule: Json| {
            table.scan(&[&["--no-profile", "--rules", &table.rules(json!([rule]))], on].concat())["work"].clone()
        };
        // The one pass counts the rows, and a file this small is fetched whole.
        let query = work(json!({"check": "query", "sql": joined, "tables": {"o": other.saved()}, "min": 15}));
        assert_has(&query, json!({"files_read": 15, "bytes_read": 2 * own_bytes + other_bytes}));
        // With no state, the key check counts them itself. A coordinator always has one.
        let passes = if on.is_empty() { 1 } else { 2 };
        assert_eq!(work(json!({"check": "unique", "column": "id"}))["bytes_read"], passes * own_bytes);
        assert_eq!(work(json!({"check": "lookup", "column": "id", "table": other.saved()}))["files_read"], 15);
    }
}

#[test]
fn what_an_admin_has_scanned_does_not_let_a_token_past_its_folders() {
    let secret = Table::filled();
    let mut table = Table::plain();
    table.commit(&[secret.data(json!([[7]]))]);
    let token = |letter: &str| letter.repeat(32);
    let tokens = table.folder.path().join("tokens.json");
    let callers = json!([
        {"name": "worker", "role": "worker", "token": token("w")},
        {"name": "admin", "role": "admin", "token": token("a")},
        {"name": "limited", "role": "submit", "token": token("l"), "tables": [table.root]},
    ]);
    write(&tokens, callers.to_string());
    let everywhere = std::env::temp_dir();
    let cluster = Cluster::start_with(&["--tokens", tokens.to_str().unwrap(), "--allow", everywhere.to_str().unwrap()]);
    let scan_as = |letter: &str| {
        let mut command = scanning(table.saved(), &["--server", &cluster.url]);
        command.env("ICEGAUGE_TOKEN", token(letter));
        command
    };
    assert_eq!(ids(&report(scan_as("a"), 0)), [7]);
    let refused = run(scan_as("l"));
    assert_eq!((refused.status.code(), refused.stdout.len()), (Some(2), 0));
    assert!(String::from_utf8(refused.stderr).unwrap().contains("outside the locations"));
}
