"""Fixtures for every test."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of public data that is not part of the project."""
    if not os.environ.get("STRATSIM_SHARED"):
        pytest.skip("set STRATSIM_SHARED to the folder that holds data/ and baselines/")
    return Path(os.environ["STRATSIM_SHARED"])
