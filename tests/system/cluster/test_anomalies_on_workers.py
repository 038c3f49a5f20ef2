"""Workers' states of the same periods merge to what one process finds."""

import datetime as dt

import pyarrow as pa
from processes import Cluster
from sales import write_table


def test_a_cluster_finds_the_same_anomalies(cluster: Cluster):
    def part(number: int) -> pa.Table:
        rows = [(day, row) for day in range(15) for row in range(number, 240, 6)]
        return pa.table(
            {
                "day": [dt.date(2024, 3, 1 + day) for day, _ in rows],
                "shop": [f"shop {row % 4}" for _, row in rows],
                "amount": [None if (day, row % 4) == (14, 1) else row * 37 % 101 / 10 for day, row in rows],
            }
        )

    write_table(cluster.lake.root, "sales/daily", [part(number) for number in range(6)])
    cluster.start(2)
    command = ("anomalies", "s3://lake/sales/daily", "--time", "day")
    remote, local = cluster.json(*command, status=1), cluster.json(*command, server="", status=1)
    assert [(it["column"], it["observed"], it["segment"]) for it in remote["anomalies"]] == [
        ("amount", 0.25, {"shop": "shop 1"})
    ]
    assert (remote["anomalies"], remote["series"]) == (local["anomalies"], local["series"])
