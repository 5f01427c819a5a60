"""The general search under the solvers' contract.

It explores, descends from several starts, polishes where slopes fail, and then tries neighbouring steps and
sets of actions. The answer is the best point that was judged by the problem's own loss, so it is always
allowed, good enough and no worse than staying put; it may not be the best there is. An agent's answer does
not depend on who else is solved with it.
"""

from collections.abc import Callable, Sequence
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from stratsim.engine.algebra import slopes
from stratsim.engine.nodes import INFINITY, ZERO, Node, amount, call, outputs, where
from stratsim.engine.program import Floats
from stratsim.strategy.apart import solve_apart
from stratsim.strategy.local import parts_of
from stratsim.strategy.problem import TIE, Problem, Response
from stratsim.strategy.refusals import unbounded
from stratsim.strategy.search.descend import descend
from stratsim.strategy.search.explore import FAR, explore, measure, widened
from stratsim.strategy.search.landscape import LEVEL, MAX, MIN, UNIT, Ground, Landscape, Points, Survey
from stratsim.strategy.search.neighbours import Starts, allowed, discrete, distinct, neighbours, tidy
from stratsim.strategy.search.poles import off_poles
from stratsim.strategy.search.polish import polish
from stratsim.strategy.search.walkers import (
    ARRIVED,
    AT,
    KEPT_LOSS,
    STATUS,
    STUCK,
    values_per_walker,
    walkers_from,
)

NAME = "search"

_VALUES_AT_ONCE = 2**23
_DISCRETE_ROUNDS = 12
_WIDE_REACHES = (3.0, 6.0)
_FIRST_TRIAL, _LEAST_TRIAL = 48, 100

_Method = Callable[[Survey], None]


def solve(problem: Problem) -> Response:
    if not problem.actions or problem.cap == 0:
        return Response.of(dict.fromkeys(problem.amounts, ZERO), problem.cost, NAME, ZERO)
    _require_attainable(problem)
    amounts = solve_apart(problem, _best_found)
    if problem.threshold is not None:
        pays = problem.cost.of(amounts) < problem.reward * (1 - TIE)
        amounts = {name: where(pays, value, 0) for name, value in amounts.items()}
    return Response.of(amounts, problem.cost, NAME, problem.wanting, exact=False, may_tie=problem.can_tie)


def _best_found(problem: Problem) -> dict[str, Node]:
    search = _Search(problem)
    found = outputs(call(search, search.landscape.columns, problem.wanting), len(problem.actions))
    return off_poles(problem, dict(zip(problem.amounts, found, strict=True)))


def _require_attainable(problem: Problem) -> None:
    """A probability keeps rising towards 1, so an action that raises it for free has no best amount."""
    score, cost = problem.score, problem.cost
    if problem.threshold is None and score.op in ("sigmoid", "tanh") and not problem.limits:
        found = slopes(score.args[0], set(problem.amounts.values())) or {}
        for action in problem.actions:
            slope = found.get(amount(action.name), ZERO)
            is_free = action.name not in {*cost.linear, *cost.quadratic, *cost.coupled}
            helps = slope.is_constant and slope is not ZERO
            if is_free and helps and (action.high if slope.value > 0 else -action.low) is INFINITY:
                raise unbounded(action.name)


def _listed(found: Floats) -> Starts:
    """Starts of shape (agents, starts, actions), without those that are NaN."""
    agents, slots = np.nonzero(~np.isnan(found[:, :, 0]))
    return np.ascontiguousarray(agents), found[agents, slots]


class _Search:
    """The best amounts found, of shape (actions, agents), as a function of the landscape's columns."""

    __name__ = NAME

    def __init__(self, problem: Problem) -> None:
        self.landscape = Landscape(problem)
        self._names, self._effort = list(problem.amounts), problem.effort
        self._breadth = problem.effort * (1 + self.landscape.has_jumps)
        self._starts = 1 + self._breadth * (1 + (len(self._names) > 1))
        self._walkers = _VALUES_AT_ONCE // values_per_walker(len(self._names), self.landscape.rows)

    def __call__(self, *columns: Floats) -> Floats:
        return self._answer(columns, self._method)[0].T

    def _answer(self, columns: Sequence[Floats], method: _Method) -> tuple[Floats, Floats]:
        """The amounts (agents, actions) and their losses."""
        grounds, each = [], 1 if method == self._search_briefly else self._starts + 1
        for part in parts_of(len(columns[0]), self._walkers // each):
            survey = self.landscape.survey([column[part] for column in columns])
            measure(survey)
            self._require_bounded(survey)
            method(survey)
            self._require_summit(survey)
            tidy(survey)
            grounds.append(survey.ground[1:3])
        best, loss = zip(*grounds, strict=True)
        return np.vstack(best), np.concatenate(loss)

    @cached_property
    def _method(self) -> _Method:
        """The quickest that does as well as the most thorough for every agent of a fixed, separate sample."""
        problem = self.landscape.problem
        is_lumpy = problem.cap or problem.holds or problem.cost.fixed or any(a.step for a in problem.actions)
        methods: list[_Method] = [
            *([] if is_lumpy else [self._search_briefly]),
            self._search_fully,
            *([self._search_widely] if problem.threshold is None else []),
        ]
        *quick, thorough = methods
        if self._effort > 1 or not quick:
            return thorough
        wanting, *columns = problem.model.pilot([problem.wanting, *self.landscape.columns])
        agents = np.flatnonzero(wanting > 0)
        if len(agents) <= _LEAST_TRIAL:
            return thorough
        trials = [[column[part] for column in columns] for part in np.split(agents, [_FIRST_TRIAL])]
        least = cache(lambda k: self._answer(trials[k], thorough)[1])

        def keeps_up(method: _Method, k: int) -> bool:
            allowed = least(k) + 1e-5 * abs(least(k).clip(max=1e300)) + 1e-12
            return not (self._answer(trials[k], method)[1] > allowed).any()

        return next((each for each in quick if keeps_up(each, 0) and keeps_up(each, 1)), thorough)

    def _search_briefly(self, survey: Survey) -> None:
        """Descend from staying put. Search fully only for those whom that fails, or a rung serves better."""
        ground = survey.ground
        agents = np.arange(len(ground.loss))
        walkers = walkers_from(ground, agents, np.zeros_like(ground.best), self.landscape.rows, False)
        descend(survey, walkers, self._effort)
        status, kept = walkers.state[:, STATUS], walkers.state[:, KEPT_LOSS]
        beaten = ground.best.any(axis=1) & (kept > ground.loss + 1e-6 * abs(ground.loss.clip(max=1e300)))
        hard = np.flatnonzero(beaten | (status == STUCK) | ((status == ARRIVED) & np.isinf(kept)))
        if len(hard):
            again = survey.among(hard)
            self._search_fully(again)
            ground.best[hard], ground.loss[hard] = again.ground.best, again.ground.loss

    def _search_widely(self, survey: Survey) -> None:
        for reach in _WIDE_REACHES:
            wide = widened(survey, reach)
            self._walk(wide, _listed(explore(wide, 3 * self._breadth, self._starts - 1)), thorough=False)
        self._search_fully(survey)

    def _search_fully(self, survey: Survey) -> None:
        ground = survey.ground
        found = explore(survey, self._breadth, self._starts)
        starts = _listed(np.concatenate([found, np.zeros_like(found[:, :1])], axis=1))
        if ground.step.any():
            ends = self._walk(survey, starts, relaxed=True)
            rounded = [
                (starts[0], allowed(ground, starts[0], ends, each)) for each in (np.floor, np.rint, np.ceil)
            ]
            starts = distinct([starts, *rounded])
        self._walk(survey, starts)
        self._hop(survey)

    def _walk(self, survey: Survey, starts: Starts, relaxed: bool = False, thorough: bool = True) -> Floats:
        """Where each start leads. An agent's walkers are never parted, since they stop each other."""
        agents, points = starts
        cuts = np.unique(np.searchsorted(agents, agents[:: max(self._walkers, 1)]))
        ends = np.empty_like(points)
        for part in map(slice, cuts, [*cuts[1:], len(agents)]):
            walkers = walkers_from(survey.ground, agents[part], points[part], self.landscape.rows, relaxed)
            descend(survey, walkers, self._effort)
            ends[part] = walkers.place[:, AT]
            if thorough and not relaxed:
                polish(survey, walkers, self._effort)
        return ends

    def _hop(self, survey: Survey) -> None:
        """Move to a better neighbouring choice of steps and actions while there is one."""
        ground = survey.ground
        agents, first = np.arange(len(ground.loss)), ground.loss.copy()
        for _ in range(_DISCRETE_ROUNDS * self._effort if len(discrete(ground)) else 0):
            before = ground.loss[agents]
            self._walk(survey, neighbours(ground, agents), thorough=False)
            agents = agents[ground.loss[agents] + 1e-7 * abs(ground.loss[agents].clip(max=1e300)) < before]
            if not len(agents):
                break
        moved = np.flatnonzero(ground.loss < first)
        self._walk(survey, (moved, ground.best[moved]))

    def _require_bounded(self, survey: Survey) -> None:
        ground = survey.ground
        if not ground.cheapest:
            far = abs(ground.best) > FAR / 10 * ground.room[:, :, UNIT]
            self._refuse_open(ground, far)

    def _require_summit(self, survey: Survey) -> None:
        """Double each answer for as long as that pays. One that ends in an overflow has no maximum."""
        ground = survey.ground
        agents = np.flatnonzero(ground.best.any(axis=1) & (not ground.cheapest))
        while len(agents):
            before, further = ground.loss[agents], allowed(ground, agents, 2 * ground.best[agents])
            points = Points(np.ascontiguousarray(further.T), agents, np.array([0, len(agents)]))
            overflown = np.zeros_like(ground.best, dtype=bool)
            overflown[agents] = np.isposinf(survey.values(points)[LEVEL])[:, None]
            self._refuse_open(ground, overflown)
            self._require_bounded(survey)
            agents = agents[ground.loss[agents] < before]

    def _refuse_open(self, ground: Ground, suspects: NDArray[np.bool_]) -> None:
        """Refuse the largest of the suspect amounts (agents, actions) that no bound stops."""
        limit = np.where(ground.best > 0, ground.room[:, :, MAX], ground.room[:, :, MIN])
        sizes = np.where(suspects & np.isinf(limit), abs(ground.best) / ground.room[:, :, UNIT], 0)
        if sizes.any():
            raise unbounded(self._names[int(sizes.max(axis=0).argmax())])
