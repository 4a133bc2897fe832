"""Checking a symbol's outputs and gradients, and an optimizer's updates."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from mxlite import nd
from mxlite._ops.arithmetic import Array
from mxlite.context import Context, current_context
from mxlite.errors import FailedCheckError, InvalidValueError
from mxlite.nd import NDArray
from mxlite.test_utils._assertions import assert_almost_equal, by_dtype, tolerance
from mxlite.test_utils._random import rand_ndarray

_Named: TypeAlias = Mapping[str, Any] | Sequence[Any]  # By name, or in the order of the symbol's names.

# MXNet's default steps for central differences.
_STEPS = {"float16": 2**-6, "float32": 2**-9, "float64": 2**-14}


def default_numeric_eps() -> dict[np.dtype[Any], float]:
    """Return the default step of central differences for each dtype."""
    return by_dtype(_STEPS)


def _by_name(names: Sequence[str], given: _Named | None) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        return dict(zip(names, given or (), strict=False))
    if unknown := set(given) - set(names):
        raise InvalidValueError(f"the symbol has no {sorted(unknown)}, expected some of {names}")
    return dict(given)


def _arrays(names: Sequence[str], given: _Named | None, dtype: Any) -> dict[str, NDArray]:
    """Convert NumPy's arrays to `dtype`, or for "asnumpy" each to its own."""
    return {
        name: value
        if isinstance(value, NDArray)
        else nd.array(value, dtype=value.dtype if dtype == "asnumpy" else dtype)
        for name, value in _by_name(names, given).items()
    }


def _bind(
    sym: Any, location: _Named, aux_states: _Named | None, ctx: Context | None, dtype: Any, **options: Any
) -> Any:
    arguments = _arrays(sym.list_arguments(), location, dtype)
    states = _arrays(sym.list_auxiliary_states(), aux_states, dtype)
    return sym.bind(ctx or current_context(), args=arguments, aux_states=states, **options)


def simple_forward(sym: Any, ctx: Context | None = None, is_train: bool = False, **inputs: Any) -> Any:
    """Return a symbol's output as a NumPy array, or a list of them if it has several."""
    outputs = [output.asnumpy() for output in _bind(sym, inputs, None, ctx, np.float32).forward(is_train)]
    return outputs[0] if len(outputs) == 1 else outputs


def check_symbolic_forward(
    sym: Any,
    location: _Named,
    expected: _Named,
    rtol: float | None = None,
    atol: float | None = None,
    aux_states: _Named | None = None,
    ctx: Context | None = None,
    equal_nan: bool = False,
    dtype: Any = np.float32,
) -> list[NDArray]:
    """Assert that `sym` gives the `expected` outputs for the arguments `location`, and return them."""
    outputs: list[NDArray] = _bind(sym, location, aux_states, ctx, dtype).forward(is_train=False)
    names = sym.list_outputs()
    wanted = [expected[name] for name in names] if isinstance(expected, Mapping) else expected
    for name, value, output in zip(names, wanted, outputs, strict=False):
        assert_almost_equal(value, output, rtol, atol, ("the expected value", name), equal_nan)
    return outputs


def check_symbolic_backward(
    sym: Any,
    location: _Named,
    out_grads: _Named | None,
    expected: _Named,
    rtol: float | None = None,
    atol: float | None = None,
    aux_states: _Named | None = None,
    grad_req: str | _Named = "write",
    ctx: Context | None = None,
    grad_stypes: _Named | None = None,
    equal_nan: bool = False,
    dtype: Any = np.float32,
) -> dict[str, NDArray]:
    """Assert that `sym` gives the `expected` gradients under `grad_req`, and return their arrays by name."""
    names = sym.list_arguments()
    arguments, wanted = _arrays(names, location, dtype), _by_name(names, expected)
    requests = _by_name(names, [grad_req] * len(names) if isinstance(grad_req, str) else grad_req)
    stypes = _by_name(names, grad_stypes)
    grads = {
        name: rand_ndarray(arguments[name].shape, stypes.get(name) or "default", 0.5, arguments[name].dtype)
        for name in wanted
    }
    before = {name: grad.asnumpy() for name, grad in grads.items()}
    executor = _bind(sym, arguments, aux_states, ctx, dtype, args_grad=grads, grad_req=requests)
    executor.forward(is_train=True)
    heads = _arrays(sym.list_outputs(), out_grads, dtype)
    executor.backward([heads[name] for name in sym.list_outputs() if name in heads] or None)
    for name, grad in grads.items():
        request = requests.get(name, "null")
        found = grad.asnumpy() - before[name] if request == "add" else grad
        labels = "the expected value", f"the gradient of {name}"
        assert_almost_equal(before[name] if request == "null" else wanted[name], found, rtol, atol, labels, equal_nan)
    return grads


def check_numeric_gradient(
    sym: Any,
    location: _Named,
    aux_states: _Named | None = None,
    numeric_eps: float | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    grad_nodes: Sequence[str] | Mapping[str, str] | None = None,
    use_forward_train: bool = True,
    ctx: Context | None = None,
    grad_stype_dict: Mapping[str, str] | None = None,
    dtype: Any = np.float32,
) -> None:
    """Assert that the gradients of `grad_nodes`, by default all arguments, agree with central differences."""
    arguments = {name: array.copy() for name, array in _arrays(sym.list_arguments(), location, dtype).items()}
    states = _arrays(sym.list_auxiliary_states(), aux_states, dtype)
    probe = _bind(sym, arguments, {name: state.copy() for name, state in states.items()}, ctx, dtype)
    weights = [(np.random.random(output.shape) + 0.1).astype(output.dtype) for output in probe.forward()]

    def outputs_at(array: NDArray, values: Array) -> list[Array]:
        array[:] = values
        probe.copy_params_from({}, states)
        return [output.asnumpy().astype(np.float64) for output in probe.forward(use_forward_train)]

    def slopes(array: NDArray) -> Array:
        centre = array.asnumpy()
        result, step = np.zeros_like(centre), tolerance(numeric_eps, _STEPS, centre.dtype)
        for place in np.ndindex(centre.shape) if step else ():
            above, below = centre.copy(), centre.copy()
            above[place] += step / 2
            below[place] -= step / 2
            outputs = zip(weights, outputs_at(array, above), outputs_at(array, below), strict=True)
            result[place] = sum((weight * (high - low)).sum() for weight, high, low in outputs) / step
        array[:] = centre
        return result

    nodes = list(arguments) if grad_nodes is None else grad_nodes
    requests = nodes if isinstance(nodes, Mapping) else dict.fromkeys(nodes, "write")
    expected = {name: slopes(arguments[name]) for name in requests}
    heads = [nd.array(weight, dtype=weight.dtype) for weight in weights]
    check_symbolic_backward(
        sym, arguments, heads, expected, rtol, atol, states, requests, ctx, grad_stype_dict, dtype=dtype
    )


def check_consistency(
    sym: Any,
    ctx_list: Sequence[Mapping[str, Any]],
    scale: float = 1.0,
    grad_req: str | _Named = "write",
    arg_params: Mapping[str, Any] | None = None,
    aux_params: Mapping[str, Any] | None = None,
    rtol: Any = None,
    atol: Any = None,
    raise_on_err: bool = True,
    ground_truth: Mapping[str, Any] | None = None,
    equal_nan: bool = False,
    use_uniform: bool = False,
    rand_type: Any = np.float64,
) -> Mapping[str, Any]:
    """Assert that a symbol, or each of a list, agrees under each set of `simple_bind` arguments in `ctx_list`.

    Outputs and gradients are compared with `ground_truth`, by default those of the widest dtype, which is returned.
    """
    symbols = sym if isinstance(sym, list | tuple) else [sym] * len(ctx_list)
    if len(ctx_list) < 2 or len(symbols) != len(ctx_list):
        raise FailedCheckError(f"there are {len(symbols)} symbols for {len(ctx_list)} bindings, expected 2 or more")
    executors = [one.simple_bind(grad_req=grad_req, **options) for one, options in zip(symbols, ctx_list, strict=True)]
    for name, array in sorted(executors[0].arg_dict.items()):
        drawn = np.random.uniform(-0.92, 0.92, array.shape) if use_uniform else np.random.standard_normal(array.shape)
        for executor in executors:
            executor.arg_dict[name][:] = (arg_params or {}).get(name, (drawn * scale).astype(rand_type))
    for executor in executors:
        for name, state in executor.aux_dict.items():
            state[:] = (aux_params or {}).get(name, 0)
    widest = max(executors, key=lambda executor: np.dtype(executor.outputs[0].dtype).itemsize)

    def results(executor: Any, is_train: bool) -> dict[str, NDArray]:
        outputs = dict(zip(symbols[0].list_outputs(), executor.forward(is_train), strict=True))
        if not is_train:
            return outputs
        # The first run's outputs serve all as head gradients.
        executor.backward([a.astype(b.dtype) for a, b in zip(executors[0].outputs, outputs.values(), strict=True)])
        return outputs | {name: grad for name, grad in executor.grad_dict.items() if grad is not None}

    for is_train in [False] if grad_req == "null" else [False, True]:
        found = [results(executor, is_train) for executor in executors]
        truth = ground_truth or found[executors.index(widest)]
        for index, arrays in enumerate(found):
            for name, array in arrays.items():
                try:
                    assert_almost_equal(array, truth[name], rtol, atol, (f"{name} of binding {index}", name), equal_nan)
                except FailedCheckError as error:
                    if raise_on_err:
                        raise
                    warnings.warn(str(error), stacklevel=2)
    return truth


def compare_optimizer(
    opt1: Any,
    opt2: Any,
    shape: Sequence[int],
    dtype: Any,
    w_stype: str = "default",
    g_stype: str = "default",
    rtol: float = 1e-4,
    atol: float = 1e-5,
    compare_states: bool = True,
) -> None:
    """Assert that one update of a random weight gives the same weight, and states, under two optimizers."""
    weight, grad = rand_ndarray(shape, w_stype, 1, dtype), rand_ndarray(shape, g_stype, dtype=dtype)

    def arrays_in(state: Any) -> list[NDArray]:
        if isinstance(state, list | tuple):
            return [array for part in state for array in arrays_in(part)]
        return [] if state is None else [state]

    def updated(optimizer: Any, weight: NDArray, grad: NDArray) -> list[NDArray]:
        state = optimizer.create_state_multi_precision(0, weight)
        optimizer.update_multi_precision(0, weight, grad, state)
        return [weight, *arrays_in(state if compare_states else None)]

    # The first is the reference, and gets dense copies.
    first = updated(opt1, weight.tostype("default"), grad.tostype("default"))
    for one, other in zip(first, updated(opt2, weight, grad), strict=False):
        assert_almost_equal(one.asnumpy(), other.asnumpy(), rtol, atol, ("opt1's result", "opt2's"))
