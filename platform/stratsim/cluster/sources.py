"""Finding the user's own modules, and importing them on a node that does not have their files."""

import dis
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_loader
from pathlib import Path
from types import CodeType


def is_users(module: str | None) -> bool:
    return module in (None, "__main__") or users_place(str(module).partition(".")[0]) is not None


def users_place(package: str) -> Path | None:
    """The file or folder of a top-level module, unless it is installed, as it must then be on every node."""
    if package in ("stratsim", "__main__") or package in sys.stdlib_module_names:
        return None
    module = sys.modules.get(package)
    spec = PathFinder.find_spec(package) if module is None else getattr(module, "__spec__", None)
    if spec is None:
        return None
    place = next(iter(spec.submodule_search_locations or ()), spec.origin if spec.has_location else None)
    return None if place is None or _is_installed(place) else Path(place)


@cache
def _is_installed(place: str) -> bool:
    folder = Path(place).parent
    return not {"site-packages", "dist-packages"}.isdisjoint(folder.parts) or any(folder.glob("*.dist-info"))


@dataclass
class Sources(MetaPathFinder, SourceLoader):  # type: ignore[misc]
    """The modules that shipped functions import in their bodies; as a finder, it imports them from memory."""

    paths: dict[str, str] = field(default_factory=dict)
    texts: dict[str, bytes] = field(default_factory=dict)

    def add_imports(self, code: CodeType) -> None:
        for package in _imported(code):
            if package not in self.paths and (place := users_place(package)):
                for path in sorted(place.rglob("*.py")) if place.is_dir() else [place]:
                    self._add(path.relative_to(place.parent), place.parent)

    def _add(self, relative: Path, root: Path) -> None:
        if relative.suffix != ".py":
            return
        for package in relative.parents[:-1]:
            self.paths[".".join(package.parts)] = str(root / package / "__init__.py")
        if relative.stem != "__init__":
            self.paths[".".join(relative.with_suffix("").parts)] = str(root / relative)
        self.texts[str(root / relative)] = text = (root / relative).read_bytes()
        try:
            self.add_imports(compile(text, relative, "exec"))
        except SyntaxError:
            return  # it is an error only if it is imported, and is reported then

    def install(self) -> None:
        """Come first, so that another copy of a file on the node is not taken for the user's."""
        if self.paths and self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return spec_from_loader(fullname, self) if fullname in self.paths else None

    def get_filename(self, fullname: str) -> str:
        return self.paths[fullname]

    def get_data(self, path: str) -> bytes:
        return self.texts.get(path, b"")


def _imported(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME" and instruction.argval:
            yield instruction.argval.partition(".")[0]
        elif isinstance(instruction.argval, CodeType):
            yield from _imported(instruction.argval)
