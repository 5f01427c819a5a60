"""A scenario with a Python function in it, through which a test can disturb a run at a chosen moment.

python faults.py FOLDER OUT WORKERS [resume]
"""

import os
import signal
import sys
import time
from pathlib import Path

import stratsim

BLOCK = 4096
BLOCKS = 12


def scenario(folder, **changes):
    """Each block of agents logs a line to folder/calls. The sixth meets the fault named in folder/fault."""

    def watched(X):
        if len(X) == BLOCK:
            _disturb(Path(folder))
        return X / 3

    return {
        "label": "Y",
        "agents": BLOCKS * BLOCK,
        "groups": ["G"],
        "variables": {
            "X": "normal(0, 1)",
            "G": "bernoulli(0.3)",
            "W": watched,
            "Z": "normal(G, 1)",
            "Y": "W + Z",
        },
        "actions": {"Z": {}},
        "cost": {"quadratic": {"Z": 2}},
        "rules": {"a": {"score": "Z + X", "accept": 0.3}},
        **changes,
    }


def calls(folder):
    """The parent process of each block so far: on Ray, that of its node."""
    return (folder / "calls").read_text().split() if (folder / "calls").exists() else []


def _disturb(folder):
    with (folder / "calls").open("a") as log:
        log.write(f"{os.getppid()}\n")
    if len(calls(folder)) < 6 or not (folder / "fault").exists():
        return
    fault = (folder / "fault").read_text()
    if fault == "hang":
        while (folder / "fault").exists():
            time.sleep(0.05)
        return
    (folder / "fault").unlink(missing_ok=True)
    if fault == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    elif fault == "interrupt":
        raise KeyboardInterrupt
    else:
        _fill(Path(fault))


def _fill(path):
    room = os.statvfs(path.parent)
    path.write_bytes(bytes(room.f_bavail * room.f_frsize - 200_000))


def contents(out):
    """Every stored table of a run, by file."""
    stored = stratsim.read(out).stored
    return {name: stored.read(name) for name in stored.manifest["files"]}


def assert_same(out, undisturbed):
    found, expected = contents(out), contents(undisturbed)
    assert list(found) == list(expected)
    assert [name for name in found if found[name] != expected[name]] == []
    assert set(stratsim.read(out).stored.folder.sizes()) == {*expected, "manifest.json"}


if __name__ == "__main__":
    from stratsim.study import journal

    journal.SAVE_SECONDS, journal.SAVING_SHARE = 0, float("inf")
    folder, out, workers, *resume = sys.argv[1:]
    try:
        stratsim.run(
            scenario(folder), out=out, workers=int(workers) if workers else None, resume=bool(resume)
        )
    except (KeyboardInterrupt, stratsim.RunError) as error:
        sys.exit(repr(error))
