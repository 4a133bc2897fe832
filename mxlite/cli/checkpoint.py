"""What `inspect` and `run` share: finding a checkpoint's files, and telling its inputs from its parameters."""

import argparse
import glob
import os
import re
from collections.abc import Container, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from mxlite._runtime import Shape
from mxlite.cli.parser import Parser
from mxlite.errors import InvalidValueError, MissingFileError, listed, suggestion
from mxlite.nd._named_files import load_named, without_kind

if TYPE_CHECKING:
    from mxlite.symbol import Symbol

# A graph does not mark its inputs, so a variable without a stored value goes by its name, as for MXNet's initialisers.
_PARAMETER_ENDINGS = ("weight", "bias", "gamma", "beta", "parameters")


def format_shape(shape: Shape | None) -> str:
    return "?" if shape is None else "x".join(map(str, shape)) or "scalar"


def parse_shape(text: str) -> Shape | None:
    return tuple(map(int, text.split("x"))) if re.fullmatch(r"[1-9][0-9]{0,17}(x[1-9][0-9]{0,17})*", text) else None


def add_checkpoint_arguments(parser: Parser) -> None:
    parser.add_argument(
        "checkpoint", metavar="CHECKPOINT", help="a prefix, a prefix and epoch, either file, or a .onnx file"
    )
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--epoch", type=int, metavar="N", help="of the parameters (default: the latest)")
    choice.add_argument("--params", metavar="PATH", help="the parameter file, if its name does not follow the graph's")


class Files(NamedTuple):
    graph: str
    params: str | None


def find_files(arguments: argparse.Namespace) -> Files:
    """Return the files that the arguments stand for. Only the parameters may be absent."""
    name, params = arguments.checkpoint, arguments.params
    if name.endswith(".json"):
        graph, prefix = name, name.removesuffix(".json").removesuffix("-symbol")
    else:
        prefix = name.removesuffix(".params")
        own, dated = None, re.fullmatch(r"(.*)-([0-9]{1,18})", prefix)
        if dated and not os.path.exists(f"{prefix}-symbol.json"):
            prefix, own = dated[1], f"{dated[1]}-{int(dated[2]):04d}.params"
        if params is None and arguments.epoch is None:
            params = name if name.endswith(".params") else own
        graph = f"{prefix}-symbol.json"
        if not os.path.exists(graph):
            raise MissingFileError(f"there is no {graph}; for other names, give the graph's file and --params")
    if arguments.epoch is not None:
        params = f"{prefix}-{arguments.epoch:04d}.params"
    return Files(graph, params or _latest(prefix))


def _latest(prefix: str) -> str | None:
    endings = (path.removeprefix(prefix) for path in glob.glob(f"{glob.escape(prefix)}*.params"))
    by_epoch = {
        int(found[1] or -1): found[0] for text in endings if (found := re.fullmatch(r"(?:-(\d+))?\.params", text))
    }
    return prefix + by_epoch[max(by_epoch)] if by_epoch else None


def by_name(words: Sequence[str], inputs: Sequence[str], variables: Container[str]) -> dict[str, str]:
    """Read words of the form NAME=VALUE. A word without a name is for `data`, or for the only input."""
    given: dict[str, str] = {}
    known = listed(inputs) or "none"
    for word in words:
        name, equals, value = word.partition("=")
        if not equals or (name not in variables and os.path.exists(word)):
            if len(inputs) != 1 and "data" not in inputs:
                raise InvalidValueError(f"write {word!r} as NAME={word}; the inputs are {known}")
            name, value = "data" if "data" in inputs else inputs[0], word
        if name not in variables:
            hint = suggestion(name, inputs)
            raise InvalidValueError(f"there is no input {name!r}; the inputs are {known}.{hint}")
        if name in given:
            raise InvalidValueError(f"the input {name!r} is given twice")
        given[name] = value
    return given


class Checkpoint:
    """A graph, its stored arrays, and the part that each of its variables plays."""

    def __init__(self, files: Files, symbol: "Symbol") -> None:
        self.files, self.symbol = files, symbol
        stored = load_named(files.params) if files.params else {}
        self.stored = {without_kind(name): array for name, array in stored.items()}
        self.arguments, self.states = self.symbol.list_arguments(), self.symbol.list_auxiliary_states()
        self.variables = list(dict.fromkeys([*self.arguments, *self.states]))
        self.labels = [name for name in self.variables if name.endswith("label")]
        others = {*self.labels, *self.states, *self.stored.keys() - {"data"}}
        self.inputs = [name for name in self.variables if name not in others and not name.endswith(_PARAMETER_ENDINGS)]
        fed = {*self.inputs, *self.labels}
        self.parameters = [name for name in self.variables if name not in fed]

    def by_name(self, words: Sequence[str]) -> dict[str, str]:
        return by_name(words, self.inputs, self.variables)

    def shapes(self, known: Mapping[str, Shape]) -> tuple[dict[str, Shape], list[Shape | None]]:
        """Return the shapes of the variables that follow from those `known`, and of the outputs, None if unknown."""
        shapes = {entry: tuple(n or 0 for n in shape) for entry, shape in self.symbol._shapes((), known).items()}
        found = {entry.name: shape for entry, shape in shapes.items() if entry.node.is_variable and all(shape)}
        return found, [shapes.get(head) for head in self.symbol._heads]

    def all_shapes(self, given: Mapping[str, Shape]) -> tuple[dict[str, Shape], list[Shape | None]]:
        """Do as `shapes`, where a parameter whose shape does not follow from the inputs has the stored one."""
        stored = {name: self.stored[name].shape for name in self.parameters if name in self.stored}
        return self.shapes(stored | self.shapes(given)[0])

    def misshapen(self, shapes: Mapping[str, Shape]) -> list[str]:
        """Describe each stored parameter that has another shape than `shapes` gives it."""
        return [
            f"{name} is {format_shape(self.stored[name].shape)}, expected {format_shape(shapes[name])}"
            for name in self.parameters
            if name in self.stored and name in shapes and self.stored[name].shape != shapes[name]
        ]
