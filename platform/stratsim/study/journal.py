"""What a run has finished so far, saved now and then so that it can be resumed."""

import io
import pickle
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from stratsim.errors import InputError
from stratsim.results.store import PROGRESS, RunWriter
from stratsim.results.store_parts import Part
from stratsim.simulation.statistics import Statistics
from stratsim.study.conclude import Conclusion
from stratsim.study.tally import Span, Tally, Total

SAVE_SECONDS = 1.0
SAVING_SHARE = 0.02


@dataclass(frozen=True)
class Played:
    """The conclusions of some settings, by their number, and the files that they share."""

    conclusions: dict[int, Conclusion]
    parts: tuple[Part, ...] = ()


@dataclass
class Journal:
    """The settings that are `played`, and the `tallies` of those under way. Saving needs a `writer`."""

    writer: RunWriter | None = None
    played: list[Played] = field(default_factory=list)
    tallies: dict[int, dict[int, Tally]] = field(default_factory=dict)
    is_saved: bool = False
    _written: int = 0
    _due: float = field(default_factory=lambda: time.monotonic() + SAVE_SECONDS)

    @classmethod
    def reopen(cls, writer: RunWriter) -> Self:
        """The saved journal, less whatever has lost a file since."""
        sizes = writer.folder.sizes()
        saved = {name: _read(writer, name) for name in sorted(sizes) if name.startswith(PROGRESS)}
        tallies = saved.pop(PROGRESS, {})
        for tally in (tally for own in tallies.values() for tally in own.values()):
            tally.nodes = {span: total for span, total in tally.nodes.items() if _whole(total.parts, sizes)}
        played = [each for batch in saved.values() for each in batch if _whole(each.parts, sizes)]
        return cls(writer, played, tallies, is_saved=True, _written=len(played))

    @property
    def conclusions(self) -> dict[int, Conclusion]:
        return {number: each for played in self.played for number, each in played.conclusions.items()}

    @property
    def parts(self) -> list[Part]:
        return [part for played in self.played for part in played.parts]

    @property
    def has_progress(self) -> bool:
        return bool(self.played) or any(
            tally.nodes for own in self.tallies.values() for tally in own.values()
        )

    def receive(self, parts: Iterable[Part]) -> tuple[Part, ...]:
        return self.writer.receive(parts) if self.writer else ()

    def add(self, played: Played) -> None:
        self.played.append(Played(played.conclusions, self.receive(played.parts)))
        for number in played.conclusions:
            self.tallies.pop(number, None)

    def save_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self.save()

    def save(self) -> None:
        """Settings that are played are written once; the tallies replace their last state."""
        if not self.writer:
            return
        started = time.monotonic()
        if new := self.played[self._written :]:
            _write(self.writer, f"{PROGRESS}-{time.time_ns()}", new)
            self._written += len(new)
        _write(self.writer, PROGRESS, self.tallies)
        self.is_saved = True
        self._due = time.monotonic() + max(SAVE_SECONDS, (time.monotonic() - started) / SAVING_SHARE)


def _write(writer: RunWriter, name: str, value: object) -> None:
    sink = io.BytesIO()
    _Writer(sink, protocol=5).dump(value)
    writer.folder.write_bytes(name, sink.getvalue())


def _read(writer: RunWriter, name: str) -> Any:
    data = writer.folder.read_bytes(name)
    try:
        return _Reader(io.BytesIO(data)).load()
    except Exception as error:
        raise InputError(
            f"{writer.folder.path(name)} is damaged ({error}); delete it to redo the work that it records"
        ) from None


def _whole(parts: Iterable[Part], sizes: Mapping[str, int]) -> bool:
    return all(sizes.get(part.name) == part.size for part in parts)


def _array(data: bytes, kind: str, shape: tuple[int, ...]) -> Any:
    """With an empty shape, a scalar. NumPy makes no array of objects from bytes."""
    return np.frombuffer(data, kind).reshape(shape)[()]


class _Writer(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            return _array, (value.tobytes(), value.dtype.str, value.shape)
        return NotImplemented


class _Reader(pickle.Unpickler):
    """A run's folder may be shared, so its journal can name these few inert records and nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        for known in (Played, Conclusion, Tally, Span, Total, Statistics, Part, _array):
            if (module, name) == (known.__module__, known.__name__):
                return known
        raise pickle.UnpicklingError(f"it names {module}.{name}")
