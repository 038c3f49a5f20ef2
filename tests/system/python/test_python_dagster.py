"""The Dagster adapter, in Dagster."""

import json

from python_places import ORCHESTRATORS, manual_file, run

DRIVER = """
import json, icegauge, dagster as dg
from definitions import checks, orders
from icegauge.dagster import asset_checks

def outcome(asset, checks, **how):
    @dg.asset(deps=[asset])
    def downstream(): ...

    with dg.instance_for_test({"telemetry": {"enabled": False}}) as instance:
        result = dg.materialize([asset, checks, downstream], raise_on_error=False, instance=instance, **how)
    return {
        "went on": bool(result.asset_materializations_for_node("downstream")),
        "retries": sum(event.event_type_value == "STEP_UP_FOR_RETRY" for event in result.all_events),
        "checks": {
            it.check_name: [it.passed, it.severity.value, {key: item.value for key, item in it.metadata.items()}]
            for it in result.get_asset_check_evaluations()
        },
    }

@dg.asset(key_prefix="the-shop")
def late():
    icegauge.load("lake/late", "examples/customers", create=True)

good = {"check": "not_null", "column": "id", "name": "scan", "owner": "me"}
warning = {"check": "range", "column": "id", "max": 0, "severity": "warn", "name": "число"}
bad = warning | {"severity": "error", "name": "数"}
broken = {"check": "not_null", "column": "nothing", "severity": "warn"}
retry = {"retry_policy": dg.RetryPolicy(max_retries=1)}
one = dg.AssetSelection.checks(dg.AssetCheckKey(orders.key, "unique_order_id"))
found = {
    "manual": outcome(orders, checks),
    "one": outcome(orders, checks, selection=one),
    "warned": outcome(late, asset_checks(late, "lake/late", rules=[good, warning])),
    "bad": outcome(late, asset_checks(late, "lake/late", rules=[warning, bad], **retry)),
    "let through": outcome(late, asset_checks(late, "lake/late", rules=[bad], blocking=False)),
    "broken": outcome(late, asset_checks(late, "lake/late", rules=[good, broken])),
    "empty": outcome(late, asset_checks(late, "lake/late", rules=[good], where="false")),
    "missing": outcome(late, asset_checks(late, "lake/missing", rules=[good], **retry)),
}
open("found.json", "w").write(json.dumps(found))
"""


def test_checks_gate_the_assets_downstream(home, monkeypatch):
    monkeypatch.setenv("DAGSTER_DISABLE_TELEMETRY", "true")
    (home / "definitions.py").write_text(manual_file("definitions.py"))
    (home / "driver.py").write_text(DRIVER)
    run(ORCHESTRATORS / "python", "driver.py")
    found = json.loads((home / "found.json").read_text())
    assert [name for name, it in found.items() if it["went on"]] == ["warned", "let through"]
    assert {name: it["retries"] for name, it in found.items() if it["retries"]} == {"missing": 1}

    def verdicts(name):
        return {check: passed or severity for check, (passed, severity, _) in found[name]["checks"].items()}

    assert sorted(map(str, verdicts("manual").values())) == ["ERROR"] * 6 + ["True"] * 5 + ["WARN"]
    assert found["manual"]["checks"]["allowed_status"][2]["missed"] == 4
    assert found["manual"]["checks"]["scan"][2]["rows"] == 5000
    assert found["warned"]["checks"]["scan_2"][2]["owner"] == "me"
    assert list(verdicts("one")) == ["unique_order_id"]
    assert verdicts("warned") == {"scan_2": True, "rule": "WARN", "scan": True}
    assert verdicts("bad") == {"rule": "WARN", "rule_2": "ERROR", "scan": "ERROR"}
    assert verdicts("broken") == {"scan_2": True, "not_null_nothing": "ERROR", "scan": "ERROR"}
    assert verdicts("empty") == {"scan_2": True, "scan": "ERROR"}
    assert verdicts("missing") == {}
