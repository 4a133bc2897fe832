"""The expressions of programs. Each function takes the `Writer` and an operand, and returns source.

One that does not fit its operand may raise, or return what the model refuses. The writer then tries another.
"""

import functools
import math

from mxlite._runtime import find_operator
from tests.backends.kernels.cases import all_cases

LAYOUTS = ["dense", "nhwc", "nChw8c", "nChw16c"]
LONGEST_AXIS = 300  # Of a product's operand, as the result may have its square.


def convolution(w, a):
    channels, rank = a.shape[1], a.ndim - 2
    taps, stride = w.pick(1, 3, 3), w.pick(1, 1, 1, 2)
    groups = w.pick(1, 1, 1, channels)
    filters = channels if groups > 1 else w.pick(channels, channels, 6, 22)
    inputs = [a, w.weight(a, (filters, channels // groups, *[taps] * rank))] + [w.like(a, (filters,))] * w.pick(0, 1)
    window = f"kernel={(taps,) * rank}, stride={(stride,) * rank}, pad={(taps // 2,) * rank}"
    sizes = f"num_filter={filters}, num_group={groups}"
    return f"nd.Convolution({_listed(inputs)}, {window}, {sizes}, no_bias={len(inputs) < 3})"


def full_convolution(w, a):
    """One that is long enough to wait, if `a` is large."""
    channels, taps = a.shape[1], w.pick(1, 3) if a.shape[1] > 40 else 3
    weight, window = w.weight(a, (channels, channels, taps, taps)), f"kernel={(taps,) * 2}, pad={(taps // 2,) * 2}"
    return f"nd.Convolution({a}, {weight}, {w.like(a, (channels,))}, {window}, num_filter={channels})"


def stem(w, a):
    """A network's first layer, which reads a photo as it is."""
    weight = w.weight(a, (22, a.shape[1], 3, 3))
    return f"nd.Convolution({a}, {weight}, kernel=(3, 3), pad=(1, 1), num_filter=22, no_bias=True)"


def _square_layer(w, a, image, weight=None):
    weight = weight or w.weight(a, (a.shape[1], a.shape[1], 3, 3))
    name = w.pick("Convolution", "Convolution", "Deconvolution")
    return f"nd.{name}({image}, {weight}, kernel=(3, 3), pad=(1, 1), num_filter={a.shape[1]}, no_bias=True)"


def beside_an_outlier(w, a):
    """The clip hides the outputs that the outlier reaches, so that the others are judged at their own size."""
    spike = f"patch({a.shape}, {a.dtype!r}, {w.corner(a)}, 1) * {w.pick(1e7, -1e12, 1e30)}"
    return f"nd.clip({_square_layer(w, a, f'{a} + {spike}')}, a_min=-2, a_max=2)"


def over_a_hole(w, a):
    masked = f"{a} * (1 - patch({a.shape}, {a.dtype!r}, {w.corner(a)}, {w.pick(3, 4, 7)}))"
    return f"nd.sign(nd.abs({_square_layer(w, a, masked)}))"


def counting_a_mask(w, a):
    mask, weight = (
        f"draw({w.pick(0, 1, 2)}, {shape}, {a.dtype!r}, {low}, 2, (), True)"
        for shape, low in [(a.shape, 0), ((a.shape[1], a.shape[1], 3, 3), w.pick(-1, 1))]
    )
    return f"nd.sin(nd.ceil({_square_layer(w, a, mask, weight)}))"


def strided(w, a):
    """An nd array on the memory of `a`, or of a copy, with strides that only np can make."""
    x = f"as_np({a})"
    views = [f"np.flip({x}, {w.axis(a)})", f"np.broadcast_to({x}[..., :1], {a.shape})", f"{x}.T.copy().T"]
    views += [f"np.repeat({x}, 2, -1)[..., ::2]", f"np.concatenate([{x}, {x}], -1)[..., 1:{a.shape[-1] + 1}]"]
    views += [f"{x}.swapaxes(-1, -2)"] * 2 * (a.ndim > 1 and a.shape[-1] == a.shape[-2])
    return f"as_nd({w.pick(*views)})"


def np_follower(w, a):
    b = w.like(a, w.pick(a.shape, a.shape[-1:]))
    return w.pick(f"as_nd(as_np({a}) {w.pick(*'+*')} as_np({b}))", f"as_nd(np.maximum(as_np({a}), 0))")


def deconvolution(w, a):
    channels, rank, taps = a.shape[1], a.ndim - 2, w.pick(2, 3)
    weight = w.weight(a, (channels, channels, *[taps] * rank))
    window = f"kernel={(taps,) * rank}, stride={(4 - taps,) * rank}, pad={(taps - 2,) * rank}"
    return f"nd.Deconvolution({a}, {weight}, {window}, num_filter={channels}, no_bias=True)"


def fully_connected(w, a):
    flattens = w.chance(0.2)
    features = math.prod(a.shape[1:]) if flattens else a.shape[-1]
    units = 5 if flattens else w.pick(features, features, 40)
    weight, bias = w.weight(a, (units, features)), w.like(a, (units,))
    return f"nd.FullyConnected({a}, {weight}, {bias}, num_hidden={units}, flatten={flattens})"


def product(w, a):
    if a.ndim < 3 or w.chance(0.4):
        return f"nd.dot({a}, {w.weight(a, (a.shape[-1],) * 2)}, transpose_b={w.pick(False, True)})"
    return f"nd.batch_dot({a}, {w.like(a)}, transpose_{w.pick('a', 'b')}=True)"


def attention(w, a):
    keys, rank = w.like(a), a.ndim
    scores = w.pick(f"nd.batch_dot({a}, {keys}, transpose_b=True)", f"({a} @ {keys}.swapaxes({rank - 2}, {rank - 1}))")
    mask = f" + {w.like(a, (a.shape[-2],))}" if w.chance(0.4) else ""
    return f"nd.batch_dot(nd.softmax({scores} * {w.pick(0.125, -0.25)}{mask}), {w.like(a)})"


def batch_norm(w, a):
    axis = w.pick(1, 1, 1, a.ndim - 1)
    shape = (a.shape[axis],)
    inputs = [a, w.like(a, shape), w.like(a, shape), w.like(a, shape), w.like(a, shape, positive=True)]
    return f"nd.BatchNorm({_listed(inputs)}, axis={axis}, fix_gamma={w.chance(0.3)}, eps={w.pick(0.001, 0.25)})"


def activation(w, a):
    if w.chance(0.1):
        return f"nd.LeakyReLU({a}, {w.like(a, (a.shape[1],))}, act_type='prelu')"
    return w.pick(
        f"nd.Activation({a}, act_type='relu')",
        f"nd.Activation({a}, act_type={w.pick('sigmoid', 'tanh', 'softrelu', 'softsign')!r})",
        f"nd.LeakyReLU({a}, act_type={w.pick('leaky', 'elu', 'gelu')!r}, slope={w.pick(0.25, 0.5)})",
        f"nd.{w.pick('sigmoid', 'tanh', 'exp', 'erf', 'sin', 'cos', 'Dropout')}({a})",
        f"({a} * nd.sigmoid({w.like(a) if w.chance(0.3) else a}))",
    )


def normalization(w, a):
    axis = w.axis(a)
    if w.chance(0.3):
        return f"nd.LayerNorm({a}, {w.like(a, (a.shape[axis],))}, {w.like(a, (a.shape[axis],))}, axis={axis}, eps=0.01)"
    return f"nd.{w.pick('softmax', 'log_softmax', 'softmin')}({a}, axis={axis}, temperature={w.pick(None, None, 2.0)})"


def pooling(w, a):
    rank, taps = a.ndim - 2, w.pick(2, 3)
    window = f"kernel={(taps,) * rank}, stride={(w.pick(1, 2),) * rank}, pad={(taps - 2,) * rank}"
    window = w.pick(window, f"{window}, pooling_convention='full'", "global_pool=True")
    return f"nd.Pooling({a}, pool_type={w.pick('max', 'avg', 'sum')!r}, {window})"


def unary(w, a):
    name = w.pick("relu", "relu", "abs", "negative", "square", "sign", "zeros_like", "identity", "clip", "clip")
    return f"nd.clip({a}, a_min={w.pick(-1, 0)}, a_max={w.pick(1, 6)})" if name == "clip" else f"nd.{name}({a})"


def with_scalar(w, a):
    t = w.scalar(a)
    return w.pick(f"({a} * {t})", f"({a} + {t})", f"({t} - {a})", f"call('_maximum_scalar', {a}, scalar={t})")


def binary(w, a):
    b = w.like(a)
    a, b = w.pick((a, b), (b, a))
    name = w.pick("add", "sub", "mul")
    return w.pick(
        f"({a} + {b})", f"({a} {w.pick(*'+-*')} {b})", f"nd.elemwise_{name}({a}, {b})", f"nd.add_n({a}, {b}, {a})"
    )


def broadcast(w, a):
    axis = w.pick(1 % a.ndim, a.ndim - 1, w.axis(a))
    b = w.like(a, (a.shape[axis], *[1] * (a.ndim - 1 - axis)))
    a, b = w.pick((a, b), (a, b), (b, a))
    return f"nd.broadcast_{w.pick('add', 'add', 'mul', 'sub', 'maximum', 'greater')}({a}, {b})"


def reduction(w, a):
    axis = w.pick(w.axis(a), w.axis(a), None, (0, a.ndim - 1))
    return f"nd.{w.pick('sum', 'sum', 'mean', 'max', 'min')}({a}, axis={axis}, keepdims={w.chance(0.7)})"


def transpose(w, a):
    return f"{a}.transpose({w.permutation(a)})"


def rearrangement(w, a):
    axis = w.axis(a)
    if w.chance(0.25):
        return f"nd.concat({a}, {w.like(a)}, dim={axis})"
    return w.pick(
        f"nd.reshape({a}, shape={w.reshaped(a)})",
        f"nd.reshape({a}, shape={(a.shape[0], -1, a.shape[-1])}).swapaxes(0, 1).reshape({a.shape})",
        f"nd.flip({a}, axis={axis})",
        f"nd.slice_axis({a}, axis={axis}, begin={a.shape[axis] // 2}, end=None)",
        f"nd.take({a}, {w.indices(a.shape[axis])}, axis={axis})",
        f"nd.where(nd.relu({a}), {a}, nd.ones_like({a}))",
    )


def through_np(w, a):
    operand = a._replace(source=f"as_np({a})")
    return f"as_nd({w.pick(np_unary, np_reduction, np_rearrangement)(w, operand)}).copy()"


def conversion(w, a):
    if a.ndim > 2 and w.chance(0.7):
        return f"{a}.to_layout({w.pick(*LAYOUTS)!r})"
    return w.pick(f"{a}.copy()", f"{a}.astype({w.pick('float32', 'float32', 'float64', 'int32', 'int64')!r})")


def view(w, a):
    return w.pick(f"{a}[{w.key(a)}]", f"{a}[{w.key(a)}]", f"{a}.reshape({w.reshaped(a)})", f"{a}.detach()")


def catalogued(w, _):
    """A row of the kernel suite, so that every operator's results meet the rest of a program."""
    case = w.pick(*_cases())
    inputs = [f"draw({w.pick(0, 1, 2)}, {_listed(map(repr, sample))})" for sample in case.inputs]
    if inputs and 3 <= len(case.inputs[0].shape) <= 5:
        inputs[0] += f".to_layout({w.pick(*LAYOUTS)!r})"
    return f"call({_listed([repr(case.name), *inputs, *(f'{k}={v!r}' for k, v in case.attributes.items())])})"


@functools.cache
def _cases():
    def fits(case):
        is_plain = not any(sample.planted or math.prod(sample.shape) > 4096 for sample in case.inputs)
        is_dense = "sparse" not in case.name.lower() and case.attributes.get("stype", "default") == "default"
        return is_plain and is_dense and case.tolerance is None and not find_operator(case.name).is_random

    return list(filter(fits, all_cases()))


def np_unary(w, a):
    name = w.pick("abs", "negative", "square", "tanh", "exp", "sin", "arctan")
    return w.pick(f"np.{name}({a})", f"np.multiply({a}, {w.scalar(a)})", f"np.clip({a}, 0, 1)", f"({a} + 1)")


def np_binary(w, a):
    b = w.like(a, w.pick(a.shape, a.shape, a.shape[-1:]), kind="np", dtype=w.pick(a.dtype, a.dtype, "float64", "int32"))
    name = w.pick("add", "subtract", "multiply", "maximum", "hypot", "greater")
    return w.pick(f"np.{name}({a}, {b})", f"np.{name}({b}, {a})", f"np.where({a} > {b}, {a}, {b})")


def np_product(w, a):
    if a.shape[-2] > LONGEST_AXIS:
        raise ValueError("too long")
    return f"np.matmul({a}, {w.like(a, kind='np')}.swapaxes(-1, -2))"


def np_reduction(w, a):
    name = w.pick("sum", "mean", "max", "cumsum", "sort")
    return f"np.{name}({a}, axis={w.axis(a)}{', keepdims=True' * (name not in ('cumsum', 'sort'))})"


def np_rearrangement(w, a):
    axis = w.axis(a)
    return w.pick(
        f"np.concatenate([{a}, np.flip({a}, {axis})], axis={axis})",
        f"{a}.reshape({w.reshaped(a)}).copy()",
        f"np.roll({a}, 1, {axis})",
        f"{a}[[0, -1, 0]]",
    )


def np_view(w, a):
    return w.pick(f"{a}[{w.key(a)}, ...]", f"{a}[::-1]", f"{a}.T", f"{a}.transpose({w.permutation(a)})")


def sparse_elementwise(w, a):
    b = w.like(a, kind=w.pick("sparse", "sparse", "nd"))
    a, b = w.pick((a, b), (b, a))
    return f"nd.{w.pick('elemwise_add', 'elemwise_sub', 'elemwise_mul', 'add_n')}({a}, {b})"


def sparse_product(w, a):
    rows, columns = a.shape
    return w.pick(
        lambda: f"nd.dot({a}, {w.like(a, (columns, w.pick(1, 5, columns)))})",
        lambda: f"nd.dot({a}, {w.like(a, (rows, columns))}, transpose_a=True)",
        lambda: f"nd.dot({w.like(a, (3, rows))}, {a})",
    )()


def sparse_rearrangement(w, a):
    return w.pick(
        f"nd.concat({a}, {a}, dim=0)",
        f"nd.slice({a}, begin=({a.shape[0] // 2},), end=(None,))",
        f"nd.take({a}, {w.indices(a.shape[0])})",
        f"{a}.tostype({w.pick('csr', 'row_sparse')!r})",
        f"{a}.astype({w.pick('float32', 'float64')!r})",
    )


def _listed(items):
    return ", ".join(map(str, items))


# A function is listed several times to make it likelier.
LAYERS = [*[convolution] * 5, deconvolution, *[fully_connected, product] * 2, attention]
PRODUCERS = {  # By rank.
    2: [fully_connected, product],
    3: [fully_connected, product, attention],
    4: [*[full_convolution] * 5, convolution, product, attention],
}
LOCAL = [beside_an_outlier, over_a_hole, counting_a_mask]
FOLLOWERS = [*[batch_norm, activation, binary] * 2, unary, with_scalar, broadcast, transpose, np_follower]
FOR_FLOATS = [*[batch_norm, activation] * 2, activation, normalization, pooling, through_np]
FOR_ANY = [*[unary, with_scalar, binary] * 2, binary, broadcast, reduction, transpose, rearrangement]
FOR_NP = [np_unary, np_binary, np_binary, np_product, np_reduction, np_rearrangement]
FOR_SPARSE = [*[sparse_elementwise, sparse_product] * 2, sparse_rearrangement, unary, with_scalar, reduction]
