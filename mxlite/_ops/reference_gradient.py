"""Gradients that are written in NumPy, for operators that have only a reference themselves."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mxlite._core import NDArray
from mxlite._ops.arithmetic import Array
from mxlite._ops.family import with_parameters
from mxlite._runtime import Operator, Spec, calls, function
from mxlite._runtime.operator import Definition


def with_reference_gradient(definition: Definition) -> Definition:
    """Give an operator the rule that calls its `reference_gradient`, as the reference of a backward operator.

    That method takes the gradient of each output and then the inputs. It returns those of the leading inputs.
    """

    def gradient(self: Operator, grads: Sequence[NDArray | None], out_specs: Sequence[Spec], *inputs: Any) -> Any:
        pairs = zip(grads, out_specs, strict=True)
        whole = [calls._zeros(shape=spec.shape, dtype=spec.dtype) if grad is None else grad for grad, spec in pairs]
        found: Any = _backward(definition, len(grads))(*whole, *inputs, **vars(self))  # type: ignore[arg-type]
        remaining = iter(found if isinstance(found, list) else [found])
        return [None if array is None else next(remaining) for array in inputs]

    names = ["grads", "out_specs", *definition.input_names()]
    definition.gradient = with_parameters(names, gradient)  # type: ignore[attr-defined]
    return definition


@functools.cache
def _backward(definition: Any, outputs: int) -> Callable[..., Any]:
    def infer(self: Operator, *specs: Spec | None) -> list[Spec]:
        return [spec for spec in specs[outputs:] if spec is not None]

    def reference(self: Operator, *arrays: Array | None) -> list[Array]:
        forward = definition(**vars(self))
        found = forward.reference_gradient(*arrays)
        found = list(found) if isinstance(found, list | tuple) else [found]
        return [
            found[position] if position < len(found) else np.zeros_like(array)
            for position, array in enumerate(arrays[outputs:])
            if array is not None
        ]

    # It has the operator's attributes, and none of its kernels or rules.
    attributes = definition.attributes()
    members = {
        "__annotations__": {name: attribute.annotation for name, attribute in attributes.items()},
        **{name: attribute.default for name, attribute in attributes.items()},
        "name": f"_backward_{definition.name.lstrip('_')}",
        "inputs": (*(f"grad{index}" for index in range(outputs)), *definition.inputs),
        "infer": infer,
        "reference": reference,
    }
    return function(type("Backward", (Operator,), members))
