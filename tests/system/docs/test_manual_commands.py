"""Every block of the manual is run, a page at a time and in order, or is accounted for in NOT_RUN_HERE.

A command must exit 0, or as its comment says (`# exits 1`). The places that stand for the reader's own are real:
`s3://lake/sales` holds the example tables, and `prod.sales` is a catalog of them.
"""

import json
import re
from contextlib import nullcontext

import pytest
import servers
import yaml
from manual import PAGES, ROOT, blocks, commands
from manual_terminal import terminal_in
from pyiceberg.catalog.sql import SqlCatalog

PROGRAMS = r"(\w+=(\$\(|\S+ ))?(icegauge|cp|mv|mkdir|cat|openssl|grpcurl|sh) "

# The page, the start of a command or a block, and who runs it or why nobody does.
NOT_RUN_HERE = [
    ("README.md", "cargo ", "it builds; .ci/run does too"),
    ("README.md", "rules:", "rules/test_rules_docs.py"),
    ("rules.md", "(rules|redact):", "rules/test_rules_docs.py"),
    ("contracts.md", "apiVersion:", "rules/test_rules_docs.py"),
    ("contracts.md", "- {name: day", "part of a contract; rules/test_rules_text_columns.py has whole ones"),
    ("sql.md", "rules:", "rules/test_rules_docs.py"),
    ("limits.md", "ICEGAUGE_BIN=", "it runs these tests, with more seeds"),
    ("architecture.md", "client ─", "a diagram"),
    ("ci.md", "(cat report.md|gh pr comment) ", "it needs GitHub"),
    ("ci.md", "from airflow", "python/test_python_airflow.py"),
    ("python.md", "pip ", "it builds"),
    ("python.md", r"import |from |try:|report = |# \w+\.py", "python/test_python_manual.py"),
    ("cluster.md", "import json", "cluster/test_flight.py"),
    ("explain.md", '"causes":', "test_the_causes_shown_are_the_real_ones, below"),
    ("anomalies.md", "2013-03-08", "a finding in a year of flights, which the repository does not hold"),
    ("monitoring.md", '{"id":', "an alert's body; monitor/test_project.py receives real ones"),
    ("operations.md", r"deploy/(image|release)\.sh ", "deploy/test_scripts.py"),
    ("operations.md", "TABLES=|icegauge scan examples/orders --server", "deploy/test_compose.py"),
    ("operations.md", "helm install |allow:", "deploy/test_kubernetes.py and deploy/test_chart.py"),
    ("performance.md", r"(\S*python3? )?benchmarks/run\.py", "it takes minutes, and needs a release build"),
    ("sources.md", "default-catalog:", "it names a hosted catalog; sources/test_rest.py uses the same keys"),
    ("tutorial.md", r"0 2 \* ", "it needs cron; the script that it calls is run here"),
]

# What an icegauge command prints, or writes to its last `-o`. The first key that starts its arguments applies.
SHOWS = {
    ".*--detach": r"\A\Z",
    "scan .*--dry-run": r"Read 0 files",
    r".* -o \S+\.html(?! -o)": r"<h1>orders</h1>",
    r".* -o \S+\.xml": r"<failure",
    r"sql .* -o \S+\.csv": r"\Aorder_id,customer_id,.*,weight_kg\r?\n\d+,",
    r"sql .* -o \S+\.parquet": r"\APAR1",
    "(sql|exec) .*_rule": r"(?s)(?=.*unique\(order_id\) +12\n)(?=.*range\(total\) +4\n)",
    "load .*nothing is committed": r"Nothing was committed",
    "load .*--quarantine": r"Added 4,984 rows to the new table .* Quarantined 16 rows",
    "load": r"Added 5,000 rows",
    "publish .*--quarantine": r"Published 1 row .* Quarantined 1 row",
    "publish": r"Nothing was published",
    "exec .*INSERT": r"Added 2 rows .* on the branch audit",
    "exec .*DELETE": r"Deleted 1,\d\d\d rows",
    "exec .*ALTER": r"Altered",
    "exec .*results": r"unique\(order_id\) +passed",
    "exec --file": r"2026-03-02 +1\n2026-03-03 +1\n\Z",
    "maintain .*json": r'(?s)"step": "expire".*"step": "orphans"',
    "maintain .*--only expire": r"Expired 2 snapshots",
    "maintain .*needs nothing": r"No files are worth writing again",
    "maintain .*--apply": r"Replaced 1 data file and 1 delete file",
    "maintain": r"(?s)Would replace .*Nothing was changed",
    "scan shop/": r"4,985 rows",
    "scan .*all four fail": r"4 rules: 4 failed",
    "scan .*two rules still fail": r"4 rules: 2 failed, 1 warning, 1 passed",
    "scan .*--snapshot 670753111195320242": r"(?s)1,000 rows.*PASSED",
    "scan .*4,000 new rows": r"(?s)4,000 rows.*FAILED",
    "sql .*email IS NULL": r"\n2026-03-05 +180\n\Z",
    "history .*both runs": r"(?is)passed.*1,000.*failed.*4,000",
    "scan copy  ": r"copy/data/day=.*\.parquet",
    "scan .*(--snapshot 885936425498834480|00002-)": r"2,000 rows",
    "scan .*--snapshot 5446902173276724358": r"(?s)4,000 rows.*4 files",
    "scan .*reads only the new one": r"Read 1 file .*4 files reused",
    "scan .*--since": r"1,000 rows",
    "scan .*--where .*cancelled'\"$": r"4,746 rows",
    "scan .*--where": r"(?s)3,\d\d\d rows.*address\.city",
    "scan .*--explain": r"(?s)4 of 4 rows missed where status = refunded.*11 rules: 5 failed",
    "scan .*examples/rules.yaml": r"11 rules: 5 failed",
    r"scan prod\.": r"4,000 rows",
    "scan": r"5,000 rows",
    "suggest .*odcs": r"kind: DataContract",
    "suggest": r"check: not_null",
    "sql .*status": r"refunded +4\n",
    "sql": r"DE +\d+\.\d\d",
    "tables": r"\Aprod.sales.customers\nprod.sales.orders\n\Z",
    "history": r"(?i)failed.*5,000",
    "diff .*s3://.*--rows": r"The rows are the same\n5,000 same · 0 added · 0 removed",
    "diff .*--rows --from 944459431979933901": r"3,000 same · 2,000 added · 0 removed",
    "diff .*--rows": r"4,000 same · 1,000 added · 0 removed",
    "diff": r"5,000",
    "anomalies": r"USUAL  no anomaly in 1 period",
    "snapshots .*json": r'(?s)"snapshot_id": "1846014465272606622".*"snapshot_id": "670753111195320242"',
    "snapshots .*--last 3": r"1846014465272606622 .*append +1,000 .*branch main.*\n.*\n *944459431979933901 .*\n\Z",
    "snapshots": r"(?s)1846014465272606622 .*670753111195320242 ",
    "project catalog": r"prod\.sales\.customers",
    "project": r"commerce",
    "health .*json": r'"kind": "stale_paths"',
    "health examples  ": r"(?s)customers.*orders",
    "health": r"icegauge relocate",
    "relocate": r"/metadata/\S+\.metadata\.json\n\Z",
    "jobs list": r"(?s)passed.*failed",
}


@pytest.fixture(scope="module", autouse=True)
def s3(tmp_path_factory):
    with servers.s3(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(scope="module")
def lake(s3, tmp_path_factory):
    """The variables that lead to the stores and catalogs. In `prod.sales.orders` the last commit is on a branch."""
    folder = tmp_path_factory.mktemp("lake")
    s3.upload(ROOT / "examples", "lake", "sales")
    s3.upload(ROOT / "examples", "lake", "warehouse/sales")
    for bucket in ("ops", "new-lake"):
        s3.bucket(bucket)
    file = max(ROOT.glob("examples/orders/metadata/*.json"))
    metadata = json.loads(file.read_text())
    head, before = metadata["refs"]["main"], metadata["snapshots"][-2]["snapshot-id"]
    metadata |= {"current-snapshot-id": before, "refs": {"audit": head, "main": head | {"snapshot-id": before}}}
    s3.client.put_object(Bucket="lake", Key=f"warehouse/sales/orders/metadata/{file.name}", Body=json.dumps(metadata))
    new = {"uri": f"sqlite:///{folder}/new.db"}
    SqlCatalog("new", **new).create_namespace("sales")
    catalogs = {"prod": {"type": "hadoop", "warehouse": "s3://lake/warehouse"}, "new": new}
    (folder / ".pyiceberg.yaml").write_text(json.dumps({"catalog": catalogs}))
    return s3.env() | {"PYICEBERG_HOME": str(folder)}


def is_accounted_for(page, text):
    return any(name == page.name and re.match(start, text) for name, start, _ in NOT_RUN_HERE)


def is_server(command):
    return re.match("icegauge (coordinator|worker|dashboard) ", command)


def needs_lake(page):
    return any(re.search(r"s3://(lake|ops)|prod\.", text) for _, text in blocks(page))


def type_in(terminal, command):
    if is_server(command):
        log = terminal.serve(command)
        if "built without etcd" in log:
            pytest.skip("the rest of the page needs a binary with the `etcd` feature")
        assert terminal.servers[-1].poll() is None, (command, log)
        return
    assert re.match(PROGRAMS, command), f"add its program to PROGRAMS, or it to NOT_RUN_HERE: {command}"
    done, told = terminal.run(command), re.search(r"#.*exits (\d)", command)
    assert done.returncode == (int(told[1]) if told else 0), f"{command}\n{done.stdout}"
    if command.startswith("sh gate.sh"):
        assert re.search(r"(?s)has this load already.*compact", done.stdout), done.stdout
    if call := re.search(r"(?:^|[ (])icegauge (\w.*)", command):
        files = [(terminal.folder / name).read_text(errors="replace") for name in re.findall(r" -o (\S+)", command)]
        shows = next(shows for pattern, shows in SHOWS.items() if re.match(pattern, call[1]))
        assert re.search(shows, files[-1] if files else done.stdout), f"{command}\n{done.stdout}"


def run_script(terminal, page, script):
    typed = [command for command in commands(script) if not is_accounted_for(page, command)]
    if any(map(is_server, typed)):
        terminal.stop_servers()
    if typed and typed[-1].startswith("icegauge worker"):
        typed.append("icegauge scan examples/orders --server http://127.0.0.1:7460")
    with etcd(terminal) if "--etcd" in script else nullcontext():
        for command in typed:
            type_in(terminal, command)


def etcd(terminal):
    port = terminal.ports["2379"]
    client, peer = (f"http://127.0.0.1:{number}" for number in (port, *servers.free_ports(1)))
    options = [f"--listen-client-urls={client}", f"--advertise-client-urls={client}", f"--listen-peer-urls={peer}"]
    options += [f"--initial-advertise-peer-urls={peer}", f"--initial-cluster=default={peer}"]
    return servers.running([servers.TOOLS / "cluster/bin/etcd", *options], terminal.home / "etcd", port)


# The store takes a while to accept writes, so the pages that need none go first.
@pytest.mark.parametrize("page", sorted(PAGES, key=needs_lake), ids=lambda page: page.name)
def test_a_page_runs_as_typed(page, tmp_path, request):
    with terminal_in(tmp_path) as terminal:
        terminal.env |= request.getfixturevalue("lake") if needs_lake(page) else {}
        (terminal.folder / "rules.yaml").write_text("rules: [{check: not_null, column: order_id}]")
        for language, text in blocks(page):
            if language == "sh":
                run_script(terminal, page, text)
            elif named := re.match(r"(?:#|--) (\w+\.(?:yaml|sql))\n", text):
                (terminal.folder / named[1]).write_text(text)
            elif language == "yaml" and "\njobs:\n" in text:
                for job in yaml.safe_load(text)["jobs"].values():
                    run_script(terminal, page, "\n".join(step.get("run", "") for step in job["steps"]))
            else:
                assert is_accounted_for(page, text), f"run this block, or add it to NOT_RUN_HERE:\n{text}"


def test_the_causes_shown_are_the_real_ones(tmp_path):
    [shown] = (text for language, text in blocks(ROOT / "docs/explain.md") if language == "json")
    with terminal_in(tmp_path) as terminal:
        done = terminal.run("icegauge scan examples/orders --rules examples/rules.yaml --explain -o report.json")
        assert done.returncode == 1, done.stdout
        rules = json.loads((terminal.folder / "report.json").read_text())["rules"]
    assert [{"causes": rule["causes"]} for rule in rules if rule["name"] == "range(total)"] == [
        json.loads("{" + shown + "}")
    ]
