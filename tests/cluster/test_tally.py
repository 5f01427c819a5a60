"""Sums do not depend on how shards are cut, or on the order in which they arrive."""

from functools import reduce
from operator import add

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import stratsim
from stratsim.study import evaluate
from stratsim.study.evaluate import Evaluator
from stratsim.study.tally import Span, Tally, Total, pairwise


def bracketed(grains):
    """A total that spells out its order of addition."""
    return Total([Spelt(str(grains.start))])


class Spelt(str):
    def __add__(self, other):
        return Spelt(f"({self}+{other})")


@given(st.integers(1, 70), st.randoms(use_true_random=False))
def test_any_cut_and_any_order_add_up_in_the_same_brackets(grains, random):
    spans, start = [], 0
    while start < grains:
        sizes = [size for size in (1, 2, 4, 8, 16) if start % size == 0 and start + size <= grains]
        spans.append(Span(start, random.choice(sizes)))
        start += spans[-1].size
    random.shuffle(spans)
    tally = Tally(grains, {})
    for number, span in enumerate(spans):
        missing = [grain for left in spans[number:] for grain in range(left.start, sum(left))]
        assert reduce(add, map(list, tally.gaps())) == sorted(missing)
        tally.add(span, pairwise(range(span.start, sum(span)), 1, bracketed))
    assert tally.gaps() == []
    assert tally.root == pairwise(range(grains), 1, bracketed)


def test_shards_of_any_length_give_the_mesa_models_own_sums(monkeypatch):
    scenario = stratsim.vary(stratsim.load("hiring"), agents=11 * 2**16 + 5)
    model = stratsim.StrategicModel(scenario)
    model.publish()
    model.step()
    for seconds in (0, 1e6):
        monkeypatch.setattr(evaluate, "SHARD_SECONDS", seconds)
        monkeypatch.setattr(evaluate, "SECONDS_PER_CORE", 0)
        for sharded, whole in zip(
            Evaluator().evaluate(scenario, model.rules), model.statistics.values(), strict=True
        ):
            np.testing.assert_array_equal(sharded.sums, whole.sums)
            np.testing.assert_array_equal(sharded.batches, whole.batches)
