"""``graphkd configs``."""

import argparse

import graphkd_d2


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    summary = "print the folder of the configs for train_net.py"
    parser = commands.add_parser("configs", help=summary, description=summary)
    parser.set_defaults(run=lambda args: print(graphkd_d2.CONFIGS))
