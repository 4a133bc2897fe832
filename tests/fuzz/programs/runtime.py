"""What a program's names mean on mxlite. To replay a printed program, `exec` it in `scope()`."""

import contextvars
import functools
import threading

import numpy

import mxlite as mx
from mxlite import autograd, nd, np
from mxlite._runtime import config, find_operator, function, invoke
from mxlite.testing import Sample


@functools.lru_cache(4096)
def drawn(seed, *sample):
    """Return the values of a `Sample` with these fields. They are shared, so nobody may write to them."""
    values = Sample(*sample).draw(numpy.random.default_rng(seed))
    values.flags.writeable = False
    return values


def draw(seed, *sample):
    values = drawn(seed, *sample)
    return nd.array(values, dtype=values.dtype)


def patch(shape, dtype, corner, side):
    """Return images that are 1 in one square, and 0 elsewhere."""
    values = numpy.zeros(shape, dtype)
    values[..., corner[0] : corner[0] + side, corner[1] : corner[1] + side] = 1
    return values


def call(name, /, *inputs, **attributes):
    """Call any operator, also with `req`, and return its first result."""
    results = invoke(function(find_operator(name)), *inputs, **attributes)
    return results[0] if isinstance(results, list | tuple) else results


def use(threads=None, **settings):
    """Change settings for the rest of the program."""
    if threads:
        mx.set_num_threads(threads)
    if settings:
        config.Override(**settings).apply()


def gradients(expression, arrays, wanted, request="write", stype=None, spoils=False):
    """Return the value of `expression`, and its gradients for the `wanted` among `arrays`, which are by name.

    `spoils` negates the first of those through NumPy before the backward pass, which must not notice.
    """
    arrays = {name: array.detach() for name, array in arrays.items()}
    for name in wanted:
        arrays[name].attach_grad(request, stype)
    with autograd.record(train_mode=False):
        result = eval(expression, _NAMES | arrays)
    value = result.detach().copy()
    if spoils:
        numpy.asarray(arrays[wanted[0]])[...] *= -1
    for seed in range(2 if request == "add" else 1):
        result.backward(draw(seed, result.shape, numpy.dtype(result.dtype).name), request == "add", train_mode=False)
    return value, *(arrays[name].grad for name in wanted)


def _on_threads(names, *lines):
    """Run each line on a new thread, all at once."""
    errors = []

    def run(line):
        try:
            exec(line, names)
        except Exception as error:
            errors.append(error)

    threads = [threading.Thread(target=contextvars.copy_context().run, args=[run, line]) for line in lines]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if errors:
        raise errors[0]


_NAMES = {
    "nd": nd,
    "np": np,
    "numpy": numpy,
    "draw": draw,
    "patch": lambda shape, dtype, *square: nd.array(patch(shape, dtype, *square), dtype=dtype),
    "small": lambda array, layout: array.to_layout(layout),
    "call": call,
    "split": lambda array, count, axis: nd.split(array, count, axis),
    "use": use,
    "backend": mx.backend,
    "gradients": gradients,
    "as_np": lambda array: array.as_np_ndarray(),
    "as_nd": lambda array: array.as_nd_ndarray(),
    "share": nd.from_numpy,
}


def scope():
    names = dict(_NAMES)
    names["on_threads"] = functools.partial(_on_threads, names)
    return names
