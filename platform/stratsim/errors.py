"""The errors that users are meant to read."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """Something the user gave is wrong. The message says what, and how to mend it (exit status 2)."""


class RunError(RuntimeError):
    """A run could not go on for a reason that the message explains in full (exit status 1)."""


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put a file name or a key in front of any InputError raised inside."""
    try:
        yield
    except InputError as error:
        error.args = (f"{place}: {error}",)
        raise


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    by_folded = {choice.casefold(): choice for choice in known}
    choices = list(by_folded.values())
    if nearest := get_close_matches(str(name).casefold(), by_folded, n=1):
        return InputError(f"unknown {kind} {name!r}; did you mean {by_folded[nearest[0]]!r}?")
    listed = ", ".join(choices[:30]) + (", ..." if len(choices) > 30 else "")
    return InputError(f"unknown {kind} {name!r}; " + (f"choose from {listed}" if choices else "none exist"))
