"""`unique` and large lookups read few files in a rescan, and give the counts that the rows themselves give."""

import os
import random
from collections import Counter

import pytest
from state_tables import assert_same, rows

ID, EMAIL = {"check": "unique", "column": "id"}, {"check": "unique", "column": "email"}
LOOKUP = {"check": "lookup", "column": "email", "table": "other", "key": "email"}
# No worker with this much holds the keys of a table of HELD_KEYS texts.
SMALL, HELD_KEYS = ["--memory", "32MiB"], 40_000
SEEDS = range(int(os.environ.get("ICEGAUGE_HISTORIES", "4")))


def keyed(ids, day="mon"):
    ids = list(ids)
    emails = [None if n is None else f"{n:09}@example.com" for n in ids]
    return rows([0] * len(ids), day, id=ids, email=emails)


def shuffled(ids):
    return random.Random(1).sample(list(ids), len(ids))


def counts(rule):
    return rule["passed"], rule["failed"]


def column(table, name):
    return [value for value in table.scan().to_arrow()[name].to_pylist() if value is not None]


def repeats(judged, everything):
    times = Counter(everything)
    failed = sum(times[key] > 1 for key in judged)
    return len(judged) - failed, failed


def files_read(lake, *args):
    return lake.rescan("--no-profile", *args)["files_read"]


def stored_bytes(lake):
    return sum(entry.stat().st_size for kind in ("index", "hashes") for entry in lake.entries(kind))


@pytest.mark.parametrize("rule", [ID, EMAIL], ids=["number", "text"])
@pytest.mark.parametrize("arranged", [list, shuffled], ids=["ascending", "random"])
def test_an_append_costs_its_own_file_and_those_with_its_repeats(lake, rule, arranged):
    ids, args = arranged(range(50_000)), lake.rules(rule)
    for start in range(0, 40_000, 10_000):
        lake.append(keyed(ids[start : start + 10_000]))
        files_read(lake, *args)
    lake.append(keyed(ids[40_000:41_000]))
    assert files_read(lake, *args) == 1
    assert stored_bytes(lake) < (41_000 * 6 if arranged is shuffled else 2000)
    assert files_read(lake, *args) == 0
    lake.append(keyed([*ids[41_000:42_000], ids[15_000]]))
    assert files_read(lake, *args) == 2
    assert counts(lake.scan("--state", lake.state, *args)["rules"][0]) == (41_999, 2)


@pytest.mark.parametrize("arranged", [list, shuffled], ids=["ascending", "random"])
def test_since_reads_no_earlier_file_that_shares_no_key(lake, arranged):
    ids, args = arranged(range(40_000)), [*lake.rules(ID), "--no-profile", "--state", lake.state]
    for start in range(0, 30_000, 10_000):
        lake.append(keyed(ids[start : start + 10_000]))
        lake.scan(*args)
    for start, extra, read in [(30_000, [], 1), (31_000, [], 1), (32_000, [ids[7]], 2)]:
        lake.append(keyed(ids[start : start + 1000] + extra))
        report = lake.scan(*args, "--since", "last-passed")
        assert (counts(report["rules"][0]), report["work"]["files_read"]) == ((1000, len(extra)), read)


def test_files_that_are_each_in_order_and_overlap_are_read_once_more_at_most(lake):
    read = []
    for start in range(5):
        lake.append(keyed(range(start, 5000, 10)))
        read.append(files_read(lake, *lake.rules(ID)))
    assert read == [1, 2, 1, 1, 1]


@pytest.mark.parametrize("kind", ["index", "hashes"])
@pytest.mark.parametrize("harm", ["flipped", "deleted"])
def test_a_harmed_entry_hides_no_repeat_and_is_made_again(lake, kind, harm):
    ids, args = shuffled(range(3000)), lake.rules(ID)
    lake.append(keyed(ids[:2000]))
    files_read(lake, *args)
    [entry] = lake.entries(kind)
    content = entry.read_bytes()
    entry.write_bytes(content[:30] + bytes(byte ^ 1 for byte in content[30:50]) + content[50:])
    if harm == "deleted":
        entry.unlink()
    lake.append(keyed(ids[1990:2010]))
    assert files_read(lake, *args) == 2
    lake.table.delete(f"id in ({', '.join(map(str, ids[1990:2010]))})")
    files_read(lake, *args)
    lake.append(keyed(ids[2500:2600]))
    assert files_read(lake, *args) == 1


@pytest.mark.parametrize("redaction", [["--redact", "email"], ["--no-values"]])
def test_nothing_is_stored_of_a_redacted_key(lake, redaction):
    lake.create("other").append(keyed(range(HELD_KEYS)))
    lake.append(keyed(shuffled(range(1000))))
    lake.rescan(*lake.rules(EMAIL, LOOKUP), *redaction, *SMALL)
    assert stored_bytes(lake) == 0


def test_many_small_files_of_hashes_become_one(lake):
    ids, args = shuffled(range(400)), lake.rules(ID)
    for start in range(0, 350, 10):
        lake.append(keyed(ids[start : start + 10]))
        report = lake.scan("--state", lake.state, "--no-profile", *args)
    assert counts(report["rules"][0]) == (350, 0)
    assert len(lake.entries("hashes")) < 5


def test_a_large_lookup_reads_the_new_files_of_both_tables(lake):
    other, args = lake.create("other"), [*lake.rules(LOOKUP), *SMALL]
    for start, size in [(0, HELD_KEYS), (HELD_KEYS, 500), (HELD_KEYS + 500, 500)]:
        other.append(keyed(shuffled(range(start, start + size))))
        lake.append(keyed(range(start, start + size, 2)))
        assert files_read(lake, *args) == 2


def some_ids(rng, everything, is_orderly):
    """Mostly new ones, which ascend in an orderly table."""
    size, start = rng.randrange(1, 300), max(everything, default=0) + 1
    ids = list(range(start, start + size)) if is_orderly else rng.sample(range(10**8), size)
    if everything and rng.random() < 0.4:
        ids += rng.choices(everything + ids, k=rng.randrange(1, 6))
    if rng.random() < 0.5:
        ids.sort()
    return ids + [None] * (rng.random() < 0.2)


def change(rng, lake, ids):
    """Returns the ids that it appended, if that is all that it did."""
    everything, day = column(lake.table, "id"), rng.choice(["mon", "tue", "wed"])
    kind = rng.choice(["append"] * 4 + ["delete", "compact", "rollback"]) if everything else "append"
    if kind == "append":
        lake.append(keyed(ids, day))
        return [n for n in ids if n is not None]
    if kind == "delete":
        lake.table.delete(f"id = {rng.choice([Counter(everything).most_common(1)[0][0], rng.choice(everything)])}")
    elif kind == "compact" and day in column(lake.table, "day"):
        lake.compact(f"day = '{day}'")
    elif parent := lake.table.current_snapshot().parent_snapshot_id:
        lake.table.manage_snapshots().rollback_to_snapshot(parent).commit()
    return None


@pytest.mark.parametrize("seed", SEEDS)
def test_unique_is_exact_after_each_step_of_a_random_history(lake, seed):
    rng = random.Random(seed)
    lake.partition_by_day()
    args = [*lake.rules(ID, EMAIL | {"nulls": "fail"}), "--no-profile", "--by-partition"]
    for _ in range(14):
        before = lake.table.current_snapshot()
        new = change(rng, lake, some_ids(rng, column(lake.table, "id"), seed % 2))
        everything = column(lake.table, "id")
        scopes = [([], everything)] + ([(["--since", before.snapshot_id], new)] if before and new else [])
        for scope, judged in rng.sample(scopes, rng.randint(1, len(scopes))):
            report = lake.scan("--state", lake.state, *args, *scope)
            assert_same(report, lake.scan(*args, *scope))
            assert [counts(rule) for rule in report["rules"]] == [repeats(judged, everything)] * 2


@pytest.mark.parametrize("seed", SEEDS)
def test_a_large_lookup_is_exact_after_each_step_of_a_random_history(lake, seed):
    rng, other = random.Random(seed), lake.create("other")
    lake.partition_by_day()
    other.append(keyed(range(10**8, 10**8 + HELD_KEYS)))
    args = [*lake.rules(LOOKUP), "--no-profile", *SMALL]
    for _ in range(10):
        everything = column(lake.table, "id")
        ids = some_ids(rng, everything, seed % 2)
        if rng.random() < 0.7:
            other.append(keyed(ids[rng.randrange(3) :] + rng.sample(everything, min(len(everything), 200))))
        elif everything:
            other.delete(f"id = {rng.choice(everything)}")
        change(rng, lake, ids)
        known, own = set(column(other, "id")), column(lake.table, "id")
        report = lake.scan("--state", lake.state, *args)
        assert_same(report, lake.scan(*args))
        assert counts(report["rules"][0]) == (sum(n in known for n in own), sum(n not in known for n in own))
    assert lake.entries("index")
