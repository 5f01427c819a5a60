"""What a scenario read from files."""

import hashlib
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

Value = TypeVar("Value")


@dataclass(frozen=True)
class Files:
    """Goes with a scenario wherever it goes, so that it can be built again for other parameter values without
    reading or fitting anything twice, and on a node that does not have the files."""

    folder: Path = Path()
    digests: dict[str, str] = field(default_factory=dict)
    _made: dict[Hashable, Any] = field(default_factory=dict)

    def once(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """make(), the first time that `key` is asked for. The key must mean the same in another process."""
        if key not in self._made:
            self._made[key] = make()
        made: Value = self._made[key]
        return made

    def path(self, name: str | Path) -> Path:
        """Where a file is; call this inside `once`. Its SHA-256 is noted, by which a change is recognised."""
        path = self.folder / Path(name).expanduser()
        try:
            with path.open("rb") as file:
                self.digests[str(name)] = hashlib.file_digest(file, "sha256").hexdigest()
        except (OSError, ValueError):
            pass  # whoever reads the file says what is wrong with it
        return path
