"""The calls that the benchmarks time, each in the idiomatic spelling of every library."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mxlite._ops.arithmetic import Array
from mxlite._runtime import Shape


class Workload(NamedTuple):
    """One computation on float32 arrays. Each statement reads the arrays in `shapes` and leaves its result in `z`.

    An array named `i` holds row numbers of `x` instead. An extent of -1 is open, until `at` gives it a length.
    """

    name: str
    shapes: Mapping[str, Shape]
    mxlite: str
    numpy: str
    torch: str
    layout: str = "dense"  # Of mxlite's inputs.

    @property
    def size(self) -> int:
        """The number of elements in the largest input."""
        return max(map(math.prod, self.shapes.values()))

    def at(self, length: int) -> "Workload":
        shapes = {name: tuple(length if n == -1 else n for n in shape) for name, shape in self.shapes.items()}
        return self._replace(shapes=shapes)

    def inputs(self) -> dict[str, Array]:
        def draw(name: str, shape: Shape) -> Array:
            generator = np.random.default_rng(list(name.encode()))  # So one input's shape changes no other's values.
            if name == "i":
                return generator.integers(self.shapes["x"][0], size=shape, dtype=np.int32)
            return generator.standard_normal(shape, np.float32)

        return {name: draw(name, shape) for name, shape in self.shapes.items()}


def _alike(statement: str) -> tuple[str, str, str]:
    return statement, statement, statement


def _waited(workload: Workload) -> Workload:
    """Make each call wait for its result, since a large one may be computed lazily."""
    return workload._replace(mxlite=f"{workload.mxlite}; z.wait_to_read()")


_ADD = _alike("z = x + y")
_MULTIPLY = _alike("z = x * y")
_EXP = "z = nd.exp(x)", "z = np.exp(x)", "z = torch.exp(x)"
_RELU = "z = nd.Activation(x, act_type='relu')", "z = np.maximum(x, 0)", "z = torch.relu(x)"
_ROW_SUMS = "z = x.sum(axis=1)", "z = x.sum(axis=1)", "z = x.sum(dim=1)"
_COLUMN_SUMS = "z = x.sum(axis=0)", "z = x.sum(axis=0)", "z = x.sum(dim=0)"
_DOT = "z = nd.dot(x, y)", "z = np.dot(x, y)", "z = torch.mm(x, y)"
_SOFTMAX = (
    "z = nd.softmax(x)",
    "z = np.exp(x - x.max(axis=1, keepdims=True)); z /= z.sum(axis=1, keepdims=True)",
    "z = torch.softmax(x, dim=1)",
)
_SORT = "z = nd.sort(x)", "z = np.sort(x)", "z = torch.sort(x).values"

TINY = (
    Workload("add", {"x": (4, 4), "y": (4, 4)}, *_ADD),
    Workload("scalar multiply", {"x": (4, 4)}, *_alike("z = x * 2.0")),
    Workload("in-place add", {"z": (4, 4), "y": (4, 4)}, *_alike("z += y")),
    Workload("broadcast multiply", {"x": (8, 8), "y": (8,)}, *_MULTIPLY),
    Workload("exp", {"x": (8, 8)}, *_EXP),
    Workload("relu", {"x": (8, 8)}, *_RELU),
    Workload("sum over rows", {"x": (8, 8)}, *_ROW_SUMS),
    Workload("dot", {"x": (8, 8), "y": (8, 8)}, *_DOT),
    Workload("reshape", {"x": (4, 4)}, *_alike("z = x.reshape(2, 8)")),
    Workload("index", {"x": (4, 4)}, *_alike("z = x[1]")),
)

_MATRIX = (1000, 1000)

LARGE = tuple(
    _waited(workload)
    for workload in (
        Workload("add", {"x": _MATRIX, "y": _MATRIX}, *_ADD),
        Workload("broadcast, short axis", {"x": (256, 256, 3), "y": (3,)}, *_MULTIPLY),
        Workload("broadcast, both sides", {"x": (32, 1, 48, 1), "y": (28, 1, 40)}, *_ADD),
        Workload("broadcast, small first", {"x": (1, 24, 1, 1, 1), "y": (1, 24, 103, 17, 18)}, *_ADD),
        Workload("tanh", {"x": _MATRIX}, "z = nd.tanh(x)", "z = np.tanh(x)", "z = torch.tanh(x)"),
        Workload("sum over rows", {"x": _MATRIX}, *_ROW_SUMS),
        Workload("sum over columns", {"x": _MATRIX}, *_COLUMN_SUMS),
        Workload("softmax", {"x": _MATRIX}, *_SOFTMAX),
        Workload("transpose", {"x": _MATRIX}, "z = x.T", "z = x.T.copy()", "z = x.T.contiguous()"),
        Workload("dot", {"x": (512, 512), "y": (512, 512)}, *_DOT),
    )
)

_ROWS = (-1, 16)

OPEN = (
    Workload("broadcast add", {"x": _ROWS, "y": (16,)}, *_ADD),
    Workload("sum over rows", {"x": _ROWS}, *_ROW_SUMS),
    Workload("softmax", {"x": _ROWS}, *_SOFTMAX),
    Workload("dot", {"x": _ROWS, "y": (16, 16)}, *_DOT),
    _waited(
        Workload(
            "convolution",
            {"x": (1, 8, -1, 10), "w": (8, 8, 3, 3)},
            "z = nd.Convolution(x, w, kernel=(3, 3), num_filter=8, no_bias=True)",
            "z = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3)); "
            "z = np.tensordot(z, w, ((1, 4, 5), (1, 2, 3))).transpose(0, 3, 1, 2)",
            "z = torch.conv2d(x, w)",
        )
    ),
    Workload(
        "gather", {"x": (100, 16), "i": (-1,)}, "z = nd.take(x, i)", "z = x.take(i, 0)", "z = x.index_select(0, i)"
    ),
    Workload(
        "concatenate",
        {"x": _ROWS, "y": (1, 16)},
        "z = nd.concat(x, y, dim=0)",
        "z = np.concatenate((x, y))",
        "z = torch.cat((x, y))",
    ),
    _waited(
        Workload(
            "dense, add and relu",
            {"x": (-1, 256), "w": (256, 256), "y": (-1, 256)},
            "z = nd.relu(nd.FullyConnected(x, w, num_hidden=256, no_bias=True) + y)",
            "z = np.maximum(x @ w.T + y, 0)",
            "z = torch.addmm(y, x, w.T).relu_()",
        )
    ),
)

_FEATURES = (1, 64, 56, 56)  # An early activation of ResNet-50.


def _reorder(source: str, target: str) -> Workload:
    """NumPy has no layouts, so its part is a plain copy."""
    statements = f"z = x.to_layout({target!r})", "z = x.copy()", "z = x.clone()"
    return _waited(Workload(f"{source} to {target}", {"x": _FEATURES}, *statements, layout=source))


REORDERS = (
    _reorder("dense", "dense"),
    _reorder("dense", "nhwc"),
    _reorder("nhwc", "dense"),
    _reorder("dense", "nChw8c"),
    _reorder("nChw8c", "dense"),
)

# Sorting has no native kernel, so every backend hands it to NumPy.
FALLBACKS = (
    Workload("sort, tiny", {"x": (4, 4)}, *_SORT),
    _waited(Workload("sort, large", {"x": _FEATURES}, *_SORT)),
    _waited(Workload("sort, large, from nhwc", {"x": _FEATURES}, *_SORT, layout="nhwc")),
)

ALTERNATIONS = tuple(
    _waited(Workload(f"dot {side}x{side}", {"x": (side, side), "y": (side, side)}, *_DOT)) for side in (128, 512)
)


def sweep_sizes(largest: int) -> list[int]:
    """Return 1, 3, 10, 30 and so on, up to `largest`."""
    return [size for power in range(len(str(largest))) for size in (10**power, 3 * 10**power) if size <= largest]


def sweep(size: int) -> list[Workload]:
    """Return the swept calls on a matrix of `size` elements, which is one of `sweep_sizes`."""
    # A cap on the width keeps the product's work in proportion to the size.
    columns = max(width for width in (1, 10, 100, 1000) if width * width <= size)
    shape = (size // columns, columns)
    return [
        _waited(workload)
        for workload in (
            Workload("add", {"x": shape, "y": shape}, *_ADD),
            Workload("exp", {"x": shape}, *_EXP),
            Workload("relu", {"x": shape}, *_RELU),
            Workload("sum over rows", {"x": shape}, *_ROW_SUMS),
            Workload("softmax", {"x": shape}, *_SOFTMAX),
            Workload("dot", {"x": shape, "y": (columns, columns)}, *_DOT),
        )
    ]
