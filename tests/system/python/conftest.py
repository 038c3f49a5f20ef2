import os
import shutil
import sys
import tempfile

import pytest
from processes import cluster_in
from python_places import PACKAGE, ROOT
from sales import Lake, orders, write_table

sys.path.insert(0, str(PACKAGE))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A folder with the examples, and none of the user's settings. The test fails if it leaves a temporary file."""
    home, temporary = tmp_path / "home", tmp_path / "temporary"
    shutil.copytree(ROOT / "examples", home / "examples")
    temporary.mkdir()
    monkeypatch.setenv("ICEGAUGE_BIN", os.path.abspath(os.environ["ICEGAUGE_BIN"]))
    monkeypatch.chdir(home)
    for name in os.environ:
        if name.startswith(("AWS_", "PYICEBERG_", "AIRFLOW", "DAGSTER")):
            monkeypatch.delenv(name)
    for name, value in {"HOME": home, "TMPDIR": temporary, "PYTHONPATH": PACKAGE}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    yield home
    assert list(temporary.glob("icegauge*")) == []


@pytest.fixture
def cluster(tmp_path):
    """It is not started. Its store has `s3://lake/sales/orders`, of 100 rows."""
    root = tmp_path / "store"
    write_table(root, "sales/orders", [orders(0), orders(1)])
    with cluster_in(tmp_path / "cluster", Lake(root, root, {}, {}, [])) as cluster:
        yield cluster


@pytest.fixture
def stand_in(home, monkeypatch):
    """Puts a shell script in the binary's place. In it, `$real` is the binary."""
    real = os.environ["ICEGAUGE_BIN"]

    def install(script):
        (home / "stand-in").write_text(f"#!/bin/sh\nreal='{real}'\n{script}\n")
        (home / "stand-in").chmod(0o755)
        monkeypatch.setenv("ICEGAUGE_BIN", str(home / "stand-in"))

    return install
