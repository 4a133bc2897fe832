"""What a program's names mean in plain NumPy, with the operators' references called directly, in float64.

The model has no plans, layouts, sparse storage, versions or waiting work. Only gradients and the rounding of small
weights use the dispatcher: on the `numpy` backend, and on new dense arrays.
"""

import contextlib
import functools

import numpy

import mxlite as mx
from mxlite._runtime import find_operator
from mxlite.testing import reference
from tests.fuzz.programs import runtime


class Array(numpy.ndarray):
    """An nd array: only contiguous memory is shared, and no result is 0-d."""

    def __getitem__(self, key):
        part = numpy.atleast_1d(self.view(numpy.ndarray)[(*numpy.index_exp[key], ...)])
        return (part if part.flags.c_contiguous else part.copy()).view(Array)

    def __setitem__(self, key, value):
        self.view(numpy.ndarray)[key] = value

    def reshape(self, shape):
        return super().reshape([extent or self.shape[axis] for axis, extent in enumerate(shape)])

    def transpose(self, axes):
        return super().transpose(axes).copy()

    def swapaxes(self, first, second):
        return super().swapaxes(first, second).copy()

    def asnumpy(self):
        return numpy.array(self)

    def to_layout(self, _):
        return self.copy()

    tostype = to_layout

    def copyto(self, other):
        other[...] = self

    def detach(self):
        return self.view()

    def wait_to_read(self):
        pass


def call(name, /, *inputs, out=None, req="write", **attributes):
    definition = find_operator(name)
    results = reference(name, [numpy.asarray(array) for array in inputs], **attributes)
    for state, values in zip(definition.mutates[::-1], results[::-1], strict=False):
        inputs[definition.input_names().index(state)][...] = values
    result = numpy.asarray(results[0], order="C").view(Array)
    if out is None:
        return result
    if (out.shape, out.dtype) != (result.shape, result.dtype):
        raise ValueError("the destination does not fit")
    if req != "null":
        out[...] = out + result if req == "add" else result
    return out


class _Operators:
    def __getattr__(self, name):
        return functools.partial(call, name)

    def waitall(self):
        pass


def gradients(expression, arrays, wanted, request="write", stype=None, spoils=False):
    with mx.backend("numpy"):
        copies = {name: mx.nd.array(numpy.asarray(array), dtype=array.dtype) for name, array in arrays.items()}
        results = [result.asnumpy().view(Array) for result in runtime.gradients(expression, copies, wanted, request)]
    if spoils:
        arrays[wanted[0]] *= -1
    return results


def _small(array, layout):
    with mx.backend("numpy"):
        return mx.nd.array(numpy.asarray(array)).to_layout(layout).asnumpy().copy().view(Array)


def _one_by_one(names, *lines):
    for line in lines:
        exec(line, names)


_NAMES = {
    "nd": _Operators(),
    "np": numpy,
    "numpy": numpy,
    "draw": lambda *sample: runtime.drawn(*sample).copy().view(Array),
    "patch": lambda *form: runtime.patch(*form).view(Array),
    "small": _small,
    "call": call,
    "split": lambda array, count, axis: [part.copy() for part in numpy.split(array, count, axis)],
    "use": lambda **_: None,
    "backend": contextlib.nullcontext,
    "gradients": gradients,
    "as_np": lambda array: array.view(numpy.ndarray),
    "as_nd": lambda array: array.view(Array),
    "share": lambda array: array.view(Array),
}


def scope():
    names = dict(_NAMES)
    names["on_threads"] = functools.partial(_one_by_one, names)
    return names
