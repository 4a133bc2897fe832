"""Sharing a batch out among a module's contexts.

Each share has an executor of its own, since BatchNorm, a loss's normalization and a graph's reductions see only that
share. All read the first one's parameters, and add to its gradients.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from mxlite import nd
from mxlite._runtime import Shape
from mxlite.io import DataDesc
from mxlite.nd import NDArray
from mxlite.symbol import Executor


def extents(total: int, loads: Sequence[float]) -> list[int]:
    """Share out `total` rows in proportion to `loads`, and the rest to the last. Too few rows make one share."""
    bounds = [0, *itertools.accumulate(round(load * total / sum(loads)) for load in loads[:-1]), total]
    found = [end - begin for begin, end in itertools.pairwise(bounds)]
    return found if min(found) > 0 else [total]


def shapes_of(inputs: Sequence[DataDesc], loads: Sequence[float]) -> list[dict[str, Shape]]:
    """Return the inputs' shapes in each share. One without a batch axis is whole in all."""
    axes = {desc.name: DataDesc.get_batch_axis(desc.layout) for desc in inputs}
    rows = {desc.name: extents(desc.shape[axes[desc.name]], loads) for desc in inputs if axes[desc.name] >= 0}
    count = min(map(len, rows.values()), default=1)
    shares = [{desc.name: desc.shape for desc in inputs} for _ in range(count)]
    for name, parts in rows.items() if count > 1 else ():
        for shapes, extent in zip(shares, parts, strict=True):
            shapes[name] = (*shapes[name][: axes[name]], extent, *shapes[name][axes[name] + 1 :])
    return shares


def split(whole: Any, shapes: Sequence[Shape]) -> list[Any]:
    """Cut an array into parts of `shapes`. If it has their shape already, each part is the whole."""
    axes = [axis for axis, (a, b) in enumerate(zip(whole.shape, shapes[0], strict=False)) if a != b]
    if len(shapes) == 1 or not axes:
        return [whole] * len(shapes)
    bounds = [0, *itertools.accumulate(shape[axes[0]] for shape in shapes[:-1]), whole.shape[axes[0]]]
    return [whole[(*[slice(None)] * axes[0], slice(*pair))] for pair in itertools.pairwise(bounds)]


def joined(parts: Sequence[NDArray], axis: int) -> NDArray:
    """Return the shares' arrays as one new array. Without a batch axis they are all alike."""
    return nd.concat(*parts, dim=axis) if axis >= 0 and len(parts) > 1 else parts[0].copy()


def fill(executors: Sequence[Executor], name: str, whole: Any) -> None:
    arrays = [executor.arg_dict[name] for executor in executors]
    for array, part in zip(arrays, split(whole, [array.shape for array in arrays]), strict=True):
        array[:] = part


def forward(executors: Sequence[Executor], is_train: bool) -> None:
    """Run every share from the first one's auxiliary states, which then become the mean of all."""
    first, *others = executors
    for executor in others:
        executor.copy_params_from({}, first.aux_dict)
    for executor in executors:
        executor.forward(is_train)
    for name, state in first.aux_dict.items() if others and is_train else ():
        state[:] = nd.add_n(*(executor.aux_dict[name] for executor in executors)) / len(executors)


def backward(executors: Sequence[Executor], out_grads: Any) -> None:
    if len(executors) == 1 or out_grads is None:
        for executor in executors:
            executor.backward(out_grads)
        return
    if isinstance(out_grads, Mapping):
        out_grads = [out_grads.get(name) for name in executors[0].output_dict]
    columns = [
        [None] * len(executors) if grad is None else split(grad, [each.outputs[place].shape for each in executors])
        for place, grad in enumerate([out_grads] if isinstance(out_grads, NDArray) else out_grads)
    ]
    for index, executor in enumerate(executors):
        executor.backward([column[index] for column in columns])
