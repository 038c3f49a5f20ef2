"""Ways in which other writers have lost or doubled rows. A proxy before the catalog times each race."""

import pytest
from writing_homes import after, made_but_503, made_but_dropped, only_503, response, rest_home, s3_home
from writing_lake import POSITIVE, UNIQUE, data_files, delete_files, ids, local, orders, records

AUDIT = ("--ref", "audit")


@pytest.fixture
def home(lake, rest):
    with rest_home(lake, rest) as home:
        yield home


@pytest.fixture(params=["rest", "s3"])
def either(request, lake, store):
    is_rest = request.param == "rest"
    with rest_home(lake, request.getfixturevalue("rest")) if is_rest else s3_home(lake, store) as home:
        home.create()
        yield home


def load(home, *numbers, options=(), bad=(), status=0):
    return home.lake.json("load", home.name(), home.lake.orders(*numbers, bad=bad), *options, status=status)


def publish(home, *options, status=0):
    return home.lake.json("publish", home.name(), *AUDIT, *options, status=status)


def row_ids(table) -> dict[str, tuple[int, int]]:
    """Each data file's first row id and sequence number, inherited as the spec says. No two ranges may meet."""
    found, taken = {}, []
    for manifest in records(table.current_snapshot().manifest_list):
        following = manifest["first_row_id"]
        for entry in records(manifest["manifest_path"]) if manifest["content"] == 0 else []:
            file, first = entry["data_file"], entry["data_file"].get("first_row_id")
            if entry["status"] == 2:
                continue
            if first is None:
                first, following = following, following + file["record_count"]
            number = manifest["sequence_number"] if entry["sequence_number"] is None else entry["sequence_number"]
            found[file["file_path"]] = (first, number)
            taken += range(first, first + file["record_count"])
    assert len(set(taken)) == len(taken) and max(taken) < table.metadata.next_row_id
    return found


def test_e11_a_delete_names_no_file_that_was_just_rewritten(home):
    home.create()
    load(home, 1, 2, 3)
    home.door.faults = [after(lambda: home.table("t").overwrite(orders(3, 2, 1, 4)))]
    assert home.lake.exec(f"DELETE FROM {home.name()} WHERE id IN (1, 4)")["rows_deleted"] == 2
    table = home.table("t")
    assert ids(table) == [2, 3]
    [data], [deletes] = data_files(table), delete_files(table)
    assert [bound["value"].decode() for bound in deletes["lower_bounds"]][0] == data.file_path
    assert list(local(table.location()).glob("data/*-deletes.*")) == [local(deletes["file_path"])]


def test_e11_two_deletes_from_one_file_leave_one_vector(home):
    home.create(version=3)
    load(home, 1, 2, 3)
    home.door.faults = [after(lambda: home.lake.exec(f"DELETE FROM {home.name()} WHERE id = 2"))]
    assert home.lake.exec(f"DELETE FROM {home.name()} WHERE id <= 2")["rows_deleted"] == 1
    assert (ids(home.table("t")), [file["record_count"] for file in delete_files(home.table("t"))]) == ([3], [2])


def test_e11_a_quarantine_names_no_file_that_was_just_rewritten(home):
    home.create()
    load(home, 1, bad=[2], options=AUDIT)
    options = (*home.lake.rules(POSITIVE), "--quarantine", home.lake.home / "bad")
    home.door.faults = [after(lambda: home.table("t").overwrite(orders(1, bad=[2]), branch="audit"))]
    publish(home, *options)
    assert ids(home.table("t")) == [1]


def test_e14_row_ids_keep_their_values(home):
    home.create(version=2)
    load(home, 1, 2, 3)
    home.lake.exec(f"ALTER TABLE {home.name()} SET TBLPROPERTIES ('format-version'='3')")
    load(home, 4, 5)
    known = row_ids(home.table("t"))

    def check(files):
        now = row_ids(home.table("t"))
        assert len(now) == files and now.items() >= known.items()
        known.update(now)

    home.lake.exec(f"DELETE FROM {home.name()} WHERE id = 4; DELETE FROM {home.name()} WHERE id = 5")
    check(2)
    load(home, 6, bad=[7], options=AUDIT)
    home.door.faults = [after(lambda: load(home, 8, 9, options=("--ref", "other")))]
    load(home, 10)
    check(3)
    publish(home, *home.lake.rules(POSITIVE), "--quarantine", home.name("bad"))
    check(4)
    home.lake.json("publish", home.name(), "--ref", "other")
    check(5)
    assert ids(home.table("t")) == [1, 2, 3, 6, 8, 9, 10]


def test_e15_no_file_is_deleted_while_a_commit_may_yet_arrive(either):
    held = []

    def hold(deliver):
        held.append(deliver)
        return response(503)

    either.door.faults = [hold] + [lambda _: response(403)] * 50
    error = either.lake.error("load", either.name(), either.lake.orders(1, 2))
    assert "not known whether" in error
    assert ids(either.table("t")) == []
    held[0]()
    assert ids(either.table("t")) == [1, 2]


def test_e15_no_file_is_deleted_when_a_commit_conflicts_with_itself(either):
    """S3 answers 409 while another conditional write of the key is under way."""

    def hold(deliver):
        either.door.faults += [lambda _: response(409), after(deliver)]
        return response(503)

    either.door.faults = [hold]
    load(either, 1, 2)
    assert ids(either.table("t")) == [1, 2]


def test_e15_no_file_is_deleted_when_the_catalog_goes_away_after_a_commit(home):
    def then_away(deliver):
        home.door.is_away = True
        return made_but_503(deliver)

    home.create()
    home.door.faults = [then_away]
    assert "not known whether" in home.lake.error("load", home.name(), home.lake.orders(1))
    assert ids(home.table("t")) == [1]


@pytest.mark.parametrize("fault", [made_but_503, made_but_dropped, only_503])
def test_e16_a_commit_without_an_answer_is_made_once(either, fault):
    name = either.in_sql()
    for sql in (f"INSERT INTO {name} VALUES (1, 1), (2, 1)", f"DELETE FROM {name} WHERE id = 1"):
        either.door.faults = [fault]
        told = either.lake.exec(sql)
        assert told["snapshot_id"] == str(either.table("t").current_snapshot().snapshot_id)
    either.door.faults = [fault]
    either.lake.exec(f"ALTER TABLE {name} ADD COLUMN note string")
    table = either.table("t")
    assert (ids(table), len(table.snapshots()), len(table.schemas())) == ([2], 2, 2)


def test_e16_a_commit_is_found_under_a_later_one(either):
    def buried(deliver):
        deliver()
        load(either, 2)
        return response(503)

    either.door.faults = [buried]
    assert load(either, 1)["rows_added"] == 1
    assert ids(either.table("t")) == [1, 2]


def test_e16_a_retry_does_not_conflict_with_its_own_late_success(either):
    def late(deliver):
        either.door.faults.append(after(deliver))
        return response(503)

    either.door.faults = [late]
    assert load(either, 1)["rows_added"] == 1
    assert ids(either.table("t")) == [1]


def test_e16_a_conflict_may_answer_a_request_that_was_sent_twice(either):
    either.door.faults = [lambda deliver: deliver() and deliver()]
    assert load(either, 1)["rows_added"] == 1
    assert ids(either.table("t")) == [1]


@pytest.mark.parametrize("fault", [made_but_503, made_but_dropped])
def test_e16_a_table_is_made_once(home, fault):
    home.door.faults = [fault]
    assert load(home, 1, options=["--create"])["rows_added"] == 1
    assert ids(home.table("t")) == [1]


def test_e17_only_the_judged_snapshot_is_published(either):
    judged = load(either, 1, options=AUDIT)["snapshot_id"]
    either.door.faults = [after(lambda: load(either, bad=[2], options=AUDIT))]
    assert publish(either, *either.lake.rules(POSITIVE))["snapshot_id"] == judged
    assert (ids(either.table("t")), ids(either.table("t"), "audit")) == ([1], [1, 2])
    publish(either, *either.lake.rules(POSITIVE), status=1)


@pytest.mark.parametrize(("rival", "status", "expected"), [(2, 0, [1, 2]), (1, 1, [1])])
def test_e17_appends_are_replayed_on_the_new_main_and_judged_again(either, rival, status, expected):
    load(either, 1, options=AUDIT)
    either.door.faults = [after(lambda: load(either, rival))]
    publish(either, *either.lake.rules(UNIQUE), status=status)
    assert ids(either.table("t")) == expected


def test_e17_what_a_branch_gains_during_a_replay_is_published_later_and_once(home):
    home.create()
    load(home, 1, bad=[2], options=AUDIT)
    load(home, 3)
    options = (*home.lake.rules(POSITIVE), "--quarantine", home.lake.home / "bad")
    home.door.faults = [after(lambda: load(home, 4, options=AUDIT))]
    publish(home, *options)
    assert ids(home.table("t")) == [1, 3]
    publish(home, *options)
    assert ids(home.table("t")) == [1, 3, 4]
    assert home.lake.json("scan", "bad")["rows"] == 1


def test_e18_a_gated_write_leaves_no_branch_or_tag(home):
    home.create()
    rules = home.lake.rules(POSITIVE)
    load(home, 1, options=(*rules, "--load-id", "monday"))
    load(home, bad=[2], options=rules, status=1)
    load(home, 3, bad=[4], options=(*rules, "--quarantine", home.name("bad")))
    assert [list(home.table(name).refs()) for name in ("t", "bad")] == [["main"], ["main"]]
    assert len(home.table("t").snapshots()) == 2
    # Not even for a moment.
    assert all(it.raw.count(b'"ref-name"') == it.raw.count(b'"ref-name":"main"') for it in home.door.commits)


def test_e19_a_load_that_lost_a_race_is_judged_again(either):
    rules = either.lake.rules(UNIQUE)
    either.door.faults = [after(lambda: load(either, 1, 2, options=rules))]
    assert load(either, 2, 3, options=rules, status=1)["snapshot_id"] is None
    assert ids(either.table("t")) == [1, 2]


def test_e19_a_row_that_a_rival_took_is_quarantined(home):
    home.create()
    options = (*home.lake.rules(UNIQUE, POSITIVE), "--quarantine", home.lake.home / "bad")
    home.door.faults = [after(lambda: load(home, 1, 2))]
    told = load(home, 2, 3, bad=[4], options=options)
    assert (told["rows_added"], told["rows_quarantined"], ids(home.table("t"))) == (1, 2, [1, 2, 3])
    assert home.lake.exec("SELECT id FROM './bad' ORDER BY id") == [{"id": 2}, {"id": 4}]


def test_a_load_that_lost_a_race_to_its_own_repeat_adds_nothing(either):
    options = ("--load-id", "monday")
    either.door.faults = [after(lambda: load(either, 1, options=options))]
    assert load(either, 1, options=options)["rows_added"] == 0
    assert ids(either.table("t")) == [1]


def test_a_load_does_not_land_in_a_table_that_was_made_anew(home):
    home.create()
    home.door.faults = [after(lambda: (home.lake.exec(f"DROP TABLE {home.name()}"), home.create()))]
    home.lake.error("load", home.name(), home.lake.orders(1))
    assert ids(home.table("t")) == []
