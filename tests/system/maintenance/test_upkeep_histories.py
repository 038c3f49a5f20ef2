"""Spark and Java write to a table while `maintain` is held up, runs on or is killed. Each kept snapshot has its rows.

ICEGAUGE_HISTORIES is the number of histories (2; 200 for the long run), and ICEGAUGE_FIRST_SEED the first seed (1).
A seed fixes the writes, and after how many changes to the table's files `maintain` is stopped. The rest is a real race.
"""

import json
import os
import signal
import sqlite3
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from random import Random

import pytest
from care_tables import load
from upkeep_java import JavaOrders, Orders, kind_of, without
from upkeep_tables import age, by_step, needed
from writing_lake import Lake, files_below

FIRST = int(os.environ.get("ICEGAUGE_FIRST_SEED", "1"))
COUNT = int(os.environ.get("ICEGAUGE_HISTORIES", "2"))
ROUNDS = 4
ALL_STEPS = "compact,manifests,expire,metadata,orphans"
# A metadata file of a commit that is under way, or that was killed, cannot be told from another table's.
REFUSAL = "uses the same folder"
# How Spark or Java refuses a write whose files were compacted or expired under it.
LOST_RACE = ("ValidationException", "CommitFailedException", "NotFoundException", "is not an ancestor of")


class Run:
    """One `maintain`. Its progress is the number of files that have come or gone, however fast the machine is."""

    def __init__(self, lake: Lake, table: JavaOrders) -> None:
        self.catalog, self.folder = lake.warehouse / "catalog.db", table.folder
        self.process = lake.start("maintain", table.name, "--apply", "--only", ALL_STEPS)

    def names(self) -> set[str]:
        return {name.partition("#")[0] for *_, names in os.walk(self.folder) for name in names}

    def advance(self, changes: int) -> None:
        before = self.names()
        self.process.send_signal(signal.SIGCONT)
        while self.process.poll() is None and len(before ^ self.names()) < changes:
            time.sleep(0.002)

    def stop(self) -> None:
        """But not while it has the catalog locked."""
        while True:
            self.process.send_signal(signal.SIGSTOP)
            if self.process.returncode is None:
                os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            try:
                with closing(sqlite3.connect(self.catalog, timeout=0)) as catalog:
                    catalog.execute("BEGIN EXCLUSIVE")
                return
            except sqlite3.OperationalError:
                self.process.send_signal(signal.SIGCONT)
                time.sleep(0.002)

    def end(self, kill_after: int | None, delay: float = 0) -> list[str]:
        """Gives what became of it."""
        time.sleep(delay)
        self.advance(kill_after or 0)
        if kill_after is not None:
            self.process.kill()
        output, errors = self.process.communicate(timeout=300)
        if self.process.returncode == -signal.SIGKILL:
            return ["killed"]
        assert output, errors
        steps = by_step(json.loads(output))
        print("".join(f"    {name}: {step['summary']}\n" for name, step in steps.items()), end="")
        assert all(REFUSAL in step["summary"] for step in steps.values() if step["status"] == "error"), steps
        left = ["compact gave way"] * ("another writer" in steps["compact"]["summary"])
        return [f"{name} {step['status']}" for name, step in steps.items() if step["status"] != "nothing_to_do"] + left


class History:
    """Each write is a method that gives the rows after it, and the function that makes it."""

    def __init__(self, lake: Lake, spark, seed: int) -> None:
        self.lake, self.dice, self.version = lake, Random(seed), [2, 3, 2, 3, 1][seed % 5]
        dice = self.dice
        properties = {
            "history.expire.max-snapshot-age-ms": 1,
            "history.expire.min-snapshots-to-keep": dice.randint(1, 3),
            "write.metadata.previous-versions-max": 3,
            "write.delete.granularity": dice.choice(["file", "partition"]),
            "commit.retry.min-wait-ms": 1,
        }
        if dice.random() < 0.25:
            properties |= {f"write.{operation}.mode": "copy-on-write" for operation in ("delete", "merge")}
        self.table = JavaOrders(spark, self.version, properties)
        self.has_one_spec = True
        if dice.random() < 0.5:
            self.table.partition()
        self.rows, self.last_id = {}, 0
        # The rows of each snapshot that there has been.
        self.known: dict[int, Orders] = {}
        self.events = Counter()

    def new_rows(self, count: int) -> Orders:
        self.last_id += count
        return {number: self.dice.randrange(1000) for number in range(self.last_id - count, self.last_id)}

    def some_ids(self) -> list[int]:
        return self.dice.sample(sorted(self.rows), min(len(self.rows), self.dice.randint(1, 3)))

    def changed_rows(self) -> Orders:
        return {number: self.dice.randrange(1000) for number in self.some_ids()} | self.new_rows(1)

    def spark_append(self):
        rows = self.new_rows(4)
        return self.rows | rows, lambda: self.table.sql(f"INSERT INTO {{}} VALUES {values(rows)}")

    def spark_delete(self):
        gone = self.some_ids()
        where = f"id IN ({', '.join(map(str, gone))})"
        return without(self.rows, *gone), lambda: self.table.sql(f"DELETE FROM {{}} WHERE {where}")

    def spark_upsert(self):
        rows = self.changed_rows()
        merge = (
            f"MERGE INTO {{}} t USING (SELECT * FROM VALUES {values(rows)} AS v(id, kind, amount)) s ON t.id = s.id "
            "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
        )
        return self.rows | rows, lambda: self.table.sql(merge)

    def java_upsert(self):
        rows, gone = self.changed_rows(), self.some_ids()
        by_partition = self.table.is_partitioned and self.has_one_spec and self.dice.random() < 0.7
        return without(self.rows, *gone) | rows, lambda: self.table.upsert(rows, gone, by_partition)

    def wear(self, commits: int) -> None:
        """Between two runs: small files, and now and then a tag or another partitioning."""
        java = self.table.table
        for _ in range(commits):
            self.table.append(rows := self.new_rows(4))
            self.rows = self.known[java.currentSnapshot().snapshotId()] = self.rows | rows
        match self.dice.randrange(8):
            case 0:
                java.manageSnapshots().createTag(f"t{self.last_id}", java.currentSnapshot().snapshotId()).commit()
            # In version 1 a field that was dropped stays in the spec.
            case 1 if self.version > 1:
                self.table.partition(not self.table.is_partitioned)
                self.has_one_spec = False
        # So that `orphans` takes what earlier runs left, and would take a live file that it did not know.
        age(files_below(self.table.folder))

    def race(self) -> None:
        writes = [self.spark_append, self.spark_delete, self.spark_delete, self.spark_upsert]
        choice = self.dice.choice(writes + [self.java_upsert] * 3 * (self.version > 1))
        stop_at, kill_after = (
            self.dice.choice([1, 1, 2, 4, 6, 9, 14]),
            self.dice.choice([None, self.dice.randrange(16)]),
        )
        delay = self.dice.choice([None, None, self.dice.random() * 0.3])
        print(f"{choice.__name__} at change {stop_at}; it goes on after {delay} s, and is killed after {kill_after}")
        (rows, write), run = choice(), Run(self.lake, self.table)
        try:
            with ThreadPoolExecutor(1) as beside:
                run.advance(stop_at)
                run.stop()
                ending = None if delay is None else beside.submit(run.end, kill_after, delay)
                try:
                    write()
                except Exception as error:
                    if not (ending and any(name in str(error) for name in LOST_RACE)):
                        raise
                    self.events["write gave way"] += 1
                    ending.result()
                    write()
                self.events.update(ending.result() if ending else run.end(kill_after))
        finally:
            run.process.kill()
        self.check(rows)

    def check(self, rows: Orders) -> None:
        """The snapshots that came before the write's have the rows of before."""
        metadata = load(self.table.metadata_file())
        new = [it for it in metadata["snapshots"] if it["snapshot-id"] not in self.known]
        new.sort(key=lambda it: (it.get("sequence-number", 0), it["timestamp-ms"]))
        written = next((at for at, it in enumerate(new) if it["summary"].get("engine-name") != "icegauge"), 0)
        for at, snapshot in enumerate(new):
            self.known[snapshot["snapshot-id"]] = self.rows if at < written else rows
        self.rows = rows
        assert self.known[metadata["current-snapshot-id"]] == rows
        assert needed(it["manifest-list"] for it in metadata["snapshots"]) <= files_below(self.table.folder)
        self.read(new)

    def read(self, snapshots: list[dict]) -> None:
        for snapshot in (it["snapshot-id"] for it in snapshots):
            assert self.table.orders(snapshot) == self.known[snapshot], snapshot
        self.events["snapshots read"] += len(snapshots)


def values(rows: Orders) -> str:
    return ", ".join(f"({number}L, {kind_of(number)}L, {amount}L)" for number, amount in rows.items())


@pytest.fixture(scope="module")
def events():
    """`-s` shows how often each thing happened."""
    yield (counts := Counter())
    print("", *(f"{count:6} {event}" for event, count in sorted(counts.items())), sep="\n")


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_every_kept_snapshot_reads_in_java_as_the_model_says(shared_lake, spark, events, seed):
    history = History(shared_lake, spark, seed)
    for number in range(ROUNDS):
        history.wear(5 if number == 0 else history.dice.choice([1, 4]))
        history.race()
    # Whatever was left behind, a run that nobody disturbs gets through.
    history.wear(1)
    assert not [it for it in Run(shared_lake, history.table).end(None) if it.endswith("error")]
    earlier = set(history.known)
    history.check(history.rows)
    history.read([it for it in load(history.table.metadata_file())["snapshots"] if it["snapshot-id"] in earlier])
    events.update(history.events)
