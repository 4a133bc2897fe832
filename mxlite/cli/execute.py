"""`mxlite exec`: run an MXNet script on mxlite."""

import argparse
import os
import sys

from mxlite.alias import _environment
from mxlite.cli.parser import Commands, Parser, add_command
from mxlite.errors import InvalidValueError

_EXAMPLES = """
mxlite exec predict.py --image cat.jpg
mxlite exec --gpu-as-cpu -m detector.demo
"""


def register(commands: Commands) -> None:
    add_program_arguments(add_command(commands, "exec", run, _EXAMPLES))


def add_program_arguments(parser: Parser) -> None:
    parser.add_argument("--gpu-as-cpu", action="store_true", help="let mx.gpu() mean the CPU")
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="a module to run, and its arguments")
    parser.add_argument("script", nargs=argparse.REMAINDER, help="a script to run, and its arguments")


def program_of(arguments: argparse.Namespace) -> list[str]:
    """Return the words that follow `python`."""
    # argparse ends the module's share at a `--`, and gives the rest to the script.
    program: list[str] = ["-m", *arguments.module, *arguments.script] if arguments.module else arguments.script
    if not program:
        raise InvalidValueError("the command needs a script or -m MODULE, such as predict.py")
    return program


def run(arguments: argparse.Namespace) -> int:
    """Run a Python script or module with `mxnet` resolving to mxlite.

    The same holds in the Python processes that it starts. Its exit status becomes this command's.
    """
    # A new interpreter, as this one has read environment variables that the script may yet set.
    os.execve(sys.executable, [sys.executable, *program_of(arguments)], os.environ | _environment(arguments.gpu_as_cpu))
