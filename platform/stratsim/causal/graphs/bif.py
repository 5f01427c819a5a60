"""Discrete Bayesian networks in the Bayesian Interchange Format."""

import itertools
import math
import re
from dataclasses import dataclass

from stratsim.errors import InputError, located, unknown

ASIDES = re.compile(r"/\*.*?\*/|(?<!\S)//[^\n]*|(?<=[;{}])//[^\n]*|\bproperty\s[^;]*;", re.DOTALL)
BLOCK = re.compile(
    r"\s*(?:network\b[^{]*\{[^}]*\}"
    r"|variable\s+(?P<name>[^{]+?)\s*\{\s*type\s+discrete\s*\[\s*(?P<count>\d+)\s*\]"
    r"\s*\{(?P<states>[^}]*)\}\s*;?\s*\}"
    r"|probability\s*\((?P<family>[^)]*)\)\s*\{(?P<entries>[^}]*)\})\s*"
)
ENTRY = re.compile(r"\s*(?:(?P<keyword>table|default)|\((?P<given>.*)\))(?P<numbers>.*)", re.DOTALL)
WORD = re.compile(r'"([^"]*)"|([^\s,|]+)')
# Published tables round their rows, as in 0.33, 0.33, 0.33.
ROUNDING = 0.011
States = dict[str, list[str]]


@dataclass(frozen=True)
class Table:
    """P(variable | parents): for each tuple of the parents' codes, one probability per state."""

    parents: list[str]
    rows: dict[tuple[int, ...], list[float]]


def parse_bif(text: str) -> tuple[States, dict[str, Table]]:
    """Each variable's state names and its table."""
    blocks = _blocks(ASIDES.sub(lambda aside: "\n" * aside[0].count("\n"), text))
    declared = [block for block in blocks if block["name"]]
    states = {block["name"].strip('"'): _states(block) for block in declared}
    tables = {}
    for block in blocks:
        if block["family"]:
            name, *parents = _words(block["family"])
            with located(f"probability of {name}"):
                if name in tables:
                    raise InputError("it is given twice; keep one")
                tables[name] = _table(name, parents, block["entries"], states)
    if len(states) < len(declared) or not states:
        raise InputError("a BIF file declares each of its variables once")
    if missing := [name for name in states if name not in tables]:
        raise InputError(f"no probability block for {', '.join(missing)}")
    return states, tables


def _blocks(text: str) -> list[re.Match[str]]:
    blocks, position = [], 0
    while position < len(text):
        block = BLOCK.match(text, position)
        if not block:
            line = text.count("\n", 0, position) + 1
            raise InputError(f"line {line}: expected a whole network, discrete variable or probability block")
        blocks.append(block)
        position = block.end()
    return blocks


def _words(text: str) -> list[str]:
    return [quoted or bare for quoted, bare in WORD.findall(text)]


def _states(block: re.Match[str]) -> list[str]:
    states = _words(block["states"])
    if len(set(states)) != int(block["count"]) or len(states) != int(block["count"]):
        raise InputError(f"variable {block['name']} should list {block['count']} different states")
    return states


def _table(name: str, parents: list[str], entries: str, states: States) -> Table:
    for variable in (name, *parents):
        if variable not in states:
            raise unknown("variable", variable, states)
    codes = list(itertools.product(*(range(len(states[parent])) for parent in parents)))
    rows: dict[tuple[int, ...], list[float]] = {}
    for entry in filter(str.strip, entries.split(";")):
        keyword, given, numbers = _entry(entry)
        if keyword == "table":  # the variable's own state varies slowest
            rows |= {code: numbers[index :: len(codes)] for index, code in enumerate(codes)}
        elif keyword == "default":
            rows = dict.fromkeys(codes, numbers) | rows
        else:
            rows[_code(given, parents, states)] = numbers
    for code in codes:
        with located("row (" + ", ".join(states[p][c] for p, c in zip(parents, code, strict=True)) + ")"):
            rows[code] = _distribution(rows.get(code, []), len(states[name]))
    return Table(parents, rows)


def _entry(text: str) -> tuple[str | None, list[str], list[float]]:
    entry = ENTRY.match(text)
    try:
        if entry:
            return entry["keyword"], _words(entry["given"] or ""), list(map(float, _words(entry["numbers"])))
    except ValueError:
        pass
    raise InputError(f"expected the parents' states and then numbers, but found {text.strip()[:60]!r}")


def _code(given: list[str], parents: list[str], states: States) -> tuple[int, ...]:
    if len(given) != len(parents):
        raise InputError(f"the row ({', '.join(given)}) should name {len(parents)} states")
    for state, parent in zip(given, parents, strict=True):
        if state not in states[parent]:
            raise unknown(f"state of {parent}", state, states[parent])
    return tuple(states[parent].index(state) for state, parent in zip(given, parents, strict=True))


def _distribution(numbers: list[float], count: int) -> list[float]:
    total = math.fsum(numbers)
    if len(numbers) != count or min(numbers) < 0 or not abs(total - 1) <= ROUNDING:
        raise InputError(f"expected {count} probabilities that add up to 1, but found {numbers}")
    return [number / total for number in numbers]
