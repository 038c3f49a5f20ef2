import os
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

# For their catalogs and stand-ins, Spark, and the measuring of memory.
sys.path += [str(Path(__file__).parents[1] / area) for area in ("sources", "care", "limits")]
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
pytest.register_assert_rewrite("writing_lake", "writing_homes", "writing_model")

from catalog_servers import java  # noqa: E402
from stand_ins import serving  # noqa: E402
from writing_homes import AtomicStore  # noqa: E402
from writing_lake import Lake, lake_in  # noqa: E402


@pytest.fixture
def lake(tmp_path: Path) -> Iterator[Lake]:
    with lake_in(tmp_path) as lake:
        yield lake


@pytest.fixture
def store(tmp_path: Path) -> Iterator[AtomicStore]:
    with serving(AtomicStore(tmp_path / "copies")) as store:
        yield store


@pytest.fixture(scope="package")
def rest(tmp_path_factory: pytest.TempPathFactory) -> Iterator[int]:
    """The port of Iceberg's own REST catalog."""
    with java("rest", tmp_path_factory.mktemp("rest")) as port:
        yield port
