"""The table that `Block.summary` prints."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, TypeAlias

from mxlite.errors import FailedCheckError
from mxlite.gluon._parameter import Parameter

_Block: TypeAlias = Any  # The file that defines blocks imports this one.


def _shapes(value: Any) -> Any:
    return [_shapes(item) for item in value] if isinstance(value, list | tuple) else getattr(value, "shape", value)


def _size(params: Sequence[Parameter]) -> int:
    return sum(math.prod(param.shape) for param in params)


def summarize(root: _Block, inputs: Sequence[Any]) -> str:
    rows: list[tuple[str, Any, int]] = [("Input", _shapes(inputs), 0)]
    used: list[Parameter] = []

    def note(block: _Block, _: object, output: object) -> None:
        own = list(block.params.values())
        used.extend(own)
        rows.append((f"{type(block).__name__}-{len(rows)}", _shapes(output), _size(own)))

    blocks: dict[_Block, None] = {}
    root.apply(blocks.setdefault)
    with ExitStack() as hooks:
        for block in blocks:
            if getattr(block, "_active", False):
                raise FailedCheckError(f"{block.name} is hybridized, which hides its layers; call hybridize(False)")
            if not hasattr(block, "__len__"):  # A sequence would only repeat its last layer.
                hooks.enter_context(block.register_forward_hook(note))
        root(*inputs)

    total, unique = _size(used), _size(list(set(used)))
    trainable = _size([param for param in used if param.grad_req != "null"])
    line = "{:>20}  {:>42} {:>15}".format
    return "\n".join(
        [
            "-" * 80,
            line("Layer (type)", "Output Shape", "Param #"),
            "=" * 80,
            *(line(name, str(shapes).removeprefix("[").removesuffix("]"), size) for name, shapes, size in rows),
            "=" * 80,
            "Parameters, counted at each use",
            f"   Total params: {total}",
            f"   Trainable params: {trainable}",
            f"   Non-trainable params: {total - trainable}",
            f"Shared params: {total - unique}",
            f"Unique parameters in model: {unique}",
            "-" * 80,
        ]
    )
