"""Flags that several commands share."""

import argparse
import json
import math
from decimal import Decimal, InvalidOperation
from typing import Any, TypeAlias

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def count(text: str) -> int:
    """A whole number, written as 1000000, 1_000_000 or 1e6."""
    try:
        number = Decimal(text)
        if 0 <= number < 2**63 and number == int(number):
            return int(number)
    except InvalidOperation:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a whole number such as 1000 or 1e6")


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"write NAME=VALUE, not {text!r}")
    return name.strip(), value


def add_population(parser: argparse.ArgumentParser) -> None:
    """--agents, --seed and --set; dict(arguments.set) holds the parameters."""
    parser.add_argument("--agents", type=count, metavar="N", help="how many agents, such as 1e6")
    parser.add_argument("--seed", type=count, metavar="S", help="which agents")
    parser.add_argument(
        "--set",
        type=_assignment,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="change a parameter",
    )


def add_execution(parser: argparse.ArgumentParser) -> None:
    """--out, --workers, --address and --json."""
    parser.add_argument("--out", metavar="DIR", help="a new folder or s3:// address (default: under runs/)")
    parser.add_argument("--workers", type=count, metavar="N", help="Ray actors; 0 stays in this process")
    parser.add_argument("--address", metavar="RAY", help="a running Ray cluster (default: RAY_ADDRESS)")
    parser.add_argument("--json", action="store_true", help="print only JSON")


def print_json(value: Any) -> None:
    """Strict JSON: a number that is not finite is null."""

    def finite(each: Any) -> Any:
        if isinstance(each, dict):
            return {key: finite(item) for key, item in each.items()}
        if isinstance(each, list):
            return [finite(item) for item in each]
        return None if isinstance(each, float) and not math.isfinite(each) else each

    print(json.dumps(finite(value)))
