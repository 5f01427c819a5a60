"""Finds and reads scenario files."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stratsim.errors import InputError, located, unknown
from stratsim.scenario.build import build
from stratsim.scenario.bundled import bundled
from stratsim.simulation.scenario import Scenario

MAX_BYTES = 16 * 2**20

Source = Scenario | Mapping[str, Any] | str | os.PathLike[str]


def load(source: Source) -> Scenario:
    """A scenario from a TOML file, a bundled name, a BIF or linear-Gaussian network, or a dictionary."""
    if isinstance(source, Scenario):
        return source
    if isinstance(source, Mapping):
        return build(source)
    path = _find(Path(source).expanduser())
    with located(path):
        spec = _read(path)
    return build(spec, path.stem, path)


def _find(path: Path) -> Path:
    if os.path.isfile(path):
        return path
    examples = bundled()
    if str(path) in examples:
        return examples[str(path)]
    nearby = [str(each) for each in path.parent.glob("*.toml")] if os.path.isdir(path.parent) else []
    raise unknown("scenario file or bundled scenario", str(path), [*nearby, *examples])


def _read(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(
            f"a scenario file may hold at most {MAX_BYTES // 2**20} MB; name a table under [data]"
        )
    if path.suffix.casefold() in (".bif", ".json"):
        from stratsim.causal.graphs.networks import read_network

        return {"variables": read_network(path).equations}
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("is not UTF-8 text; save it again with the encoding UTF-8") from None
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        found = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(found[1]) - 1] if found else text.rstrip().rpartition("\n")[2]
        raise InputError(
            f"is not valid TOML: {error}, in {line[:120]!r}. Text goes in straight double quotes"
        ) from None
