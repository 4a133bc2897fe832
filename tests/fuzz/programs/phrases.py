"""The runs of calls that should become regions. Each function takes the `RegionWriter` and an operand.

It returns an operand in the writer's dialect. `w.step` decides for each result on the way whether the program holds it.
"""

from tests.fuzz.programs import calls
from tests.fuzz.programs.writer import NAME


def unary(w, a):
    xp, t = w.dialect, w.scalar(a)
    forms = [f"{xp}.abs({a})", f"-{a}", f"{a} * {t}", f"{t} - {a}", f"{a} + {t}", f"{a}.copy()"]
    forms.append(f"nd.clip({a}, a_min=-1, a_max=1)" if xp == "nd" else f"np.clip({a}, 0, 1)")
    if a.is_float:
        forms += [f"{xp}.{w.pick('tanh', 'sin', 'cos', 'arctan')}({a})"] * 3
        forms += [f"{xp}.{w.pick('sqrt', 'log1p', 'square')}({xp}.abs({a}))", f"{a} / 3", f"{xp}.exp(-{xp}.abs({a}))"]
        forms += [calls.activation(w, a)] * 3 if xp == "nd" else [f"np.maximum({a}, 0)", f"np.hypot({a}, 1)"]
    return w.step(w.pick(*forms))


def _other(w, a):
    """Return an operand that broadcasts to `a`, and may be waiting too."""
    shape = a.shape if w.chance(0.6) else tuple(w.pick(1, extent) for extent in a.shape)[w.pick(0, 0, w.axis(a)) :]
    dtype = w.pick("float32", "float64", "int32") if w.dialect == "np" and w.chance(0.1) else None
    b = w.like(a, shape, w.dialect, dtype)
    return unary(w, b) if w.chance(0.2) else b


def binary(w, a):
    b = _other(w, a)
    a, b = w.pick((a, b), (b, a))
    name = f"{'np.' if w.dialect == 'np' else 'nd.broadcast_'}{w.pick('maximum', 'minimum')}"
    return w.step(w.pick(*(f"{a} {sign} {b}" for sign in "+-*"), f"{name}({a}, {b})"))


def choice(w, a):
    b, c = _other(w, a), w.like(a, kind=w.dialect)
    if set(NAME.findall(a.source)) & set(NAME.findall(b.source)):
        a, b = w.hold(a), w.hold(b)  # They may all but tie, which the judge sees only by moving named arrays.
    holds = w.step(f"({a} > {b})" if w.dialect == "np" else f"nd.broadcast_greater({a}, {b})")
    if w.dialect == "np":
        return w.step(w.pick(f"np.where({holds}, {c}, {w.pick(a, b, w.scalar(a))})", f"({holds} & ({c} < 0)) * {a}"))
    return w.step(w.pick(f"nd.where({holds}, {c}, {a})", f"{holds} * {c}"))


def cast(w, a):
    dtype = w.pick("float32", "float32", "float64", "float64", *["float16"] * w.is_coarse)
    converted = w.step(f"{a}.astype({dtype!r})")
    # Truncation would magnify a function's last bit.
    return w.step(f"{unary(w, converted) if a.is_float else w.step(f'{converted} / 2')}.astype({a.dtype!r})")


def gate(w, a):
    a = w.hold(a)
    return w.step(f"{a} * {unary(w, unary(w, a))}")


def pointwise(w, a):
    for _ in range(w.pick(1, 1, 2, 3)):
        a = w.pick(unary, unary, binary, binary, choice, cast, gate)(w, a)
    return a


def _row_axes(w, a):
    return w.pick(-1, -1, -1, w.axis(a), tuple(range(w.axis(a), a.ndim)))


def _fold(w, name, a, axes):
    return w.step(f"{w.dialect}.{name}({a}, axis={axes}, keepdims=True)")


def softmax(w, a, axes=None):
    axes, a = axes or _row_axes(w, a), w.hold(a)
    e = w.hold(w.step(f"{w.dialect}.exp({a} - {_fold(w, 'max', a, axes)})"))
    return w.step(f"{e} / {_fold(w, 'sum', e, axes)}")


def norm(w, a):
    if not a.is_float:
        raise ValueError("nd and the model differ in the dtype of an integer mean")
    axes, a = _row_axes(w, a), w.hold(a)
    if w.chance(0.6):
        a = w.hold(w.step(f"{a} - {_fold(w, 'mean', a, axes)}"))
    spread = w.step(f"{w.dialect}.sqrt({_fold(w, 'mean', f'{a} * {a}', axes)} + 0.125)")
    return binary(w, w.step(f"{a} / {spread}"))


def rows(w, a):
    """A reduction, whose result may meet its own input along any axis of that length."""
    if a.is_float and w.chance(0.3):
        return w.through_nd(calls.normalization, a)
    a = w.hold(a)
    name, keeps = w.pick("max", "min", *["sum", "mean"] * a.is_float), w.chance(0.5) or a.ndim == 1
    folded = pointwise(w, w.step(f"{w.dialect}.{name}({a}, axis={w.pick(-1, -1, w.axis(a))}, keepdims={keeps})"))
    return w.step(f"{a} - {folded}") if w.chance(0.6) else folded


def window(w, a, width):
    """Return a key that leaves out `width` indices of each long axis."""

    def part(extent):
        start = w.pick(*range(width + 1))
        return f"{start}:{extent - width + start}" if extent > 2 * width else ":"

    return ", ".join(map(part, a.shape[: w.stencil_axes]))


def stencil(w, a):
    a = w.hold(a)
    first, second, third = (f"{a}[{window(w, a, 2)}]" for _ in range(3))
    return w.step(f"({first} + {second} {w.pick(*'+-*')} {third}) * {w.scalar(a)}")


def join(w, a):
    axis = w.pick(1 % a.ndim, w.axis(a))
    b = w.like(a, (*a.shape[:axis], w.pick(1, 5, a.shape[axis]), *a.shape[axis + 1 :]), w.dialect)
    parts = "{}, {}".format(*w.pick((a, b), (b, a)))
    return w.step(f"nd.concat({parts}, dim={axis})" if w.dialect == "nd" else f"np.concatenate([{parts}], {axis})")


def halves(w, a):
    axis = w.pick(*(axis for axis, extent in enumerate(a.shape) if extent % 2 == 0))
    first, second = w.unpack(f"split({a}, 2, {axis})", 2)
    return w.pick(lambda: w.step(f"{first} * {unary(w, second)}"), lambda: join(w, second), lambda: first)()


def _shuffle(w, a):
    axis = w.pick(1 % a.ndim, w.axis(a))
    groups = w.pick(*(count for count in (2, 3, 4, 5) if a.shape[axis] % count == 0))
    grouped = *a.shape[:axis], groups, -1, *a.shape[axis + 1 :]
    return f"{a}.reshape({grouped}).swapaxes({axis}, {axis + 1}).reshape({a.shape})"


def _rearrange(w, a):
    axis = w.axis(a)
    forms = [calls.transpose(w, a), f"nd.flip({a}, axis={axis})", f"nd.reshape({a}, shape={w.reshaped(a)})"]
    forms += [f"nd.repeat({a}, repeats=2, axis={axis})", f"nd.tile({a}, reps={(2, *[1] * (a.ndim - 1 - axis))})"]
    forms += [f"nd.slice_axis({a}, axis={axis}, begin={a.shape[axis] // 3}, end=None)", f"nd.stack({a}, axis={axis})"]
    return w.pick(*forms, *[f"nd.UpSampling({a}, scale=2, sample_type='nearest')"] * 2 * (a.ndim == 4))


def move(w, a):
    if w.dialect == "np" and w.chance(0.4):
        return w.step(w.pick(f"{a}.T", f"np.flip({a}, {w.axis(a)})", f"{a}.transpose({w.permutation(a)})"))
    if w.chance(0.4):
        return w.pick(join, join, halves)(w, a)
    return w.through_nd(w.pick(_shuffle, _rearrange, _rearrange), a)


def moved(w, a):
    for _ in range(w.pick(1, 1, 2, 3)):
        a = move(w, a)
    return pointwise(w, a)


def _grouped(w, a):
    channels, taps = a.shape[1], w.pick(1, 3)
    groups = w.pick(*(count for count in (2, 3, 4, 5, channels, channels) if channels % count == 0))
    weight, window = w.weight(a, (channels, channels // groups, taps, taps)), f"kernel={(taps,) * 2}"
    return f"nd.Convolution({a}, {weight}, {window}, num_filter={channels}, num_group={groups}, no_bias=True)"


def layer(w, a):
    """A layer or product, with calls before and after it."""
    is_image = a.ndim == 4 and a.shape[1] > 4
    for _ in range(w.pick(0, 1, 1, 2)):
        a = w.pick(pointwise, move, lambda w, a: w.through_nd(calls.batch_norm, a))(w, a)
    leaders = [calls.full_convolution, calls.convolution, calls.convolution, calls.deconvolution, _grouped]
    if not a.is_float or max(a.shape) > calls.LONGEST_AXIS:
        raise ValueError("no layer takes it")
    a = w.through_nd(w.pick(*leaders) if is_image else w.pick(calls.fully_connected, calls.product), a)
    return w.pick(pointwise, pointwise, pointwise, norm, moved)(w, a)


def attention(w, a):
    if a.ndim < 3 or not a.is_float or max(a.shape) > calls.LONGEST_AXIS:
        raise ValueError("it is no stack of queries")
    xp, length = w.dialect, w.pick(a.shape[-2], 50, 71)
    shape = (*a.shape[:-3], w.pick(1, a.shape[-3]) if xp == "np" else a.shape[-3], length + w.pick(0, 9), a.shape[-1])
    cache = f"[{':, ' * (a.ndim - 2)}:{length}]" * (shape[-2] > length)
    keys, values = (f"{w.like(a, shape, xp)}{cache}" for _ in range(2))
    scores = w.step(f"{w.step(f'{a} @ {keys}.swapaxes({a.ndim - 2}, {a.ndim - 1})')} * 0.125")
    scores = w.pick(binary, choice, unary, lambda w, a: a)(w, scores)
    if w.chance(0.2):
        lengths = f"draw({w.pick(0, 1)}, {scores.shape[:-1]}, 'int32', 0, {length + 1})"
        weights = w.through_nd(lambda w, a: f"nd.softmax({a}, {lengths}, use_length=True)", scores)
    else:
        weights = softmax(w, scores, -1) if w.chance(0.5) else w.through_nd(lambda w, a: f"nd.softmax({a})", scores)
    context = w.step(f"{weights} @ {values}")
    return w.pick(move, pointwise, lambda w, a: a)(w, context)


ANY = [pointwise, pointwise, pointwise, rows, stencil, moved, moved]
FOR_FLOATS = {
    1: [softmax, norm],
    2: [softmax, norm, layer, layer],
    3: [softmax, norm, layer, *[attention] * 3],
}  # By rank.
FOR_FLOATS[4] = [softmax, norm, *[layer] * 12, attention, attention]
