"""Real servers on loopback: a Ray cluster started with the Compose file's commands, and an S3 store."""

import shutil

import pytest

import stratsim
from tests.cluster import faults
from tests.cluster.servers import ComposeCluster, is_sealed_off, s3_server


@pytest.fixture(scope="session")
def sealed_off():
    if not is_sealed_off():
        pytest.skip("needs a network namespace with nothing but loopback in it; see docs/cluster.md")


@pytest.fixture(scope="module")
def cluster(sealed_off):
    with ComposeCluster() as started:
        yield started


@pytest.fixture(scope="session")
def bucket(sealed_off, tmp_path_factory):
    """A function from a folder's name to its s3:// address."""
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS's `weed` on PATH")
    with s3_server(tmp_path_factory.mktemp("s3")) as address:
        yield address


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """The folder of the faults' scenario, run in this process with no fault."""
    folder = tmp_path_factory.mktemp("undisturbed")
    return stratsim.run(faults.scenario(folder), out=folder / "run", workers=0).location
