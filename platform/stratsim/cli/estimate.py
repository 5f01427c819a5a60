"""stratsim estimate"""

import argparse

from stratsim.cli.options import Commands, print_json


def add(commands: Commands) -> None:
    parser = commands.add_parser("estimate", help="estimate effects on the label from randomly varied rules")
    parser.add_argument("run", metavar="DIR", help="a run that stored its agents' rows")
    parser.add_argument(
        "--features", nargs="+", required=True, metavar="NAME", help="whose effects to estimate"
    )
    parser.add_argument(
        "--instruments", nargs="+", required=True, metavar="NAME", help="the rule's random weights"
    )
    parser.add_argument("--rule", help="which rule's outcomes, if there are several")
    parser.add_argument("--json", action="store_true", help="print only JSON")
    parser.set_defaults(handle=handle)


def handle(arguments: argparse.Namespace) -> int:
    from stratsim.results.results import read
    from stratsim.results.text import text_table
    from stratsim.results.wording import number
    from stratsim.study.instruments import estimate_effects

    table = estimate_effects(
        read(arguments.run), arguments.features, arguments.instruments, rule=arguments.rule
    )
    if arguments.json:
        print_json({"effects": table.to_dict("records")})
    else:
        cells = [
            [method, feature, *map(number, rest)] for method, feature, *rest in table.itertuples(index=False)
        ]
        print(text_table(list(table.columns), cells, left=(0, 1)))
    return 0
