"""stratsim check"""

import argparse
from dataclasses import asdict

from stratsim.cli.options import Commands, add_population, print_json


def add(commands: Commands) -> None:
    parser = commands.add_parser("check", help="validate a scenario, warn, and estimate time and disk")
    parser.add_argument("scenario", metavar="SCENARIO", help="a TOML file or a bundled name")
    add_population(parser)
    parser.add_argument("--json", action="store_true", help="print only JSON")
    parser.set_defaults(handle=handle)


def handle(arguments: argparse.Namespace) -> None:
    from stratsim.study.check import check

    checkup = check(arguments.scenario, agents=arguments.agents, seed=arguments.seed, set=dict(arguments.set))
    if arguments.json:
        print_json(asdict(checkup))
    else:
        print(checkup)
