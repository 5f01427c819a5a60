"""stratsim run"""

import argparse
import sys

from stratsim.cli.options import Commands, add_execution, add_population, count, print_json


def add(commands: Commands) -> None:
    parser = commands.add_parser("run", help="compare a scenario's rules")
    parser.add_argument("scenario", metavar="SCENARIO", help="a TOML file or a bundled name")
    add_population(parser)
    parser.add_argument(
        "--keep",
        type=lambda text: text if text == "all" else count(text),
        metavar="N|all",
        help="how many agents' rows to store (default: up to 1 GB)",
    )
    add_execution(parser)
    parser.set_defaults(handle=handle)


def handle(arguments: argparse.Namespace) -> int:
    from stratsim.results.text import summary_text
    from stratsim.study.run import run

    flags = {
        name: getattr(arguments, name) for name in ("out", "agents", "seed", "keep", "workers", "address")
    }
    results = run(arguments.scenario, set=dict(arguments.set), **flags)
    if arguments.json:
        print_json({"summary": results.records("summary"), "out": results.location})
        sys.stderr.writelines(f"Note: {note}\n" for note in results.notes)
    else:
        print(summary_text(results))
    return 0
