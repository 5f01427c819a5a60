"""The examples of docs/orient.md run, and docs/paper.md points at things that exist."""

import pkgutil
import re
from functools import partial
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/orient.md").read_text(), re.DOTALL))
    exec(code.replace("stratsim.orient(", "partial(stratsim.orient, workers=0)("), {"partial": partial})
    assert "Condition 1 fails" in capsys.readouterr().out


def test_every_statement_has_a_function_and_a_test():
    table = (ROOT / "docs/paper.md").read_text().split("\n## ")[0]
    rows = [line.split("|")[2:4] for line in table.splitlines() if line.startswith("| ")][1:]
    assert len(rows) == 16
    for functions, tests in ([re.findall("`(.*?)`", cell) for cell in row] for row in rows):
        assert functions and all(callable(pkgutil.resolve_name(f"stratsim.{name}")) for name in functions)
        assert tests
        for file, name in (test.split("::") for test in tests):
            assert f"def {name}(" in (ROOT / "tests" / file).read_text()
