"""One attempt at a run: starting it or taking it up again, and what is left behind if it stops."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from stratsim.errors import InputError, RunError
from stratsim.results.store import Location, RunWriter, manifest_at
from stratsim.results.wording import listed
from stratsim.study.budget import Budget
from stratsim.study.fingerprint import changes
from stratsim.study.journal import Journal

_log = logging.getLogger(__name__)


def stopped_run(manifest: Mapping[str, Any]) -> Path:
    """The latest unfinished run under runs/ that `manifest` also describes."""
    for path in sorted(Path("runs").glob("*/"), reverse=True):
        with suppress(InputError):
            found = manifest_at(path) or {}
            if found.get("state") == "running" and found.get("fingerprint") == manifest["fingerprint"]:
                return path
    raise InputError(
        "--resume found no unfinished run of this scenario under runs/; name its folder with --out"
    )


def earlier_state(out: Location, manifest: Mapping[str, Any]) -> str | None:
    """The state of the run in `out`, which must be the one that `manifest` describes, if any."""
    if not (earlier := manifest_at(out)):
        _log.warning("There is nothing to resume in %s; starting from the beginning.", out)
        return None
    if changed := changes(earlier.get("fingerprint", {}), manifest["fingerprint"]):
        raise InputError(
            f"cannot resume {out}: {listed(changed)} changed since it was started. "
            "Undo that, or start afresh with another --out"
        )
    return str(earlier["state"])


@contextmanager
def attempt(
    out: Location | None, manifest: Mapping[str, Any], budget: Budget, resume: bool
) -> Iterator[tuple[RunWriter, Journal]]:
    """Hold the run's folder. An attempt that stops saves its progress or, with none, leaves nothing."""
    if not resume:
        budget.require_room(out, manifest["kept"])
    with RunWriter.reopen(out) if resume and out else RunWriter.create(out, manifest) as writer:
        if resume:
            budget.require_room(out, manifest["kept"], sum(writer.folder.sizes().values()))
        journal = Journal.reopen(writer) if resume else Journal(writer)
        try:
            yield writer, journal
        except BaseException as error:
            with suppress(RunError, OSError):  # on a full disk, the last saved journal stands
                _leave(writer, journal, error)
            raise


def _leave(writer: RunWriter, journal: Journal, error: BaseException) -> None:
    if writer.manifest["state"] == "finished":  # it was only shutting down that failed
        return
    from_outside = isinstance(error, RunError) or not isinstance(error, Exception)
    if not journal.is_saved and not (from_outside and journal.has_progress):
        writer.discard()
        return
    if from_outside:
        _log.warning("The run in %s is unfinished; add --resume to carry on.", writer.location)
    journal.save()
