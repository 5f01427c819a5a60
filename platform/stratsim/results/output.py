"""Files that the user asks for appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stratsim.errors import RunError


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A draft to write, which takes the target's place when the block ends well."""
    draft = target.with_name(f".draft-{os.getpid()}-{target.name}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        draft.replace(target)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise RunError(f"could not write {target}: {reason}; name another place") from None
    finally:
        with suppress(OSError):
            draft.unlink()
