"""[rules]: the decision rules to compare."""

from collections.abc import Mapping
from pathlib import Path

from stratsim.engine.algebra import names
from stratsim.engine.nodes import as_node
from stratsim.engine.parser import Scope
from stratsim.errors import InputError
from stratsim.scenario.actions import Checks, price
from stratsim.scenario.fields import Section
from stratsim.strategy.rules import Draft

MAX_RULES = 10_000
_KEYS = ("score", "fit", "features", "threshold", "accept", "reward")


def read_rules(
    top: Section, scope: Scope, unseen: Mapping[str, str], checks: Checks, folder: Path
) -> dict[str, Draft]:
    """`unseen` says, for each variable that no rule may read, why not."""
    listed = top.section("rules", limit=MAX_RULES)
    return {name: _rule(name, listed.section(name, _KEYS), scope, unseen, checks) for name in listed}


def _rule(name: str, section: Section, scope: Scope, unseen: Mapping[str, str], checks: Checks) -> Draft:
    if ("score" in section) == ("fit" in section):
        raise InputError(f'{section.path}: give either a score, as in score = "2*X", or a fit')
    if "threshold" in section and "accept" in section:
        raise InputError(f"{section.path}: give either threshold or accept, which sets the threshold")
    if "features" in section and "fit" not in section:
        raise InputError(f"{section.key('features')} goes with fit; a score names its own features")
    visible = [each for each, node in scope.names.items() if node.op == "symbol"]
    features = section.names("features", visible) or tuple(each for each in visible if each not in unseen)
    score = section.expression("score", scope) if "score" in section else None
    for read in features if score is None else names(score):
        if read in unseen:
            key = section.key("features" if score is None else "score")
            raise InputError(
                f"{key}: a rule may not read {read}, which is {unseen[read]}; use other features"
            )
    accept = section.number("accept", scope) if "accept" in section else None
    if accept is not None and not 0 < accept <= 1:
        raise InputError(
            f"{section.key('accept')} is a share above 0 and at most 1, such as 0.4, not {accept:g}"
        )
    written = section.get("score")
    return Draft(
        name,
        score,
        as_node(section.number("threshold", scope)) if "threshold" in section else None,
        price(section, "reward", scope, checks, 1),
        written if isinstance(written, str) else repr(score),
        accept,
        section.choice("fit", ("logistic", "linear")),
        features,
    )
