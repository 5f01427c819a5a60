"""The scenarios that come with stratsim."""

import shutil
import tomllib
from collections.abc import Iterator
from pathlib import Path

from stratsim.errors import InputError, unknown


def bundled() -> dict[str, Path]:
    """Their files by name, `hiring` first: inside an installed package, or at the top of a checkout."""
    package = Path(__file__).parent.parent
    folder = package / "bundled" if (package / "bundled").is_dir() else package.parent.parent / "scenarios"
    paths = sorted(folder.glob("*.toml"), key=lambda path: (path.stem != "hiring", path.stem))
    return {path.stem: path for path in paths}


def title(path: Path) -> str:
    """The comment on a scenario's first line."""
    return path.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")


def copy_out(name: str, folder: Path) -> list[Path]:
    """Copy a scenario and the files that it names into a folder, without replacing anything."""
    if name not in bundled():
        raise unknown("bundled scenario", name, bundled())
    scenario = bundled()[name]
    named = [scenario.name, *_texts(tomllib.loads(scenario.read_text(encoding="utf-8")))]
    shipped = {path.relative_to(scenario.parent).as_posix(): path for path in scenario.parent.rglob("*.*")}
    copies = {folder / each: shipped[each] for each in named if each in shipped}
    for target, source in copies.items():
        if target.exists() and target.read_bytes() != source.read_bytes():
            raise InputError(f"{target} exists already; move it away, or work in another folder")
    for target, source in copies.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
    return list(copies)


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    for each in value.values() if isinstance(value, dict) else ():
        yield from _texts(each)
