"""What a run's manifest says about its scenario and its rules."""

import math
import platform
from collections.abc import Mapping
from functools import cache
from importlib import metadata
from pathlib import PurePath
from typing import Any

import numpy as np

from stratsim.engine.algebra import names
from stratsim.engine.nodes import Node
from stratsim.simulation.columns import Layout
from stratsim.simulation.outcome import Outcome
from stratsim.simulation.scenario import Scenario
from stratsim.version import __version__


@cache
def versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in ("mesa", "numba", "numpy", "pyarrow", "ray")}
    return {"stratsim": __version__, "python": platform.python_version(), **libraries}


def describe(scenario: Scenario) -> dict[str, Any]:
    model, label = scenario.model, scenario.target
    fitted = model.table.source if model.table else None
    return {
        "name": scenario.name,
        "versions": versions(),
        "seed": scenario.seed,
        "agents": scenario.agents,
        "table_rows": model.table.rows if model.table else None,
        "mechanisms": {name: fitted.kind(name) for name in fitted.mechanisms} if fitted else {},
        "label": label.name,
        "prefer": "higher" if label.sign > 0 else "lower",
        "binary_label": label.is_binary,
        "material": scenario.material,
        "scenario": plain(scenario.spec),
        "graph": {
            "nodes": list(model.variables),
            "edges": plain(model.edges),
            "hidden": list(scenario.hidden),
        },
        "actions": {
            a.name: {"moves": list(a.moves), "reports": list(a.reports)} for a in scenario.behaviour.actions
        },
        "categories": {name: list(v.categories) for name, v in model.variables.items() if v.categories},
        "sources": dict(scenario.files.digests),
        "columns": Layout(scenario).names,
    }


def describe_rule(outcome: Outcome) -> dict[str, Any]:
    rule, response = outcome.rule, outcome.response
    return {
        "rule": rule.name,
        "score": rule.text or repr(rule.score),
        "features": names(rule.score),
        "threshold": plain(rule.threshold),
        "reward": plain(rule.reward),
        "solver": response.solver,
        "exact": response.exact,
        **({"score_in_full": rule.in_full} if rule.in_full else {}),
    }


def plain(value: Any) -> Any:
    """A value as JSON can hold it; a Python object is named, not stored."""
    if isinstance(value, Node):
        return plain(value.value) if value.is_constant else repr(value)
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, list | tuple | range):
        return [plain(each) for each in value]
    if isinstance(value, PurePath) or (isinstance(value, float) and not math.isfinite(value)):
        return str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    return f"<Python {getattr(value, '__qualname__', type(value).__qualname__)}>"
