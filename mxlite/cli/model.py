"""Opening the model that a command names, and giving it inputs from files."""

import argparse
import math
from collections.abc import Callable
from tokenize import TokenError
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

import mxlite
from mxlite import nd
from mxlite._ops.arithmetic import Array
from mxlite._runtime import Shape
from mxlite._support.files import open_to_read
from mxlite.cli.checkpoint import Checkpoint, add_checkpoint_arguments, find_files, parse_shape
from mxlite.cli.onnx_file import OnnxFile, is_onnx
from mxlite.cli.parser import Parser
from mxlite.errors import FileError, InvalidValueError, listed
from mxlite.nd import NDArray


class Model(NamedTuple):
    """A model and its inputs. `bind` makes a function that runs one pass, and returns its finished outputs."""

    output_names: list[str]
    bind: Callable[[], Callable[[], list[NDArray]]]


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


def add_model_arguments(parser: Parser) -> None:
    add_checkpoint_arguments(parser)
    parser.add_argument(
        "inputs",
        nargs="*",
        default=[],
        metavar="[NAME=]INPUT",
        help="a .npy file, an image, or a shape such as 1x3x8x8",
    )
    images = parser.add_argument_group("images", "Pixels run from 0 to 255, and become (pixel - mean) / std.")
    images.add_argument("--size", type=_size, metavar="WxH", help="resize to this, bilinearly")
    images.add_argument("--mean", type=_numbers, default=[0], metavar="LIST", help="one, or one for each channel")
    images.add_argument("--std", type=_numbers, default=[1], metavar="LIST", help="likewise, in the model's order")
    images.add_argument("--channels-last", action="store_true", help="give the model 1xHxWxC and not 1xCxHxW")
    colours = images.add_mutually_exclusive_group()
    colours.add_argument("--bgr", action="store_true", help="put blue first, as OpenCV does")
    colours.add_argument("--grey", "--gray", action="store_true", help="give the model one channel")


def open_model(arguments: argparse.Namespace) -> Model:
    if is_onnx(arguments):
        model = OnnxFile(arguments.checkpoint)
        feeds = {
            # Ones are valid as ids and as masks.
            name: np.ones(shape, model.dtype(name))
            if (shape := parse_shape(source)) and model.dtype(name).kind != "f"
            else _read_input(source, arguments)
            for name, source in model.by_name(arguments.inputs).items()
        }
        return Model(model.output_names, lambda: model.bind(feeds))
    files = find_files(arguments)
    checkpoint = Checkpoint(files, mxlite.symbol.load(files.graph))
    inputs = {name: _read_input(source, arguments) for name, source in checkpoint.by_name(arguments.inputs).items()}
    return Model(checkpoint.symbol.list_outputs(), lambda: _bind(checkpoint, inputs))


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
