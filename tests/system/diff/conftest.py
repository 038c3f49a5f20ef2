from collections.abc import Iterator
from pathlib import Path

import pytest
import sales
from processes import cluster_in
from rules_lake import Lake


@pytest.fixture
def lake(tmp_path: Path) -> Lake:
    return Lake(tmp_path)


@pytest.fixture(scope="module")
def server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """The address of a cluster of two small workers that may read the tests' folders."""
    folder = tmp_path_factory.mktemp("cluster")
    with cluster_in(folder, sales.Lake(folder, folder, {}, {}, [])) as cluster:
        coordinator = cluster.coordinator()
        for _ in range(2):
            cluster.worker("--memory", "32MiB")
        yield coordinator.logs("a worker has joined", 2).url
