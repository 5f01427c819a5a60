"""A run in each released format still opens, whole. The fixtures are never made again."""

import shutil
from pathlib import Path

import pytest

import stratsim

FIXTURES = Path(__file__).parent / "fixtures"


def test_format_1(tmp_path):
    results = stratsim.read(shutil.copytree(FIXTURES / "format_1", tmp_path / "run"))
    assert results.summary.verdict.tolist() == ["gaming", "improvement"]
    assert results.summary.improvement.tolist() == [0, 0.08512600596178375]
    assert results.by_group.agents.sum() == 600
    with pytest.warns(UserWarning, match="first 50 of 300"):
        rows = results.outcomes("training")
    assert rows.improvement.sum() == pytest.approx(2.422064467881428)
    assert (rows.skill_after - rows.skill == rows.improvement).all()
    assert "0.0851 higher" in str(results.compare("training", "open_source"))
    results.report()
    assert "open_source" in (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
