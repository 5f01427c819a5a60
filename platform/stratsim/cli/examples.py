"""stratsim examples"""

import argparse
from pathlib import Path

from stratsim.cli.options import Commands
from stratsim.errors import InputError
from stratsim.scenario.bundled import bundled, copy_out, title


def add(commands: Commands) -> None:
    parser = commands.add_parser("examples", help="list the bundled scenarios, or copy one here")
    parser.add_argument("name", nargs="?", metavar="NAME", help="the scenario to copy into this folder")
    parser.set_defaults(handle=handle)


def handle(arguments: argparse.Namespace) -> None:
    if arguments.name is None:
        width = max(map(len, bundled()))
        for name, path in bundled().items():
            print(f"{name:{width}}  {title(path)}")
        print("\nRun one with `stratsim run NAME`, or copy it here to edit with `stratsim examples NAME`.")
        return
    try:
        print("Wrote", ", ".join(map(str, copy_out(arguments.name, Path()))))
    except OSError as error:
        raise InputError(f"cannot write {error.filename}: {error.strerror}") from None
