//! CSV and JSON Lines.

use std::fmt::Write as _;
use std::io::Write as _;

use flate2::write::GzEncoder;
use serde_json::json;
use tempfile::TempDir;

use super::{folder_of, rows, types};
use crate::support::{
    assert_has, assert_refused, assert_warns, column, icegauge, printed, report, repository, run, scan, scanning, write,
};

const CLEAN: &str = "id,name,total,day\n1,\"Lee, A\",1.5,2024-01-31\n2,\"say \"\"hi\"\"\",,2024-02-01\n";

fn gzipped(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_file_as_people_save_it_gives_the_clean_files_rows() {
    let expected = json!([
        {"id": 1, "name": "Lee, A", "total": 1.5, "day": "2024-01-31"},
        {"id": 2, "name": "say \"hi\"", "total": null, "day": "2024-02-01"},
    ]);
    let with = |delimiter: &str| CLEAN.replace(',', delimiter).replace(&format!("Lee{delimiter}"), "Lee,");
    let (head, tail) = CLEAN.split_at(30);
    let files: [(&str, Vec<u8>, &[&str]); 11] = [
        ("clean.csv", CLEAN.into(), &[]),
        ("bom.csv", format!("\u{feff}{}", CLEAN.replace("id,", "\"id\",")).into(), &[]),
        ("windows.csv", CLEAN.replace('\n', "\r\n").into(), &[]),
        ("mac.csv", CLEAN.replace('\n', "\r").into(), &[]),
        ("gaps.csv", format!("\n{}", CLEAN.replace('\n', "\n\n")).into(), &[]),
        ("unended.csv", CLEAN.trim_end().into(), &[]),
        ("trailing.csv", CLEAN.replace('\n', ",\n").into(), &[]),
        ("nulls.csv", CLEAN.replace(",,", ",NA,").into(), &["--null", "NA"]),
        ("semicolons.txt", with(";").into(), &["--delimiter", ";"]),
        ("tabs.tsv", with("\t").into(), &[]),
        ("members.csv.gz", [gzipped(head), gzipped(tail)].concat(), &[]),
    ];
    let folder = TempDir::new().unwrap();
    for (name, bytes, args) in files {
        write(folder.path().join(name), bytes);
        assert_eq!(rows(folder.path().join(name), "SELECT * FROM t ORDER BY id", args), expected, "{name}");
        let narrow = rows(folder.path().join(name), "SELECT name FROM t WHERE total IS NULL", args);
        assert_eq!(narrow, json!([{"name": "say \"hi\""}]), "{name}");
    }
}

#[test]
fn a_file_that_cannot_be_read_rightly_is_refused_with_its_line_and_cause() {
    let files: [(Vec<u8>, &[&str]); 10] = [
        ("id;total\n1;1,5\n".into(), &["line 1", "--delimiter ';'"]),
        ("\"id\";\"total\"\n1;2\n".into(), &["line 1", "--delimiter ';'"]),
        (format!("Sales report\n{CLEAN}").into(), &["line 2 has 4 fields", "no title"]),
        (format!("Sales report,,,\n{CLEAN}").into(), &["line 1 has no name for column 2", "no title"]),
        ("a,b\n\"x\ny\",1\n2\n".into(), &["line 4 has 1 field"]),
        ("a,b\n1,2\n3,\"cut sho".into(), &["line 3", "never closed"]),
        ("a,b\n1,\"5 inch\n2,\"x\"\n".into(), &["line 2", "closing quote"]),
        (b"a,b\n1,x\n2,caf\xe9\n".into(), &["line 3 is not UTF-8"]),
        ("a,b,a\n1,2,3\n".into(), &["columns 1 and 3 one name"]),
        ("a\n1\n\n2\n".into(), &["line 3 is empty", "one column"]),
    ];
    let folder = TempDir::new().unwrap();
    for (bytes, words) in files {
        write(folder.path().join("t.csv"), bytes);
        assert_refused(folder.path().join("t.csv"), &[], words);
    }
    write(folder.path().join("cut.csv.gz"), &gzipped(&CLEAN.repeat(9))[..40]);
    assert_refused(folder.path().join("cut.csv.gz"), &[], &["cut.csv.gz", "cannot be decompressed"]);
    assert_refused(folder.path().join("t.csv"), &["--delimiter", ";;"], &["--delimiter must be"]);
}

#[test]
fn what_may_not_be_as_it_was_meant_gets_a_warning() {
    for (text, words) in [
        ("n,day\n1,31/01/2024\n", "`day` is read as text, since line 2 has a date that is not spelled as"),
        ("n,total\n1,2\n2,\"1,5\"\n", "`total` is read as text, since line 3 has a number that is not spelled as"),
        ("n,m\n1,1\n2,2\n3,n/a\n", "`m` is read as text, since line 4 has a value that is unlike most"),
        ("n,m\n1,2\n,\n", "line 3 has only delimiters"),
        ("1,a\n2,b\n", "line 1 looks like a row"),
    ] {
        assert_warns(&scan(folder_of(&[("t.csv", text)]).path(), &[]), words);
    }
}

#[test]
fn types_are_inferred_without_loss() {
    let header = "id,zip,huge,ratio,flag,day,at,instant,clock,nothing";
    let lines = [
        "1,02134,12345678901234567890,1,true,2024-02-29,2024-01-01,2024-01-01T10:00:00+02:00,08:30:00,",
        "-2,10001,5,2.5e3,FALSE,9999-12-31,2024-01-01 10:00:00.5,2024-01-01 10:00:00Z,23:59:59.5,",
    ];
    let folder = folder_of(&[("t.csv", &[header, lines[0], lines[1]].join("\n"))]);
    let inferred = "id long;zip string;huge decimal(38, 0);ratio double;flag boolean;day date;at timestamp;\
                    instant timestamptz;clock time;nothing string";
    assert_eq!(types(&scan(folder.path(), &[])).join(";"), inferred);
    let first = json!([{
        "id": 1, "zip": "02134", "huge": "12345678901234567890", "ratio": 1.0, "flag": true, "day": "2024-02-29",
        "at": "2024-01-01T00:00:00", "instant": "2024-01-01T08:00:00+00:00", "clock": "08:30:00", "nothing": null,
    }]);
    assert_eq!(rows(folder.path(), "SELECT * FROM t WHERE id = 1", &[]), first);
}

/// Most of its line breaks are within quotes, and the lines between them look like rows.
#[test]
fn a_large_file_is_cut_only_between_rows_and_typed_by_its_last_value() {
    const ROWS: u64 = 9000;
    let note = "7,8,\"\"a lookalike\"\"\n".repeat(50);
    let mut text = String::from("id,n,note\n");
    (0..ROWS).for_each(|row| writeln!(text, "{row},{},\"{note}\"", if row == ROWS - 1 { 0.5 } else { 1.0 }).unwrap());
    let folder = folder_of(&[("t.csv", &text), ("rules.yaml", "rules: [{check: range, column: n, min: 1}]")]);
    write(folder.path().join("t.csv.gz"), gzipped(&text));
    let rules = folder.path().join("rules.yaml");
    for name in ["t.csv", "t.csv.gz"] {
        let report = report(scanning(folder.path().join(name), &["--rules", rules.to_str().unwrap()]), 1);
        assert_eq!(types(&report), ["id long", "n double", "note string"]);
        assert_has(column(&report, "id"), json!({"count": ROWS, "distinct": ROWS, "max": ROWS - 1}));
        assert_eq!(column(&report, "note")["distinct"], 1);
        assert_eq!(report["rules"][0]["examples"][0]["pos"], ROWS - 1);
    }
    write(folder.path().join("t.csv"), text + "1,2\n");
    assert_refused(folder.path().join("t.csv"), &[], &[&format!("line {} has 2 fields", 2 + 51 * ROWS)]);
}

#[test]
fn beside_a_table_text_takes_its_types_and_a_misfit_names_its_line() {
    let (orders, folder) = (repository("examples/orders"), TempDir::new().unwrap());
    let [orders, export] = [orders, folder.path().join("t.csv")].map(|path| path.to_str().unwrap().to_owned());
    printed(icegauge(&["sql", &orders, "SELECT * FROM t ORDER BY order_id", "-o", &export]), 0);
    let diff = || icegauge(&["diff", &orders, &export, "--rows", "--format", "json"]);
    let compared = report(diff(), 0);
    assert_eq!((&compared["changes"]["same"], &compared["warnings"]), (&json!(5000), &json!([])));

    let text = std::fs::read_to_string(&export).unwrap();
    for (sound, odd, words) in [
        (",129.95,", ",129.955,", "line 3: the value of `total` is no decimal(9, 2)"),
        (",2026-03-02T00:00:52+00:00,", ",02/03/2026,", "line 3: the value of `ordered_at` is no timestamptz"),
        ("\"\"Lyon\"\"", "[]", "line 3: the value of `address` is no struct"),
    ] {
        write(&export, text.replacen(sound, odd, 1));
        let output = run(diff());
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(2) && message.contains(words), "{message}");
        assert!(!message.contains(odd.trim_matches(',')), "{message}");
    }
}

#[test]
fn json_lines_have_the_members_of_all_their_objects() {
    let lines = [
        "\u{feff}{\"id\": 1, \"at\": \"2024-01-01T10:00:00Z\", \"code\": 7, \"tags\": [], \"extra\": {}}",
        "",
        "{\"code\": \"x\", \"id\": 2, \"tags\": [1, 2.5], \"who\": {\"zip\": \"007\", \"pets\": [{\"age\": 3}]}}\r",
    ];
    let folder = folder_of(&[("t.jsonl", &lines.join("\n")), ("part-0.json", &lines.join("\n"))]);
    let expected = json!([
        {"id": 1, "at": "2024-01-01T10:00:00+00:00", "code": "7", "tags": [], "who": null},
        {"id": 2, "at": null, "code": "x", "tags": [1.0, 2.5], "who": {"zip": "007", "pets": [{"age": 3}]}},
    ]);
    for name in ["t.jsonl", "part-0.json"] {
        let query = "SELECT id, at, code, tags, who FROM t ORDER BY id";
        assert_eq!(rows(folder.path().join(name), query, &[]), expected);
        assert_eq!(scan(folder.path().join(name), &[])["rows"], 2);
    }
    let folder = folder_of(&[("t.jsonl", "{\"n\": 1}\n{\"n\": 2, \"day\": \"31.01.2024\"}")]);
    assert_warns(&scan(folder.path(), &[]), "`day` is read as text, since line 2 has a date");
    for (text, words) in [
        ("{\"a\": 1}\n\n{\"a\": \"secret", "line 3 is not one whole JSON object"),
        ("[{\"a\": 1}]", "line 1 is not one whole JSON object"),
        ("{\"a\": 1}\n{\"a\": {\"b\": 1}}", "line 2 differs from an earlier one"),
    ] {
        assert_refused(folder_of(&[("t.jsonl", text)]).path(), &[], &[words]);
    }
}
