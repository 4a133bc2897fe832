"""`mxlite bench` and its commands."""

import argparse
import math
import os
import re
import sys
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from mxlite._runtime import DTYPES, Shape, config, find_operator, plugins
from mxlite._runtime.encoding import encodings
from mxlite._runtime.spec import LAYOUT_NAMES
from mxlite._support.files import check_writable
from mxlite._support.progress import progress_bar
from mxlite._support.text import printable
from mxlite.alias import _environment
from mxlite.bench import chart, results, whole
from mxlite.bench.compare import DEFAULT_THRESHOLD, compare
from mxlite.bench.dispatch_suite import LARGEST_SHARED_SIZE, SECTIONS, run_suite
from mxlite.bench.one_operator import run_function, run_operator
from mxlite.bench.report import format_run
from mxlite.bench.side_by_side import Outcome, Runner, side_by_side
from mxlite.bench.timing import Progress
from mxlite.cli.execute import add_program_arguments, program_of
from mxlite.cli.model import add_model_arguments, open_model
from mxlite.cli.parser import Commands, Parser, add_command, unknown
from mxlite.errors import InvalidValueError, MissingFileError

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
_SCRIPT_EXAMPLES = """
mxlite bench script predict.py --image cat.jpg
mxlite bench script --backend onednn,loops --precision int8 --repeat 3 -m detector.demo
"""
_MODEL_EXAMPLES = """
mxlite bench model resnet 1x3x224x224
mxlite bench model resnet cat.jpg --size 224x224 --backend auto --precision bfloat16,int8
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


def _add_backend_option(parser: Parser) -> None:
    parser.add_argument(
        "--backend",
        type=_backends,
        action="extend",
        metavar="LIST",
        help=f"any of {','.join(config.available_backends())} (default: all), or a plug-in's",
    )


def _add_runner_options(parser: Parser) -> None:
    _add_backend_option(parser)
    parser.add_argument(
        "--precision",
        type=_names("precision", config.PRECISIONS),
        action="extend",
        default=[],
        metavar="LIST",
        help=f"also run in any of {','.join(config.PRECISIONS[1:])}",
    )


def _add_seconds_option(parser: Parser, seconds: float) -> None:
    parser.add_argument(
        "--seconds", type=_number(0, 86400), default=seconds, metavar="S", help="time to spend (default: %(default)s)"
    )


def _add_run_options(parser: Parser, seconds: float) -> None:
    _add_backend_option(parser)
    _add_seconds_option(parser, seconds)
    parser.add_argument("--json", type=Path, metavar="PATH", help="save the results, for `mxlite bench compare`")
    parser.add_argument("--chart", type=Path, metavar="PATH", help="draw them as .png, .svg or .pdf; needs matplotlib")


def register(commands: Commands) -> None:
    summary = "Measure what calls cost, and compare runs."
    every = _SCRIPT_EXAMPLES, _MODEL_EXAMPLES, _DISPATCH_EXAMPLES, _OP_EXAMPLES, _COMPARE_EXAMPLES
    examples = "\n".join(text.split("\n")[1] for text in every)
    benchmarks = commands.add_parser("bench", help=summary, description=summary, examples=examples).add_commands()

    parser = add_command(benchmarks, "script", _script, _SCRIPT_EXAMPLES)
    _add_runner_options(parser)
    parser.add_argument(
        "--repeat", type=_number(1, 1000), default=1, metavar="N", help="show the fastest of N runs (default: 1)"
    )
    add_program_arguments(parser)

    parser = add_command(benchmarks, "model", _model, _MODEL_EXAMPLES, overflow="inputs")
    add_model_arguments(parser)
    _add_runner_options(parser)
    _add_seconds_option(parser, seconds=5)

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


def _chosen_backends(arguments: argparse.Namespace) -> list[str]:
    return [name for name in config.available_backends() if name in (arguments.backend or [name])]


def _runners(arguments: argparse.Namespace) -> list[Runner]:
    """Return each backend in each precision. The references have only float32."""
    precisions, backends = dict.fromkeys(["float32", *arguments.precision]), _chosen_backends(arguments)
    runners = [Runner(backend, precision) for precision in precisions for backend in backends]
    return [runner for runner in runners if runner.precision == "float32" or runner.backend != config.REFERENCE]


def _show(outcomes: dict[Runner, Outcome]) -> int:
    report, faults = side_by_side(outcomes)
    print(*map(printable, report.split("\n")), sep="\n")
    return 1 if faults else 0


def _script(arguments: argparse.Namespace) -> int:
    """Run a script on each backend, and compare the times and the values.

    Each run is a new process with the same seeds, in which `mxnet` resolves to mxlite. Its
    values are the arrays that it reads out, as by `asnumpy` or `print`. Options go before
    the script. The exit status is 1 if a run fails, or differs in shapes, counts or NaN.
    """
    program, environment = program_of(arguments), _environment(arguments.gpu_as_cpu)
    if not arguments.module and not os.path.exists(program[0]):
        raise MissingFileError(f"there is no script {program[0]}")
    script = whole.Script(program, environment, arguments.plugin or [])
    with progress_bar() as progress:
        outcomes = whole.run_script(script, _runners(arguments), int(arguments.repeat), progress)
    if failed := [outcome for outcome in outcomes.values() if outcome.failure]:
        print(failed[0].errors, end="", file=sys.stderr)
    return _show(outcomes)


def _model(arguments: argparse.Namespace) -> int:
    """Run a checkpoint on each backend, and compare the times and the outputs.

    It takes its inputs as `mxlite run` does. The exit status is 1 if a backend fails, or
    differs in shapes or NaN.
    """
    names, bind = open_model(arguments)
    with progress_bar() as progress:
        outcomes = whole.run_model(names, bind, _runners(arguments), arguments.seconds, progress)
    return _show(outcomes)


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
    with progress_bar() as progress:
        run = measure(_chosen_backends(arguments), progress)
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
