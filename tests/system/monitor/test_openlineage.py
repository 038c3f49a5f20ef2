"""OpenLineage events, read by the classes that OpenLineage's own client generates from its published schemas."""

import json
from datetime import datetime
from decimal import Decimal

import cattrs
import pyarrow as pa
import pytest
from openlineage.client import event_v2, facet_v2
from rules_lake import icegauge

FACETS = {
    "dataQualityAssertions": facet_v2.data_quality_assertions_dataset.DataQualityAssertionsDatasetFacet,
    "dataQualityMetrics": facet_v2.data_quality_metrics_input_dataset.DataQualityMetricsInputDatasetFacet,
    "outputStatistics": facet_v2.output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet,
    "version": facet_v2.dataset_version_dataset.DatasetVersionDatasetFacet,
}
ROWS = pa.table(
    {"id": [71, 72, 72, None], "price": pa.array([Decimal("1.25")] * 4), "name": ["private"] * 4, "pin": [4711] * 4}
)
RULES = [
    {"check": "unique", "column": "id", "name": "one id", "description": "No order twice"},
    {"check": "not_null", "column": "id", "severity": "warn"},
    {"check": "metric", "metric": "max", "column": "id", "max": 100},
    {"check": "not_null", "column": "name", "where": "id < 0"},
]


def exactly(value: object, kind: type) -> object:
    assert type(value) is kind or (kind, type(value)) == (float, int), (value, kind)
    return value


def read(fields: dict, kind: type) -> None:
    """Fails on a key that is unknown or missing, on a value of another type, and on another version of the schema."""
    strict = cattrs.Converter(forbid_extra_keys=True)
    for plain in (str, int, float, bool):
        strict.register_structure_hook(plain, exactly)
    fields = dict(fields)
    assert fields.pop("_schemaURL", None) or fields.pop("schemaURL") == kind._get_schema()
    assert fields.pop("_producer", None) or fields.pop("producer")
    strict.structure(fields, kind)


def valid(event: dict) -> dict:
    assert ": null" not in json.dumps(event)
    bare = {
        side: [{key: it[key] for key in ("namespace", "name")} for it in event[side]] for side in ("inputs", "outputs")
    }
    read(event | bare, event_v2.RunEvent)
    for dataset in event["inputs"] + event["outputs"]:
        for group in dataset.keys() - {"namespace", "name"}:
            assert group in ("facets", "inputFacets", "outputFacets")
            for name, facet in dataset[group].items():
                assert facet["_schemaURL"] == FACETS[name]._get_schema()
                read(facet, FACETS[name])
    return event


def event_of(*arguments: object, code: int) -> dict:
    done = icegauge(*arguments, "--format", "openlineage")
    assert done.returncode == code, done.stderr
    return valid(json.loads(done.stdout))


def test_the_schemas_refuse_what_is_wrong(lake):
    lake.write("t", ROWS)
    event = event_of("scan", lake.folder / "t", code=0)
    event["inputs"][0]["inputFacets"]["dataQualityMetrics"]["columnMetrics"]["id"]["min"] = "71"
    with pytest.raises(cattrs.ClassValidationError):
        valid(event)


def test_a_scan_is_an_event_with_its_rules_and_figures(lake):
    table = lake.write("t", ROWS)
    event = event_of("scan", lake.folder / "t", "--rules", lake.file(RULES), "--redact", "pin", code=1)
    (scanned,) = event["inputs"]
    assert (event["eventType"], scanned["namespace"], scanned["name"]) == ("COMPLETE", "file", str(lake.folder / "t"))
    assert scanned["facets"]["version"]["datasetVersion"] == str(table.current_snapshot().snapshot_id)
    assertions = scanned["inputFacets"]["dataQualityAssertions"]["assertions"]
    assert [(it["assertion"], it["column"], it["success"], it["severity"]) for it in assertions] == [
        ("unique", "id", False, "error"),
        ("not_null", "id", False, "warn"),
        ("metric", "id", True, "error"),
        ("not_null", "name", False, "error"),
    ]
    assert (assertions[0]["name"], assertions[0]["description"]) == ("one id", "No order twice")
    metrics = scanned["inputFacets"]["dataQualityMetrics"]
    columns = metrics["columnMetrics"]
    assert metrics["rowCount"] == 4 and columns["id"].pop("quantiles")["0.5"] == 72
    assert columns["id"] == {"count": 3, "nullCount": 1, "distinctCount": 2, "min": 71, "max": 72}
    assert columns["price"]["max"] == 1.25 and "max" not in columns["name"] and "max" not in columns["pin"]


def test_an_estimate_is_left_out(lake):
    lake.write("t", pa.table({"id": range(150_000)}))
    metrics = event_of("scan", lake.folder / "t", code=0)["inputs"][0]["inputFacets"]["dataQualityMetrics"]
    assert metrics["columnMetrics"]["id"] == {"count": 150_000, "nullCount": 0, "min": 0, "max": 149_999}


def test_a_load_has_its_table_for_an_output(lake):
    lake.write("t", ROWS)
    event = event_of("load", lake.folder / "copy", lake.folder / "t", "--create", code=0)
    (output,) = event["outputs"]
    assert (event["inputs"], output["name"]) == ([], str(lake.folder / "copy"))
    assert output["outputFacets"]["outputStatistics"]["rowCount"] == 4


def test_a_webhook_gets_the_start_and_end_of_every_scan_and_no_values(lake, state, hook):
    lake.write("t", ROWS)
    tree = {"tables": ["t", "gone"], "defaults": {"rules": str(lake.file(RULES))}}
    file = lake.folder / "project.yaml"
    file.write_text(json.dumps(tree | {"alerts": [{"url": hook.url, "format": "openlineage"}]}))
    for _ in range(2):
        assert icegauge("project", file, "--state", state).returncode == 2
    events = sorted(map(valid, hook.bodies), key=lambda event: event["job"]["name"])
    assert [(it["job"]["name"], it["eventType"]) for it in events] == [
        *[("scan.gone", "START"), ("scan.gone", "FAIL")] * 2,
        *[("scan.t", "START"), ("scan.t", "COMPLETE")] * 2,
    ]
    for start, end in zip(events[::2], events[1::2], strict=True):
        assert start["run"] == end["run"]
        assert datetime.fromisoformat(start["eventTime"]) <= datetime.fromisoformat(end["eventTime"])
    assert len({it["run"]["runId"] for it in events}) == 4 and len(set(hook.tries)) == 8
    facets = events[-1]["inputs"][0]["inputFacets"]
    assert facets["dataQualityMetrics"]["columnMetrics"]["id"] == {"count": 3, "nullCount": 1, "distinctCount": 2}
    assert facets["dataQualityAssertions"]["assertions"][2]["actual"] == "expected at most 100"
