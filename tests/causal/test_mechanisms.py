"""Fitted mechanisms: the right coefficients, exact abduction, and counterfactuals that keep their type."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, softmax
from sklearn.linear_model import LinearRegression, LogisticRegression

from stratsim.causal.mechanisms import counts
from stratsim.causal.mechanisms.choice import choose_kind
from stratsim.causal.mechanisms.diagnostics import contradictions, held_out_fits
from stratsim.causal.mechanisms.fit import Recipe, TableModel
from stratsim.causal.model import SEPARATE_AGENTS, Move, Variable
from stratsim.causal.tables.column import Column
from stratsim.causal.tables.dataset import load_dataset
from stratsim.causal.tables.read import Request
from stratsim.causal.tables.sources import Layout
from stratsim.engine.nodes import ONE, apply, as_node, symbol
from stratsim.engine.noise import Noise
from stratsim.errors import InputError

ROWS = 6000


def outcome(kind, x, rng):
    """A draw of y given x, from each family."""
    n = len(x)
    match kind:
        case "linear":
            return 1 + 2 * x + rng.standard_t(5, n)
        case "positive":
            return np.exp(1 + 0.5 * x + rng.normal(0, 0.6, n))
        case "zeros":
            return outcome("positive", x, rng) * (rng.random(n) < expit(x))
        case "poisson":
            return rng.poisson(np.exp(0.5 + 0.4 * x))
        case "count":
            return rng.poisson(np.exp(0.5 + 0.4 * x) * rng.gamma(2, 0.5, n))
        case "logistic":
            return 3 + 4 * (rng.random(n) < expit(x - 0.5))
        case "ordered":
            return 1 + np.searchsorted([-2, -0.5, 0.4, 2], x + rng.logistic(size=n))
        case "categorical":
            shares = softmax(np.outer(x, [0, 1, -0.5, 0.3]), axis=1).cumsum(axis=1)
            return np.array(list("abcd"))[(shares[:, :-1] < rng.random((n, 1))).sum(axis=1)]


FAMILIES = {"zeros": "positive", "poisson": "count"} | {
    kind: kind for kind in ("linear", "positive", "count", "logistic", "ordered", "categorical")
}


def fit(columns, keep_incomplete=False, **declared):
    data = load_dataset(
        pd.DataFrame(columns), {name: Request(name) for name in columns}, Layout(), keep_incomplete
    )
    return TableModel(data, {name: Recipe() for name in columns} | declared)


def moved(model, name, rows=ROWS, **moves):
    after = model.counterfactual({each: Move(as_node(size), ONE) for each, size in moves.items()})
    return model.sample([symbol(name), after.get(name, symbol(name))], rows, seed=1)


@pytest.fixture(scope="module", params=FAMILIES)
def family(request):
    rng = np.random.default_rng(3)
    x = rng.normal(size=ROWS)
    return request.param, x, fit({"x": x, "y": outcome(request.param, x, rng)}, y=Recipe(("x",)))


def test_the_kind_follows_the_column(family):
    kind, _, fitted = family
    assert choose_kind(fitted.data.columns["y"]) == FAMILIES[kind]


def test_the_equation_with_abduced_noise_gives_the_table_back(family):
    _, _, fitted = family
    for model in (fitted.model, fitted.doubtful):
        rebuilt, observed = model.sample([model.variables["y"].equation, symbol("y")], 3 * ROWS, seed=5)
        np.testing.assert_array_equal(observed[:ROWS], fitted.data.columns["y"].values)
        np.testing.assert_allclose(rebuilt, observed, rtol=1e-12, atol=1e-12)


def test_a_counterfactual_population_is_the_true_one_under_the_move(family):
    kind, x, fitted = family
    _, after = moved(fitted.model, "y", x=0.8)
    truth = outcome(kind, np.tile(x, 10) + 0.8, np.random.default_rng(4))
    truth = np.unique(truth, return_inverse=True)[1] if kind == "categorical" else truth
    assert stats.ks_2samp(after, truth, method="asymp").statistic < 0.03


def test_fresh_people_are_like_the_table(family):
    _, _, fitted = family
    (fresh,) = fitted.model.fresh.sample([symbol("y")], 40_000, 0, SEPARATE_AGENTS)
    assert stats.ks_2samp(fresh, fitted.data.columns["y"].values, method="asymp").statistic < 0.025


@pytest.mark.parametrize("size", [-40, 40])
def test_a_huge_move_stays_in_range(family, size):
    kind, _, fitted = family
    before, after = moved(fitted.model, "y", x=size)
    assert np.isfinite(after).all()
    if kind in ("logistic", "ordered", "categorical"):
        assert set(after) <= set(before)
    elif kind != "linear":
        assert after.min() >= 0
        assert FAMILIES[kind] == "positive" or np.array_equal(after, np.rint(after))


@pytest.mark.parametrize("kind", ["count", "logistic", "ordered", "categorical"])
def test_a_row_that_the_fit_finds_impossible_still_comes_back(kind):
    rng = np.random.default_rng(0)
    x = rng.normal(size=ROWS)
    y = outcome(kind, 2 * x, rng)
    x[np.argsort(y)[[0, -1]]] = [25, -25]
    model = fit({"x": x, "y": y}, y=Recipe(("x",), kind)).model
    np.testing.assert_array_equal(*model.sample([model.variables["y"].equation, symbol("y")], ROWS, seed=0))


def test_linear_and_logistic_fits_are_the_maximum_likelihood():
    rng = np.random.default_rng(1)
    x = rng.normal([1e6, 0], [1e3, 1e-3], (500, 2))
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    y, good = z @ [1, -2] + rng.normal(size=500), rng.random(500) < expit(z @ [1, 0.5])
    fitted = fit(
        {"a": x[:, 0], "b": x[:, 1], "y": y, "good": good}, y=Recipe(("a", "b")), good=Recipe(("a", "b"))
    )
    theta = {name: mechanism.regressions[0].theta[1:] for name, mechanism in fitted.mechanisms.items()}
    np.testing.assert_allclose(theta["y"], LinearRegression().fit(z, y).coef_, rtol=1e-9)
    np.testing.assert_allclose(
        theta["good"], LogisticRegression(C=1e12, tol=1e-12).fit(z, good).coef_[0], rtol=1e-6
    )


def test_draws_have_the_sandwich_covariance():
    rng = np.random.default_rng(2)
    x = rng.normal(size=ROWS)
    regression = (
        fit({"x": x, "y": x * rng.normal(size=ROWS)}, y=Recipe(("x",))).mechanisms["y"].regressions[0]
    )
    # The slope's variance is E[x^4] / rows here: three times what equal variances would give.
    np.testing.assert_allclose(regression.draws.std(axis=0), np.sqrt(np.array([1, 3]) / ROWS), rtol=0.15)


def test_a_flexible_fit_finds_a_curve_and_an_interaction():
    rng = np.random.default_rng(0)
    a, b = rng.uniform(-2, 2, (2, ROWS))
    columns = {"a": a, "b": b, "y": np.sin(2 * a) + a * b + rng.normal(0, 0.3, ROWS)}
    before, after = moved(fit(columns, y=Recipe(("a", "b"), flexible=True)).model, "y", a=0.3)
    error = after - before - (np.sin(2 * a + 0.6) - np.sin(2 * a) + 0.3 * b)
    assert np.sqrt(np.mean(error[a < 1.7] ** 2)) < 0.07
    (straight,) = held_out_fits(fit(columns, y=Recipe(("a", "b"))), ["y"])
    assert straight.explained < 0.1 < 0.9 < straight.flexible


def test_constant_and_collinear_parents_survive_with_the_doubt_they_deserve():
    rng = np.random.default_rng(0)
    x = rng.normal(size=ROWS)
    columns = {"x": x, "twice": 2 * x + 1, "flat": np.ones(ROWS), "y": 3 * x + rng.normal(size=ROWS)}
    fitted = fit(columns, y=Recipe(("x", "twice", "flat")))
    assert "twice moves in step with x" in fitted.notes[0]
    assert "flat never varies" in fitted.notes[1]
    together = np.diff(moved(fitted.doubtful, "y", x=1, twice=2), axis=0)
    apart = np.diff(moved(fitted.doubtful, "y", x=1), axis=0)
    assert together.mean() == pytest.approx(3, abs=0.05)
    assert together.std() < 0.05 < 2 < apart.std()


def test_a_separating_parent_gives_a_finite_fit_and_a_note():
    x = np.linspace(-1, 1, 200)
    fitted = fit({"x": x, "y": x > 0}, y=Recipe(("x",)))
    assert np.isfinite(fitted.mechanisms["y"].regressions[0].draws).all()
    assert "x all but decides it" in fitted.notes[0]


def test_a_stated_effect_is_used_as_it_is_and_the_rest_is_fitted_around_it():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, ROWS))
    model = fit({"a": a, "b": a + b, "y": 2 * a + b}, y=Recipe(("a", "b"), effects=(("b", 0.25),))).model
    np.testing.assert_allclose(np.diff(moved(model, "y", b=1), axis=0), 0.25)
    np.testing.assert_allclose(np.diff(moved(model, "y", a=1), axis=0), 1.75, atol=0.04)


def test_a_plain_equation_can_be_a_parent_unless_it_is_random():
    x = np.linspace(1, 9, 50)
    columns = {"x": x, "y": 3 * np.log(x)}
    logged = Variable("z", apply("log", symbol("x")))
    _, after = moved(fit(columns, z=logged, y=Recipe(("z",), "linear")).model, "y", 50, x=1)
    np.testing.assert_allclose(after, 3 * np.log(x + 1))
    with pytest.raises(InputError, match="z is random and not in the table"):
        fit(columns, z=Variable("z", Noise("z", 0).node), y=Recipe(("z",)))


def test_filled_values_never_enter_a_fit():
    rng = np.random.default_rng(0)
    x = rng.normal(size=ROWS)
    y = 2 * x + rng.normal(size=ROWS)
    gappy = np.where(rng.random(ROWS) < 0.4, np.nan, x)
    kept, dropped = (fit({"x": gappy, "y": y}, keep, y=Recipe(("x",))) for keep in (True, False))
    assert kept.data.rows == ROWS > dropped.data.rows
    effects = [np.diff(moved(each.model, "y", 1, x=1), axis=0) for each in (kept, dropped)]
    np.testing.assert_allclose(*effects)
    assert np.corrcoef(kept.data.columns["x"].values, y)[0, 1] == pytest.approx(
        np.corrcoef(x, y)[0, 1], abs=0.02
    )


@pytest.mark.parametrize(
    ("values", "kind", "cause"),
    [
        ([0, 1], "linear", 'fit = "logistic" suits it'),
        ([0, 1, 9], "logistic", "needs two values"),
        ([-1, 2, 30.5], "positive", "cannot give the column's -1"),
        ([0.5, 2, 3], "count", "needs whole numbers"),
        (["a", "b", "c"], "ordered", "order = "),
    ],
)
def test_a_kind_that_would_change_the_type_is_refused(values, kind, cause):
    with pytest.raises(InputError, match=cause):
        fit({"x": np.arange(30.0), "y": np.resize(values, 30)}, y=Recipe(("x",), kind))


def test_shares_are_fitted_linearly():
    assert choose_kind(Column(np.random.default_rng(0).beta(1, 9, 1000))) == "linear"


@pytest.mark.parametrize(("mean", "dispersion"), [(0.1, 3), (4, 0.5), (900, 0.01), (3000, counts.POISSON)])
def test_count_quantiles_agree_with_scipy(mean, dispersion):
    u = np.random.default_rng(0).random(500)
    law = np.full(500, float(mean)), np.full(500, float(dispersion))
    expected = stats.nbinom.ppf(u, 1 / dispersion, 1 / (1 + dispersion * mean))
    np.testing.assert_array_equal(counts.quantile(u, *law), expected)
    np.testing.assert_array_equal(counts.quantile(counts.rank(expected, u, *law), *law), expected)


@pytest.mark.parametrize(("direct", "found"), [(lambda a: 0, []), (lambda a: a / 3, ["a"]), (np.abs, ["a"])])
def test_only_a_missing_edge_is_contradicted(direct, found):
    rng = np.random.default_rng(1)
    a = rng.normal(size=ROWS)
    b = np.tanh(a) + rng.normal(size=ROWS)
    columns = {
        "a": a,
        "twin": a + 2 * rng.normal(size=ROWS),
        "b": b,
        "c": b**2 + direct(a) + rng.normal(size=ROWS),
    }
    contradicted, tested = contradictions(fit(columns, b=Recipe(("a",)), c=Recipe(("b",))))
    assert tested == 3
    assert [each.other for each in contradicted][:1] == found
