"""stratsim orient"""

import argparse
import shlex
import sys
from pathlib import Path

from stratsim.cli.options import Commands, add_execution, add_population, count, print_json

FLAGS = ("oracle", "evidence", "assume", "agents", "budget", "alpha", "seed", "out", "workers", "address")


def add(commands: Commands) -> None:
    parser = commands.add_parser(
        "orient",
        help="find which way each edge of a causal graph points, by experiment",
        epilog="--agents is the size of an oracle call's first experiment (default 2,048).",
    )
    parser.add_argument(
        "scenario", metavar="SCENARIO", help="a TOML file, a bundled name, or a BIF or JSON network"
    )
    parser.add_argument(
        "--skeleton", metavar="FILE", help="CSV, DOT, GML or dagitty (default: the scenario's own)"
    )
    parser.add_argument(
        "--oracle",
        choices=("incentives", "cost"),
        default="incentives",
        help="Theorem 4.1 or Proposition 5.1",
    )
    parser.add_argument(
        "--evidence", choices=("paired", "trial"), default="paired", help="see each agent twice, or once"
    )
    parser.add_argument("--assume", action="store_true", help="trust Assumption 4.1: one call an edge")
    parser.add_argument(
        "--budget", type=count, metavar="N", help="the most agents for one call (default 4e6)"
    )
    parser.add_argument(
        "--alpha",
        type=float,
        default=0.001,
        metavar="P",
        help="the chance of any false finding (default 0.001)",
    )
    parser.add_argument(
        "--picture", type=_picture, metavar="FILE", help="draw the graph, as .png, .svg or .pdf"
    )
    add_population(parser)
    add_execution(parser)
    parser.set_defaults(handle=handle)


def _picture(text: str) -> Path:
    if Path(text).suffix not in (".png", ".svg", ".pdf"):
        raise argparse.ArgumentTypeError(f"{text!r} must end in .png, .svg or .pdf")
    return Path(text)


def handle(arguments: argparse.Namespace) -> int:
    from stratsim.results.output import replacing
    from stratsim.study.orient import orient

    flags = {name: getattr(arguments, name) for name in FLAGS}
    flags["command"] = shlex.join(["stratsim", *sys.argv[1:]])
    found = orient(arguments.scenario, arguments.skeleton, set=dict(arguments.set), **flags)
    if arguments.json:
        print_json({"edges": found.records("edges"), "calls": found.calls, "out": found.location})
        sys.stderr.writelines(f"Note: {note}\n" for note in found.notes)
    else:
        print(found)
    if arguments.picture:
        with replacing(arguments.picture) as draft:
            found.plot.graph().savefig(draft)
    return 0
