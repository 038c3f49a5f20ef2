"""Every group of cases, in the order in which they run."""

from . import care, checks, cluster, deequ, deletes, features, growth, latency, python, rescan, rows, shapes, writing

GROUPS = [
    features.LARGE,
    features.SMALL,
    checks.GROUP,
    rows.GROUP,
    writing.GROUP,
    python.GROUP,
    shapes.GROUP,
    deequ.GROUP,
    care.GROUP,
    deletes.GROUP,
    growth.GROUP,
    rescan.GROUP,
    latency.GROUP,
    cluster.GROUP,
]
