"""[uncertain]: parameters that are guesses, each given as a distribution."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from stratsim.causal.model import Model, Variable
from stratsim.engine.algebra import leaves
from stratsim.engine.nodes import as_node, symbol
from stratsim.engine.parser import Scope
from stratsim.engine.program import Floats
from stratsim.errors import InputError
from stratsim.scenario.fields import Section

DEFAULT_DRAWS = 40
MAX_DRAWS = 10_000
MAX_GUESSES = 100
_SAMPLE = 2**15


@dataclass(frozen=True)
class Guesses:
    """A large sample of each uncertain parameter, and how many joint `draws` of them to try."""

    samples: Mapping[str, Floats]
    draws: int

    def ladder(self, name: str, steps: int) -> list[float]:
        """The middle values of `steps` equally likely slices of a parameter's distribution."""
        middles = (np.arange(steps) + 0.5) / steps
        return list(np.quantile(self.samples[name], middles, method="inverted_cdf").tolist())

    def joint(self, seed: int) -> list[dict[str, float]]:
        """A Latin hypercube: each parameter visits each slice once, in an order of its own."""
        rng = np.random.default_rng(seed)
        columns = [rng.permutation(self.ladder(name, self.draws)).tolist() for name in self.samples]
        return [dict(zip(self.samples, row, strict=True)) for row in zip(*columns, strict=True)]


def read_guesses(spec: Mapping[str, Any], parameters: Mapping[str, float]) -> Guesses:
    """A distribution may read the values of `parameters`, as in lognormal(log(price), 0.3)."""
    section = Section(spec).section("uncertain", limit=MAX_GUESSES)
    counted = isinstance(section.get("draws"), int | float)
    names = {name: as_node(value) for name, value in parameters.items()}
    samples = {name: _sample(section, name, names) for name in section if not (counted and name == "draws")}
    return Guesses(samples, section.whole("draws", 0, 2, MAX_DRAWS) if counted else DEFAULT_DRAWS)


def medians(spec: Mapping[str, Any], parameters: Mapping[str, float]) -> dict[str, float]:
    """Values for the uncertain parameters that [parameters] does not list."""
    guesses = read_guesses(spec, parameters)
    return {name: guesses.ladder(name, 1)[0] for name in guesses.samples if name not in parameters}


def _sample(section: Section, name: str, names: Mapping[str, Any]) -> Floats:
    equation = section.expression(name, Scope(names, variable=name))
    if not leaves([equation], "noise"):
        raise InputError(f'{section.key(name)} must be a distribution, such as "uniform(100, 300)"')
    (values,) = Model([Variable(name, equation)]).sample([symbol(name)], _SAMPLE, seed=0)
    if not np.isfinite(values).all():
        raise InputError(f"{section.key(name)} is not always finite; look for a log, root or division")
    return np.asarray(values)
