"""stratsim run"""

import argparse
import shlex
import sys

from stratsim.cli.options import Commands, add_execution, add_population, count, print_json


def add(commands: Commands) -> None:
    parser = commands.add_parser("run", help="compare a scenario's rules")
    parser.add_argument("scenarios", nargs="+", metavar="SCENARIO", help="TOML files or bundled names")
    add_population(parser)
    parser.add_argument(
        "--keep",
        type=lambda text: text if text == "all" else count(text),
        metavar="N|all",
        help="how many agents' rows to store (default: up to 1 GB)",
    )
    add_execution(parser)
    parser.add_argument("--resume", action="store_true", help="finish a run that was stopped")
    parser.set_defaults(handle=handle)


def handle(arguments: argparse.Namespace) -> int:
    from stratsim.results.text import summary_text
    from stratsim.study.run import run

    names = ("out", "agents", "seed", "keep", "workers", "address", "resume")
    flags = {name: getattr(arguments, name) for name in names}
    command = shlex.join(["stratsim", *sys.argv[1:]])
    results = run(arguments.scenarios, set=dict(arguments.set), command=command, **flags)
    if arguments.json:
        print_json({"summary": results.records("summary"), "out": results.location})
        sys.stderr.writelines(f"Note: {note}\n" for note in results.notes)
    else:
        print(summary_text(results))
    return 1 if results.manifest["failed"] else 0
