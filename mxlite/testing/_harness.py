"""Runs one case on one backend in every layout and under every request, against the float64 reference."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mxlite import nd
from mxlite._runtime import Call, DType, Operator, Shape, Spec, Storage, config, find_operator, function, invoke, kernel
from mxlite._runtime.encoding import Values
from mxlite._runtime.profile import Event, profile
from mxlite._runtime.small import NAMES as SMALL_NAMES
from mxlite._runtime.spec import LAYOUT_NAMES, LAYOUT_RANKS
from mxlite._runtime.table import Builder, builder_name
from mxlite.errors import InvalidTypeError, InvalidValueError
from mxlite.extend import PythonKernel
from mxlite.testing._case import Case
from mxlite.testing._values import as_list, assert_close, error_scale, in_layout, reference, require

# Handed out in turn to the inputs and then to the destination.
_LAYOUT_MIXES = [
    *((name,) for name in LAYOUT_NAMES),
    ("dense", "nhwc", "nChw16c"),
    ("nChw8c", "dense", "nhwc"),
]


_Mix = tuple[str, ...]


class _Draw(NamedTuple):
    values: list[Values]
    expected: list[Values]
    before: list[Values]  # What the destinations hold.
    scale: Values | None


def check(case: Case, backend: str = "auto", *, kernel: Builder | None = None, layouts: Sequence[str] = ()) -> None:
    """Raise AssertionError unless every way of making the call gives the reference's values, and changes nothing else.

    It tries the built-in layouts and the added `layouts`, alone and mixed; new results, `out=`, views, add-to and
    writing over an input; and each twice, with other values. `kernel` is your builder, which must then serve a call.
    Small weights, such as 'q8', are tried for the inputs that can be such, on values rounded to fit.
    """
    if not isinstance(case, Case) or isinstance(layouts, str):
        raise InvalidTypeError(f"check: it is given {case!r:.100} and {layouts!r}, expected a Case and a list of names")
    draws = [_draw(case, seed) for seed in (0, 1)]  # The second replays each plan on new arrays and values.
    values, expected, *_ = draws[-1]
    has_layouts = any(array.ndim in LAYOUT_RANKS for array in values + expected)
    states = _mutated(find_operator(case.name))
    returned = list(map(_form, expected[: len(expected) - len(states)]))
    in_place = [i for i, value in enumerate(values) if [_form(value)] == returned and i not in states]
    mixes = _LAYOUT_MIXES[: None if has_layouts else 1]
    mixes += [mix for name in layouts for mix in [(name,), (name, "dense"), ("dense", name)]]
    requests: list[str | int] = ["write", "new", "view", "add", *in_place[:3], "null"]
    if backend in case.accepts or kernel or layouts:
        calls = list(itertools.product(mixes, requests))
    else:  # The kernel is a reference or has rows of its own, so each mix and each request need come only once.
        calls = [(mixes[i % len(mixes)], requests[i % len(requests)]) for i in range(max(len(mixes), len(requests)))]
    events = []
    for (mix, request), draw in itertools.product(calls, draws):
        if not SMALL_NAMES.isdisjoint(mix):
            mix, draw = _with_small_weights(case, mix, request, draw)
        try:
            events += _check_call(case, backend, mix, request, draw)
        except AssertionError as error:
            raise AssertionError(f"{case} on {backend}, layouts {mix}, request {request!r}: {error}") from error
    if kernel is not None and (name := builder_name(kernel)) not in {event.kernel for event in events}:
        others = "; ".join(dict.fromkeys(f"{event.backend} {event.kernel} ran ({event.reason})" for event in events))
        raise AssertionError(f"{case} on {backend}: {name} served no call. {others.replace(' ()', '')}")


def _draw(case: Case, seed: int) -> _Draw:
    rng = np.random.default_rng(seed)
    values = [sample.draw(rng) for sample in case.inputs]
    expected = reference(case.name, values, **case.attributes)
    before = [rng.integers(0, 4, result.shape).astype(result.dtype) for result in expected]
    return _Draw(values, expected, before, error_scale(case.name, values, **case.attributes))


def _with_small_weights(case: Case, mix: _Mix, request: str | int, draw: _Draw) -> tuple[_Mix, _Draw]:
    """Return a layout for each input and the destination, and a draw that they can hold. What is written is dense."""
    written, values, layouts = [request, *_mutated(find_operator(case.name))], [], []
    for position, (value, name) in enumerate(zip(draw.values, itertools.cycle(mix))):
        try:
            array = in_layout(value, "dense" if position in written else name)
        except (InvalidTypeError, InvalidValueError):
            array = in_layout(value, "dense")
        values.append(array.asnumpy())
        layouts.append(array.layout)
    expected = reference(case.name, values, **case.attributes)
    return (*layouts, "dense"), _Draw(values, expected, draw.before, error_scale(case.name, values, **case.attributes))


def _mutated(definition: type[Operator]) -> list[int]:
    """Return the positions of the inputs that an operator updates. Its reference gives them after the outputs."""
    return list(map(definition.input_names().index, definition.mutates))


def _check_call(case: Case, backend: str, mix: Sequence[str], request: str | int, draw: _Draw) -> list[Event]:
    """Make one call, check all that it touched, and return the operator's events.

    `request` is a write request, or the position of the input to overwrite, or "new" for no destination,
    or "view" for one that cannot take on the kernel's layout.
    """
    definition, values = find_operator(case.name), draw.values
    count = len(draw.expected) - len(definition.mutates)
    states = {} if request == "null" else dict(zip(_mutated(definition), draw.expected[count:], strict=True))
    expected, before = draw.expected[:count], draw.before[:count]
    inputs = [in_layout(value, mix[i % len(mix)]) for i, value in enumerate(values)]
    if request == "new":
        out = []
    elif request == "view":
        out = [in_layout(value[np.newaxis], "dense")._view(value.shape) for value in before]
    elif isinstance(request, int):
        out = [inputs[request]]
    else:
        out = [in_layout(value, mix[len(values) % len(mix)]) for value in before]
    layouts = [array.layout for array in inputs + out]

    with config.backend(backend), profile() as recording:
        results = invoke(
            function(definition),
            *inputs,
            out=(out if len(out) > 1 else out[0]) if out else None,
            req=str(request) if request in ("add", "null") else "write",
            **case.attributes,
        )

    events = [event for event in recording.events if event.op == definition.name]
    if request != "null" and case.must_run_on(backend, layouts):
        require(events[-1].backend == backend, f"ran on {events[-1].backend}: {events[-1].reason}")
    scale = draw.scale
    if request == "add":
        expected = [old + new for old, new in zip(before, expected, strict=True)]
        scale = scale if scale is None else scale + before[0]
    for result, right in zip(out or as_list(results), before if request == "null" else expected, strict=True):
        actual = result.asnumpy()
        if _form(actual) != _form(right):
            raise AssertionError(f"the result is {_form(actual)}, expected {_form(right)}")
        if not definition.is_random:
            assert_close(actual, right, case.tolerance, scale)
            _check_padding(result, actual)
    for position, (array, value) in enumerate(zip(inputs, values, strict=True)):
        if position in states:
            assert_close(array.asnumpy(), states[position], case.tolerance)
        elif position != request:
            require(array.asnumpy().tobytes() == value.tobytes(), f"input {position} changed")
    return events


class _CountNonzero(Operator):
    """Count the elements of an array's buffer, padding included, that are not zero. It is in no registry."""

    name, inputs, aliases = "count_nonzero", ("data",), ()

    def infer(self, data: Spec) -> Spec:
        return Spec((1,), np.dtype(np.int64))


@kernel(_CountNonzero, backend="numpy", storage=Storage.DENSE | Storage.OPAQUE)
def _count_nonzero(op: _CountNonzero, call: Call) -> PythonKernel:
    return PythonKernel(lambda physical: np.int64(np.count_nonzero(physical)), inputs=call.inputs)


def _check_padding(array: nd.NDArray, values: Values) -> None:
    """Kernels rely on zeros in the padding of a blocked layout."""
    if array.is_opaque and not array._spec.is_encoded:
        require(function(_CountNonzero)(array).asscalar() == np.count_nonzero(values), "the padding is not zero")


def _form(array: Values) -> tuple[Shape, DType]:
    return array.shape, array.dtype
