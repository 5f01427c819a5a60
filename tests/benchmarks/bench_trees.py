"""Exact best responses to tree ensembles, beside treecf; and to a scorecard, beside NumPy."""

import os
import tempfile
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import treecf
import xgboost
from scipy.special import expit, logit

import stratsim
from stratsim.engine.nodes import symbol, where
from stratsim.engine.program import Program
from stratsim.strategy.respond import respond
from tests.benchmarks.harness import Row, timed

MOVABLE = [0, 3, 4, 5, 7]  # utilisation, debt ratio, income, credit lines, mortgages
FEATURE = "Exact responses to 100 trees of depth 4, 5 movable columns"
PEER = f"treecf {treecf.__version__}, exact"


def responder(scenario, table):
    """A function that gives the cost and the amounts of the best response of each row."""
    response = respond(scenario.model, scenario.behaviour, scenario.prepared("rule"))
    assert response.solver == "trees"
    program = Program(
        [where(response.candidates, node, 0) for node in (response.cost, *response.amounts.values())]
    )
    inputs = {symbol(name): table[name].to_numpy() for name in table}
    program.run(len(table), inputs=inputs)
    return lambda: program.run(len(table), inputs=inputs).columns


def credit_spec(path, model, scales, threshold):
    """The same problem as treecf's: the least weighted distance to acceptance, at any price."""
    movable = scales.index[MOVABLE]
    return {
        "label": "good",
        "data": {"path": str(path)},
        "variables": {name: {} for name in [*scales.index, "good"]},
        "actions": {name: {"min": f"-{name}"} for name in movable},
        "cost": {"linear": {name: 1 / scales[name] for name in movable}},
        "rules": {"rule": {"model": model, "favours": 1, "threshold": threshold, "reward": 1e9}},
    }


def treecf_costs(model, table, scales, threshold):
    limits = [treecf.Range(n, 0, 1e12) if k in MOVABLE else treecf.Freeze(n) for k, n in enumerate(table)]
    explainer = treecf.Explainer(model, normalizers=scales.to_numpy(), constraints=limits)
    target = treecf.Target.probability(range=(threshold, 1))

    def solve():  # its warm start only slows it down on this problem
        plans = [explainer.explain(x, target, backend="exact", warm_start=False) for x in table.to_numpy()]
        assert {plan.proof for plan in plans} <= {"optimal", "certified"}
        return np.array([getattr(plan, "distance", 0.0) for plan in plans])

    return timed(solve, repeats=1)


def ensemble_rows(model, features, good, agents, folder, seed):
    scores = model.fit(features, good).predict_proba(features)[:, 1]
    threshold = float(np.quantile(scores, 0.3)) - 1e-4
    scales = (features.quantile(0.75) - features.quantile(0.25)).replace(0, 1)
    rejected = features[scores < threshold].sample(agents, random_state=seed)
    rejected.assign(good=good).to_csv(folder / "rejected.csv", index=False)
    scenario = stratsim.build(credit_spec(folder / "rejected.csv", model, scales, threshold))

    ours, (costs, *amounts) = timed(responder(scenario, rejected))
    theirs, expected = treecf_costs(model, rejected, scales, threshold)
    aimed = rejected.copy()
    aimed.iloc[:, MOVABLE] += np.transpose(amounts)
    for kind in (np.float64, np.float32):
        assert (model.predict_proba(aimed[costs > 0].astype(kind))[:, 1] >= threshold).all()
    # We clear the threshold by the library's float32 round-off and treecf does not. Where that matters, our
    # cost must lie between treecf's and what it finds for a threshold 3e-5 higher in log-odds.
    apart = ~np.isclose(costs, expected, rtol=1e-5, atol=1e-5)
    _, raised = treecf_costs(model, rejected[apart], scales, float(expit(logit(threshold) + 3e-5)))
    assert ((expected[apart] < costs[apart]) & (costs[apart] <= raised + 1e-5)).all()
    size = f"{agents} rejected agents, {type(model).__module__.partition('.')[0]}"
    note = f"same costs for {agents - apart.sum()}; every plan passes in float32"
    yield Row(FEATURE, "solver", size, ours, PEER, theirs, note)

    def run():
        return stratsim.run(scenario, out=tempfile.mkdtemp(dir=folder) + "/run", workers=0)

    whole, results = timed(run)
    np.testing.assert_allclose(results.outcomes("rule").cost, costs, rtol=1e-9, atol=1e-9)
    yield Row(FEATURE, "stratsim.run", size, whole, PEER, theirs, "with counterfactuals, metrics and files")

    everyone, _ = timed(responder(scenario, features), repeats=1)
    yield Row(FEATURE, "solver", f"{len(features):,} agents, 30% rejected", everyone)


def scorecard_row(rng, agents):
    """Six features of six bins each: 46,656 combinations."""
    table = pd.DataFrame(rng.normal(size=(agents, 6)), columns=list("abcdef"))
    edges, points = np.sort(rng.normal(size=(6, 5))), rng.integers(1, 12, (6, 6)).cumsum(axis=1)
    card = {name: {"bins": edges[k], "points": points[k]} for k, name in enumerate(table)}
    threshold = points[:, 3].sum()
    spec = {
        "label": "y",
        "variables": dict.fromkeys([*table, "y"], "normal(0, 1)"),
        "actions": {name: {"min": 0} for name in table},
        "cost": {"linear": dict.fromkeys(table, 1)},
        "rules": {"rule": {"scorecard": card, "threshold": threshold, "reward": 1e9}},
    }
    passing = np.argwhere(sum(np.ix_(*points)) >= threshold)
    chooses = np.eye(6)[passing].reshape(len(passing), -1).T

    def enumerate_bins():
        lowest = np.pad(edges, ((0, 0), (1, 0)), constant_values=-np.inf)
        to_bin = np.maximum(lowest - table.to_numpy()[:, :, None], 0).reshape(agents, -1)
        return np.concatenate([(part @ chooses).min(axis=1) for part in np.array_split(to_bin, agents // 20)])

    ours, (costs, *_) = timed(responder(stratsim.build(spec), table))
    theirs, expected = timed(enumerate_bins)
    np.testing.assert_allclose(costs, expected, atol=1e-5)
    feature = "Exact responses to a scorecard, 6 features of 6 bins"
    return Row(feature, "solver", f"{agents:,} agents", ours, "NumPy enumeration", theirs)


def measure(seed):
    source = Path(os.environ["STRATSIM_SHARED"], "data/tables/give_me_some_credit.csv.gz")
    table = pd.read_csv(source, index_col=0).dropna().astype(float)
    features, good = (
        table.iloc[:, 1:].rename(columns=lambda name: name.replace("-", "_")),
        1 - table.iloc[:, 0],
    )
    size = {"n_estimators": 100, "max_depth": 4, "learning_rate": 0.1, "n_jobs": 1, "random_state": seed}
    models = [(xgboost.XGBClassifier(**size), 400), (lightgbm.LGBMClassifier(**size, verbose=-1), 100)]
    with tempfile.TemporaryDirectory() as folder:
        for model, agents in models:
            yield from ensemble_rows(model, features, good, agents, Path(folder), seed)
    for agents in (200, 20_000):
        yield scorecard_row(np.random.default_rng(seed), agents)
