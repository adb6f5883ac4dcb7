import pytest

from fixtures.ray_cluster import local_cluster


@pytest.fixture(scope="session")
def local():
    """Shared, so a test kills only a node that it has added."""
    with local_cluster("a", "b", "c") as cluster:
        yield cluster
