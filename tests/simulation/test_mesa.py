"""The model and its agents, used as Mesa's own."""

import pickle

import mesa
import numpy as np
import pytest

import stratsim
from tests.simulation.play import CHAIN, play


@pytest.fixture
def model():
    return stratsim.StrategicModel(stratsim.build(CHAIN), agents=200)


def test_agents_hold_their_noise_and_features(model):
    agent = model.agents[7]
    assert isinstance(agent, mesa.Agent)
    assert (agent.unique_id, len(model.agents), list(agent.features)) == (7, 200, ["X", "Z"])
    assert agent.label == agent.features["X"] + agent.noise["Y_noise"]


def test_an_agents_own_response_agrees_with_the_bulk_step(model):
    own = [agent.best_response(model.setting.rules["r"]) for agent in model.agents]
    model.publish("r")
    model.step()
    rows = play(agents=200).rows
    assert own == model.agents.get("amounts")
    assert [each["X"] for each in own] == rows.X_amount.tolist()
    assert model.agents.get("label") == rows.Y_after.tolist()


def test_agentset_and_datacollector(model):
    collector = mesa.DataCollector(
        model_reporters={"accepted": lambda m: m.agents.agg("accepted", np.mean)},
        agent_reporters={"label": "label", "cost": "cost"},
    )
    model.publish("r")
    collector.collect(model)
    model.step()
    collector.collect(model)
    (row,) = model.summary.to_dict("records")
    assert collector.get_model_vars_dataframe().accepted.tolist() == [
        row["accepted_before"],
        row["accepted_after"],
    ]
    means = collector.get_agent_vars_dataframe().groupby("Step").mean()
    assert means.diff().iloc[-1].tolist() == pytest.approx([row["improvement"], row["cost"]])
    assert len(model.agents.select(lambda agent: agent.moved)) == round(200 * row["moved"])


def test_a_stepped_model_pickles(model):
    model.publish("r")
    model.step()
    labels = model.agents.get("label")
    assert pickle.loads(pickle.dumps(model)).agents.get("label") == labels


def test_a_huge_model_costs_nothing_until_it_is_asked():
    model = stratsim.StrategicModel(stratsim.build(CHAIN), agents=10**12)
    assert len(model.ids) == 10**12


def test_python_equations_and_scores_equal_their_expressions():
    variables = CHAIN["variables"] | {"Y": lambda X, noise: X + noise}
    np.testing.assert_allclose(
        play(variables=variables).rows.improvement, play().rows.improvement, atol=1e-15
    )
