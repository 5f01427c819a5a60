"""Small random problems, and their answers by brute force in plain NumPy."""

from dataclasses import dataclass
from itertools import product

import numpy as np

import stratsim
from stratsim.engine.nodes import symbol, where
from stratsim.strategy.respond import pose

NAMES = ("A", "B", "C")
FUNCTIONS = {
    "max": np.maximum,
    "min": np.minimum,
    "abs": np.abs,
    "sin": np.sin,
    "tanh": np.tanh,
    "exp": np.exp,
}
SCORES = {
    "linear": ["{}*A + {}*B + {}*C", "{}*A - {}*B + {}*C*(1 + P)"],
    "cases": ["max({}*A, {}*B) + {}*C", "{}*abs(A) + {}*B - min({}*C, 0.2)"],
    "trees": [
        "{}*(A > 0.5) + {}*(B < -0.25) + {}*(C > 1)",
        "{}*(A > 0.25)*(B > 0) + {}*(C < 0) + {}*(A > 1)",
    ],
    "smooth": ["{}*tanh(A) + {}*B - 0.2*{}*C**2", "{}*A + {}*tanh(B + C) - 0.1*{}*A*B"],
    "kinked": ["min({}*A, {}*B) + 0.3*{}*C", "{}*A - {}*abs(A - B) + min({}*C, 0.5)"],
    "wavy": ["{}*sin(2*A) + {}*B*C + 0.3*{}*B", "{}*exp(-(A - 1)**2 - (B + 1)**2)*2 + 0.2*{}*A + {}*sin(C)"],
}


def random_spec(seed, family, extras, stepped=0.0):
    """A scenario with some of the `extras`, in which each action has a step with the chance `stepped`."""
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return str(rng.choice(choices)).format(*rng.uniform(0.3, 1.5, 3).round(2))

    def has(extra):
        return extra in extras and rng.random() < 0.5

    actions = {name: {"min": pick("0", "-1", "-1.5 + P"), "max": pick("2", "1", "1.5 - P")} for name in NAMES}
    for action in actions.values():
        action |= {"step": rng.choice([0.25, 0.5, 0.3])} if rng.random() < stepped else {}
        action |= {"min": "0.25 + 0.125*P"} if has("gaps") and rng.random() < 0.5 else {}
    cost = {
        kind: {name: pick("0", "{}", "{}*(0.5 + P)") for name in NAMES} for kind in ("linear", "quadratic")
    }
    cost["linear"] = {name: f"0.4*{text}" for name, text in cost["linear"].items()}
    cost["scale"] = pick("1", "0.5 + P")
    if has("fixed"):
        cost["fixed"] = {name: pick("0", "0.2*{}") for name in NAMES}
    if "matrix" in extras and rng.random() < 0.7:
        root = rng.normal(size=(3, rng.integers(1, 4))).round(1)
        cost["matrix"] = [[f"{cell:.4f}*(1 + P)" for cell in row] for row in root @ root.T]
    if has("formula"):
        cost["formula"] = pick(
            "{}*abs(A_amount - B_amount)**1.5", "{}*(A_amount*C_amount)**2 + abs(B_amount)/5"
        )
    rule = {"score": pick(*SCORES[family]), "reward": pick("1 + P", "{}", "3")}
    rule |= {"threshold": 0.8} if rng.random() < 0.6 else {}
    spec = {"actions": actions, "cost": cost, "rules": {"r": rule}, "response": {}, "ranges": {}}
    if has("cap"):
        spec["response"]["max_actions"] = int(rng.integers(1, 3))
    if has("ranges"):
        actions["B"]["moves"] = {"B": 1, "A": 0.5}
        spec["ranges"] = {"A": {"min": -1, "max": 1.25}, "C": {"max": 1.5}}
    variables = {**dict.fromkeys(NAMES, "normal(0, 1)"), "P": "bernoulli(0.5)", "Y": "A + normal(0, 1)"}
    return spec | {"label": "Y", "variables": variables, "seed": seed}


def problem_of(spec):
    scenario = stratsim.build(spec)
    return pose(scenario.model, scenario.behaviour, scenario.prepared("r"))


def answers(problem, response, seed, count):
    """Each agent's values by name, and its amounts."""
    amounts = [where(response.candidates, response.amounts.get(name, 0), 0) for name in NAMES]
    values = problem.model.sample([*map(symbol, (*NAMES, "P")), *amounts], count, seed).T
    return [(dict(zip((*NAMES, "P"), row[:4], strict=True)), row[4:]) for row in values]


@dataclass
class Judge:
    """What one agent makes of amounts of shape (3, ...), worked out from the scenario's own text."""

    spec: dict
    agent: dict

    def value(self, text, **changed):
        return eval(str(text), FUNCTIONS, self.agent | changed)

    def features(self, t):
        moved = dict(zip(NAMES, t, strict=True))
        moved["A"] = moved["A"] + self.spec["actions"]["B"].get("moves", {}).get("A", 0) * t[1]
        return {name: self.agent[name] + moved[name] for name in NAMES}

    def cost(self, t):
        cost = self.spec["cost"]
        total = self.value(cost.get("formula", 0), **{f"{n}_amount": t[k] for k, n in enumerate(NAMES)})
        for kind, size in [("linear", abs(t)), ("quadratic", t**2 / 2), ("fixed", t != 0)]:
            total = total + sum(
                self.value(text) * size[k] for k, text in enumerate(cost.get(kind, {}).values())
            )
        for j, row in enumerate(cost.get("matrix", ())):
            total = total + sum(self.value(cell) * t[j] * t[k] / 2 for k, cell in enumerate(row))
        return total * self.value(cost["scale"])

    def gain(self, t):
        rule = self.spec["rules"]["r"]
        after, before = self.value(rule["score"], **self.features(t)), self.value(rule["score"])
        if "threshold" in rule:
            after, before = 1.0 * (after >= rule["threshold"]), before >= rule["threshold"]
        return self.value(rule["reward"]) * (after - before) - self.cost(t)

    def allowed(self, t):
        fine = np.count_nonzero(t, axis=0) <= self.spec["response"].get("max_actions", 3)
        for amount, action in zip(t, self.spec["actions"].values(), strict=True):
            within = (self.value(action["min"]) <= amount) & (amount <= self.value(action["max"]))
            steps = amount / action["step"] if "step" in action else 0
            fine = fine & ((amount == 0) | (within & (abs(steps - np.rint(steps)) < 1e-9)))
        for name, ends in self.spec["ranges"].items():
            value, start = self.features(t)[name], self.agent[name]
            fine = fine & (min(ends.get("min", -np.inf), start) - 1e-11 <= value)
            fine = fine & (value <= max(ends["max"], start) + 1e-11)
        return fine

    def grid(self, around=None, width=0.0, points=17):
        """Every step, and an even grid of each continuous amount or of its surroundings."""
        axes = []
        for k, action in enumerate(self.spec["actions"].values()):
            low, high = self.value(action["min"]), self.value(action["max"])
            if "step" in action:
                axis = np.arange(-10, 11) * action["step"]
                axis = axis[(low - 1e-9 <= axis) & (axis <= high + 1e-9)]
            else:
                axis = (
                    np.linspace(low, high, points)
                    if around is None
                    else around[k] + np.linspace(-1, 1, 7) * width
                )
            axes.append(np.unique([0, *axis.clip(low, high)]))
        t = np.array(list(product(*axes))).T
        return t[:, self.allowed(t)]

    def best(self, worth):
        """The most that `worth` reaches on a grid that closes in on its best point."""
        t = self.grid()
        for width in 0.2 * 0.4 ** np.arange(7):
            best = t[:, [np.argmax(worth(t))]]
            t = np.hstack([best, self.grid(best[:, 0], width)])
        return worth(t).max()
