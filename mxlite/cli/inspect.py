"""`mxlite inspect`: what a checkpoint or a file of tensors holds, and all that would keep it from running."""

import argparse
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from mxlite._runtime import Shape
from mxlite._support.text import format_table, printable
from mxlite.cli.checkpoint import Checkpoint, add_checkpoint_arguments, find_files, format_shape, parse_shape
from mxlite.cli.onnx_file import OnnxFile, is_onnx
from mxlite.cli.parser import Commands, add_command
from mxlite.errors import InvalidValueError, MXNetError

_EXAMPLES = """
mxlite inspect resnet
mxlite inspect resnet-0010.params 1x3x224x224
mxlite inspect deploy.json --params weights.params data=1x3x600x800 im_info=1x3
mxlite inspect model.onnx
mxlite inspect model.safetensors
mxlite inspect model-q4_0.gguf
"""


def register(commands: Commands) -> None:
    parser = add_command(commands, "inspect", run, _EXAMPLES, overflow="shapes")
    add_checkpoint_arguments(parser)
    parser.add_argument("shapes", nargs="*", default=[], metavar="[NAME=]SHAPE", help="of an input, such as 1x3x8x8")


def run(arguments: argparse.Namespace) -> int:
    """List a checkpoint's inputs, outputs, parameters and operators, and whatever is unsupported.

    With the shapes of the inputs, it gives those of the outputs and checks those of the parameters.
    Of a safetensors or GGUF file, or of shards by their index or folder, it lists the metadata and the tensors.
    The exit status is 1 if it finds a problem.
    """
    from mxlite.cli import tensor_listing  # Here, so that other commands start sooner.

    parts = None
    if is_onnx(arguments):
        model = OnnxFile(arguments.checkpoint)
        sections = model.sections({name: _shape(text) for name, text in model.by_name(arguments.shapes).items()})
    elif (parts := tensor_listing.find_parts(arguments.checkpoint)) is None:
        sections = _checkpoint_sections(arguments)
    elif arguments.shapes or arguments.params or arguments.epoch is not None:
        raise InvalidValueError(f"{arguments.checkpoint} has no graph, so it takes no shapes, --params or --epoch")
    else:
        sections = tensor_listing.sections_of(parts)
    for title, rows in sections.items():
        if rows:
            print(f"{title}:\n{format_table([['', *map(printable, row)] for row in rows])}\n")
    hint = " Give the inputs' shapes to check more." * (parts is None and not arguments.shapes)
    print(f"Problems found: {len(sections['Problems']) or 'none'}.{hint}")
    return int(bool(sections["Problems"]))


def _checkpoint_sections(arguments: argparse.Namespace) -> dict[str, list[list[str]]]:
    from mxlite.symbol._survey import survey

    files = find_files(arguments)
    symbol, operators, unsupported = survey(files.graph)
    checkpoint = Checkpoint(files, symbol)
    given = {name: _shape(text) for name, text in checkpoint.by_name(arguments.shapes).items()}
    problems = [["unsupported", fault] for fault in unsupported]
    if missing := [name for name in checkpoint.parameters if name not in checkpoint.stored]:
        problems += [["missing", name] for name in (missing if files.params else ["the parameter file; see --params"])]

    shapes = dict(given)
    names = symbol.list_outputs()
    outputs: Sequence[Shape | None] = [None] * len(names)
    try:
        shapes, outputs = checkpoint.all_shapes(given) if given else checkpoint.shapes({})
    except MXNetError as error:
        problems.append(["shapes", str(error)])
    problems += [["misshapen", fault] for fault in checkpoint.misshapen(shapes)]

    inputs = [[name, format_shape(shapes.get(name))] for name in checkpoint.inputs]
    labels = [[name, f"{format_shape(shapes.get(name))} (a label)"] for name in checkpoint.labels]
    unused = sorted(checkpoint.stored.keys() - set(checkpoint.variables))
    return {
        "Files": [["graph", files.graph], ["parameters", files.params or "none found"]],
        "Inputs": inputs + labels,
        "Outputs": [[name, format_shape(shape)] for name, shape in zip(names, outputs, strict=True)],
        "Parameters": _parameter_totals(checkpoint),
        "Stored but unused": [[name, format_shape(checkpoint.stored[name].shape)] for name in unused],
        "Operators": [[name, str(count)] for name, count in operators.most_common()],
        "Problems": problems,
    }


def _shape(text: str) -> Shape:
    if shape := parse_shape(text):
        return shape
    raise InvalidValueError(f"{text!r} is not a shape such as 1x3x224x224")


def _parameter_totals(checkpoint: Checkpoint) -> list[list[str]]:
    arrays = [checkpoint.stored[name] for name in checkpoint.parameters if name in checkpoint.stored]
    values: Counter[np.dtype[Any]] = Counter()
    for array in arrays:
        values[np.dtype(array.dtype)] += math.prod(array.shape)
    return [
        ["arrays", f"{len(arrays)} of {len(checkpoint.parameters)}"],
        *([dtype.name, f"{count:,} values in {count * dtype.itemsize:,} bytes"] for dtype, count in values.items()),
    ]
