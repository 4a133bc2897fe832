"""`mxlite run`: one forward pass of a checkpoint on files, which can also be timed, profiled and verified."""

import argparse
import math
import re
import statistics
import time
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from tokenize import TokenError

import numpy as np
from numpy.typing import DTypeLike

import mxlite
from mxlite import nd
from mxlite._ops.arithmetic import Array
from mxlite._runtime import Shape
from mxlite._runtime.checking import first_difference
from mxlite._support.files import atomic_write, check_writable, open_to_read
from mxlite._support.text import format_seconds, format_table, printable
from mxlite.cli.checkpoint import Checkpoint, add_checkpoint_arguments, find_files, format_shape, parse_shape
from mxlite.cli.parser import Commands, add_command
from mxlite.errors import FileError, InvalidValueError, KernelMismatchError, listed
from mxlite.nd import NDArray

_EXAMPLES = """
mxlite run model-0000.params batch.npy --output results.npz
mxlite run resnet cat.jpg --size 224x224 --mean 123.68,116.28,103.53 --std 58.4,57.1,57.4
mxlite run detector data=street.png im_info=info.npy --bgr --verify
mxlite run resnet 1x3x224x224 --time --profile
"""

_WARMING_RUNS = 2
_LEAST_TIMED_RUNS = 5
_TIMED_SECONDS = 1.0


def _size(text: str) -> Shape:
    edges = parse_shape(text)
    if edges is None or len(edges) > 2:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 640x480 or 224")
    return edges[0], edges[-1]


def _numbers(text: str) -> list[float]:
    try:
        values = [float(word) for word in text.split(",")]
    except ValueError:
        values = []
    if len(values) not in (1, 3) or not all(map(math.isfinite, values)):
        raise argparse.ArgumentTypeError(f"{text!r} is not one number, or three with commas between them")
    return values


def register(commands: Commands) -> None:
    parser = add_command(commands, "run", run, _EXAMPLES, overflow="inputs")
    add_checkpoint_arguments(parser)
    parser.add_argument(
        "inputs",
        nargs="*",
        default=[],
        metavar="[NAME=]INPUT",
        help="a .npy file, an image, or a shape such as 1x3x8x8",
    )
    parser.add_argument("-o", "--output", type=Path, metavar="PATH", help="save the outputs as .npz, or one as .npy")
    parser.add_argument("--time", action="store_true", help="print the median time of a warm pass")
    parser.add_argument("--profile", action="store_true", help="print a warm pass's time by operator and kernel")
    parser.add_argument("--verify", action="store_true", help="compare the outputs with those of the numpy backend")
    images = parser.add_argument_group("images", "Pixels run from 0 to 255, and become (pixel - mean) / std.")
    images.add_argument("--size", type=_size, metavar="WxH", help="resize to this, bilinearly")
    images.add_argument("--mean", type=_numbers, default=[0], metavar="LIST", help="one, or one for each channel")
    images.add_argument("--std", type=_numbers, default=[1], metavar="LIST", help="likewise, in the model's order")
    images.add_argument("--channels-last", action="store_true", help="give the model 1xHxWxC and not 1xCxHxW")
    colours = images.add_mutually_exclusive_group()
    colours.add_argument("--bgr", action="store_true", help="put blue first, as OpenCV does")
    colours.add_argument("--grey", "--gray", action="store_true", help="give the model one channel")


def run(arguments: argparse.Namespace) -> int:
    """Run a checkpoint on arrays or images.

    `data`, or the only input, needs no name. A shape stands for seeded values from 0 to 1. Labels default to zeros.
    The exit status is 1 if --verify finds a difference beyond rounding.
    """
    files = find_files(arguments)
    checkpoint = Checkpoint(files, mxlite.symbol.load(files.graph))
    names = checkpoint.symbol.list_outputs()
    if arguments.output:
        _check_output(arguments.output, len(names))
    inputs = {name: _read_input(source, arguments) for name, source in checkpoint.by_name(arguments.inputs).items()}
    forward = _bind(checkpoint, inputs)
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
            _verify(names, outputs, [output.asnumpy() for output in _bind(checkpoint, inputs)()])
    return 0


def _read_input(source: str, arguments: argparse.Namespace) -> Array:
    if shape := parse_shape(source):
        mxlite.random.seed(0)
        return nd.random.uniform(shape=shape).asnumpy()
    with open_to_read(source) as file:
        is_array = file.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX
    if not is_array and not source.endswith((".npy", ".npz")):
        return _read_image(source, arguments)
    try:
        # Mapping refuses pickles, and a header that claims more than the file holds.
        values = np.array(np.lib.format.open_memmap(source, "r"))
    except (ValueError, OSError, OverflowError, SyntaxError, TokenError) as error:
        raise FileError(f"cannot read {source} as a .npy file of numbers: {error}") from None
    if values.dtype.kind not in "biuf":
        raise FileError(f"{source} has dtype {values.dtype}, expected real numbers")
    return values


def _read_image(path: str, arguments: argparse.Namespace) -> Array:
    if arguments.grey and len(arguments.mean) + len(arguments.std) > 2:
        raise InvalidValueError("--mean and --std take one number each with --grey")
    if 0 in arguments.std:
        raise InvalidValueError("--std is 0, which no pixel can be divided by")
    image = mxlite.image.imread(path, flag=int(not arguments.grey), to_rgb=not arguments.bgr)
    if arguments.size:
        image = mxlite.image.imresize(image, *arguments.size)
    batch: Array = (image.asnumpy()[None] - np.float32(arguments.mean)) / np.float32(arguments.std)
    return batch if arguments.channels_last else batch.transpose(0, 3, 1, 2)


def _as_input(name: str, values: Array, dtype: DTypeLike | None) -> NDArray:
    """Convert to the graph's dtype, unless that changes integers, which may be ids."""
    converted = nd.array(values, dtype=dtype or np.float32)
    if values.dtype.kind in "iu" and (changed := values[converted.asnumpy().reshape(values.shape) != values]).size:
        raise InvalidValueError(f"{name!r} holds {changed[0]}, which the graph's {np.dtype(converted.dtype)} cannot")
    return converted


def _bind(checkpoint: Checkpoint, inputs: dict[str, Array]) -> Callable[[], list[NDArray]]:
    """Return a function that runs the graph on `inputs`, and returns its finished outputs."""
    if absent := [name for name in checkpoint.inputs if name not in inputs]:
        raise InvalidValueError(f"give a file or a shape for {listed(absent)}, as NAME=INPUT")
    values = {name: checkpoint.stored[name] for name in checkpoint.parameters if name in checkpoint.stored}
    if absent := [name for name in checkpoint.parameters if name not in values and name not in inputs]:
        holder = checkpoint.files.params or "no parameter file was found (see --params), so the checkpoint"
        raise InvalidValueError(f"{holder} lacks {listed(absent)}")
    shapes, _ = checkpoint.all_shapes({name: array.shape or (1,) for name, array in inputs.items()})
    if faults := checkpoint.misshapen(shapes):
        raise InvalidValueError(f"the parameters do not fit these inputs: {faults[0]}; `mxlite inspect` lists all")
    labels = {name: np.zeros(shapes.get(name, 1)) for name in checkpoint.labels}
    dtypes, _, _ = checkpoint.symbol.infer_type_partial(**{name: array.dtype for name, array in values.items()})
    dtype_of = dict(zip(checkpoint.arguments, dtypes, strict=True))
    values |= {name: _as_input(name, array, dtype_of.get(name)) for name, array in (labels | inputs).items()}
    executor = checkpoint.symbol.bind(
        mxlite.cpu(),
        {name: values[name] for name in checkpoint.arguments},
        aux_states={name: values[name] for name in checkpoint.states},
        grad_req="null",
    )

    def forward() -> list[NDArray]:
        outputs: list[NDArray] = executor.forward(is_train=False)
        nd.waitall()
        return outputs

    return forward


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
