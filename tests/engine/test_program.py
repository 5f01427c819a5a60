"""Selections, sums, cells, lookups and Python calls."""

import gc
import random

import numpy as np
import pytest

from stratsim.engine.collector import collector_paused
from stratsim.engine.nodes import AGENT, ONE, as_node, call, lookup, outputs, symbol, where
from stratsim.engine.program import Binned, Column, Program, Sum, evaluate
from stratsim.errors import InputError

X = symbol("x")


@pytest.mark.parametrize("count", [0, 1, 7, 8, 1023, 1024, 1025, 5000])
def test_selected_requests_equal_masks_in_numpy(count):
    x = np.random.default_rng(count).normal(size=count)
    cell = np.arange(count) % 3 * 2
    cells = np.argsort(cell, kind="stable"), np.cumsum(np.bincount(cell, minlength=5))
    program = Program(
        [Column(X * X + 1, X > 0, -X), Sum(X + 2, X, X > 0), Binned(X, when=X < 1), Sum(X), AGENT]
    )
    columns, sums, binned = program.run(count, 300, {X: x}, cells)
    np.testing.assert_array_equal(columns, [np.where(x > 0, x * x + 1, -x), 300 + np.arange(count)])
    term = (x + 2) * x * (x > 0)
    expected = [[np.bincount(cell, each**power, 5) for power in (1, 2)] for each in (term, x)]
    np.testing.assert_allclose(sums, np.transpose(expected, (2, 0, 1)), atol=1e-11)
    np.testing.assert_allclose(binned[0], np.bincount((300 + np.arange(count)) % 256, x * (x < 1), 256))


def test_calls_run_between_stages_once_and_only_for_the_agents_asked():
    sizes = []

    def both(a, b):
        sizes.append(len(a))
        return a + b, a * b

    first, second = outputs(call(both, [X + 1, 2], when=X > 0), 2)
    x = np.arange(-1000.0, 2001)
    got = evaluate([call(np.sqrt, [first]) + second + (X + 1)], len(x), inputs={X: x})[0]
    np.testing.assert_allclose(got, np.where(x > 0, np.sqrt(abs(x + 3)) + 2 * (x + 1), 0) + x + 1)
    assert sizes == [2000]


def test_a_function_must_return_a_column():
    with pytest.raises(InputError, match="one number for each"):
        evaluate([call(np.mean, [AGENT])], 5)


def test_lookup_is_nan_outside_its_table():
    np.testing.assert_array_equal(evaluate([lookup([5, 6], AGENT - 1)], 4)[0], [np.nan, 5, 6, np.nan])


def test_a_program_prints_its_instructions():
    assert str(Program([Sum(2 * X + 1)])) == "r0 = LOAD\nr0 = LINEAR2 1*1 2*r0\n#0 = SUM r0 1"


def random_graph(rng, x, y):
    """Pairs of a node and its values, with much sharing and with calls in between."""
    pool = [(X, x), (symbol("y"), y), (as_node(2), np.full(len(x), 2.0))]
    tests = [(ONE, np.ones(len(x)))]
    for _ in range(40):
        (a, u), (b, v), (test, holds) = rng.choice(pool[-6:]), rng.choice(pool), rng.choice(tests)
        other, also = rng.choice(tests)
        tests.append(
            rng.choice([(a < b, 1.0 * (u < v)), (a <= b, 1.0 * (u <= v)), (test * other, holds * also)])
        )
        made = [(a + b, u + v), (a - b, u - v), (0.3 * a, 0.3 * u), (a * test, u * holds), (abs(a), abs(u))]
        made += [
            (where(test, a, b), np.where(holds, u, v)),
            (call(np.maximum, [a, b], test), np.maximum(u, v) * holds),
        ]
        pool.append(rng.choice([*made, *made[:3], tests[-1]]))
    return pool, tests


@pytest.mark.parametrize("seed", range(5))
def test_random_programs_equal_numpy(seed):
    rng, (x, y) = random.Random(seed), np.random.default_rng(seed).normal(size=(2, 1100))
    for _ in range(60):
        pool, tests = random_graph(rng, x, y)
        requests, columns, sums = [], [], []
        for when, holds in rng.choices(tests, k=4):
            (a, u), (b, v), (c, w) = rng.choices(pool + tests, k=3)
            requests += [Sum(c, b, when), Column(a, when, b)]
            columns.append(np.where(holds, u, v))
            sums.append(w * v @ holds)
        output = Program(requests).run(len(x), inputs={X: x, symbol("y"): y})
        np.testing.assert_array_equal(output.columns, columns)
        np.testing.assert_allclose(output.sums[0, :, 0], sums, atol=1e-8)


def test_the_collector_runs_again_after_a_failure():
    with pytest.raises(ZeroDivisionError), collector_paused():
        1 / gc.isenabled()
    assert gc.isenabled()
