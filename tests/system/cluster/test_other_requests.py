"""Comparisons, commits, causes, included rules and plain files obey tokens, size limits and later redaction."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from processes import Cluster
from pyarrow import flight
from sales import write_table

CALLERS = {
    "worker": {"role": "worker"},
    "admin": {"role": "admin"},
    "sales": {"role": "submit", "folder": "sales"},
    "viewer": {"role": "read", "folder": "sales"},
}
ADMIN, SALES, VIEWER = ({"token": f"the-secret-of-{name}-role"} for name in ("admin", "sales", "viewer"))
REFUSED = "not among the tables"


@pytest.fixture
def shop(cluster: Cluster) -> Cluster:
    """Its clients run in the folder that holds `lake`, where `okapi` is a value of each table but `sales/new`."""
    for name, pet in ("sales/old", "okapi"), ("sales/new", "zebra"), ("hr/people", "okapi"):
        rows = pa.table({"id": range(100), "pet": [pet] * 60 + ["cat"] * 40})
        folder = write_table(cluster.folder, name, [rows])
        pq.write_table(rows, folder.with_suffix(".parquet"))
        folder.with_suffix(".csv").write_text(f"id;pet\n1;{pet}\n2;NA\n")
    tokens = [
        {"name": name, "token": f"the-secret-of-{name}-role", "role": caller["role"]}
        | ({"tables": [str(cluster.folder / "lake" / caller["folder"])]} if "folder" in caller else {})
        for name, caller in CALLERS.items()
    ]
    (cluster.folder / "tokens.json").write_text(json.dumps(tokens))
    cluster.certify()
    cluster.options += ["--tokens", cluster.folder / "tokens.json", "--allow", cluster.folder / "lake"]
    cluster.start(1)
    return cluster


def rules(cluster: Cluster, *listed: dict, name: str = "rules.yaml", **top: object) -> tuple:
    (cluster.folder / name).write_text(json.dumps({"rules": listed, **top}))
    return "--rules", cluster.folder / name


def newest(cluster: Cluster) -> str:
    return cluster.json("jobs", "list", **ADMIN)[0]["id"]


def rows_of(cluster: Cluster, job: str) -> pa.Table:
    url = cluster.coordinators[0].url.replace("https", "grpc+tls")
    client = flight.connect(url, tls_root_certs=(cluster.folder / "cert.pem").read_bytes())
    options = flight.FlightCallOptions(headers=[(b"authorization", f"Bearer {ADMIN['token']}".encode())])
    return client.do_get(flight.Ticket(json.dumps({"job": job, "result": "rows"})), options).read_all()


def test_each_kind_of_request_is_held_to_the_tokens_tables(shop: Cluster):
    own = "lake/sales/new"
    assert shop.json("diff", "lake/sales/old", own, "--rows", "--key=id", status=1, **SALES)["changes"]["changed"] == 60
    assert len(shop.json("snapshots", own, **SALES)) == 1
    for other in "lake/hr/people", "lake/hr/nothing", "lake/hr/people.csv", "lake/*/people.parquet":
        for command in ("diff", other, own, "--rows"), ("diff", own, other, "--rows"), ("snapshots", other):
            assert REFUSED in shop.run(*command, status=2, **SALES), command
        for command in "scan", "anomalies":
            assert REFUSED in shop.run(command, other, status=2, **SALES)
        same = rules(shop, {"check": "same_rows", "table": other})
        assert REFUSED in shop.run("scan", own, *same, status=2, **SALES)
    assert "does not allow" in shop.run("snapshots", own, status=2, **VIEWER)


def test_a_comparison_is_seen_only_by_who_covers_both_tables(shop: Cluster):
    for sides in ("lake/hr/people", "lake/sales/new"), ("lake/sales/new", "lake/hr/people.parquet"):
        shop.run("diff", *sides, "--rows", status=1, **ADMIN)
        assert "no such job" in shop.run("jobs", "watch", newest(shop), status=2, **VIEWER)
    assert shop.json("jobs", "list", **VIEWER) == []


def test_plain_files_stay_within_the_allowed_folders(shop: Cluster):
    report = shop.json("scan", "lake/sales/new.csv", "--delimiter=;", "--null=NA", **SALES)
    assert [column["nulls"] for column in report["columns"]] == [0, 1]
    (shop.folder / "lake/sales/link.csv").symlink_to(shop.folder / "lake/hr/people.csv")
    (shop.folder / "outside.csv").write_text("pet\nokapi\n")
    for table, caller in ("lake/sales/link.csv", SALES), ("lake/sales/l*.csv", SALES), ("outside.csv", ADMIN):
        assert "outside the locations" in shop.run("sql", table, "select * from t", status=2, **caller), table


def test_included_rules_travel_with_the_request_and_count_towards_its_size(shop: Cluster):
    rules(shop, {"check": "unique", "column": "pet"}, name="shared.yaml")
    main = rules(shop, {"check": "unique", "column": "id"}, include=["shared.yaml"])
    report = shop.json("scan", "lake/sales/new", *main, status=1, **SALES)
    assert {rule["name"]: rule["failed"] for rule in report["rules"]} == {"unique(pet)": 100, "unique(id)": 0}

    # A coordinator opens no rules file, though it could.
    url = shop.coordinators[0].url.replace("https", "grpc+tls")
    client = flight.connect(url, tls_root_certs=(shop.folder / "cert.pem").read_bytes())
    options = flight.FlightCallOptions(headers=[(b"authorization", f"Bearer {SALES['token']}".encode())])

    def submit(**fields: object) -> str:
        request = {"table": str(shop.folder / "lake/sales/new"), "rules_file": str(main[1]), **fields}
        (answer,) = client.do_action(flight.Action("submit", json.dumps(request).encode()), options)
        return json.loads(answer.body.to_pybytes())["job"]

    assert "shared.yaml" in shop.run("jobs", "watch", submit(rules=main[1].read_text()), status=2, **SALES)
    with pytest.raises(pa.ArrowException, match="too large"):
        submit(rules="rules: []", rules_texts={f"{number}.yaml": " " * 2**20 for number in range(33)})
    with pytest.raises(pa.ArrowException, match="at most 4000 bytes"):
        submit(compare={"table": "t" * 5000})


def test_a_secret_in_the_other_tables_url_is_not_stored(shop: Cluster):
    other = f"s3://user:the-secret-of-the-url@{shop.host}/t"
    assert "the-secret-of" not in shop.run("diff", other, "lake/sales/new", "--rows", status=2, **ADMIN)
    assert shop.json("jobs", "list", **ADMIN) == []


@pytest.mark.parametrize("side", ["old", "new"])
def test_a_comparison_loses_a_column_that_is_later_redacted_in_either_table(shop: Cluster, side: str):
    shop.run("diff", "lake/sales/old", "lake/sales/new", "--rows", "--key=id", "--changed-rows=out", status=1, **ADMIN)
    job = newest(shop)
    assert "okapi" in shop.run("jobs", "watch", job, status=1, **ADMIN)
    assert rows_of(shop, job).num_rows == 120
    shop.run("scan", f"lake/sales/{side}", "--redact=pet", **ADMIN)
    later = shop.json("jobs", "watch", job, status=1, **ADMIN)
    assert later["changes"]["changed"] == 60 and "okapi" not in str(later) and "zebra" not in str(later)
    with pytest.raises(pa.ArrowException, match="redacted since"):
        rows_of(shop, job)


@pytest.mark.parametrize("table", ["lake/sales/old", "lake/sales/old.parquet"])
def test_causes_lose_a_column_that_is_later_redacted(shop: Cluster, table: str):
    listed = rules(shop, {"check": "range", "column": "id", "min": 60}, {"check": "length", "column": "pet", "max": 3})
    report = shop.json("scan", table, *listed, "--explain", status=1, **ADMIN)
    assert all("okapi" in str(rule["causes"]) for rule in report["rules"])
    job = newest(shop)
    shop.run("scan", table, "--redact=pet", **ADMIN)
    assert "okapi" not in shop.run("jobs", "watch", job, "--format=json", status=1, **ADMIN)
