"""The pages on design and rounds, run block by block in an empty folder."""

import pytest

from tests.results.test_docs import empty_folder, follow  # noqa: F401


@pytest.mark.ray  # the page leaves the choice of workers open
def test_the_page_on_design(capsys):
    assert follow("design.md", capsys)["design"].found


def test_the_page_on_rounds(capsys):
    summary = follow("rounds.md", capsys)["results"].summary
    assert set(summary.query("control != 'frozen rule'").accepted_after) == {0.3}
