"""Where agents' rows go: which folder, with which key columns, and packed with which others."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from stratsim.errors import RunError
from stratsim.results.store_folder import Subfolder
from stratsim.results.store_parts import Part, PartWriter
from stratsim.simulation.plan import Recorder

UNIT_BYTES = 2**26
"""The rows of one unit of work, which may have to travel back to the driver, should not exceed this."""
MOST_CARRIED_BYTES = 2**29
COLUMN_KEYS = ("point", "replicate")
"""Keys that are columns, so that many cases can share a file. The others are levels of folders."""

Block = tuple[Subfolder, pa.Table]


@dataclass(frozen=True)
class Storage:
    """Stores the rows of the first `keep` agents, of `agent_bytes` each, in files numbered `pack`.

    With a list in `held`, rows are put there instead, for `write_packed`.
    """

    writer: PartWriter
    keep: int
    agent_bytes: float
    key: Mapping[str, Any] = field(default_factory=dict)
    pack: int = 0
    held: list[Block] | None = None

    def recorder(self, written: list[Part]) -> Recorder:
        """A function that stores rows, under any further keys, and lists their files in `written`."""

        def record(rule: str | None, first: int, table: pa.Table, /, **key: Any) -> None:
            subfolder, table = self._subfolder(rule, key), self._with_keys(table)
            if self.held is not None:
                self.held.append((subfolder, _copy(table)))
                return
            written.append(self.writer.write(subfolder, first, table, self.pack))
            if written[-1].data and sum(part.size for part in written) > MOST_CARRIED_BYTES:
                raise RunError(
                    f"a worker cannot see {self.writer.folder.location}, and a shard's rows are too large to "
                    "send back; give --out a folder that all nodes share or an s3:// address, or lower --keep"
                )

        return record

    def _subfolder(self, rule: str | None, further: Mapping[str, Any]) -> Subfolder:
        key = {**self.key, **further}
        levels = [(name, str(value)) for name, value in key.items() if name not in COLUMN_KEYS]
        return ("population", *levels) if rule is None else ("outcomes", *levels, ("rule", rule))

    def _with_keys(self, table: pa.Table) -> pa.Table:
        for name in reversed(COLUMN_KEYS):
            if name in self.key:
                table = table.add_column(0, name, pa.array(np.full(len(table), self.key[name], np.int32)))
        return table


def _copy(table: pa.Table) -> pa.Table:
    """A few kept rows are a view of a whole block of agents, which they would keep in memory."""
    memory = pa.default_cpu_memory_manager()
    return pa.Table.from_batches([batch.copy_to(memory) for batch in table.to_batches()])


def write_packed(writer: PartWriter, blocks: Mapping[int, list[Block]]) -> Iterator[Part]:
    """One file for each folder and set of columns, numbered after the first setting in it."""
    files: dict[tuple[Subfolder, tuple[str, ...]], dict[int, list[pa.Table]]] = defaultdict(dict)
    for number, held in blocks.items():
        for subfolder, table in held:
            files[subfolder, tuple(table.column_names)].setdefault(number, []).append(table)
    for (subfolder, _), tables in files.items():
        joined = pa.concat_tables([table for own in tables.values() for table in own]).combine_chunks()
        yield writer.write(subfolder, 0, joined, min(tables))
