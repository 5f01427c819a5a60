import pytest

from tests.results.written import write_run


@pytest.fixture(scope="session")
def school(tmp_path_factory):
    """A stored run of three rules, and its rows by rule."""
    return write_run(tmp_path_factory.mktemp("school"), rules=("test", "essay", "a/b: mixed"))
