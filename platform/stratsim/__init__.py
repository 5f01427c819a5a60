"""Simulate how people adapt to a published decision rule.

Names are imported on first use, so that reading results does not load the simulator.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stratsim.errors import InputError, RunError
from stratsim.version import __version__

if TYPE_CHECKING:
    from stratsim.results.results import Results as Results
    from stratsim.results.results import read as read
    from stratsim.scenario.build import build as build
    from stratsim.scenario.build import vary as vary
    from stratsim.scenario.load import load as load
    from stratsim.simulation.agent import StrategicAgent as StrategicAgent
    from stratsim.simulation.model import StrategicModel as StrategicModel
    from stratsim.simulation.scenario import Scenario as Scenario
    from stratsim.study.design.design import design as design
    from stratsim.study.instruments import estimate_effects as estimate_effects
    from stratsim.study.rounds.retraining import RetrainingModel as RetrainingModel
    from stratsim.study.run import run as run

_HOMES = {
    "Results": "results.results",
    "RetrainingModel": "study.rounds.retraining",
    "Scenario": "simulation.scenario",
    "StrategicAgent": "simulation.agent",
    "StrategicModel": "simulation.model",
    "build": "scenario.build",
    "design": "study.design.design",
    "estimate_effects": "study.instruments",
    "load": "scenario.load",
    "read": "results.results",
    "run": "study.run",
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
