"""Random rules on the stays, each with the SQL by which DuckDB says what must come of it.

In that SQL, `judged` has the rows that the scan judges, and `stays` all of them.
"""

import random
from dataclasses import dataclass
from typing import Literal

from rules_lake import Json

FILTERS = ["m_children < 3", "room % 2 = 0 OR guest IS NULL", "paid > 20"]
PAX = "CAST(payload->>'pax' AS INT)"
# DuckDB refuses text that is not JSON, in which icegauge finds no field.
DUCK_PAX = "CAST(CASE WHEN json_valid(payload) THEN payload END->>'pax' AS INT)"


@dataclass
class Case:
    rule: Json
    # What the rule counts, which decides the columns of `sql`:
    # - rows: `id` and `outcome`, for each judged row
    # - groups: the group's values, `observed`, perhaps `expected`, and `outcome`
    # - periods: the group's values, and for each period that has a row the gap that follows it, which may be empty
    # - query: the rows that fail
    unit: Literal["rows", "groups", "periods", "query"]
    sql: str


def narrowed(rng: random.Random, rule: Json) -> tuple[Json, str]:
    """The rule, perhaps with a `where`, and that as a condition which is never null."""
    where = rng.choice([None, None, *FILTERS])
    return rule | ({"where": where} if where else {}), f"(({where or 'true'}) IS TRUE)"


def on_rows(rng: random.Random, rule: Json, value: str, test: str) -> Case:
    """`test` is what `v`, which is the value, must satisfy. `peers` has that of every row that the rule selects."""
    rule, kept = narrowed(rng, rule)
    nulls_fail = rule["check"] == "not_null" or rng.random() < 0.3
    rule |= {"nulls": "fail"} if nulls_fail and rule["check"] != "not_null" else {}
    sql = f"""
        WITH peers AS (SELECT *, {value} AS v FROM stays WHERE {kept})
        SELECT id, CASE
            WHEN NOT {kept} THEN 'ignored'
            WHEN v IS NULL THEN '{"empty" if nulls_fail else "ignored"}'
            WHEN {test} THEN 'passed'
            ELSE 'failed' END AS outcome
        FROM (SELECT *, {value} AS v FROM judged) AS own"""
    return Case(rule, "rows", sql)


def row_cases(rng: random.Random) -> list[Case]:
    most, pax = rng.randrange(3, 8), "payload->>'pax'"
    alone = "NOT EXISTS (FROM peers WHERE peers.v = own.v AND peers.id <> own.id)"
    lookup = {"check": "lookup", "column": "id", "table": "ledger"}
    return [
        on_rows(rng, *case)
        for case in [
            ({"check": "unique", "expr": "lower(guest)"}, "lower(guest)", alone),
            ({"check": "unique", "expr": "invoice * 100 + room"}, "invoice * 100 + room", alone),
            ({"check": "range", "expr": PAX, "min": 1, "max": most}, DUCK_PAX, f"v BETWEEN 1 AND {most}"),
            ({"check": "range", "expr": "m_adults + m_children", "max": most}, "m_adults + m_children", f"v <= {most}"),
            ({"check": "not_null", "expr": pax}, DUCK_PAX, "true"),
            ({"check": "length", "expr": "guest || '!'", "min": 11}, "guest || '!'", "length(v) >= 11"),
            ({"check": "allowed", "expr": "left(guest, 2)", "values": ["se", "SE"]}, "left(guest, 2)", "v <> 'Se'"),
            ({"check": "pattern", "expr": "upper(guest)", "like": "S%-1%"}, "upper(guest)", "v LIKE 'S%-1%'"),
            ({"check": "pattern", "column": "payload", "format": "json"}, "payload", "json_valid(v)"),
            ({"check": "range", "column": "paid", "min": 0, "severity": "warn"}, "paid", "v >= 0"),
            ({"check": "range", "column": "m_adults", "min": 0, "threshold": 2}, "m_adults", "v >= 0"),
            (lookup, "id", "v IN (SELECT id FROM ledger)"),
            (lookup | {"ref": "audit"}, "id", "v IN (SELECT id FROM audit)"),
            (lookup | {"table_where": "is_settled"}, "id", "v IN (SELECT id FROM ledger WHERE is_settled)"),
            (
                {
                    "check": "lookup",
                    "expr": "room + 1",
                    "table": "ledger",
                    "key": "room",
                    "table_where": "hotel = 3",
                    "ref": "audit",
                },
                "room + 1",
                "EXISTS (FROM audit WHERE audit.room = v AND audit.hotel = 3)",
            ),
        ]
    ]


def intervals(rng: random.Random, key: list[str], gaps: bool) -> Case:
    rule = {"check": "intervals", "from": "arrives", "to": "leaves"} | ({"key": key} if key else {})
    rule, kept = narrowed(rng, rule | ({"gaps": "fail"} if gaps else {}))
    ends = "coalesce(arrives, DATE '0001-01-01') AS starts, coalesce(leaves, DATE '9999-12-31') AS ends"
    others = f"FROM peers WHERE {' AND '.join([f'peers.{name} = own.{name}' for name in key] + ['peers.id <> own.id'])}"
    sql = f"""
        WITH peers AS (
            SELECT *, {ends}, id IN (SELECT id FROM judged) AS is_judged FROM stays WHERE {kept} AND starts < ends
        )
        SELECT id, CASE
            WHEN NOT {kept} OR {" OR ".join([f"{name} IS NULL" for name in key] or ["false"])} THEN 'ignored'
            WHEN ends < starts THEN 'failed'
            WHEN ends = starts THEN 'passed'
            WHEN EXISTS ({others} AND peers.starts < own.ends AND own.starts < peers.ends) THEN 'failed'
            WHEN {gaps} AND starts > (SELECT max(peers.ends) {others} AND peers.starts < own.starts) THEN 'failed'
            -- A gap before a row that is not judged falls to the row before it.
            WHEN {gaps} AND (
                SELECT peers.starts > own.ends AND NOT is_judged {others} AND peers.starts >= own.ends
                ORDER BY peers.starts, peers.ends, is_judged LIMIT 1
            ) THEN 'failed'
            ELSE 'passed' END AS outcome
        FROM (SELECT *, {ends} FROM judged) AS own"""
    return Case(rule, "rows", sql)


# Each with a limit that some groups meet.
METRICS = [
    ("rows", {}, "count(*)", 8),
    ("count", {"column": "guest"}, "count(guest)", 6),
    ("nulls", {"column": "invoice"}, "count(*) - count(invoice)", 1),
    ("null_percent", {"column": "paid"}, "100 * (count(*) - count(paid)) / count(*)", 5),
    ("distinct", {"column": "m_adults"}, "count(DISTINCT m_adults)", 6),
    ("min", {"column": "invoice"}, "min(invoice)", 0),
    ("max", {"column": "paid"}, "max(paid)", 180),
    ("sum", {"column": "paid"}, "sum(paid)", 700),
    ("sum", {"expr": PAX}, f"sum({DUCK_PAX})", 20),
    ("mean", {"column": "m_adults"}, "avg(m_adults)", 3.501),
    ("stddev", {"column": "invoice"}, "stddev_samp(invoice)", 77.001),
    ("median", {"column": "invoice"}, "quantile_disc(invoice, 0.5)", 115),
    ("p90", {"expr": "m_adults * 2"}, "quantile_disc(m_adults * 2, 0.9)", 15),
    ("mean_length", {"column": "guest"}, "avg(length(guest))", 9.801),
]


def metric_per(rng: random.Random, metric: str, subject: Json, figure: str, least: float) -> Case:
    per = rng.choice([["room"], ["room"], ["hotel", "m_children"]])
    rule, kept = narrowed(rng, {"check": "metric", "metric": metric, "min": least, "per": per} | subject)
    outcome = f"CASE WHEN observed >= {least} THEN 'passed' ELSE 'failed' END AS outcome"
    by = ", ".join(per)
    return Case(rule, "groups", f"SELECT {by}, {figure} AS observed, {outcome} FROM judged WHERE {kept} GROUP BY {by}")


def reconcile(by: list[str], keys: Json, figure: str, leeway: str = "0") -> Case:
    other = "audit" if "ref" in keys else "ledger"
    groups = "".join(f"{name}, " for name in by)
    same = " AND ".join([f"own.{name} IS NOT DISTINCT FROM other.{name}" for name in by] or ["true"])
    is_near = f"(observed IS NOT DISTINCT FROM expected OR abs(observed - expected) <= {leeway})"
    sql = f"""
        SELECT {"".join(f"coalesce(own.{name}, other.{name}) AS {name}, " for name in by)} observed, expected,
            CASE WHEN is_here AND is_there AND {is_near} THEN 'passed' ELSE 'failed' END AS outcome
        FROM (SELECT {groups} {figure} AS observed, true AS is_here FROM stays GROUP BY ALL) AS own
        FULL JOIN (
            SELECT {groups} {figure} AS expected, true AS is_there FROM {other}
            WHERE {keys.get("table_where", "true")} GROUP BY ALL
        ) AS other ON {same}"""
    return Case({"check": "reconcile", "table": "ledger"} | ({"by": by} if by else {}) | keys, "groups", sql)


def continuous(rng: random.Random, keys: Json, step: int | str) -> Case:
    """`step` is a number, or a day, week or month."""
    rule, kept = narrowed(rng, {"check": "continuous"} | keys)
    column, by = keys["column"], "".join(f"{name}, " for name in keys.get("per", []))
    if isinstance(step, int):
        period, length, kind = f"floor({column} / {step}) * {step}", step, "INT"
        steps = f"(next - period) // {step}"
    else:
        period, length, kind = f"date_trunc('{step}', {column})", f"INTERVAL 1 {step}", "DATE"
        steps = f"datesub('{step}', period, next)"
    sql = f"""
        SELECT {by} is_judged, is_judged OR next_is_judged AS counts, {steps} - 1 AS missing,
            (period + {length})::{kind} AS first_missing, (next - {length})::{kind} AS last_missing
        FROM (
            SELECT *, lead(period) OVER later AS next, lead(is_judged) OVER later AS next_is_judged
            FROM (
                SELECT {by} ({period})::{kind} AS period, bool_or(id IN (SELECT id FROM judged)) AS is_judged
                FROM stays WHERE {kept} AND period IS NOT NULL GROUP BY ALL
            )
            WINDOW later AS (PARTITION BY {by} 1 ORDER BY period)
        )"""
    return Case(rule, "periods", sql)


def failed_rows(sql: str, **other: str) -> Case:
    rule = {"check": "failed_rows", "sql": sql} | ({"tables": {"l": {"table": "ledger"} | other}} if other else {})
    ledger = f"FROM {'audit' if 'ref' in other else 'ledger'} WHERE {other.get('table_where', 'true')}"
    return Case(rule, "query", f"WITH t AS (FROM stays), new_rows AS (FROM judged), l AS ({ledger}) {sql}")


def random_cases(rng: random.Random) -> list[Case]:
    cases = [
        *row_cases(rng),
        *(intervals(rng, key, gaps) for key in (["hotel", "room"], ["guest"], ["room"]) for gaps in (False, True)),
        intervals(rng, [], True),
        *(metric_per(rng, *metric) for metric in METRICS),
        reconcile([], {}, "count(*)"),
        reconcile(["room"], {}, "count(*)"),
        reconcile(["hotel", "room"], {"metric": "count", "column": "guest", "ref": "audit"}, "count(guest)"),
        reconcile(["room"], {"metric": "sum", "column": "paid", "ref": "audit"}, "sum(paid)"),
        reconcile(["room"], {"column": "paid", "tolerance": 0.01, "ref": "audit"}, "sum(paid)", "0.01"),
        reconcile(["arrives"], {"column": "paid", "tolerance": "7%"}, "sum(paid)", "abs(expected) * 0.07"),
        reconcile(["guest"], {"column": "invoice", "table_where": "is_settled"}, "sum(invoice)"),
        continuous(rng, {"column": "invoice"}, 1),
        continuous(rng, {"column": "invoice", "every": 3, "per": ["hotel"]}, 3),
        continuous(rng, {"column": "arrives"}, "day"),
        continuous(rng, {"column": "arrives", "every": "1week", "per": ["m_adults"]}, "week"),
        continuous(rng, {"column": "leaves", "every": "1month", "per": ["room"]}, "month"),
        failed_rows("SELECT id, guest FROM t WHERE leaves < arrives"),
        failed_rows("SELECT id, guest FROM new_rows WHERE m_adults < 1"),
        failed_rows("SELECT id FROM t WHERE id < 0"),
        failed_rows("SELECT t.id, l.paid FROM t JOIN l ON t.id = l.id WHERE t.paid <> l.paid", ref="audit"),
        failed_rows("SELECT id FROM t WHERE id NOT IN (SELECT id FROM l)", table_where="is_settled"),
    ]
    for number, case in enumerate(cases):
        case.rule["name"] = f"{number} {case.rule['check']}"
    return cases
