"""A small process that clears up after an embedded Ray, even if the driver is killed.

    python janitor.py FOLDER

It reads the ids of the processes that the driver started, one to a line. At an empty line, or when the driver
is gone, it ends those that are left and removes the folder. Ray's agents would otherwise outlive the driver.
"""

import shutil
import sys
import time
from contextlib import suppress

import psutil

_PATIENCE_SECONDS = 10


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _clear_up(folder: str) -> None:
    processes = set()  # each knows its start time, so an id that was used again is not mistaken for it
    while line := sys.stdin.readline().strip():
        with suppress(psutil.Error):
            processes.add(psutil.Process(int(line)))
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while any(map(_is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.01)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _clear_up(sys.argv[1])
