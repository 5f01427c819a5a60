"""Section 4: the instance for an edge, the search for h, and when Assumption 4.1 holds."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stratsim
from stratsim.engine.nodes import amount, symbol
from stratsim.engine.program import evaluate
from stratsim.incentives.confirm import confirmed
from stratsim.incentives.indicator import Demand, indicator
from stratsim.incentives.reduction import edge_instance
from stratsim.incentives.targets import Grid, Schedule
from stratsim.incentives.world import Policy, frozen, with_copies
from stratsim.strategy.respond import pose
from tests.incentives.worlds import EXAMPLE_3_1, Classroom, N, edges_of, oriented


def test_no_other_action_is_an_epsilon_best_response():
    """Brute force over moves of X, S and both copies, among them moving the copy of S to change h."""
    instance = edge_instance("X", "Y", ["S"], bound=3.0)
    rule = indicator(Demand("X", "X", Schedule(Grid((("S", (0.0,)),)), (-1.0, 2.0))))
    names = [action.name for action in instance.behaviour.actions]
    assert set(names) == {"X", "S", frozen("X"), frozen("S")}
    model = with_copies(stratsim.build({"variables": {"X": N, "S": N}}).model.variables.values())
    problem = pose(model, instance.behaviour, rule)
    grid = np.array(list(itertools.product([-3, -2, 0, 1, 3], repeat=4)), float)
    inputs = {amount(name): column for name, column in zip(names, grid.T, strict=True)}
    inputs |= {symbol(name): -1.0 if name.startswith("X") else 0.5 for name in names}
    cost = instance.behaviour.cost.of({name: amount(name) for name in names})
    accepted, paid = evaluate([problem.score >= 1, cost], len(grid), inputs=inputs)
    assert accepted[paid > 0].any()
    assert grid[accepted - paid > 0].tolist() == [[3, 0, 0, 0]]
    before = {"X": np.array([-1.0]), "S": np.array([0.5])}
    assert Policy("Y", rule, instance.behaviour).changes(before, range(1)) == {"X": 3}


def test_an_epsilon_best_response_gains_that_share():
    """Under f = x and c = t^2 / 2 the best gain is 1/2, and t - t^2 / 2 = 0.75 / 2 at t = 1/2."""
    spec = {
        "label": "Y",
        "variables": {"X": N, "Y": "X"},
        "actions": {"X": {}},
        "rules": {"x": {"score": "X"}},
    }
    scenario = stratsim.build(spec | {"cost": {"quadratic": {"X": 1}}, "response": {"epsilon": 0.75}})
    policy = Policy("Y", scenario.prepared("x"), scenario.behaviour)
    assert stratsim.seal(scenario).publish(policy, range(3), paired=True).label == pytest.approx(0.5)


def test_a_move_never_passes_its_target():
    behaviour = edge_instance("X", "Y", [], bound=1.0).behaviour
    x = np.random.default_rng(0).lognormal(0, 3, 10_000)
    for target in (x.min(), 0.1, x.max()):
        rule = indicator(Demand("X", "X", Schedule(Grid(), (target,))))
        after = x + Policy("Y", rule, behaviour).changes({"X": x}, range(len(x)))["X"]
        assert ((after - target) * (x - target) >= 0).all()
        inputs = {symbol("X"): after, symbol(frozen("X")): x}
        assert evaluate([rule.score], len(x), inputs=inputs).all()


def test_the_copy_is_taken_before_the_response():
    """h reads Z, which follows X; the label's change shows where each agent was sent."""
    world = stratsim.seal({"variables": {"X": N, "Z": "X", "Y": "2*X"}})
    rule = indicator(Demand("X", "X", Schedule(Grid((("Z", (0.0,)),)), (1.0, -1.0))))
    policy = Policy("Y", rule, edge_instance("X", "Y", ["Z"], 5.0).behaviour)
    change, before = world.publish(policy, range(500), paired=True, show=["X"])
    np.testing.assert_allclose(change, 2 * (-np.sign(before["X"]) - before["X"]), atol=1e-12)


EFFECTS = {
    "even": {"X": N, "Y": f"-X**2 + {N}"},
    "periodic": {"X": "uniform(0, 50.265)", "Y": f"cos(X) + {N}"},
    "middle category": {"X": "categorical(0.2, 0.3, 0.5)", "Y": "bernoulli(0.6 if X == 1 else 0.5)"},
    "parity of a count": {"X": "poisson(30)", "Y": f"X % 2 + {N}"},
    "far tail": {"X": N, "Y": f"(X > 3.5) + {N}"},
    "rare cause": {"X": "bernoulli(0.0005)", "Y": f"X + {N}"},
    "rare label": {"X": "bernoulli(0.5)", "Y": "bernoulli(0.0005 + 0.002*X)"},
    "sign flip": {"S": "2*bernoulli(0.5) - 1", "X": N, "Y": f"S*X + {N}"},
    "periodic flip": {"S": "uniform(0, 6.2832)", "X": N, "Y": f"sin(4*S)*X + {N}"},
    "three signs": {"A": N, "B": N, "X": N, "Y": f"A*B*X + {N}"},
    "bounded": {"X": "uniform(0, 1)", "Y": f"sqrt(1 - X) + log(X) + {N}"},
    "heavy tails": {"X": f"{N}/{N}", "Y": f"X + {N}/{N}"},
}
SLIGHT = {
    "narrow peak": {"X": N, "Y": f"(abs(X - 1.3) < 0.01) + {N}"},
    "rare harm": {"X": "bernoulli(0.001)", "Y": f"-X + {N}"},
    "rare agents": {"S": "bernoulli(0.001)", "X": N, "Y": f"S*X + {N}"},
    "tiny": {"X": N, "Y": f"1e-7*X + {N}"},
}


@pytest.mark.parametrize(
    ("name", "evidence"), [*itertools.product(EFFECTS, ["paired", "trial"]), *((n, "paired") for n in SLIGHT)]
)
def test_h_is_learnt(name, evidence):
    variables = (EFFECTS | SLIGHT)[name]
    assert oriented(edges_of(variables, evidence=evidence)) == {(v, "Y") for v in variables if v != "Y"}


def test_h_stays_in_the_support():
    (edge,) = edges_of({"X": "10*categorical(0.2, 0.3, 0.5)", "Y": f"X + {N}"})
    assert edge.rule == "X == 20"
    assert abs(edge.improvement - 7) < 4 * edge.improvement_se


def test_values_that_some_agents_cannot_take_are_avoided():
    variables = {"W": N, "X": "W + exponential(1)", "Y": "log(X - W) + W"}
    assert oriented(edges_of(variables)) == {("W", "X"), ("W", "Y"), ("X", "Y")}


SHAPES = ("{}", "{}**2", "sin(2*{})", "tanh({})", "abs({})")


@settings(max_examples=15)
@given(st.data())
def test_proposition_4_1_additive_noise_models_satisfy_the_assumption(data):
    names, variables = data.draw(st.permutations("ABCD")), {}
    for k, name in enumerate(names):
        parents = data.draw(st.sets(st.sampled_from(names[:k]), min_size=1)) if k else ()
        # Weights with no rational relation keep paths from cancelling, which is faithfulness.
        terms = [
            f"{data.draw(st.sampled_from([-1, 1])) * np.sqrt([2, 3, 5, 7][k] + 10 * ord(parent)) / 40}*"
            + data.draw(st.sampled_from(SHAPES)).format(parent)
            for parent in sorted(parents)
        ]
        variables[name] = " + ".join([*terms, data.draw(st.sampled_from([N, "laplace(0, 1)"]))])
    assert stratsim.check_assumption({"variables": variables})["holds"].all()


def test_example_4_1_fails_the_assumption():
    variables = {"W": N, "X": f"W + {N}", "Y": f"X * {N}"}
    table = stratsim.check_assumption({"variables": variables}).set_index("cause")
    assert table["holds"].to_dict() == {"W": True, "X": False}
    assert "on average" in table.loc["X", "reason"]
    assert oriented(edges_of(variables)) == {("W", "X")}
    assert oriented(edges_of(variables, assume=True)) == {("W", "X"), ("Y", "X")}


def test_paths_that_cancel_are_unfaithful():
    table = stratsim.check_assumption({"variables": {"X": N, "M": f"0.3*X + {N}", "Y": f"M - 0.3*X + {N}"}})
    ((cause, effect, reason),) = table.loc[~table["holds"], ["cause", "effect", "reason"]].values
    assert (cause, effect) == ("X", "Y") and reason.startswith("moving X changed Y for none")


@pytest.mark.parametrize("c12", [-1, 0, 2])
def test_example_3_1_improvement_is_minus_c12(c12):
    spec = EXAMPLE_3_1 | {"cost": {"matrix": [[1 + c12**2, c12], [c12, 1]]}, "rules": {"z": {"score": "Z"}}}
    model = stratsim.StrategicModel(stratsim.build(spec), agents=100)
    model.publish("z")
    model.step()
    assert model.summary.improvement[0] == pytest.approx(-c12)


def test_example_3_1_has_a_good_incentive_that_reads_only_an_effect():
    found = stratsim.good_incentives(EXAMPLE_3_1, features=["Z"])
    assert found and found.estimate.low > 0
    assert stratsim.good_incentives(EXAMPLE_3_1, features=["Z"], prefer="lower").rule.text.startswith("-")
    separate = stratsim.good_incentives(
        EXAMPLE_3_1, {"quadratic": {"X": 1, "Z": 1}}, features=["Z"], budget=10**5
    )
    assert not separate and separate.rule is None and "Fail" in repr(separate)


def test_the_found_rule_improves_in_an_ordinary_run():
    spec = EXAMPLE_3_1 | {"cost": {"linear": {"X": 1, "Z": 0.1}}}
    found = stratsim.good_incentives(spec)
    model = stratsim.StrategicModel(stratsim.build(spec), agents=50_000)
    model.publish(found.rule)
    model.step()
    assert abs(model.summary.improvement[0] - found.estimate.improvement) < 5 * found.estimate.se


def test_a_priced_action_whose_effect_flips():
    spec = {"label": "Y", "variables": EFFECTS["sign flip"], "actions": {"X": {}}}
    assert " if S " in stratsim.good_incentives(spec, {"quadratic": {"X": 1}}).rule.text


@pytest.mark.parametrize("evidence", ["paired", "trial"])
def test_good_incentives_on_a_users_world(evidence):
    cost = {"quadratic": {"study": 1}}
    assert stratsim.good_incentives(Classroom(), cost, label="grade", evidence=evidence)
    assert not stratsim.good_incentives(Classroom(), label="study", evidence=evidence, budget=50_000)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, n: rng.standard_cauchy(n),
        lambda rng, n: np.exp(0.5 * 1.5**2) - rng.lognormal(0, 1.5, n),
        lambda rng, n: rng.choice([-1.0, 0, 1], n, p=[0.003, 0.994, 0.003]),
    ],
)
def test_confirmation_keeps_its_error_rate(draw):
    rng = np.random.default_rng(0)
    assert sum(confirmed(draw(rng, 2048), 0.01) for _ in range(2000)) <= 20


def test_trials_keep_their_error_rate_over_200_seeds():
    """At alpha = 0.05, so that a rate above it could show. Every finding in the second model is false."""
    trial = {"evidence": "trial", "agents": 512, "budget": 20_000, "alpha": 0.05}
    backward = [oriented(edges_of({"B": N, "A": f"0.2*B + {N}"}, seed=seed, **trial)) for seed in range(200)]
    null = [oriented(edges_of({"X": N, "Y": f"X*{N}"}, seed=seed, **trial)) for seed in range(200)]
    assert backward.count({("A", "B")}) <= 10 and backward.count({("B", "A")}) >= 190
    assert sum(map(bool, null)) <= 10


def test_a_trial_adds_agents_for_a_weak_effect_within_its_budget():
    strong, weak, none = (
        edges_of({"A": N, "B": f"{slope}*A + {N}"}, evidence="trial", budget=10**6)[0]
        for slope in (1, 0.02, 1e-9)
    )
    assert (strong.status, weak.status, none.status) == ("oriented", "oriented", "undetermined")
    assert 4 * strong.agents < weak.agents <= 10**6 < none.agents <= 2 * 10**6
