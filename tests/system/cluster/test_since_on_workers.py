"""Workers compare rewritten files, and then read only their new rows."""

import pyarrow as pa
from processes import Cluster
from pyiceberg.catalog.sql import SqlCatalog

ROWS = 30_000
CHANGED = range(7, ROWS, 997)


def test_a_rewrite_of_many_row_groups_is_judged_by_what_it_changed(cluster: Cluster):
    catalog = SqlCatalog("lake", uri=f"sqlite:///{cluster.folder}/catalog.db", warehouse=str(cluster.folder))
    catalog.create_namespace("db")
    before = pa.table({"id": range(ROWS), "amount": [-1] * ROWS})
    table = catalog.create_table("db.t", before.schema, properties={"write.parquet.row-group-limit": "9000"})
    table.append(before.slice(0, ROWS // 2))
    table.append(before.slice(ROWS // 2))
    since = table.current_snapshot().snapshot_id
    # The last row repeats the key of one that did not change.
    ids, amounts = [*range(ROWS), 0], [row if row in CHANGED else -1 for row in range(ROWS)] + [5]
    table.overwrite(pa.table({"id": ids, "amount": amounts}))
    rules = "rules: [{check: range, column: amount, min: 0}, {check: unique, column: id}]"
    (cluster.folder / "rules.yaml").write_text(rules)

    cluster.start(2)
    arguments = ("scan", table.metadata_location, "--rules", "rules.yaml", "--since", since)
    for report in cluster.json(*arguments, status=1), cluster.json(*arguments, server="", status=1):
        assert (report["rows"], report["columns"][0]["max"]) == (len(CHANGED) + 1, CHANGED[-1])
        assert [rule["failed"] for rule in report["rules"]] == [0, 1]
        assert report["rules"][1]["examples"][0]["pos"] == ROWS
