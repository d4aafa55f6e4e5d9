"""The `mirestore` command.

Each subcommand is a module whose docstring is its help, with `add_arguments(parser)` and `run(arguments) -> int`.
They import NumPy and all that follows inside `run`, so that `--help` does not wait for it.
"""

import argparse
from collections.abc import Sequence
from typing import NoReturn

import mirestore

from ..errors import InputError
from . import batch, compare, demo, restore, video
from .console import forgiving_streams, plain_warnings, say

COMMANDS = {
    "restore": restore,
    "video": video,
    "compare": compare,
    "batch": batch,
    "demo": demo,
}

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130  # exit statuses; the last is what shells give for Ctrl-C


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """One line, like any other bad input, in place of the whole usage text."""
        self.exit(BAD_INPUT, f"mirestore: error: {message} (see {self.prog} --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    with forgiving_streams():
        return _run(argv)


def _run(argv: Sequence[str] | None) -> int:
    parser = _Parser(prog="mirestore", description=mirestore.__doc__)
    parser.add_argument("--version", action="version", version=f"mirestore {mirestore.__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, command in COMMANDS.items():
        command.add_arguments(subparsers.add_parser(name, help=command.__doc__, description=command.__doc__))
    arguments = parser.parse_args(argv)
    try:
        with plain_warnings():
            status: int = COMMANDS[arguments.command].run(arguments)
    except InputError as error:
        say(f"error: {error}")
        return BAD_INPUT
    except MemoryError:
        say("error: out of memory; take a part with --frames or --crop, or a lower --scale")
        return FAILED
    except OSError as error:  # such as standard output on a full disk
        say(f"error: {error}")
        return FAILED
    except KeyboardInterrupt:
        say("interrupted")
        return INTERRUPTED
    return status
