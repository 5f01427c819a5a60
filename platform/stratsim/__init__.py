"""Simulate how people adapt to a published decision rule.

Names are imported on first use, so that reading results does not load the simulator.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stratsim.errors import InputError, RunError
from stratsim.version import __version__

if TYPE_CHECKING:
    from stratsim.incentives.monotonic import causal_features as causal_features
    from stratsim.incentives.world import World as World
    from stratsim.results.orientation import Orientation as Orientation
    from stratsim.results.results import Results as Results
    from stratsim.results.results import read as read
    from stratsim.scenario.build import build as build
    from stratsim.scenario.build import vary as vary
    from stratsim.scenario.load import load as load
    from stratsim.simulation.agent import StrategicAgent as StrategicAgent
    from stratsim.simulation.model import StrategicModel as StrategicModel
    from stratsim.simulation.scenario import Scenario as Scenario
    from stratsim.study.check import check as check
    from stratsim.study.design.design import design as design
    from stratsim.study.incentives import check_assumption as check_assumption
    from stratsim.study.incentives import check_monotonic as check_monotonic
    from stratsim.study.incentives import good_incentives as good_incentives
    from stratsim.study.incentives import outcome_monotonic_cost as outcome_monotonic_cost
    from stratsim.study.individual import individual_improvement as individual_improvement
    from stratsim.study.instruments import estimate_effects as estimate_effects
    from stratsim.study.orient import orient as orient
    from stratsim.study.rounds.retraining import RetrainingModel as RetrainingModel
    from stratsim.study.run import run as run
    from stratsim.study.worlds import seal as seal

_HOMES = {
    "Orientation": "results.orientation",
    "Results": "results.results",
    "RetrainingModel": "study.rounds.retraining",
    "Scenario": "simulation.scenario",
    "StrategicAgent": "simulation.agent",
    "StrategicModel": "simulation.model",
    "World": "incentives.world",
    "build": "scenario.build",
    "causal_features": "incentives.monotonic",
    "check": "study.check",
    "check_assumption": "study.incentives",
    "check_monotonic": "study.incentives",
    "design": "study.design.design",
    "estimate_effects": "study.instruments",
    "good_incentives": "study.incentives",
    "individual_improvement": "study.individual",
    "load": "scenario.load",
    "orient": "study.orient",
    "outcome_monotonic_cost": "study.incentives",
    "read": "results.results",
    "run": "study.run",
    "seal": "study.worlds",
    "vary": "scenario.build",
}
__all__ = ["InputError", "RunError", "__version__"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'stratsim' has no attribute {name!r}")
    return getattr(import_module(f"stratsim.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
