"""Spark and PyIceberg read a relocated table as they read the original.

ICEGAUGE_RELOCATED_SEEDS lists the random histories to use, such as `1 2 3`.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from care_engines import pyiceberg_reader, readable, spark_reader
from care_tables import Icegauge, contents, fixture, hinted, ids, load, reachable, records
from servers import TOOLS
from spark_session import spark_session

SEEDS = os.environ.get("ICEGAUGE_RELOCATED_SEEDS", "6").split()


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    return tmp_path_factory.mktemp("lake")


@pytest.fixture(scope="module")
def spark(lake, s3, azurite):
    storage = {
        **s3.properties(),
        "io-impl": "org.apache.iceberg.io.ResolvingFileIO",
        "client.region": s3.region,
        "s3.path-style-access": "true",
        "adls.auth.shared-key.account.name": azurite.account,
        "adls.auth.shared-key.account.key": azurite.key,
        **{
            f"adls.connection-string.{azurite.account}{host}": azurite.endpoint
            for host in ("", ".dfs.core.windows.net")
        },
    }
    settings = {
        **{f"spark.sql.catalog.lake.{key}": value for key, value in storage.items()},
        "spark.sql.catalog.files": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.files.type": "hadoop",
        "spark.sql.catalog.files.warehouse": str(lake / "files"),
        # The tables are tiny, so compiling costs more than it gains.
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.adaptive.enabled": "false",
    }
    with spark_session(lake, settings) as session:
        session.sql("CREATE NAMESPACE lake.db")
        yield session


@pytest.fixture
def journey(tmp_path, spark, s3, azurite):
    """Takes a table to another folder, to S3 and to Azure, each time removing it from where it was."""
    icegauge = Icegauge(tmp_path, s3.env() | azurite.env())

    def travel(table, metadata_file):
        metadata = load(table / "metadata" / Path(metadata_file).name)
        snapshots = [snapshot["snapshot-id"] for snapshot in metadata["snapshots"]]

        def readers(file):
            return {
                "pyiceberg": pyiceberg_reader(
                    file, s3.properties() | {"adls.connection-string": azurite.connection_string}
                ),
                "spark": spark_reader(spark, file, metadata["format-version"] >= 3),
            }

        def check(file):
            for engine, read in readers(file).items():
                assert {snapshot: read(snapshot) for snapshot in before[engine]} == before[engine], (engine, file)

        before = {engine: readable(read, snapshots) for engine, read in readers(str(metadata_file)).items()}
        moved = Path(shutil.move(table, tmp_path / "moved"))
        local = icegauge.relocate(moved)
        assert f"{metadata['location'].removeprefix('file:')}/" not in reachable(local)
        check(local)

        in_s3 = f"{s3.bucket('moved')}/{tmp_path.name}"
        file = icegauge.relocate(moved, "--to", in_s3)
        shutil.rmtree(moved)
        check(file)

        file = icegauge.relocate(in_s3, "--to", f"{azurite.container('moved')}/{tmp_path.name}")
        for found in s3.client.list_objects_v2(Bucket="moved")["Contents"]:
            s3.client.delete_object(Bucket="moved", Key=found["Key"])
        check(file)
        read = {engine: len(rows) for engine, rows in before.items()}
        print(f"compared {read} of {len(snapshots)} snapshots")
        return read, file

    return travel


def written_by_spark(spark, name, version):
    """The second delete replaces the first one's files, and so leaves deleted entries."""
    spark.sql(
        f"""CREATE TABLE {name} (id long, kind string) PARTITIONED BY (kind)
        TBLPROPERTIES ('format-version' = '{version}', 'write.delete.mode' = 'merge-on-read')"""
    )
    spark.sql(f"INSERT INTO {name} SELECT id, concat('a/ ', id % 2) FROM range(40)")
    spark.sql(f"DELETE FROM {name} WHERE id % 5 = 0")
    spark.sql(f"DELETE FROM {name} WHERE id % 7 = 0")
    spark.sql(f"ALTER TABLE {name} CREATE TAG checked")


LEFT = [number for number in range(40) if number % 5 and number % 7]


@pytest.mark.parametrize("version", [2, 3])
def test_sparks_tables_travel(spark, lake, journey, version):
    written_by_spark(spark, f"lake.db.v{version}", version)
    table = lake / f"warehouse/db/v{version}"
    metadata_file = max(table.glob("metadata/*.metadata.json"))
    assert ids(str(metadata_file)) == LEFT
    assert journey(table, metadata_file)[0] == {"pyiceberg": 3, "spark": 3}


@pytest.mark.parametrize("version", [2, 3])
def test_deleted_entries_are_rewritten_though_their_files_have_expired(spark, lake, icegauge, tmp_path, version):
    name = f"expired_{version}"
    written_by_spark(spark, f"files.db.{name}", version)
    spark.sql(f"CALL files.system.expire_snapshots('db.{name}', TIMESTAMP '2999-01-01 00:00:00')").collect()
    file = icegauge.relocate(shutil.move(lake / "files/db" / name, tmp_path / "t"))
    [snapshot] = load(file)["snapshots"]
    entries = (entry for it in records(snapshot["manifest-list"]) for entry in records(it["manifest_path"]))
    gone = [entry["data_file"]["file_path"] for entry in entries if entry["status"] == 2]
    assert gone and all(path.startswith(f"{tmp_path}/t/") and not os.path.exists(path) for path in gone)
    assert str(lake) not in reachable(file)
    assert ids(file) == LEFT


@pytest.mark.parametrize("name", ["deletes_orc", "deletes_avro"])
def test_deletes_of_other_formats_travel(tmp_path, s3, journey, name):
    table = fixture(name, tmp_path)
    recorded = s3.upload(table, "lake", f"fixtures/{name}")
    compared, _ = journey(table, f"{recorded}/metadata/{hinted(table).name}")
    assert compared["spark"] >= 4


@pytest.mark.parametrize("seed", SEEDS)
def test_random_histories_travel(tmp_path, azurite, journey, seed):
    subprocess.run([TOOLS / "reference/run", "histories", tmp_path, seed, "1"], check=True)
    table = tmp_path / seed
    cases = json.loads((table / "expected.json").read_text())
    _, file = journey(table, hinted(table))
    # This covers the snapshots that the engines cannot read, and the branches and tags.
    icegauge = Icegauge(tmp_path, azurite.env())
    for case in (case for case in cases if "--where" not in case["args"]):
        report = icegauge.json("scan", file, *case["args"])
        got, want = ([(it["count"], it["nulls"]) for it in found["columns"]] for found in (report, case))
        assert (report["rows"], got) == (case["rows"], want)


def test_spark_writes_to_the_copy_and_cleans_it_without_touching_the_original(spark, lake, icegauge):
    written_by_spark(spark, "files.db.original", 2)
    original, copy = lake / "files/db/original", lake / "files/db/copy"
    spark.sql(f"ALTER TABLE files.db.original SET TBLPROPERTIES ('write.data.path' = '{original}/rows')")
    spark.sql("CALL files.system.compute_table_stats('db.original')")
    spark.sql("CALL files.system.compute_partition_stats('db.original')")
    before = contents(original)
    shutil.copytree(original, copy)

    relocated = icegauge.relocate(copy)
    assert str(original) not in reachable(relocated)
    assert [len(load(relocated)[key]) for key in ("statistics", "partition-statistics")] == [1, 1]
    totals = spark.sql("SELECT sum(file_size_in_bytes) FROM files.db.copy.files").first()[0]
    assert load(relocated)["snapshots"][-1]["summary"]["total-files-size"] == str(totals)
    assert spark.sql("SELECT * FROM files.db.copy VERSION AS OF 'checked'").count() == len(LEFT)

    spark.sql("ALTER TABLE files.db.copy DROP TAG checked")
    limits = "'write.metadata.delete-after-commit.enabled' = 'true', 'write.metadata.previous-versions-max' = '1'"
    spark.sql(f"ALTER TABLE files.db.copy SET TBLPROPERTIES ({limits})")
    spark.sql("INSERT INTO files.db.copy VALUES (100, 'new')")
    spark.sql("CALL files.system.rewrite_data_files(table => 'db.copy', options => map('rewrite-all', 'true'))")
    expired = spark.sql("CALL files.system.expire_snapshots('db.copy', TIMESTAMP '2999-01-01 00:00:00')").first()
    assert (expired.deleted_data_files_count, expired.deleted_statistics_files_count) == (3, 2)
    assert sorted(row.id for row in spark.table("files.db.copy").collect()) == [*LEFT, 100]
    assert contents(original) == before
    assert "commits of its own" in icegauge("relocate", original, "--to", copy, code=2)


def test_sparks_statements_mend_what_health_finds(spark, lake, tmp_path):
    icegauge = Icegauge(tmp_path, {"PYICEBERG_CATALOG__LAKE__URI": f"sqlite:///{lake}/catalog.db"})
    name, table = "lake.db.`it's-worn`", lake / "warehouse/db/it's-worn"
    written_by_spark(spark, name, 2)
    spark.sql(f"ALTER TABLE {name} DROP TAG checked")
    for number in range(5):
        spark.sql(f"INSERT INTO {name} VALUES ({number}, 'small')")
    (table / "data/orphan.parquet").write_bytes(b"left by a failed write")
    os.utime(table / "data/orphan.parquet", (0, 0))

    def mend(kind, code=0):
        fixes = icegauge.findings(name, code=code)[kind]["fixes"]
        assert fixes[0]["statement"].startswith("icegauge maintain") == (code == 0)
        spark.sql(next(fix["statement"] for fix in fixes if fix["with"] == "spark")).collect()
        assert kind not in icegauge.findings(name)

    mend("unreferenced_files")
    mend("small_files")
    spark.sql(f"DELETE FROM {name} WHERE id % 3 = 0")
    mend("delete_debt")
    compacted = f"SELECT file_path FROM {name}.all_data_files EXCEPT SELECT file_path FROM {name}.files"
    os.remove(min(row[0] for row in spark.sql(compacted).collect() if "kind=small" in row[0]))
    mend("missing_files", code=1)
    spark.sql(f"ALTER TABLE {name} SET TBLPROPERTIES ('history.expire.max-snapshot-age-ms' = '1')")
    mend("old_snapshots")
    assert spark.table(name).count() == sum(number % 3 > 0 for number in [*LEFT, *range(5)])
