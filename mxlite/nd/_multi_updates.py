"""Updates of many weights in one call. Each applies the update of a single weight, in place, to one after the other."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from mxlite._core import NDArray
from mxlite._ops.headroom import at_least_float32
from mxlite._runtime import calls
from mxlite._runtime.attributes import parse
from mxlite.errors import InvalidTypeError, InvalidValueError, MXNetError, named
from mxlite.nd._delivery import delivered
from mxlite.nd._updates import as_array

Arrays: TypeAlias = Sequence[NDArray]
Out: TypeAlias = NDArray | Arrays | None
Numbers: TypeAlias = Sequence[float]


def _update_each(
    subject: str,
    update: Callable[..., NDArray],
    arrays: Sequence[Arrays],
    count: int | None,
    out: Out,
    numbers: dict[str, Any],
    shared: dict[str, Any],
) -> Any:
    """Call `update` with the next item of each list in `arrays` and in `numbers`, and with all that is `shared`."""
    count = count or len(arrays[0])
    destinations = [None] * count if out is None else [out] if isinstance(out, NDArray) else out
    try:
        numbers = {key: parse(f"{key}s", values, tuple[float, ...]) for key, values in numbers.items()}
        lists = [("a list of arrays", each) for each in arrays] + [("out", destinations)]
        for name, items in lists + [(f"the list of each weight's {key}", values) for key, values in numbers.items()]:
            if len(items) != count:
                raise InvalidValueError(f"{name} has {len(items)} items, expected one for each of {count} weights")
        results = [
            update(*inputs, out=destination, **{key: values[place] for key, values in numbers.items()}, **shared)
            for place, (destination, *inputs) in enumerate(zip(destinations, *arrays, strict=True))
        ]
    except MXNetError as error:
        raise named(subject, error) from error.__cause__
    return out if out is not None else results[0] if count == 1 else results


def _descend(subject: str, data: Arrays, lrs: Numbers, wds: Numbers, options: dict[str, Any]) -> Any:
    """Apply the update whose name ends `subject`. `data` holds the inputs of one weight after those of another."""
    update = getattr(calls, subject.partition("multi_")[2])
    width, count, out = len(update._definition.inputs), options.pop("num_weights", 1), options.pop("out", None)
    if not data or len(data) != width * count:
        raise InvalidTypeError(f"{subject}: got {len(data)} arrays, expected {width} for each of {count} weights")
    arrays = [data[start::width] for start in range(width)]
    return _update_each(subject, update, arrays, count, out, {"lr": lrs, "wd": wds}, options)


def _descend_preloaded(subject: str, data: Arrays, options: dict[str, Any]) -> Any:
    if len(data) < 2 or not all(isinstance(array, NDArray) for array in data[-2:]):
        raise InvalidTypeError(f"{subject}: expected two more arrays at the end, the rates and the weight decays")
    lrs, wds = (array.asnumpy().ravel().tolist() for array in data[-2:])
    return _descend(subject, data[:-2], lrs, wds, options)


def multi_sgd_update(*data: NDArray, lrs: Numbers, wds: Numbers, **options: Any) -> Any:
    """Apply `sgd_update` to each of `num_weights` runs of (weight, grad), with its own rate and weight decay."""
    return _descend("multi_sgd_update", data, lrs, wds, options)


def multi_sgd_mom_update(*data: NDArray, lrs: Numbers, wds: Numbers, **options: Any) -> Any:
    """Apply `sgd_mom_update` to each of `num_weights` runs of (weight, grad, mom)."""
    return _descend("multi_sgd_mom_update", data, lrs, wds, options)


def multi_mp_sgd_update(*data: NDArray, lrs: Numbers, wds: Numbers, **options: Any) -> Any:
    """Apply `mp_sgd_update` to each of `num_weights` runs of (weight, grad, weight32)."""
    return _descend("multi_mp_sgd_update", data, lrs, wds, options)


def multi_mp_sgd_mom_update(*data: NDArray, lrs: Numbers, wds: Numbers, **options: Any) -> Any:
    """Apply `mp_sgd_mom_update` to each of `num_weights` runs of (weight, grad, mom, weight32)."""
    return _descend("multi_mp_sgd_mom_update", data, lrs, wds, options)


def preloaded_multi_sgd_update(*data: NDArray, **options: Any) -> Any:
    """Apply `multi_sgd_update`, with `lrs` and `wds` as the last two arrays."""
    return _descend_preloaded("preloaded_multi_sgd_update", data, options)


def preloaded_multi_sgd_mom_update(*data: NDArray, **options: Any) -> Any:
    """Apply `multi_sgd_mom_update`, with `lrs` and `wds` as the last two arrays."""
    return _descend_preloaded("preloaded_multi_sgd_mom_update", data, options)


def preloaded_multi_mp_sgd_update(*data: NDArray, **options: Any) -> Any:
    """Apply `multi_mp_sgd_update`, with `lrs` and `wds` as the last two arrays."""
    return _descend_preloaded("preloaded_multi_mp_sgd_update", data, options)


def preloaded_multi_mp_sgd_mom_update(*data: NDArray, **options: Any) -> Any:
    """Apply `multi_mp_sgd_mom_update`, with `lrs` and `wds` as the last two arrays."""
    return _descend_preloaded("preloaded_multi_mp_sgd_mom_update", data, options)


def multi_lars(
    lrs: NDArray,
    weights_sum_sq: NDArray,
    grads_sum_sq: NDArray,
    wds: NDArray,
    eta: float,
    eps: float,
    rescale_grad: float = 1,
    out: NDArray | None = None,
    name: str | None = None,
) -> Any:
    """Scale each rate by `eta * |weight| / (rescale_grad * |grad| + wd * |weight| + eps)`, unless either norm is 0."""
    weights, grads = calls.sqrt(weights_sum_sq), calls.sqrt(grads_sum_sq)
    bound = calls.elemwise_add(grads * rescale_grad, calls.elemwise_mul(wds, weights)) + eps
    scaled = calls.elemwise_mul(lrs, weights) * eta / bound
    return delivered("multi_lars", [calls.where((weights == 0) + (grads == 0), lrs, scaled)], out)


def multi_adamw_update(
    weights: Arrays,
    grads: Arrays,
    mean: Arrays,
    var: Arrays,
    rescale_grad: NDArray | float,
    lrs: Numbers,
    wds: Numbers,
    etas: Numbers,
    out: Out = None,
    name: str | None = None,
    size: int = 0,
    **options: Any,
) -> Any:
    """Apply `adamw_update` to each weight, with its own `lr`, `wd` and `eta`."""
    arrays = [weights, grads, mean, var, [as_array(rescale_grad)] * len(weights)]
    numbers = {"lr": lrs, "wd": wds, "eta": etas}
    return _update_each("multi_adamw_update", calls._adamw_update, arrays, size, out, numbers, options)


def multi_mp_adamw_update(
    weights: Arrays,
    grads: Arrays,
    mean: Arrays,
    var: Arrays,
    weights32: Arrays,
    rescale_grad: NDArray | float,
    lrs: Numbers,
    wds: Numbers,
    etas: Numbers,
    out: Out = None,
    name: str | None = None,
    size: int = 0,
    **options: Any,
) -> Any:
    """Apply `mp_adamw_update` to each weight, with its own `lr`, `wd` and `eta`."""
    arrays = [weights, grads, mean, var, weights32, [as_array(rescale_grad)] * len(weights)]
    numbers = {"lr": lrs, "wd": wds, "eta": etas}
    return _update_each("multi_mp_adamw_update", calls._mp_adamw_update, arrays, size, out, numbers, options)


def _lamb_update(
    weight: NDArray,
    grad: NDArray,
    mean: NDArray,
    var: NDArray,
    weight32: NDArray | None = None,
    *,
    lr: float,
    out: NDArray | None,
    lower_bound: float = -1,
    upper_bound: float = -1,
    **options: Any,
) -> Any:
    exact = at_least_float32(weight) if weight32 is None else weight32
    direction = calls.lamb_update_phase1(exact, at_least_float32(grad), mean, var, **options)
    norms = calls.norm(exact), calls.norm(direction)
    result = calls.lamb_update_phase2(exact, direction, *norms, lr, lower_bound, upper_bound, out=weight32)
    return calls.Cast(result, dtype=weight.dtype, out=out)


def multi_lamb_update(
    weights: Arrays,
    grads: Arrays,
    mean: Arrays,
    var: Arrays,
    step_count: Sequence[int],
    lrs: Numbers,
    wds: Numbers,
    out: Out = None,
    num_tensors: int = 0,
    **options: Any,
) -> Any:
    """Apply `lamb_update_phase1` and `lamb_update_phase2` to each weight, with its own `t`, `lr` and `wd`."""
    arrays, numbers = [weights, grads, mean, var], {"t": step_count, "lr": lrs, "wd": wds}
    return _update_each("multi_lamb_update", _lamb_update, arrays, num_tensors, out, numbers, options)


def multi_mp_lamb_update(
    weights: Arrays,
    grads: Arrays,
    mean: Arrays,
    var: Arrays,
    weights32: Arrays,
    step_count: Sequence[int],
    lrs: Numbers,
    wds: Numbers,
    out: Out = None,
    num_tensors: int = 0,
    **options: Any,
) -> Any:
    """Apply `multi_lamb_update` to `weights32`, the float32 copies of the weights."""
    arrays, numbers = [weights, grads, mean, var, weights32], {"t": step_count, "lr": lrs, "wd": wds}
    return _update_each("multi_mp_lamb_update", _lamb_update, arrays, num_tensors, out, numbers, options)
