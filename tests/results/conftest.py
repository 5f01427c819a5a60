import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.results.written import write_run


@pytest.fixture(scope="session")
def school(tmp_path_factory):
    """A stored run of three rules, and its rows by rule."""
    return write_run(tmp_path_factory.mktemp("school"), rules=("test", "essay", "a/b: mixed"))


@pytest.fixture(scope="session")
def browser():
    """Real Chromium, from CHROMIUM or the PATH, with its background traffic turned off."""
    names = [os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"]
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        pytest.skip("install Chromium, or set CHROMIUM to the program")
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{feature}" for feature in quiet)]
        yield playwright.chromium.launch(executable_path=program, args=flags)
