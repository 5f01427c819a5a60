"""The branch and bound over boxes, against enumeration."""

from itertools import product

import numpy as np
import pytest
from scipy.optimize import linprog, minimize

from stratsim.errors import InputError
from stratsim.strategy.trees.ensemble import Ensemble, Link, Tree, staircase
from stratsim.strategy.trees.search import TreeSearch
from stratsim.strategy.trees.state import (
    FIXED,
    HIGH,
    LINEAR,
    LOW,
    MAX,
    MIN,
    QUADRATIC,
    START,
    STEP,
    Agent,
    group_levers,
)


def random_tree(rng, columns, depth, cuts):
    splits = 2**depth - 1
    left = np.concatenate([2 * np.arange(splits) + 1, np.full(splits + 1, -1)])
    size = len(left)
    return Tree(
        left, left + 1, rng.integers(columns, size=size), rng.choice(cuts, size), rng.normal(size=size)
    )


def random_ensemble(rng, kind, cuts):
    if kind == "scorecard":
        edges = [np.sort(rng.choice(cuts, 3, replace=False)) for _ in range(4)]
        return Ensemble([staircase(j % 3, edges[j], rng.integers(0, 6, 4)) for j in range(4)], Link())
    depths = (9, 0, 7) if kind == "deep" else (3, 2, 3, 1, 3, 3)
    return Ensemble([random_tree(rng, 3, depth, cuts) for depth in depths], Link(0.2, 1.0, True))


def random_terms(rng, agents, actions):
    terms = np.zeros((agents, actions, 6))
    terms[..., MIN] = rng.choice([-2.0, -1.0, 0.0, 0.5], (agents, actions))
    terms[..., MAX] = rng.choice([0.0, 1.0, 1.7, 2.0], (agents, actions))
    for term in (FIXED, LINEAR, QUADRATIC):
        terms[..., term] = rng.uniform(0.02, 0.4, (agents, actions)) * (rng.random(actions) < 0.6)
    return terms


def cost_of(terms, amounts):
    variable = terms[..., LINEAR] * abs(amounts) + terms[..., QUADRATIC] * amounts**2 / 2
    return (variable + terms[..., FIXED] * (amounts != 0)).sum(axis=-1)


def respond(ensemble, start, effects, terms, goal, valid=(-np.inf, np.inf), **options):
    pairs = np.argwhere(effects)
    rows = np.full((*start.shape, 4), np.nan)
    rows[..., START], rows[..., LOW], rows[..., HIGH] = start, *valid
    search = TreeSearch(ensemble, group_levers(pairs, *effects.shape), **options)
    sizes = np.tile(effects[effects != 0], (len(start), 1))
    return search.solve(Agent(terms, rows, sizes, np.tile(np.array([*goal, 0.0]), (len(start), 1))))


def worth(ensemble, points, threshold, reward):
    score = ensemble(*points.T)
    return reward * (score if np.isnan(threshold) else score >= threshold)


@pytest.mark.parametrize("seed", range(120))
def test_stepped_actions_match_enumeration(seed):
    rng = np.random.default_rng(seed)
    ensemble = random_ensemble(rng, ("boosted", "deep", "scorecard")[seed % 3], np.arange(-2, 2.1, 0.25))
    effects = rng.choice([0, 0, 0, 0, 1.0, -0.5, 2.0], (4, 4)) if seed % 4 else np.eye(4)
    start, terms = rng.integers(-6, 7, (12, 4)) / 4, random_terms(rng, 12, 4)
    terms[..., STEP] = rng.choice([0.5, 1.0], 4)
    threshold = np.quantile(ensemble(*start.T), 0.8) if seed % 5 else np.nan
    least_gain = 0.2 if seed % 10 == 0 or seed % 7 == 0 else np.nan
    cap, edge = rng.choice([1, 2, np.inf]), rng.choice([1.5, np.inf])

    amounts = respond(ensemble, start, effects, terms, (threshold, 2.0, least_gain, cap), (-edge, edge))

    for x, own, found in zip(start, terms, amounts, strict=True):
        grids = [{0.0, *(t for t in np.arange(-2, 2.1, a[STEP]) if a[MIN] <= t <= a[MAX])} for a in own]
        plans = np.array(list(product(*grids)))
        plans = plans[((plans != 0).sum(axis=1) <= cap) & (abs(x + plans @ effects.T) <= edge).all(axis=1)]
        costs = cost_of(own, plans)
        gains = worth(ensemble, x + plans @ effects.T, threshold, 2.0) - costs
        gains -= gains[~plans.any(axis=1)]
        (chosen,) = np.flatnonzero((plans == found).all(axis=1))
        if np.isnan(least_gain):
            assert gains[chosen] == pytest.approx(gains.max(), abs=1e-9)
            assert gains[chosen] > 0 or not found.any()
        elif (gains >= least_gain).any():
            assert gains[chosen] >= least_gain - 1e-9
            assert costs[chosen] == pytest.approx(costs[gains >= least_gain].min(), abs=1e-9)


def cheapest_way_in(x, effects, terms, low, high):
    """By SciPy, over every choice of a direction for each action."""
    rows, limits = np.vstack([effects, -effects]), np.concatenate([high - x, x - low]).clip(max=1e3)
    best = np.inf
    for signs in product((-1, 0, 1), repeat=len(terms)):
        bounds = [
            (max(a[MIN], 0), a[MAX]) if sign > 0 else (a[MIN], 0) if sign else (0, 0)
            for a, sign in zip(terms, signs, strict=True)
        ]
        lows, highs = np.array(bounds).T
        if (lows > highs).any() or (np.minimum(rows * lows, rows * highs).sum(axis=1) > limits).any():
            continue
        slope, curve = terms[:, LINEAR] * signs, terms[:, QUADRATIC]
        found = linprog(slope, rows, limits, bounds=bounds)
        if found.success and curve.any():
            found = minimize(
                lambda t, slope=slope, curve=curve: (slope @ t + curve @ t**2 / 2, slope + curve * t),
                found.x,
                jac=True,
                bounds=bounds,
                constraints={"type": "ineq", "fun": lambda t: limits - rows @ t, "jac": lambda t: -rows},
                tol=1e-12,
            )
        if found.x is not None:
            best = min(best, found.fun + terms[:, FIXED] @ np.abs(signs))
    return best


@pytest.mark.parametrize("seed", range(16))
def test_continuous_actions_match_a_program_per_cell(seed):
    rng = np.random.default_rng(seed)
    cuts = np.sort(rng.normal(size=2))
    ensemble = Ensemble([random_tree(rng, 2, 2, cuts) for _ in range(4)], Link())
    effects = [np.eye(2), [[1, 0.5, 0], [0, 0, -1]], [[1], [-0.7]], rng.normal(size=(2, 3))][seed % 4]
    effects = np.array(effects, float)
    start, terms = rng.normal(size=(4, 2)), random_terms(rng, 4, effects.shape[1])
    edges = np.array([-np.inf, *cuts, np.inf])
    cells = np.array(list(product(range(3), repeat=2)))
    scores = ensemble(*edges[cells].T)
    threshold = np.sort(scores)[-2]

    amounts = respond(ensemble, start, effects, terms, (threshold, 100.0, np.nan, np.inf))

    for x, own, found in zip(start, terms, amounts, strict=True):
        passing = cells[scores >= threshold]
        best = min(cheapest_way_in(x, effects, own, edges[cell], edges[cell + 1]) for cell in passing)
        assert cost_of(own, found) == pytest.approx(best if best < 100 else 0, abs=1e-5)
        if best < 100:
            aimed = (x + effects @ found)[:, None]
            assert ensemble(*aimed) >= threshold
            assert ensemble(*aimed.astype(np.float32)) >= threshold


@pytest.mark.parametrize("seed", range(60))
def test_the_units_of_features_and_amounts_do_not_matter(seed):
    rng = np.random.default_rng(seed)
    ensemble = random_ensemble(rng, "boosted", np.arange(-2, 3) / 2)
    effects, start = rng.choice([0, 0, 1, 1, -0.5, 2], (3, 4)), rng.integers(-4, 5, (10, 3)) / 4
    terms, goal = random_terms(rng, 10, 4), (np.quantile(ensemble(*start.T), 0.85), 50.0, np.nan, np.inf)
    terms[:, 0, STEP] = 0.5
    by_row, by_action = 2.0 ** rng.integers(-4, 20, 3), 2.0 ** rng.integers(-8, 16, 4)
    trees = [tree._replace(cut=tree.cut * by_row[tree.column]) for tree in ensemble.trees]
    rescaled = terms * by_action[:, None] ** np.array([1, 1, 1, 0, -1, -2])

    plain = respond(ensemble, start, effects, terms, goal)
    other = respond(
        Ensemble(trees, ensemble.link), start * by_row, effects * by_row[:, None] / by_action, rescaled, goal
    )

    assert cost_of(rescaled, other) == pytest.approx(cost_of(terms, plain), abs=1e-4)


def plain_terms(actions, **values):
    terms = np.zeros((1, actions, 6))
    terms[..., MIN], terms[..., MAX], terms[..., LINEAR] = -np.inf, np.inf, 1.0
    for name, value in values.items():
        terms[..., {"most": MAX, "step": STEP, "linear": LINEAR}[name]] = value
    return terms


ACCEPT = (1.0, 100.0, np.nan, np.inf)
ONE_STEP = Ensemble([staircase(0, [3.0], [0, 1])], Link())


@pytest.mark.parametrize("most", [[3.0], [1.0, 2.0], [3.0, 5.0]])
def test_a_bound_that_just_reaches_the_cut_is_enough(most):
    amounts = respond(
        ONE_STEP, np.zeros((1, 1)), np.ones((1, len(most))), plain_terms(len(most), most=most), ACCEPT
    )
    assert amounts[0].tolist() == [most[0], 3 - most[0]][: len(most)]


def test_whole_and_continuous_amounts_share_a_move():
    terms = plain_terms(2, step=[2.0, 0.0], linear=[1.0, 1.5])
    assert respond(ONE_STEP, np.zeros((1, 1)), np.ones((1, 2)), terms, ACCEPT)[0] == pytest.approx([2, 1])


@pytest.mark.parametrize("effects", [np.eye(2), np.eye(2)[::-1], np.array([[1.0, 1.0], [0, 0]])])
def test_a_tie_goes_to_the_action_listed_first(effects):
    either = Ensemble([staircase(column, [3.0], [0, 1]) for column in range(2)], Link())
    amounts = respond(either, np.zeros((1, 2)), effects, plain_terms(2), ACCEPT)[0]
    assert amounts[0] == pytest.approx(3)
    assert amounts[1] == 0


def test_an_indifferent_agent_stays_put():
    goal = (1.0, 3.0, np.nan, np.inf)
    assert not respond(ONE_STEP, np.zeros((1, 1)), np.ones((1, 1)), plain_terms(1, step=1.0), goal).any()


def test_a_long_climb_outgrows_the_first_stack():
    stairs = Ensemble([staircase(0, [cut], [0, 1 / cut]) for cut in range(1, 301)], Link())
    goal = (stairs(np.array([300.0]))[0], 1e9, np.nan, np.inf)
    two_ways = respond(stairs, np.zeros((1, 1)), np.ones((1, 2)), plain_terms(2), goal)
    assert two_ways.sum() == pytest.approx(300)


def test_a_search_without_end_is_refused():
    between_steps = Ensemble([staircase(0, [0.4, 0.6], [0, 1, 0])], Link())
    goal = (1.0, 1e9, np.nan, np.inf)
    with pytest.raises(InputError, match="coarser step"):
        respond(
            between_steps, np.zeros((1, 1)), np.ones((1, 2)), plain_terms(2, step=1.0), goal, patience=1e5
        )
