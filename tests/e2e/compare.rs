//! `diff --rows` against a model, on tables with deletes, shared files and repeated keys.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value as Json, json};

use crate::builder::{Table, bounds, field, structure, with};
use crate::cluster::Cluster;
use crate::support::{assert_has, copy_of, fixture, icegauge, report, run};

type Row = Vec<Json>;

fn diffing(tables: &[&Path], args: &[&str]) -> std::process::Command {
    let mut command = icegauge(&["diff", "--rows", "--format", "json"]);
    command.args(tables).args(args);
    command
}

/// With the first column as the key, or with none.
fn model(old: &[Row], new: &[Row], names: &[&str], is_keyed: bool) -> Json {
    let mut groups = BTreeMap::<String, [Vec<&Row>; 2]>::new();
    for (side, rows) in [old, new].into_iter().enumerate() {
        for row in rows {
            groups.entry(if is_keyed { row[0].to_string() } else { json!(row).to_string() }).or_default()[side]
                .push(row);
        }
    }
    let (mut same, mut changed, mut repeated, mut columns) = (0, 0, 0, BTreeMap::<&str, u64>::new());
    for [old, mut new] in groups.into_values() {
        repeated += usize::from(is_keyed && old.len().max(new.len()) > 1);
        if let ([a], [b]) = (&old[..], &new[..])
            && a != b
        {
            changed += 1;
            (0..names.len()).filter(|at| a[*at] != b[*at]).for_each(|at| *columns.entry(names[at]).or_default() += 1);
        }
        same += old.iter().filter_map(|row| new.iter().position(|it| it == row).map(|at| new.swap_remove(at))).count();
    }
    let [removed, added] = [old, new].map(|rows| rows.len() - same - changed);
    json!({"same": same, "added": added, "removed": removed, "changed": changed, "columns": columns, "duplicate_keys": repeated})
}

fn exit_code(changes: &Json) -> i32 {
    ["added", "removed", "changed"].iter().any(|count| changes[count] != 0).into()
}

/// A table of appends, rewrites and both kinds of delete, and the rows of each of its snapshots.
fn history(rng: &mut fastrand::Rng) -> (Table, Vec<Vec<Row>>) {
    let mut table = Table::new(&[field(1, "id", "long"), field(2, "name", "string"), field(3, "n", "int")]);
    let ids = rng.i64(10..200);
    let cell = |rng: &mut fastrand::Rng, value: Json| if rng.u8(..10) == 0 { Json::Null } else { value };
    let row = |rng: &mut fastrand::Rng| -> Row {
        [json!(rng.i64(0..ids)), json!(["", "a"][rng.usize(..2)]), json!(rng.i32(0..2))]
            .map(|value| cell(rng, value))
            .into()
    };
    // Each live file has a manifest of its own, and `None` for a deleted row.
    let (mut files, mut snapshots) = (Vec::<(Json, Json, Vec<Option<Row>>)>::new(), Vec::new());
    for _ in 0..7 {
        let (kind, chosen) = (if files.is_empty() { 0 } else { rng.u8(..5) }, rng.usize(..files.len().max(1)));
        let mut rows: Vec<Row> = (0..rng.usize(1..15)).map(|_| row(rng)).collect();
        match kind {
            3 => {
                let positions: Vec<u64> = (0..files[chosen].2.len() as u64).step_by(rng.usize(2..5)).collect();
                positions.iter().for_each(|position| files[chosen].2[*position as usize] = None);
                table.commit(&[table.position_deletes(&files[chosen].0, &positions)]);
            }
            4 => {
                let all = files.iter_mut().flat_map(|(_, _, rows)| rows);
                all.for_each(|live| _ = live.take_if(|live| rows.iter().any(|row| row[0] == live[0])));
                table.commit(&[table.equality_deletes(&[1], rows.iter().map(|row| json!([row[0]])).collect())]);
            }
            _ => {
                if kind == 2 {
                    let (_, manifest, old) = files.remove(chosen);
                    table.manifests.retain(|it| *it != manifest);
                    rows.truncate(1);
                    for mut kept in old.into_iter().flatten() {
                        let edit = row(rng);
                        (1..3).filter(|_| rng.bool()).for_each(|at| kept[at] = edit[at].clone());
                        rows.push(kept);
                    }
                }
                let known = || rows.iter().filter_map(|row| row[0].as_i64());
                let [least, greatest] = [known().min(), known().max()].map(|id| id.unwrap_or(0).to_le_bytes());
                let entry = with(&table.data(json!(rows)), bounds(1, &least, &greatest));
                table.commit(std::slice::from_ref(&entry));
                files.push((entry, table.manifests.last().unwrap().clone(), rows.into_iter().map(Some).collect()));
            }
        }
        snapshots.push(files.iter().flat_map(|(_, _, rows)| rows.iter().flatten().cloned()).collect());
    }
    (table, snapshots)
}

#[test]
fn any_two_snapshots_differ_as_their_rows_do() {
    let cluster = Cluster::start();
    for seed in 0..std::env::var("ICEGAUGE_DIFF_SEEDS").map_or(8, |seeds| seeds.parse().unwrap()) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (table, snapshots) = history(&mut rng);
        for _ in 0..6 {
            let (from, to, is_keyed) = (rng.usize(..snapshots.len()), rng.usize(..snapshots.len()), rng.u8(..4) > 0);
            let (ids, is_filtered, reads_all) =
                ([from, to].map(|at| (at + 1).to_string()), rng.u8(..4) == 0, rng.bool());
            let mut args = vec!["--from", &ids[0], "--to", &ids[1]];
            args.extend(is_keyed.then_some("--key=id"));
            args.extend(is_filtered.then_some("--where=n = 1"));
            args.extend(reads_all.then_some("--no-cache"));
            args.extend(rng.bool().then_some(["--server", &cluster.url]).into_iter().flatten());
            let [old, new] = [from, to].map(|at| -> Vec<Row> {
                snapshots[at].iter().filter(|row| !is_filtered || row[2] == 1).cloned().collect()
            });
            let mut expected = model(&old, &new, &["id", "name", "n"], is_keyed);
            let found = report(diffing(&[table.saved()], &args), exit_code(&expected))["changes"].take();
            if !reads_all {
                assert!(found["duplicate_keys"].as_u64() <= expected["duplicate_keys"].as_u64());
                expected["duplicate_keys"] = found["duplicate_keys"].clone();
            }
            assert_eq!(found, expected, "seed {seed}: {args:?}");
        }
    }
}

#[test]
fn shared_files_are_read_only_where_their_bounds_allow_a_key_that_differs() {
    let mut table = Table::plain();
    let file = |table: &Table, rows: Json, ids: [i64; 2]| {
        with(&table.data(rows), bounds(1, &ids[0].to_le_bytes(), &ids[1].to_le_bytes()))
    };
    let far = file(&table, json!([[100, "a"], [101, "b"], [102, "c"]]), [100, 102]);
    table.commit(&[far.clone(), file(&table, json!([[2, "twin"], [9, "z"]]), [2, 9])]);
    table.commit(&[table.position_deletes(&far, &[1])]);
    table.commit(&[file(&table, json!([[1, "old"], [2, "old"]]), [1, 2])]);
    table.manifests.pop();
    table.commit(&[file(&table, json!([[1, "new"], [2, "new"]]), [1, 2])]);
    std::fs::remove_file(table.path(&far)).unwrap();
    let diff = report(diffing(&[table.saved()], &["--key", "id"]), 1);
    let expected =
        json!({"same": 4, "added": 1, "removed": 1, "changed": 1, "columns": {"name": 1}, "duplicate_keys": 1});
    assert_eq!(diff["changes"], expected);
    assert_has(&diff["work"], json!({"files_read": 3, "files_reused": 1}));
    assert_has(&diff["examples"][0], json!({"key": {"id": 1}, "before": {"name": "old"}, "after": {"name": "new"}}));
}

#[test]
fn one_table_is_matched_by_field_id_and_a_promotion_is_no_difference() {
    let point = |x: &str, ty: &str| structure(&[field(4, x, ty), field(5, "y", "int")]);
    let mut table = Table::new(&[field(1, "id", "int"), field(2, "a", "float"), field(3, "at", point("x", "int"))]);
    table.commit(&[table.data(json!([[1, 0.5, {"x": 1, "y": 2}], [2, null, null]]))]);
    table.evolve(&[field(1, "id", "long"), field(2, "a", "double"), field(3, "at", point("x", "long"))]);
    table.manifests.clear();
    table.commit(&[table.data(json!([[2, null, null], [1, 0.5, {"x": 1, "y": 2}]]))]);
    assert_eq!(report(diffing(&[table.saved()], &["--key", "id"]), 0)["changes"]["same"], 2);

    table.evolve(&[field(1, "key", "long"), field(6, "a", "double"), field(3, "at", point("z", "long"))]);
    table.manifests.clear();
    table.commit(&[table.data(json!([[2, 7.0, {}], [1, 7.0, {"z": 1, "y": 2}]]))]);
    let diff = report(diffing(&[table.saved()], &["--key", "key", "--where", "key > 0"]), 1);
    assert_has(&diff["changes"], json!({"same": 1, "changed": 1, "columns": {"at": 1}}));
    let schema: Vec<Json> =
        diff["schema"].as_array().unwrap().iter().map(|it| json!([it["column"], it["change"]])).collect();
    assert_eq!(json!(schema), json!([["key", "renamed"], ["a", "added"], ["at.z", "renamed"], ["a", "dropped"]]));
}

#[test]
fn a_wide_table_is_compared_in_groups_of_columns() {
    let names: Vec<String> = (0..70).map(|at| format!("c{at}")).collect();
    let fields: Vec<Json> = names.iter().zip(1..).map(|(name, id)| field(id, name, "int")).collect();
    let mut rng = fastrand::Rng::with_seed(1);
    let old: Vec<Row> = (0..300).map(|id| (0..70).map(|at| json!(id * (at + 1))).collect()).collect();
    let mut new = old.clone();
    (0..300).for_each(|_| new[rng.usize(..300)][rng.usize(1..70)] = Json::Null);
    let tables = [&old, &new].map(|rows| {
        let mut table = Table::new(&fields);
        table.commit(&[table.data(json!(rows))]);
        table
    });
    let diff = report(diffing(&[tables[0].saved(), tables[1].saved()], &["--key", "c0", "--memory", "16MiB"]), 1);
    assert_eq!(diff["changes"], model(&old, &new, &names.iter().map(String::as_str).collect::<Vec<_>>(), true));
}

#[test]
fn every_type_format_and_kind_of_delete_equals_its_copy() {
    for name in ["all_types", "deletes_orc", "deletes_avro", "deletion_vectors", "imported", "shredded_variants"] {
        let (table, copy) = (fixture(name), copy_of(&fixture(name)));
        let rows =
            report(icegauge(&["scan", table.to_str().unwrap(), "--no-profile", "--format", "json"]), 0)["rows"].take();
        let diff = report(diffing(&[&table, copy.path()], &["--no-key"]), 0);
        assert_eq!((&diff["changes"]["same"], &diff["work"]["files_reused"]), (&rows, &json!(0)), "{name}");
    }
}

#[test]
fn what_cannot_be_compared_is_refused_with_its_cause() {
    let (table, other) = (Table::filled(), Table::new(&[field(1, "id", "string")]));
    let both = [table.saved(), other.saved()];
    for (tables, args, words) in [
        (&both[..1], &[][..], "no earlier snapshot"),
        (&both[..1], &["--from", "1", "--key", "nme"], "--key: the table has no column `nme`; did you mean `name`?"),
        (&both[..1], &["--from", "1", "--ignore", "x"], "--ignore: the table has no column `x`"),
        (&both[..1], &["--from", "1", "--tolerance", "1"], "--tolerance needs a key"),
        (&both[..1], &["--from", "1", "--key", "id", "--tolerance", "-1"], "`-1` is no amount"),
        (&both[..1], &["--from", "1969-01-01"], "no snapshot as old as"),
        (&both, &["--key", "id"], "a long on the old side and a string on the new"),
        (&both, &["--key", "name"], "the new side, t, has no column `name`"),
        (&both, &[], "no column in common"),
    ] {
        let output = run(diffing(tables, args));
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(2) && message.contains(words), "{args:?}: {message}");
    }
}
