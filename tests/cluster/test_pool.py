"""The scheduler, on an embedded Ray."""

import importlib
import os
import signal
import sys
import threading
import traceback
from itertools import count, islice

import numba
import numpy as np
import pytest

from stratsim.cluster.pool import cluster_address, open_pool
from stratsim.cluster.scheduler import ATTEMPTS
from stratsim.errors import InputError, RunError

pytestmark = pytest.mark.ray

USERS_MODULE = """
import numba
FACTOR = 1

@numba.njit
def square(x):
    return x * x

class Scaled:
    def __call__(self, unit):
        import users_helper
        return Answer(FACTOR * square(unit) + users_helper.OFFSET)

class Answer(int):
    pass
"""


@pytest.fixture(scope="module")
def pool():
    with open_pool(2) as opened:
        yield opened


def tally(path):
    """Count a call, across processes."""
    with path.open("a") as file:
        file.write("x")
    return path.stat().st_size


def test_every_unit_is_answered_once(pool):
    assert sorted(pool.map(lambda unit: unit * 2, range(200))) == [(unit, unit * 2) for unit in range(200)]
    assert list(pool.map(abs, [])) == []


def test_units_are_read_only_a_little_ahead(pool):
    units = count()
    assert len(list(islice(pool.map(abs, units), 5))) == 5
    assert next(units) < 20


def test_a_killed_actor_loses_no_unit(pool, tmp_path):
    def job(unit):
        if unit == 3 and tally(tmp_path / "calls") == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return unit

    assert sorted(pool.map(job, range(20))) == [(unit, unit) for unit in range(20)]
    assert (tmp_path / "calls").read_text() == "xx"


def test_a_unit_that_kills_every_worker_is_given_up_and_its_neighbours_are_not(pool, tmp_path):
    def job(unit):
        if unit == 2:
            tally(tmp_path / "calls")
            os._exit(1)
        return unit

    results = dict(pool.map(job, range(12), on_crash=lambda unit, error: error))
    assert isinstance(results.pop(2), RunError)
    assert results == {unit: unit for unit in range(12) if unit != 2}
    assert len((tmp_path / "calls").read_text()) == ATTEMPTS


def test_an_error_comes_back_once_with_its_own_traceback(pool, tmp_path):
    def users_function(unit):
        tally(tmp_path / "calls")
        return {}["no such key"]

    with pytest.raises(KeyError) as raised:
        list(pool.map(users_function, [0]))
    shown = "".join(traceback.format_exception(raised.value))
    assert "in users_function" in shown
    assert 'return {}["no such key"]' in shown
    assert (tmp_path / "calls").read_text() == "x"


def test_an_error_that_cannot_be_pickled_still_comes_back(pool):
    def job(unit):
        raise ValueError("holds a lock", threading.Lock())

    with pytest.raises(RuntimeError, match=r"ValueError.*holds a lock"):
        list(pool.map(job, [0]))


def test_a_job_that_cannot_be_sent_says_what_to_do(pool):
    lock = threading.Lock()
    with pytest.raises(InputError, match="workers=0"):
        list(pool.map(lambda unit: lock.locked(), [0]))


def test_a_module_that_workers_cannot_import_travels_with_its_current_state(pool, tmp_path, monkeypatch):
    (tmp_path / "users_module.py").write_text(USERS_MODULE)
    (tmp_path / "users_helper.py").write_text("OFFSET = 1")
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("users_module")
    module.FACTOR = 10
    [(_, answer)] = pool.map(module.Scaled(), [3])
    del sys.modules["users_module"]
    sys.modules.pop("users_helper", None)
    assert answer == 91
    assert type(answer) is module.Answer


def test_an_installed_kernel_travels_by_name_so_that_its_cache_is_used(pool):
    from numba.typed.typedlist import _length

    assert isinstance(_length, numba.core.registry.CPUDispatcher)
    job = lambda kernel: kernel is sys.modules["numba.typed.typedlist"]._length  # noqa: E731
    assert list(pool.map(job, [_length])) == [(0, True)]


def test_a_large_array_is_shared_between_actors_not_copied(pool):
    table = np.arange(2 * 10**6, dtype=float)
    answers = dict(pool.map(lambda row: (table[row], table.flags.writeable), [5, -1]))
    assert answers == {0: (5, False), 1: (table[-1], False)}
    first, second = (pool.shelf.pack((number, table)).arrays for number in range(2))
    assert first == second != pool.shelf.pack(table.copy()).arrays


def test_workers_keep_the_users_home(pool):
    assert list(pool.map(os.path.expanduser, ["~"])) == [(0, os.path.expanduser("~"))]


def test_ray_address_names_a_cluster_unless_there_are_no_workers(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:1")
    assert cluster_address(None, None) == "127.0.0.1:1"
    assert cluster_address(2, "127.0.0.1:2") == "127.0.0.1:2"
    assert cluster_address(0, None) is None
    for workers, address in [(0, "127.0.0.1:2"), (-1, None), (1.5, None)]:
        with pytest.raises(InputError, match="--workers"):
            cluster_address(workers, address)
