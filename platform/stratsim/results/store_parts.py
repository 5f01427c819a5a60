"""The files of per-agent rows, which workers write."""

import re
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa

from stratsim.results.store_folder import Folder, Subfolder, subfolder_name, write_arrow


@dataclass(frozen=True)
class Part:
    """One file of rows. From a worker that cannot see the folder, `data` carries the file to the driver."""

    name: str
    size: int
    data: bytes | None = None


def is_part(name: str) -> bool:
    return bool(re.fullmatch(r".+/\d{6}-\d{20}\.arrow", name))


@dataclass(frozen=True)
class PartWriter:
    """Picklable. Writing a part again replaces it with the same bytes, so a retry is harmless."""

    folder: Folder
    marker: str

    def write(self, subfolder: Subfolder, first_agent: int, table: pa.Table, pack: int = 0) -> Part:
        """Files sort by `pack`, which tells apart groups of cases that share a subfolder, then by agent."""
        name = f"{subfolder_name(subfolder)}/{pack:06d}-{first_agent:020d}.arrow"
        if self._sees_folder():
            return Part(name, self.folder.write_table(name, table))
        sink = pa.BufferOutputStream()
        write_arrow(sink, table)
        return Part(name, sink.tell(), sink.getvalue().to_pybytes())

    def _sees_folder(self) -> bool:
        with suppress(OSError):  # such as a node without the store's credentials
            return self.folder.has(self.marker)
        return False
