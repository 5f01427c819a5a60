"""stratsim report, compare and export: the commands that start from a finished run."""

import argparse
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from stratsim.cli.options import Commands, print_json

if TYPE_CHECKING:
    from stratsim.results.results import Results


def add(commands: Commands) -> None:
    report = _command(commands, "report", "write one HTML page about a run", _report)
    report.add_argument("--out", metavar="FILE", help="where to write it (default: DIR/report.html)")

    compare = _command(commands, "compare", "the paired difference in I(f) between two rules", _compare)
    compare.add_argument("rules", nargs=2, metavar="RULE")
    compare.add_argument("--json", action="store_true", help="print only JSON")

    export = _command(commands, "export", "write a run's rows or a table as Parquet or CSV", _export)
    export.add_argument("file", metavar="FILE", help="a name that ends in .parquet, .csv or .csv.gz")
    export.add_argument("--rule", help="only this rule (default: all)")
    export.add_argument("--table", metavar="NAME", help="a table such as summary, instead of agents' rows")
    export.add_argument("--columns", nargs="+", metavar="NAME", help="only these columns")
    export.add_argument("--where", metavar="CONDITION", help='only some rows, such as "moved and cost > 2"')
    export.add_argument("--overwrite", action="store_true", help="replace FILE if it exists")

    for parser in (compare, export):
        parser.add_argument(
            "--case", action="append", default=[], metavar="KEY=VALUE", help="a variant, round or parameter"
        )


def _command(
    commands: Commands, name: str, purpose: str, work: Callable[["Results", argparse.Namespace], None]
) -> argparse.ArgumentParser:
    def handle(arguments: argparse.Namespace) -> None:
        from stratsim.results.results import read

        with warnings.catch_warnings(record=True) as notes:
            work(read(arguments.run), arguments)
        sys.stderr.writelines(f"Note: {text}\n" for text in dict.fromkeys(str(n.message) for n in notes))

    parser = commands.add_parser(name, help=purpose)
    parser.add_argument("run", metavar="DIR", help="the folder or s3:// address of a finished run")
    parser.set_defaults(handle=handle)
    return parser


def _report(results: "Results", arguments: argparse.Namespace) -> None:
    print(results.report(arguments.out))


def _compare(results: "Results", arguments: argparse.Namespace) -> None:
    case = _case(results, arguments.case)
    comparison = results.compare(*({**case, "rule": rule} for rule in arguments.rules))
    if arguments.json:
        print_json(asdict(comparison))
    else:
        print(comparison)


def _export(results: "Results", arguments: argparse.Namespace) -> None:
    flags = {name: getattr(arguments, name) for name in ("columns", "where", "table", "overwrite")}
    print(results.export(arguments.file, {"rule": arguments.rule, **_case(results, arguments.case)}, **flags))


def _case(results: "Results", assignments: list[str]) -> dict[str, Any]:
    """A value is a number wherever its key holds numbers."""
    case: dict[str, Any] = dict(text.partition("=")[::2] for text in assignments)
    for key, text in case.items():
        if any(isinstance(row.get(key), int | float) for row in results.records("summary")):
            with suppress(ValueError):
                case[key] = float(text)
    return case
