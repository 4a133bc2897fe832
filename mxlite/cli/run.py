"""`mxlite run`: one forward pass of a checkpoint on files, which can also be timed, profiled and verified."""

import argparse
import re
import statistics
import time
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

import mxlite
from mxlite._ops.arithmetic import Array
from mxlite._runtime.checking import first_difference
from mxlite._support.files import atomic_write, check_writable
from mxlite._support.text import format_seconds, format_table, printable
from mxlite.cli.checkpoint import format_shape
from mxlite.cli.model import add_model_arguments, open_model
from mxlite.cli.parser import Commands, add_command
from mxlite.errors import InvalidValueError, KernelMismatchError

_EXAMPLES = """
mxlite run model-0000.params batch.npy --output results.npz
mxlite run resnet cat.jpg --size 224x224 --mean 123.68,116.28,103.53 --std 58.4,57.1,57.4
mxlite run detector data=street.png im_info=info.npy --bgr --verify
mxlite run resnet 1x3x224x224 --time --profile
"""

_WARMING_RUNS = 2
_LEAST_TIMED_RUNS = 5
_TIMED_SECONDS = 1.0


def register(commands: Commands) -> None:
    parser = add_command(commands, "run", run, _EXAMPLES, overflow="inputs")
    add_model_arguments(parser)
    parser.add_argument("-o", "--output", type=Path, metavar="PATH", help="save the outputs as .npz, or one as .npy")
    parser.add_argument("--time", action="store_true", help="print the median time of a warm pass")
    parser.add_argument("--profile", action="store_true", help="print a warm pass's time by operator and kernel")
    parser.add_argument("--verify", action="store_true", help="compare the outputs with those of the numpy backend")


def run(arguments: argparse.Namespace) -> int:
    """Run a checkpoint on arrays or images.

    `data`, or the only input, needs no name. A shape stands for seeded values from 0 to 1. Labels default to zeros.
    The exit status is 1 if --verify finds a difference beyond rounding.
    """
    names, bind = open_model(arguments)
    if arguments.output:
        _check_output(arguments.output, len(names))
    forward = bind()
    outputs = [output.asnumpy() for output in forward()]
    print(_summary(names, outputs))
    if arguments.output:
        _save(arguments.output, names, outputs)
    if arguments.time:
        print(f"\n{_timing(forward)}")
    if arguments.profile:
        with mxlite.profile() as recording:
            forward()
        print("", *map(printable, recording.summary().split("\n")), sep="\n")
    if arguments.verify:
        with mxlite.backend("numpy"):
            _verify(names, outputs, [output.asnumpy() for output in bind()()])
    return 0


def _summary(names: Sequence[str], outputs: Sequence[Array]) -> str:
    def extremes(values: Array) -> list[str]:
        if values.size == 0:
            return [""] * 3
        place = ",".join(map(str, np.unravel_index(values.argmax(), values.shape)))
        return [f"{values.min():.6g}", f"{values.max():.6g}", place]

    rows = [
        [printable(name), format_shape(values.shape), values.dtype.name, *extremes(values)]
        for name, values in zip(names, outputs, strict=True)
    ]
    return format_table([["output", "shape", "dtype", "min", "max", "max at"], *rows], [3, 4])


def _check_output(path: Path, count: int) -> None:
    if path.suffix != ".npz" and (path.suffix != ".npy" or count != 1):
        expected = ".npz or .npy" if count == 1 else f".npz, as there are {count} outputs"
        raise InvalidValueError(f"--output is {path}, expected a name that ends in {expected}")
    check_writable(path)


def _save(path: Path, names: Sequence[str], outputs: Sequence[Array]) -> None:
    with atomic_write(path) as file:
        if path.suffix == ".npy":
            np.save(file, outputs[0])
            return
        with zipfile.ZipFile(file, "w") as archive:
            for name, values in zip(names, outputs, strict=True):
                key = re.sub(r"[^\w.-]", "_", name)  # A graph's names must not become paths when this is unpacked.
                while f"{key}.npy" in archive.namelist():
                    key += "_"
                with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                    np.save(member, values)


def _timing(forward: Callable[[], object]) -> str:
    for _ in range(_WARMING_RUNS):
        forward()
    times: list[float] = []
    deadline = time.perf_counter() + _TIMED_SECONDS
    while (start := time.perf_counter()) < deadline or len(times) < _LEAST_TIMED_RUNS:
        forward()
        times.append(time.perf_counter() - start)
    return (
        f"median {format_seconds(statistics.median(times))}, fastest {format_seconds(min(times))}, "
        f"of {len(times)} warm passes; threads: {mxlite.get_num_threads()}"
    )


def _verify(names: Sequence[str], outputs: Sequence[Array], references: Sequence[Array]) -> None:
    faults = []
    for name, actual, expected in zip(names, outputs, references, strict=True):
        if actual.shape != expected.shape:
            faults.append(f"{name!r} has shape {actual.shape}, but the references give {expected.shape}")
        elif (index := first_difference(actual, expected)) is not None:
            faults.append(f"{name!r} is {actual[index]} at {index}, but the references give {expected[index]}")
    if faults:
        raise KernelMismatchError("; ".join(faults))
    print("\nEvery output agrees with the references.")
