"""Progress on standard error: a bar on a terminal or in a notebook, and a line now and then in a log."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

_TEXT = "{percentage:3.0f}% of {total_fmt} agents, {elapsed} so far, {remaining} to go"


class _Log:
    """Turns each redrawing of the bar into a line."""

    def write(self, text: str) -> None:
        if line := text.strip():
            print(line, file=sys.stderr, flush=True)


@contextmanager
def progress(agents: int, shown: bool = True) -> Iterator[Callable[[int], object]]:
    """A function to call with each number of agents done. A short run shows nothing."""
    if sys.stderr.isatty() or "ipykernel" in sys.modules:
        style = {"bar_format": "{bar:30} " + _TEXT, "delay": 2, "mininterval": 0.2}
    else:
        style = {"bar_format": _TEXT, "file": _Log(), "delay": 10, "mininterval": 10, "maxinterval": 3600}
    with tqdm(total=agents, unit_scale=True, miniters=1, leave=False, disable=not shown, **style) as bar:
        yield lambda done: bar.update(min(done, agents - bar.n))
