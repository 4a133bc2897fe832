"""What the arrays of a graph's variables tell about its outputs, and about each other when some are reshaped."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from mxlite._core import NDArray
from mxlite._ops.movement.creation import FLOAT32
from mxlite._runtime import DType, Shape
from mxlite.errors import FailedCheckError
from mxlite.symbol._dtypes import infer_dtypes
from mxlite.symbol._graph import Entry, Graph, Node, Partial
from mxlite.symbol._shapes import complete, infer_shapes
from mxlite.symbol._stypes import StorageTypes


class Form(NamedTuple):
    """What it takes to make an array."""

    shape: Shape
    dtype: DTypeLike | None
    stype: str


def form_of(array: NDArray) -> Form:
    return Form(array.shape, array.dtype, array.stype)


def infer_from(
    graph: Graph, arrays: Mapping[Node, NDArray] | Mapping[Node, Form]
) -> tuple[dict[Entry, Partial], dict[Entry, DType]]:
    """Return the shapes and dtypes that follow from the arrays of the variables."""
    shapes = infer_shapes(graph, {Entry(node): array.shape for node, array in arrays.items()})
    return shapes, infer_dtypes(graph, {Entry(node): np.dtype(array.dtype) for node, array in arrays.items()}, FLOAT32)


def output_forms(graph: Graph, forms: Sequence[Form]) -> list[Form]:
    """Return what follows from the forms of the arguments and then of the states."""
    known = dict(zip(graph.arguments + graph.auxiliary, forms, strict=True))
    shapes, dtypes = infer_from(graph, known)
    stypes = StorageTypes(graph, {node: form.stype for node, form in known.items()}, shapes, dtypes)
    # An output whose shape depends on values is empty until the first run.
    found = [(head, complete(shapes.get(head))) for head in graph.heads]
    return [Form((0,) if shape is None else shape, dtypes.get(head), stypes[head]) for head, shape in found]


def reshaped(
    graph: Graph,
    shapes: Sequence[Shape],
    types: Sequence[tuple[DTypeLike, str]],
    named: Sequence[tuple[Entry, Sequence[bool] | None]],
    partial_shaping: bool,
    allow_up_sizing: bool,
) -> tuple[list[tuple[int, Shape]], list[Form]]:
    """Return the place and new shape of each variable that changes, and the forms of the outputs.

    `shapes` are those that the arguments and states have, and then the new ones of the variables that are `named`.
    Each of those comes with whether each of its extents is known.
    """
    given = {
        entry: None if flags is None else tuple(n if is_known else None for n, is_known in zip(new, flags, strict=True))
        for (entry, flags), new in zip(named, shapes[len(types) :], strict=True)
    }
    inferred = infer_shapes(graph, given)
    changes, forms = [], []
    for place, node in enumerate(graph.arguments + graph.auxiliary):
        old = shapes[place]
        # A variable that the new shapes say nothing about stays as it is.
        new = complete(inferred.get(Entry(node))) or old
        forms.append(Form(new, *types[place]))
        if new == old:
            continue
        change = f"{node.name!r} would go from shape {old} to {new}"
        if Entry(node) not in given and not partial_shaping:
            raise FailedCheckError(f"{change}, which loses its values; pass partial_shaping=True to allow that")
        if not allow_up_sizing and math.prod(new) > math.prod(old):
            raise FailedCheckError(f"{change}, which takes a new array; pass allow_up_sizing=True to allow that")
        changes.append((place, new))
    return changes, output_forms(graph, forms)
