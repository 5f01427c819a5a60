"""The folder of a run, on a disk or in an object store. Names are relative to it, with forward slashes."""

import json
import os
import secrets
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, urlsplit

import pyarrow as pa
from pyarrow import fs

from stratsim.errors import InputError, RunError

Subfolder = Sequence[str | tuple[str, str]]
DRAFT = ".draft-"  # Arrow datasets skip names with a leading dot


def subfolder_name(subfolder: Subfolder) -> str:
    """("outcomes", ("rule", "a/b")) is outcomes/rule=a%2Fb, which readers of Hive partitions decode."""
    return "/".join(part if isinstance(part, str) else _level(*part) for part in subfolder)


def _level(key: str, value: str) -> str:
    level = f"{key}=" + "".join(each if each.isalnum() else quote(each, safe="") for each in value)
    if len(level.encode()) > 255:
        raise InputError(f"the {key} name {value[:40]!r}... is too long to name a folder; shorten it")
    return level


def write_arrow(sink: pa.NativeFile, table: pa.Table) -> None:
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)


@dataclass(frozen=True)
class Folder:
    """`location` is what the user calls the folder; `root` is its path within `filesystem`."""

    location: str
    filesystem: fs.FileSystem
    root: str

    @classmethod
    def at(cls, location: str | os.PathLike[str]) -> Self:
        location = os.fspath(location)
        if not location:
            raise InputError("the name of the run's folder is empty")
        if "://" not in location:
            return cls(
                location, fs.LocalFileSystem(use_mmap=True), Path(location).expanduser().resolve().as_posix()
            )
        if urlsplit(location).password is not None:
            raise InputError(
                "the address holds a password, which would be printed and stored with the run; "
                "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead"
            )
        try:
            filesystem, root = fs.FileSystem.from_uri(location)
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"{location}: not a folder or an s3://BUCKET/FOLDER address: {error}") from None
        return cls(location, filesystem, root.rstrip("/"))

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, fs.LocalFileSystem)

    def path(self, name: str) -> str:
        return f"{self.root}/{name}"

    def has(self, name: str) -> bool:
        return bool(self.filesystem.get_file_info(self.path(name)).is_file)

    def entries(self, *, recursive: bool = False) -> dict[str, fs.FileInfo]:
        selector = fs.FileSelector(self.root, allow_not_found=True, recursive=recursive)
        return {info.path[len(self.root) + 1 :]: info for info in self.filesystem.get_file_info(selector)}

    def sizes(self) -> dict[str, int]:
        """The length of every file, at any depth."""
        return {name: info.size for name, info in self.entries(recursive=True).items() if info.is_file}

    def sizes_of(self, names: list[str]) -> dict[str, int]:
        """The length of each of these files that exists."""
        infos = self.filesystem.get_file_info([self.path(name) for name in names])
        return {name: info.size for name, info in zip(names, infos, strict=True) if info.is_file}

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_file(self.path(name))

    def prune(self) -> None:
        """Remove the empty folders within this one, on a disk."""
        for path, _, _ in list(os.walk(self.root, topdown=False))[:-1] if self.is_local else ():
            with suppress(OSError):
                os.rmdir(path)

    def read_bytes(self, name: str) -> bytes:
        with self.filesystem.open_input_stream(self.path(name)) as source:
            return bytes(source.read())

    def read_json(self, name: str) -> Any:
        return json.loads(self.read_bytes(name))

    def read_table(self, name: str, columns: Collection[str] | None = None) -> pa.Table:
        """The whole file, or those of `columns` that it has."""
        with self.filesystem.open_input_file(self.path(name)) as source:
            # From a buffer, Arrow reads the footer in this thread instead of waiting for another.
            reader = pa.ipc.open_file(source.read_buffer() if self.is_local else source)
            if columns is None:
                return reader.read_all()
            fields = [index for index, column in enumerate(reader.schema.names) if column in columns]
            if self.is_local or not fields:  # a mapped file is read only where it is touched
                return reader.read_all().select(fields)
            return pa.ipc.open_file(source, options=pa.ipc.IpcReadOptions(included_fields=fields)).read_all()

    def write_bytes(self, name: str, data: bytes) -> None:
        with self._writing(name) as sink:
            sink.write(data)

    def write_json(self, name: str, value: object) -> None:
        # JSON has no infinity, so a bound of inf is stored as the text "Infinity".
        portable = json.loads(json.dumps(value, default=str), parse_constant=str)
        self.write_bytes(name, json.dumps(portable, indent=1).encode())

    def write_table(self, name: str, table: pa.Table) -> int:
        """Returns the length of the file."""
        with self._writing(name) as sink:
            write_arrow(sink, table)
            return int(sink.tell())

    @contextmanager
    def _writing(self, name: str) -> Iterator[pa.NativeFile]:
        """An object appears when its upload completes; a file on disk, when its draft is renamed."""
        try:
            with self._drafted(name) if self.is_local else self._stream(self.path(name)) as sink:
                yield sink
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno else error
            raise RunError(f"could not write {self.path(name)}: {reason}") from None

    @contextmanager
    def _drafted(self, name: str) -> Iterator[pa.NativeFile]:
        final = Path(self.path(name))
        final.parent.mkdir(parents=True, exist_ok=True)
        draft = final.with_name(DRAFT + secrets.token_hex(8))
        try:
            with self._stream(str(draft)) as sink:
                yield sink
            draft.replace(final)
        finally:
            draft.unlink(missing_ok=True)

    def _stream(self, path: str) -> pa.NativeFile:
        return self.filesystem.open_output_stream(path, compression=None)
