"""The ``graphkd`` command: argument parsing and nothing else.

Each module adds one subcommand, and imports what does the work only when it runs.
"""

import argparse
import sys
from collections.abc import Sequence

from graphkd_d2.cli import convert, detect, evaluate, export, fit, layouts, pick
from graphkd_d2.zoo import CONFIGS
from read_d2.pages.errors import InputError, install_advice


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="graphkd", description="Small, fast layout detectors.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (detect, fit, evaluate, pick, convert, export, layouts):
        module.add_parser(commands)
    summary = "print the folder of the configs for train_net.py"
    configs = commands.add_parser("configs", help=summary, description=summary)
    configs.set_defaults(run=lambda args: print(CONFIGS))
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand and return the exit status."""
    args = build_parser().parse_args(argv)
    try:
        args.run(args)
    except (InputError, OSError) as error:
        print(f"graphkd: {error}", file=sys.stderr)
        return 1
    except ModuleNotFoundError as error:
        remedy = install_advice(error.name)
        print(f"graphkd: this command needs {error.name}: {remedy}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
