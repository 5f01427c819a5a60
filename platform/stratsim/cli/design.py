"""stratsim design"""

import argparse
import shlex
import sys

from stratsim.cli.options import Commands, add_execution, add_population, print_json


def add(commands: Commands) -> None:
    parser = commands.add_parser("design", help="find the best rule of the family in [design], or Fail")
    parser.add_argument("scenario", metavar="SCENARIO", help="a TOML file or a bundled name")
    add_population(parser)
    add_execution(parser)
    parser.set_defaults(handle=handle)


def handle(arguments: argparse.Namespace) -> int:
    from stratsim.study.design.design import design

    flags = {name: getattr(arguments, name) for name in ("out", "agents", "seed", "workers", "address")}
    command = shlex.join(["stratsim", *sys.argv[1:]])
    result = design(arguments.scenario, set=dict(arguments.set), command=command, **flags)
    if not arguments.json:
        print(result)
        return 0
    answer = {name: getattr(result, name) for name in ("found", "improvement", "rule", "values", "toml")}
    print_json(
        answer | {name: result.records(name) for name in ("summary", "frontier")} | {"out": result.location}
    )
    sys.stderr.writelines(f"Note: {note}\n" for note in result.notes)
    return 0
