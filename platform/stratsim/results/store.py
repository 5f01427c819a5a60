"""Writing a run and opening it again.

manifest.json is written first with the state "running", and last with the state "finished" and the length of
every file. Only a finished run opens, and only files of the listed length are read.
"""

import os
import shutil
import time
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa

from stratsim.errors import InputError, RunError
from stratsim.results import store_claim
from stratsim.results.store_folder import DRAFT, Folder, Subfolder, subfolder_name
from stratsim.results.store_parts import Part, PartWriter, is_part

if TYPE_CHECKING:
    from pyarrow.dataset import Dataset

FORMAT = 1
MANIFEST = "manifest.json"
PROGRESS = "_progress"
Location = str | os.PathLike[str]


class RunWriter:
    """The driver's hold on a run's folder, until `finish`, `close` or the end of a `with` block."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.location = folder.location
        self.manifest: dict[str, Any] = {}
        self._sizes: dict[str, int] = {}
        self._held = ExitStack()
        self.parts = PartWriter(folder, self._held.enter_context(store_claim.claim(folder)))

    @classmethod
    def create(cls, out: Location | None, manifest: Mapping[str, Any]) -> Self:
        """Start a run in a new or empty folder; by default, a new one under runs/."""
        with _reaching(out or "runs"):
            folder = Folder.at(_new_folder(str(manifest.get("name", "run"))) if out is None else out)
            _require_empty(folder)
            with ExitStack() as on_failure:
                writer = cls(folder)
                on_failure.callback(writer.close)
                _require_empty(folder)  # another run may have come and gone before the claim
                writer._write_manifest({"format": FORMAT, **manifest, "state": "running"})
                on_failure.pop_all()
        return writer

    @classmethod
    def reopen(cls, out: Location) -> Self:
        """Take over a run that was started earlier."""
        with _reaching(out):
            folder = Folder.at(out)
            manifest = _read_manifest(folder)
            writer = cls(folder)
        writer.manifest = manifest
        return writer

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._held.close()
        if self.manifest.get("state") == "finished":  # until then, removing the lock could admit two writers
            self.folder.remove(store_claim.LOCK)

    def write_table(self, name: str, table: pa.Table) -> None:
        self._sizes[f"{name}.arrow"] = self.folder.write_table(f"{name}.arrow", table)

    def receive(self, parts: Iterable[Part]) -> tuple[Part, ...]:
        """Write the parts that their worker could not, and give them all back without their data."""
        parts = tuple(parts)
        for part in parts:
            if part.data is not None:
                self.folder.write_bytes(part.name, part.data)
        return tuple(Part(part.name, part.size) for part in parts)

    def finish(self, parts: Iterable[Part] = (), **updates: Any) -> None:
        """Check that every file arrived, remove what failed attempts left, and mark the run as finished."""
        files = self._sizes | {part.name: part.size for part in self.receive(parts)}
        found = self.folder.sizes()
        if self.parts.marker not in found:
            raise RunError(f"{self.location} was moved, or taken over by another run, during this one")
        _require_whole(self.folder, files, found)
        for name in found.keys() - files:
            if _is_draft(name) or is_part(name):
                self.folder.remove(name)
        finished = {"state": "finished", "files": dict(sorted(files.items()))}
        self._write_manifest({**self.manifest, **updates, **finished})
        for name in found:
            if name.startswith(PROGRESS):
                self.folder.remove(name)
        self.close()

    def discard(self) -> None:
        """Remove a run that failed with nothing worth keeping, so that its folder can be used again."""
        for name in self.folder.sizes():
            if _is_draft(name) or is_part(name) or name in (*self._sizes, MANIFEST):
                self.folder.remove(name)
        self.close()
        self.folder.remove(store_claim.LOCK)
        self.folder.prune()

    def _write_manifest(self, manifest: dict[str, Any]) -> None:
        self.folder.write_json(MANIFEST, manifest)
        self.manifest = manifest


@dataclass(frozen=True)
class StoredRun:
    """A finished run. A damaged file is warned of on opening, and is an error when it is asked for."""

    folder: Folder
    manifest: dict[str, Any]

    @classmethod
    def open(cls, location: Location) -> Self:
        with _reaching(location):
            folder = Folder.at(location)
            manifest = _read_manifest(folder)
            found = folder.sizes()
        if manifest["state"] != "finished":
            raise InputError(
                f"the run in {folder.location} is unfinished: it is still going, or it was stopped; "
                "to finish it, give the same command again with --resume"
            )
        if damage := _damage(folder, manifest["files"], found):
            warnings.warn(damage, stacklevel=3)
        return cls(folder, manifest)

    @property
    def location(self) -> str:
        return self.folder.location

    def has(self, name: str) -> bool:
        return f"{name}.arrow" in self.manifest["files"]

    def table(self, name: str) -> pa.Table:
        if not self.has(name):
            raise InputError(f"the run in {self.location} has no table {name!r}")
        return self.read(f"{name}.arrow")

    def read(self, name: str, columns: Collection[str] | None = None) -> pa.Table:
        """One of the listed files, memory-mapped if it is on a disk."""
        self._require([name])
        try:
            return self.folder.read_table(name, columns)
        except pa.ArrowInvalid as error:
            raise RunError(f"the run in {self.location} is damaged: {name}: {error}") from None

    def names(self, subfolder: Subfolder) -> list[str]:
        """The files listed under a subfolder, at any depth, in order; unchecked."""
        prefix = subfolder_name(subfolder) + "/"
        return [name for name in self.manifest["files"] if name.startswith(prefix)]

    def files(self, subfolder: Subfolder) -> list[str]:
        """The same files, checked, as paths within `folder.filesystem`."""
        names = self.names(subfolder)
        self._require(names)
        return [self.folder.path(name) for name in names]

    def dataset(self, subfolder: Subfolder) -> "Dataset":
        """The rows under a subfolder. Each KEY=VALUE folder below it becomes a column of text."""
        import pyarrow.dataset as ds

        base, files = self.folder.path(subfolder_name(subfolder)), self.files(subfolder)
        levels = (level for path in files for level in path.removeprefix(base).split("/") if "=" in level)
        keys = dict.fromkeys((level.partition("=")[0] for level in levels), pa.string())
        return ds.dataset(
            files,
            format="ipc",
            filesystem=self.folder.filesystem,
            partitioning=ds.partitioning(pa.schema(keys), flavor="hive"),
            partition_base_dir=base,
        )

    def _require(self, names: list[str]) -> None:
        listed = self.manifest["files"]
        _require_whole(self.folder, {name: listed[name] for name in names}, self.folder.sizes_of(names))


def manifest_at(location: Location) -> dict[str, Any] | None:
    """The manifest of the run in a folder, finished or not; None if there is no run."""
    with _reaching(location):
        folder = Folder.at(location)
        return _read_manifest(folder) if folder.has(MANIFEST) else None


def free_bytes(out: Location | None) -> int | None:
    """The room on the disk where a run would go; None for an object store, which states no limit."""
    folder = Folder.at("runs" if out is None else out)
    if not folder.is_local:
        return None
    path = Path(folder.root)
    return shutil.disk_usage(next(place for place in (path, *path.parents) if os.path.exists(place))).free


@contextmanager
def _reaching(location: Location) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise InputError(f"cannot use {location} as the folder of a run: {reason}") from None


def _new_folder(name: str) -> Path:
    plain = "".join(letter if letter.isalnum() or letter == "_" else "-" for letter in name[:40])
    stem = f"{plain}-{time.strftime('%Y%m%d-%H%M%S')}"
    Path("runs").mkdir(exist_ok=True)
    attempts = count(2)
    path = Path("runs", stem)
    while True:
        with suppress(FileExistsError):
            path.mkdir()
            return path
        path = Path("runs", f"{stem}-{next(attempts)}")


def _is_draft(name: str) -> bool:
    return name.rpartition("/")[2].startswith(DRAFT)


def _require_empty(folder: Folder) -> None:
    names = [
        name for name in folder.entries() if not (name.startswith(store_claim.PREFIX) or _is_draft(name))
    ]
    if MANIFEST in names:
        raise InputError(
            f"{folder.location} already holds a run, and a run is never overwritten; "
            "choose another --out, or add --resume if that one was stopped"
        )
    if names:
        raise InputError(f"{folder.location} is not empty (it holds {min(names)}); choose another --out")


def _read_manifest(folder: Folder) -> dict[str, Any]:
    if not folder.has(MANIFEST):
        raise InputError(f"{folder.location} holds no run: there is no {MANIFEST} in it")
    try:
        manifest = folder.read_json(MANIFEST)
    except ValueError as error:
        raise InputError(f"{folder.path(MANIFEST)} is damaged: {error}") from None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT or "state" not in manifest:
        raise InputError(f"{folder.path(MANIFEST)} is not in format {FORMAT}, which this stratsim reads")
    return manifest


def _damage(folder: Folder, listed: Mapping[str, int], found: Mapping[str, int]) -> str:
    faults = [
        f"{name} has {found[name]:,} bytes instead of {size:,}" if name in found else f"{name} is missing"
        for name, size in listed.items()
        if found.get(name) != size
    ]
    more = f"; and {len(faults) - 5:,} more files" if len(faults) > 5 else ""
    return f"the run in {folder.location} is damaged: {'; '.join(faults[:5])}{more}" if faults else ""


def _require_whole(folder: Folder, listed: Mapping[str, int], found: Mapping[str, int]) -> None:
    if damage := _damage(folder, listed, found):
        raise RunError(damage)
