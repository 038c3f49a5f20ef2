"""Plain files on a cluster: the local result, within the allowed locations and a token's tables."""

import csv
import json

from processes import Cluster

ROWS = 20_000
RULES = """
rules:
  - {check: unique, column: id}
  - {check: range, column: n, max: 98}
  - {check: lookup, column: n, table: known.csv, key: n}
"""


def test_a_large_csv_file_is_shared_among_workers(cluster: Cluster):
    note = "looks;like;a row\n" * 60
    lines = (f'{row % (ROWS - 1)};{row % 100 or "NA"};"{note}"\n' for row in range(ROWS))
    (cluster.folder / "big.csv").write_text("id;n;note\n" + "".join(lines))
    (cluster.folder / "known.csv").write_text("n\n" + "".join(f"{n}\n" for n in range(2, 100)))
    (cluster.folder / "rules.yaml").write_text(RULES)
    cluster.start(2, "--allow", cluster.folder)

    def scanned(**how):
        options = ("--delimiter", ";", "--null", "NA", "--rules", "rules.yaml", "--failed-rows", "bad.csv")
        report = cluster.json("scan", "big.csv", *options, status=1, **how)
        with (cluster.folder / "bad.csv").open(newline="") as file:
            return report, sorted((int(row["_pos"]), row["n"], row["note"]) for row in csv.DictReader(file))

    (local, local_rows), (remote, remote_rows) = scanned(server=""), scanned()
    assert (remote["columns"], remote["rules"], remote_rows) == (local["columns"], local["rules"], local_rows)
    assert [rule["failed"] for rule in remote["rules"]] == [2, 200, 200]
    assert (ROWS - 1, "99", note) in remote_rows
    assert (remote["rows"], remote["work"]["workers"]) == (ROWS, 2)


def test_a_coordinator_sees_that_a_file_has_changed(cluster: Cluster):
    cluster.start(1, "--allow", cluster.folder)
    for value, kind in [("1", "long"), ("x", "string")]:
        (cluster.folder / "t.csv").write_text(f"n\n{value}\n")
        column = cluster.json("scan", "t.csv")["columns"][0]
        assert (str(column["max"]), column["type"]) == (value, kind)
        assert cluster.run("sql", "t.csv", "SELECT n FROM t", "--format", "csv") == f"n\n{value}\n"


def test_no_glob_or_link_leads_out_of_what_is_allowed(cluster: Cluster):
    for name in ("open/sales/a.csv", "open/staff/a.csv", "closed/a.csv"):
        (cluster.folder / name).parent.mkdir(parents=True)
        (cluster.folder / name).write_text("n\n1\n")
    callers = [
        {"name": "worker", "role": "worker"},
        {"name": "admin", "role": "admin"},
        {"name": "sales", "role": "submit", "tables": [str(cluster.folder / "open/sales")]},
    ]
    tokens = {caller["name"]: f"the-secret-of-{caller['name']}-here" for caller in callers}
    (cluster.folder / "tokens.json").write_text(json.dumps([it | {"token": tokens[it["name"]]} for it in callers]))
    cluster.certify()
    cluster.options += ["--tokens", cluster.folder / "tokens.json"]
    cluster.start(1, "--allow", cluster.folder / "open")

    assert cluster.json("scan", "open/*/*.csv", token=tokens["admin"])["rows"] == 2
    for table in ("closed/a.csv", "closed", "*/a.csv", "open/*/../../closed/*.csv"):
        assert "outside the locations" in cluster.run("scan", table, token=tokens["admin"], status=2)
    for table in ("open/sales", "open/sales/*.csv", "open/sales/a.csv"):
        assert cluster.json("scan", table, token=tokens["sales"])["rows"] == 1
    for table in ("open/s*/a.csv", "open/staff/a.csv", "open/sales/../staff/*.csv"):
        assert "token" in cluster.run("scan", table, token=tokens["sales"], status=2)

    (cluster.folder / "open/sales/link.csv").symlink_to(cluster.folder / "open/staff/a.csv")
    assert "link.csv: it lies outside" in cluster.run("scan", "open/sales", token=tokens["sales"], status=2)
