"""Noise terms, and the keyed draws that realise them."""

from hashlib import blake2b
from typing import NamedTuple

from stratsim.engine.nodes import Node, apply


class Noise(NamedTuple):
    """Term number `term` of a variable's equation: a standard uniform, normal, gamma or beta variate."""

    variable: str
    term: int
    law: str = "uniform"
    shapes: tuple[float, ...] = ()

    @property
    def node(self) -> Node:
        return Node("noise", (), self)

    @property
    def name(self) -> str:
        """X_noise for the first term of X, then X_noise2 and so on."""
        return f"{self.variable}_noise{self.term + 1 if self.term else ''}"

    def __str__(self) -> str:
        return self.name


def realise(noise: Noise, seed: int, round_: int = 0) -> Node:
    """The term's value: a pure function of the seed, the variable's name, term, round and agent."""
    words = (int(seed), noise.variable, noise.term, int(round_))
    if noise.law == "uniform":
        return _uniform(words)
    if noise.law == "normal":
        return apply("ndtri", _uniform(words))
    if min(noise.shapes) >= 1:
        draws = [Node("gamma", (), (_key((*words, k)), shape)) for k, shape in enumerate(noise.shapes)]
        return draws[0] if noise.law == "gamma" else draws[0] / (draws[0] + draws[1])
    logs = [_log_gamma((*words, k), shape) for k, shape in enumerate(noise.shapes)]
    return apply("exp", logs[0]) if noise.law == "gamma" else apply("sigmoid", logs[0] - logs[1])


def _key(words: tuple[object, ...]) -> int:
    return int.from_bytes(blake2b(ascii(words).encode(), digest_size=8).digest(), "little", signed=True)


def _uniform(words: tuple[object, ...]) -> Node:
    return Node("uniform", (), (_key(words),))


def _log_gamma(words: tuple[object, ...], shape: float) -> Node:
    """Gamma(a) = Gamma(a + 1) U^(1/a), in logarithms because small shapes underflow."""
    boosted = Node("gamma", (), (_key(words), shape + 1))
    return apply("log", boosted) + apply("log", _uniform((*words, "boost"))) / shape
