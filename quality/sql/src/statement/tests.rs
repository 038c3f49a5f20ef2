use icegauge_common::definition::{CONNECTION, LIFECYCLE};

use super::*;
use crate::Version;

fn definition(sql: &str) -> Definition {
    match Statement::parse(sql).unwrap() {
        Statement::Create { definition, .. } => *definition,
        other => panic!("{other:?}"),
    }
}

#[test]
fn maxcompute_defines_a_table() {
    let table = definition(
        "CREATE ICEBERG TABLE t (id bigint COMMENT 'it''s', salary decimal(18, 2), tags array<map<string, int>>, \
         dt string) PARTITIONED BY (dt, bucket(id, 4), region string) WITH CONNECTION c \
         OPTIONS(location='oss://b/t', \"write.x\"='1') LIFECYCLE 30;",
    );
    let names: Vec<_> = table.columns.iter().map(|column| column.field.name.as_str()).collect();
    assert_eq!(names, ["id", "salary", "tags", "dt", "region"]);
    assert_eq!(table.columns[0].comment.as_deref(), Some("it's"));
    assert_eq!(table.columns[1].field.ty, "decimal(18,2)".parse().unwrap());
    let transforms: Vec<_> = table.partitioning.iter().map(|term| term.transform.as_str()).collect();
    assert_eq!(transforms, ["identity", "bucket[4]", "identity"]);
    assert_eq!(table.location.as_deref(), Some("oss://b/t"));
    assert_eq!([CONNECTION, LIFECYCLE, "write.x"].map(|key| table.properties[key].as_str()), ["c", "30", "1"]);
}

#[test]
fn a_script_is_split_outside_its_strings_and_comments() {
    let statements = split("-- é; no\r\nSET odps.a=1;\n\nSELECT 'ä;\n''x' /* ; */ AS x -- ;\n;;SELECT 2").unwrap();
    assert_eq!(statements, [(2, "SET odps.a=1"), (4, "SELECT 'ä;\n''x' /* ; */ AS x"), (6, "SELECT 2")]);
}

#[test]
fn a_query_stays_as_it_was_typed() {
    let Ok(Statement::Insert(insert)) = Statement::parse("insert into é PARTITION (dt='1', h) (a) VALUES ('\\''x', 2)")
    else {
        panic!()
    };
    assert_eq!(insert.queries, ["VALUES ('\\''x', 2)"]);
    assert_eq!((insert.columns, insert.last_columns), (vec!["a".to_owned()], vec!["h".to_owned()]));
    assert_eq!(insert.constants, [("dt".to_owned(), Some("1".to_owned()))]);
}

#[test]
fn each_version_of_a_table_is_a_table() {
    let sql = "WITH w AS (SELECT 1) SELECT * FROM a.b FOR VERSION AS OF -7 x, a.b, 'c/*' TIMESTAMP AS OF DATE '2020-01-01', w";
    let found: Vec<_> =
        named_tables(sql).unwrap().into_iter().map(|it| (it.name.to_string(), it.version, it.is_optional)).collect();
    let (named, time) = (Some(Version::Named("-7".into())), Some(Version::AsOf("2020-01-01".into())));
    let expected = [("a.b", named, false), ("a.b", None, false), ("c/*", time, false), ("w", None, true)];
    assert_eq!(found, expected.map(|(name, version, is_optional)| (name.to_owned(), version, is_optional)));
}

#[test]
fn what_is_not_supported_is_refused_by_name() {
    for (sql, cause) in [
        ("update t set a = 1", "UPDATE"),
        ("MERGE INTO t USING u ON true", "MERGE"),
        ("INSERT OVERWRITE TABLE t SELECT 1", "INSERT OVERWRITE"),
        ("DELETE FROM t WHER a = 1", "WHER"),
        ("DELETE FROM t WHERE", "more"),
        ("DELETE FROM t WHERE a = 1 LIMIT 1", "LIMIT"),
        ("DROP TABLE t PURGE", "PURGE"),
        ("CREATE TABLE t (a int) PARTITIONED BY (bucket(0, a))", "from 1 up"),
    ] {
        let message = Statement::parse(sql).unwrap_err().message;
        assert!(message.contains(cause), "{sql}: {message}");
    }
}

#[test]
fn only_rows_that_are_written_alike_share_a_list() {
    let Ok(Statement::Insert(insert)) =
        Statement::parse("INSERT INTO t VALUES ('007', null), (3, 1), ('a', -2), (null, 2e0);")
    else {
        panic!()
    };
    assert_eq!(insert.queries, ["VALUES ('007', null), ('a', -2)", "VALUES (3, 1)", "VALUES (null, 2e0)"]);
}
