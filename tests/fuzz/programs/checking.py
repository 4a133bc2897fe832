"""Running a program on both sides, comparing every array that is left, and shrinking a program that fails."""

import contextvars
import warnings

import numpy

import mxlite as mx
from mxlite import _core, nd
from mxlite.testing._harness import _check_padding
from tests.fuzz.programs import model, runtime
from tests.fuzz.programs.writer import NAME, write

# Shares of an array's largest magnitude, or of 1. The coarsest dtype that a program has decides.
_TOLERANCES = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-10}
_NOISY_RUNS = 24


def _arrays(scope):
    """The newest come first, so that chains run before their intermediates are read."""
    return {name: scope[name] for name in reversed(scope) if NAME.fullmatch(name)}


def _scale(values):
    return float(numpy.abs(values, dtype=numpy.float64).max(initial=1))


def _distance(first, second):
    return numpy.abs(numpy.subtract(first, second, dtype=numpy.float64))


def run_on_model(lines, noise=0, seed=0):
    """Return the model's names. After each line, `noise` moves every float by up to that share of its array's scale."""
    scope, rng = model.scope(), numpy.random.default_rng(seed)
    with numpy.errstate(all="ignore"):
        for line in lines:
            exec(line, scope)
            for array in _arrays(scope).values() if noise else ():
                if array.dtype.kind == "f" and array.flags.writeable:
                    array += rng.uniform(-noise, noise, array.shape) * _scale(array)
    return scope


def run_on_mxlite(lines):
    """Return the values of the arrays that are left."""
    scope, threads = runtime.scope(), mx.get_num_threads()

    def run():
        runtime.use(fusion=True)
        exec("\n".join(lines), scope)
        return {name: _read(array) for name, array in _arrays(scope).items()}

    try:
        with warnings.catch_warnings(), numpy.errstate(all="ignore"):
            warnings.simplefilter("ignore", mx.StorageFallbackWarning)
            return contextvars.copy_context().run(run)
    finally:
        scope.clear()
        mx.set_num_threads(threads)


def _read(array):
    if not isinstance(array, nd.NDArray):
        return array
    values = array.asnumpy()
    if array.stype != "default":
        array.check_format()
    elif array.layout.startswith("nChw"):
        _check_padding(array, values)
    return values


def _spread(lines, expected, noise):
    """Return how far errors of rounding could move each element, as they do where a value lies at a step or a tie."""
    spread = dict.fromkeys(expected, 0)
    for seed in range(_NOISY_RUNS):
        noisy = run_on_model(lines, noise, seed)
        for name, values in expected.items():
            spread[name] = numpy.fmax(spread[name], _distance(numpy.asarray(noisy[name]), values))
    return spread


def find_fault(lines, scope, tally=None):
    """Say how mxlite differs from `scope`, the model after `lines`, or return None."""
    expected = {name: numpy.asarray(array) for name, array in _arrays(scope).items()}
    try:
        actual = run_on_mxlite(lines)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    dtypes = " ".join([*lines, *(values.dtype.name for values in expected.values())])
    tolerance = next((share for dtype, share in _TOLERANCES.items() if dtype in dtypes), 0)
    spread = None
    for name, right in expected.items():
        found = actual[name]
        if (found.shape, found.dtype) != (right.shape, right.dtype):
            return f"Wrong form: {name} is {found.dtype}{found.shape}, expected {right.dtype}{right.shape}"
        if (found == right).all():
            continue
        error, bound = _distance(found, right), tolerance * _scale(right) * (right.dtype.kind == "f")
        if error.max() <= bound:
            continue
        spread = spread or _spread(lines, expected, tolerance / 10)
        if (wrong := numpy.argwhere(~(error <= bound + 2 * spread[name]))).shape[0]:
            place = tuple(wrong[0].tolist())
            return f"Wrong values: {name}{list(place)} is {found[place]}, expected {right[place]}; {len(wrong)} differ"
    if spread and tally is not None:
        tally["sensitive to rounding"] += 1
    return None


def _fault_alone(lines):
    """Return the fault of a program in a process that has no plans yet, or None also if the program is not valid."""
    try:
        scope = run_on_model(lines)
    except Exception:
        return None
    _core.clear_routes()
    return find_fault(lines, scope)


def shrink(lines, fault):
    """Return a program with the same kind of fault from which no line can be dropped, and its fault."""
    kind = fault.partition(":")[0]
    if not _fault_alone(lines):
        return lines, f"{fault}\nIt passes alone, so it depends on timing or on the programs before it"
    while True:
        before = len(lines)
        for index in reversed(range(before)):
            shorter = lines[:index] + lines[index + 1 :]
            if (found := _fault_alone(shorter)) and found.startswith(kind):
                lines, fault = shorter, found
        if len(lines) == before:
            return lines, fault


def check(seed, tally):
    """Return a report if the program of `seed` fails. `tally` is a Counter."""
    lines, scope = write(seed)
    tally.update(programs=1, lines=len(lines))
    if not (fault := find_fault(lines, scope, tally)):
        return None
    lines, fault = shrink(lines, fault)
    return "\n    ".join([f"seed {seed}: {fault}", *lines])
