"""[dynamics]: what changes from round to round."""

from dataclasses import dataclass

from stratsim.errors import InputError
from stratsim.scenario.options import Options
from stratsim.simulation.prepare import TRAINING_AGENTS
from stratsim.simulation.rounds import Turnover
from stratsim.simulation.scenario import Scenario

RETRAINED, FROZEN, UNRESPONSIVE = "retrained", "frozen rule", "nobody responds"
MAX_ROUNDS = 1000
_MOST_ROWS = 20_000_000
_KEYS = ("rounds", "cohort", "persist", "labels", "memory", "places", "controls", "sample", "tolerance")


@dataclass(frozen=True)
class Dynamics:
    """The decision-maker learns from the first `sample` agents of each of the last `memory` rounds, and with
    `selective` sees the labels of the accepted only. `places` is the share of agents that there is room for.
    `processes` has the real one, and then its controls."""

    rounds: int
    turnover: Turnover
    selective: bool
    memory: int
    places: float | None
    processes: tuple[str, ...]
    sample: int
    tolerance: float


def read_dynamics(scenario: Scenario) -> Dynamics:
    section = Options(scenario, "dynamics", _KEYS)
    persist = section.within("persist", 0, 0, 1)
    fresh = section.choice("cohort", ("fresh", "same"), "same" if persist else "fresh") == "fresh"
    if fresh and persist:
        raise InputError(f'{section.key("persist")}: changes can last only with cohort = "same"')
    dynamics = Dynamics(
        rounds=section.count("rounds", 10, MAX_ROUNDS),
        turnover=Turnover(fresh, persist),
        selective=section.choice("labels", ("all", "accepted"), "all") == "accepted",
        memory=section.count("memory", 1, MAX_ROUNDS),
        places=_share(section, scenario.agents) if "places" in section else None,
        processes=(RETRAINED, *_controls(section)),
        sample=min(section.count("sample", TRAINING_AGENTS, _MOST_ROWS), scenario.agents),
        tolerance=section.within("tolerance", 0.01, 0, 1),
    )
    if dynamics.sample * min(dynamics.memory, dynamics.rounds) > _MOST_ROWS:
        raise InputError(f"dynamics: memory times sample may be at most {_MOST_ROWS:,} rows; lower either")
    _require_thresholds(scenario, dynamics)
    return dynamics


def _share(section: Options, agents: int) -> float:
    places = section.number("places", section.scope)
    if not (0 < places < 1 or (places.is_integer() and 1 <= places < agents)):
        raise InputError(
            f"{section.key('places')} is a whole number below that of the agents ({agents:,}), "
            f"or a share such as 0.2, not {places:g}"
        )
    return places if places < 1 else places / agents


def _controls(section: Options) -> tuple[str, ...]:
    given = section.get("controls", True)
    if isinstance(given, bool):
        return (FROZEN, UNRESPONSIVE) if given else ()
    return section.names("controls", (FROZEN, UNRESPONSIVE), "control")


def _require_thresholds(scenario: Scenario, dynamics: Dynamics) -> None:
    for name, draft in scenario.rules.items():
        personal = draft.by or (draft.threshold is not None and not draft.threshold.is_constant)
        if dynamics.places and personal:
            raise InputError(
                f"dynamics.places sets one threshold for everyone, but rules.{name} has several; drop either"
            )
        if dynamics.selective and not dynamics.places and draft.threshold is None and draft.accept is None:
            raise InputError(
                f'dynamics.labels = "accepted" needs a decision: give rules.{name} a threshold or accept, '
                "or set places"
            )
