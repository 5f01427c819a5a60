"""A rule's threshold on a scale without ends: for a probability sigmoid(z), that of z."""

import math
from dataclasses import replace

from stratsim.engine.distributions import logit
from stratsim.engine.nodes import ZERO, Node, as_node
from stratsim.strategy.rules import Rule

_SATURATED = 30.0


def index(rule: Rule) -> Node:
    return rule.score.args[0] if rule.score.op == "sigmoid" else rule.score


def level(rule: Rule) -> Node:
    """The index from which on the rule accepts; 0 if it has no threshold."""
    if rule.threshold is None:
        return ZERO
    return logit(rule.threshold) if rule.score.op == "sigmoid" else rule.threshold


def threshold_at(rule: Rule, value: float) -> float:
    """The score that goes with this index."""
    if rule.score.op != "sigmoid":
        return value
    return 1 / (1 + math.exp(-min(max(value, -_SATURATED), _SATURATED)))


def at_level(rule: Rule, value: float) -> Rule:
    """The rule that accepts from this index on."""
    return replace(rule, threshold=as_node(threshold_at(rule, value)))
