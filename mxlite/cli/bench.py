"""`mxlite bench` and its three commands."""

import argparse
import math
import os
import re
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from mxlite._runtime import DTYPES, Shape, config, find_operator, plugins
from mxlite._runtime.encoding import encodings
from mxlite._runtime.spec import LAYOUT_NAMES
from mxlite._support.files import check_writable
from mxlite._support.progress import progress_bar
from mxlite.bench import chart, results
from mxlite.bench.compare import DEFAULT_THRESHOLD, compare
from mxlite.bench.dispatch_suite import LARGEST_SHARED_SIZE, SECTIONS, run_suite
from mxlite.bench.one_operator import run_function, run_operator
from mxlite.bench.report import format_run
from mxlite.bench.timing import Progress
from mxlite.cli.parser import Commands, Parser, add_command, unknown
from mxlite.errors import InvalidValueError

_DISPATCH_EXAMPLES = """
mxlite bench dispatch --json before.json --chart dispatch.png
mxlite bench dispatch --only tiny,large --backend auto
mxlite bench dispatch --only shapes --backend auto
mxlite bench dispatch --only sweep --max-size 1e8
"""
_OP_EXAMPLES = """
mxlite bench op softmax 128x1000 axis=-1
mxlite bench op broadcast_add 256x256x3 3 --dtype float64
mxlite bench op np.sum 1000x1000 axis=0
mxlite bench op Convolution 1x64x56x56 kernel=3,3 pad=1,1 num_filter=64 --layout nhwc
"""
_COMPARE_EXAMPLES = """
mxlite bench compare before.json after.json
"""


def _names(noun: str, known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = [name.strip() for name in text.split(",")]
        for name in names:
            if name not in known:
                raise argparse.ArgumentTypeError(unknown(noun, name, known))
        return names

    return parse


def _backends(text: str) -> list[str]:
    """Parse a list of backends, and import the plug-ins among them."""
    known = config.available_backends()
    if not set(text.split(",")) <= set(known):
        known = tuple(dict.fromkeys([*known, *plugins.installed()]))
    names = _names("backend", known)(text)
    for name in names:
        config.backend(name)
    return names


def _number(least: float, most: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not least <= number <= most:
            raise argparse.ArgumentTypeError(f"{text!r} is not a number from {least:g} to {most:g}")
        return number

    return parse


def _add_run_options(parser: Parser, seconds: float) -> None:
    parser.add_argument(
        "--backend",
        type=_backends,
        action="extend",
        metavar="LIST",
        help=f"any of {','.join(config.available_backends())} (default: all), or a plug-in's",
    )
    parser.add_argument(
        "--seconds", type=_number(0, 86400), default=seconds, metavar="S", help="time to spend (default: %(default)s)"
    )
    parser.add_argument("--json", type=Path, metavar="PATH", help="save the results, for `mxlite bench compare`")
    parser.add_argument("--chart", type=Path, metavar="PATH", help="draw them as .png, .svg or .pdf; needs matplotlib")


def register(commands: Commands) -> None:
    summary = "Measure what calls cost, and compare runs."
    examples = "\n".join(text.split("\n")[1] for text in (_DISPATCH_EXAMPLES, _OP_EXAMPLES, _COMPARE_EXAMPLES))
    benchmarks = commands.add_parser("bench", help=summary, description=summary, examples=examples).add_commands()

    parser = add_command(benchmarks, "dispatch", _dispatch, _DISPATCH_EXAMPLES)
    parser.add_argument(
        "--only",
        type=_names("section", SECTIONS),
        action="extend",
        metavar="LIST",
        help=f"any of {','.join(SECTIONS)}; naming the sweep prints its every size",
    )
    parser.add_argument(
        "--max-size",
        type=_number(1, 1e9),
        default=LARGEST_SHARED_SIZE,
        metavar="N",
        help="elements at the end of the sweep (default: 1e6); 1e8 takes minutes and 5 GB",
    )
    _add_run_options(parser, seconds=15)

    parser = add_command(benchmarks, "op", _op, _OP_EXAMPLES, overflow="operands")
    parser.add_argument("name", metavar="NAME", help="an operator, as `mxlite ops` lists them, or np.NAME or npx.NAME")
    parser.add_argument(
        "operands", nargs="*", default=[], metavar="SHAPE|ATTRIBUTE=VALUE", help="such as 32x64 and axis=1"
    )
    parser.add_argument("--dtype", choices=[dtype.name for dtype in DTYPES], default="float32", help="of the inputs")
    parser.add_argument(
        "--layout",
        default="dense",
        help=f"of the data, but not of parameters: {', '.join(LAYOUT_NAMES)} or a plug-in's",
    )
    _add_run_options(parser, seconds=2)

    parser = add_command(benchmarks, "compare", _compare, _COMPARE_EXAMPLES)
    parser.add_argument("old", type=Path, metavar="OLD", help="a file that --json wrote")
    parser.add_argument("new", type=Path, metavar="NEW", help="a later one")
    parser.add_argument(
        "--threshold",
        type=_number(0, 1000),
        default=DEFAULT_THRESHOLD * 100,
        metavar="PERCENT",
        help="how far a change must exceed the noise (default: %(default)g)",
    )


def _benchmark(
    arguments: argparse.Namespace, measure: Callable[[list[str], Progress], results.Run], full_sweep: bool = False
) -> int:
    """Check the output paths, measure, then save and print."""
    if arguments.json:
        check_writable(arguments.json)
    if arguments.chart:
        chart.check_chart(arguments.chart)
    if arguments.json and arguments.chart and os.path.realpath(arguments.json) == os.path.realpath(arguments.chart):
        raise InvalidValueError(f"--json and --chart both name {arguments.json}")
    backends = [name for name in config.available_backends() if name in (arguments.backend or [name])]
    with progress_bar() as progress:
        run = measure(backends, progress)
    try:  # A closed pipe must not cost the files, nor a full disk the report.
        if arguments.json:
            results.save(run, arguments.json)
        if arguments.chart:
            chart.save_chart(run, arguments.chart)
    finally:
        print(format_run(run, full_sweep))
    return 0


def _dispatch(arguments: argparse.Namespace) -> int:
    """Time calls, reorders and fallbacks on each backend, beside NumPy.

    A first call, a new shape and a repeated call are also timed beside PyTorch, if it is
    installed. A sweep over sizes shows where each backend starts to win. Results are
    checked against NumPy's before they are timed.
    """
    sections, max_size = arguments.only or SECTIONS, int(arguments.max_size)
    return _benchmark(
        arguments,
        lambda backends, progress: run_suite(sections, backends, arguments.seconds, max_size, progress),
        full_sweep="sweep" in (arguments.only or ()),
    )


def _operands(words: Sequence[str]) -> tuple[list[Shape], dict[str, str]]:
    shapes, attributes = [], {}
    for word in words:
        name, is_attribute, value = word.partition("=")
        if name in attributes:
            raise InvalidValueError(f"the attribute {name} is given twice")
        if is_attribute:
            attributes[name] = value
        elif re.fullmatch(r"\d{1,18}([xX,]\d{1,18})*,?", extents := word.replace(", ", ",").strip("()[]")):
            shapes.append(tuple(map(int, re.findall(r"\d+", extents))))
        else:
            raise InvalidValueError(f"{word!r} is neither a shape such as 32x64 nor an attribute such as axis=1")
    return shapes, attributes


def _op(arguments: argparse.Namespace) -> int:
    """Time one operator on each backend, and show the kernel that each takes.

    Give a shape for each input. A layer's parameters follow from the shape of its
    data; any other input that is left out takes the last shape given. Results are
    checked against the NumPy reference before they are timed, unless they are random.
    """
    if arguments.layout not in (layouts := (*LAYOUT_NAMES, *encodings)):
        raise InvalidValueError(unknown("layout", arguments.layout, layouts))
    name, call = arguments.name, (*_operands(arguments.operands), np.dtype(arguments.dtype), arguments.layout)
    run = (
        partial(run_function, name) if name.startswith(("np.", "npx.")) else partial(run_operator, find_operator(name))
    )
    return _benchmark(arguments, lambda backends, progress: run(*call, backends, arguments.seconds, progress))


def _compare(arguments: argparse.Namespace) -> int:
    """Compare two saved runs, and exit with 1 if the new one is slower.

    A result is slower if even its fastest round is beyond the noise of both runs by
    more than the threshold, after allowing for any slowdown of plain NumPy. If its
    threads had to wait for a CPU, it is listed as unclear instead.
    """
    comparison = compare(results.load(arguments.old), results.load(arguments.new), arguments.threshold / 100)
    print(comparison)
    if not (comparison.slower or comparison.faster or comparison.unchanged or comparison.unclear):
        raise InvalidValueError(f"{arguments.old} and {arguments.new} have no result in common")
    return 1 if comparison.slower else 0
