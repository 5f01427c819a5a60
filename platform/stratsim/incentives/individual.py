"""Individual improvement I(f; x) (Definition 3.4)."""

import numpy as np

from stratsim.engine.nodes import nonzero, symbol, where
from stratsim.engine.program import Floats
from stratsim.incentives.posterior import Posterior
from stratsim.incentives.targets import Columns
from stratsim.simulation.outcome import Label, follow
from stratsim.strategy.respond import Behaviour, respond
from stratsim.strategy.rules import Rule


def improvement_given(
    label: Label, behaviour: Behaviour, rule: Rule, people: Columns, count: int, draws: int, seed: int
) -> dict[str, Floats]:
    """I(f; x) = E[label after - label | x] for `count` people, of whom `people` has all that is known.

    Also its standard error, the chance that the person moves, and the effective number of draws.
    """
    response = respond(label.model, behaviour, rule)
    outcome = follow(label, behaviour, rule, response)
    targets = [
        where(response.candidates, n, 0) for n in (outcome.improvement, response.moved, nonzero(outcome.lift))
    ]
    known = {symbol(name): column for name, column in people.items()}
    found = Posterior(label.model.fresh, people, targets).expect(known, count, draws, seed)
    (improvement, moved, affected), se = found.mean, found.se[0]
    if label.chance is not None:  # the label can flip, even if it did so in no draw
        se = np.where(affected > 0, np.maximum(se, 1 / np.maximum(found.draws, 1)), se)
    return {"improvement": improvement, "improvement_se": se, "moved": moved, "effective_draws": found.draws}
