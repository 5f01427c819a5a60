"""The stratsim command. Each module here has `add(commands)`, and imports its work only when it is run."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pkgutil import iter_modules

from stratsim.errors import InputError, RunError
from stratsim.version import __version__


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 done, 2 bad input, 1 anything else."""
    parser = argparse.ArgumentParser(
        prog="stratsim", description="If we publish this rule, will people get better, or only look better?"
    )
    parser.add_argument("--version", action="version", version=f"stratsim {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in iter_modules(__path__):
        if add := getattr(import_module(f"{__name__}.{module.name}"), "add", None):
            add(commands)
    arguments = parser.parse_args(argv)
    try:
        status = arguments.handle(arguments) or 0
        sys.stdout.flush()
        return status
    except (InputError, RunError) as error:
        print(f"stratsim: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("stratsim: interrupted", file=sys.stderr)
        return 1
    except BrokenPipeError:  # whoever read the output, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
