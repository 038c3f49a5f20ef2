import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

# Maintenance commits as writes do, and is tested with their helpers.
AREAS = ("writing", "sources", "care", "monitor")
sys.path += [str(Path(__file__).parents[1] / area) for area in AREAS]
pytest.register_assert_rewrite("upkeep_tables", "upkeep_java", "writing_lake", "writing_model")

from stand_ins import serving  # noqa: E402
from writing_homes import AtomicStore  # noqa: E402
from writing_lake import Lake, lake_in  # noqa: E402
from writing_model import spark_on  # noqa: E402


@pytest.fixture
def lake(tmp_path: Path) -> Iterator[Lake]:
    with lake_in(tmp_path) as own:
        own.catalog.create_namespace("db")
        yield own


@pytest.fixture
def store(lake: Lake) -> Iterator[AtomicStore]:
    """It says that every object is years old."""
    with serving(AtomicStore(lake.home / "copies")) as own:
        yield own


@pytest.fixture(scope="module")
def shared_lake(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Lake]:
    """The one that Spark has too."""
    with lake_in(tmp_path_factory.mktemp("shared")) as shared:
        shared.catalog.create_namespace("db")
        yield shared


@pytest.fixture(scope="module")
def spark(shared_lake: Lake) -> Iterator[Any]:
    with spark_on(shared_lake) as session:
        yield session
