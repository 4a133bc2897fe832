"""The `mxlite` command.

A command is a module with a `register(commands)` that calls `add_command`. It returns its exit status,
and reports a user's mistake by raising `MXNetError`.
"""

import os
import signal
import sys
from collections.abc import Sequence

import mxlite
from mxlite._runtime import plugins
from mxlite._support.text import printable
from mxlite.cli import bench, execute, info, inspect, ops, run
from mxlite.cli.parser import Parser
from mxlite.errors import KernelMismatchError, MXNetError

_COMMANDS = (execute, inspect, run, info, ops, bench)

_EXAMPLES = """
mxlite exec predict.py
mxlite inspect resnet 1x3x224x224
mxlite run resnet cat.jpg --size 224x224 --time
mxlite info
mxlite ops Convolution
mxlite bench script predict.py
mxlite bench dispatch --json before.json
mxlite bench op softmax 128x1000 axis=-1
"""


def _import(module: str) -> str:
    plugins.load(module, "--plugin")
    return module


def build_parser() -> Parser:
    parser = Parser(prog="mxlite", description="Run MXNet's programs, and look into dispatch.", examples=_EXAMPLES)
    parser.add_argument("--version", action="version", version=f"mxlite {mxlite.__version__}")
    parser.add_argument(
        "--plugin", type=_import, action="append", metavar="MODULE", help="first import a module that extends mxlite"
    )
    commands = parser.add_commands()
    for command in _COMMANDS:
        command.register(commands)
    return parser


def _fail(message: object, status: int) -> int:
    print(f"mxlite: error: {printable(message)}", file=sys.stderr)
    return status


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. Help and usage errors raise SystemExit, as argparse has it."""
    try:
        try:
            arguments = build_parser().parse_args(argv)
            return int(arguments.run(arguments))
        finally:
            print(end="", flush=True)  # So that a failed write shows here, and not as the interpreter exits.
    except KernelMismatchError as error:
        return _fail(f"wrong result: {error}", 1)
    except MemoryError as error:
        return _fail(f"out of memory: {error}", 2)
    except MXNetError as error:
        return _fail(error, 2)
    except KeyboardInterrupt:
        print("mxlite: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits.
        return 128 + signal.SIGPIPE if isinstance(error, BrokenPipeError) else _fail(error, 2)
