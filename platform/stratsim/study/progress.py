"""Progress on standard error: a bar on a terminal or in a notebook, and a line now and then in a log."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

_KNOWN = "{percentage:3.0f}% of {total_fmt} {unit}, {elapsed} so far, {remaining} to go"
_OPEN_ENDED = "{n_fmt} {unit}, {elapsed} so far"


class _Meter(tqdm):  # type: ignore[misc]
    _lock = threading.RLock()  # tqdm's own is a semaphore between processes, which a killed run would leak


class _Log:
    """Turns each redrawing of the bar into a line."""

    def write(self, text: str) -> None:
        if line := text.strip():
            print(line, file=sys.stderr, flush=True)


@contextmanager
def progress(
    total: int | None, shown: bool = True, what: str = "agents"
) -> Iterator[Callable[[int], object]]:
    """A function to call with each number done. A short run shows nothing."""
    bar, text = ("", _OPEN_ENDED) if total is None else ("{bar:30} ", _KNOWN)
    if sys.stderr.isatty() or "ipykernel" in sys.modules:
        style = {"bar_format": bar + text, "delay": 2, "mininterval": 0.2}
    else:
        style = {"bar_format": text, "file": _Log(), "delay": 10, "mininterval": 10, "maxinterval": 3600}
    style |= {"unit": what, "unit_scale": (total or 0) > 9999, "miniters": 1, "leave": False}
    with _Meter(total=total, disable=not shown, **style) as meter:
        yield lambda done: meter.update(done if total is None else min(done, total - meter.n))
