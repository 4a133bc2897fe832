"""Running a program on both sides, comparing every array that is left, and shrinking a program that fails."""

import contextvars
import warnings

import numpy

import mxlite as mx
from mxlite import _core, nd
from mxlite.testing._harness import _check_padding
from tests.fuzz.programs import model, runtime
from tests.fuzz.programs.region_writer import RegionWriter
from tests.fuzz.programs.weight_writer import WeightWriter
from tests.fuzz.programs.writer import FAMILY, NAME, Writer

# Shares of an array's largest magnitude, or of 1. The coarsest dtype that a program has decides.
_TOLERANCES = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-10}
_NOISY_RUNS = 24
_MOVES = {"Concat", "SliceChannel", "SwapAxis", "UpSampling", "flip", "repeat", "slice_axis", "tile", "transpose"}


def write(seed):
    """Return the lines of a program, and the model's names after them. The family decides what it is about."""
    family = seed // FAMILY
    kind = RegionWriter if family % 4 == 3 else WeightWriter if family % 16 == 14 else Writer
    with numpy.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)  # As for the mean of nothing.
        writer = kind(seed).write()
    return writer.lines, writer.scope


def _arrays(scope):
    """The newest come first, so that regions run before their intermediates are read."""
    return {name: scope[name] for name in reversed(scope) if NAME.fullmatch(name)}


def _scale(values):
    return float(numpy.abs(values, dtype=numpy.float64).max(initial=1, where=numpy.isfinite(values)))


@numpy.errstate(invalid="ignore")
def _distance(first, second):
    """NaN and each infinity are at no distance from themselves, and infinitely far from all else."""
    distance = numpy.abs(numpy.subtract(first, second, dtype=numpy.float64))
    is_same = (first == second) | ((first != first) & (second != second))
    return numpy.where(is_same, 0, numpy.where(numpy.isnan(distance), numpy.inf, distance))


@numpy.errstate(all="ignore")
def _is_within(bound, first, second):
    """A quick test that settles most arrays. NaN and infinity fail it."""
    return numpy.abs(first - second).max() <= bound


def run_on_model(lines, noise=0, seed=0):
    """Return the model's names. After each line, `noise` moves its arrays by up to that share of their scale."""
    scope, rng = model.scope(), numpy.random.default_rng(seed)
    with numpy.errstate(all="ignore"):
        for line in lines:
            exec(line, scope)
            for array in [scope[name] for name in dict.fromkeys(NAME.findall(line)) if noise and name in scope]:
                # Zeros and ones may be a condition, which noise would make all true. Every other run keeps them.
                is_kept = seed % 2 and numpy.isin(array, (0, 1)).all()
                if array.dtype.kind == "f" and array.flags.writeable and not is_kept:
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


def _unexplained(lines, expected, excess, noise):
    """Return what is left of each array's `excess` of errors, less how far rounding could move each element.

    That is far where a value lies at a step or a tie.
    """
    for seed in range(_NOISY_RUNS):
        noisy = run_on_model(lines, noise, seed)
        for name, errors in list(excess.items()):
            errors[errors <= 2 * _distance(numpy.asarray(noisy[name]), expected[name])] = 0
            if not errors.any():
                del excess[name]
        if not excess:
            break
    return excess


def find_fault(lines, scope, tally=None):
    """Say how mxlite differs from `scope`, the model after `lines`, or return None."""
    expected = {name: numpy.asarray(array) for name, array in _arrays(scope).items()}
    try:
        actual = run_on_mxlite(lines)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    dtypes = " ".join([*lines, *(values.dtype.name for values in expected.values())])
    tolerance = next((share for dtype, share in _TOLERANCES.items() if dtype in dtypes), 0)
    excess = {}
    for name, right in expected.items():
        found = actual[name]
        if (found.shape, found.dtype) != (right.shape, right.dtype):
            return f"Wrong form: {name} is {found.dtype}{found.shape}, expected {right.dtype}{right.shape}"
        if (found == right).all() or (right.dtype.kind == "f" and _is_within(tolerance, found, right)):
            continue
        error, bound = _distance(found, right), tolerance * _scale(right) * (right.dtype.kind == "f")
        if error.max() > bound:
            excess[name] = numpy.atleast_1d(numpy.maximum(error - bound, 0))
    if not excess:
        return None
    for name, errors in _unexplained(lines, expected, excess, tolerance / 10).items():
        wrong = numpy.argwhere(errors)
        place = tuple(wrong[0].tolist())
        found, right = (numpy.atleast_1d(side[name])[place] for side in (actual, expected))
        return f"Wrong values: {name}{list(place)} is {found}, expected {right}; {len(wrong)} differ"
    if tally is not None:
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


def _without(lines, index):
    """Drop a line, and the later ones that need an array which it makes."""
    kept, lost = lines[:index], set(NAME.findall(lines[index])) - set(NAME.findall(" ".join(lines[:index])))
    known = set(NAME.findall(" ".join(kept)))
    for line in lines[index + 1 :]:
        if lost.isdisjoint(names := set(NAME.findall(line))):
            kept.append(line)
            known |= names
        else:
            lost |= names - known
    return kept


def shrink(lines, fault):
    """Return a program with the same kind of fault from which no line can be dropped, and its fault."""
    kind = fault.partition(":")[0]
    if not _fault_alone(lines):
        return lines, f"{fault}\nIt passes alone, so it depends on timing or on the programs before it"
    while True:
        before = len(lines)
        index = 0  # An early line takes many with it.
        while index < len(lines):
            if (found := _fault_alone(shorter := _without(lines, index))) and found.startswith(kind):
                lines, fault = shorter, found
            else:
                index += 1
        if len(lines) == before:
            return lines, fault


def kinds(event):
    """Name the kinds of region that an event shows."""
    if not event.fused:
        return []
    kernel, names = event.kernel.partition(":")[0].partition("_")[0], set(event.fused)
    before = set(event.fused[: event.fused.index(event.op)])
    traits = {
        kernel: True,
        f"{kernel} with a prologue": "onvolution" in event.op and not before <= _MOVES,
        f"{kernel} through moves": bool(names & _MOVES),
        f"{kernel} with several outputs": len(event.outputs) > 1,
        f"{kernel} along rows": bool(names & {"sum", "mean", "max", "min"}),
        f"{kernel} into an array": event.ended == "it wrote into an array",
        "ended by the number of waiting calls": "too many" in event.ended,
        "ended by its size": "at most" in event.ended,
    }
    return [trait for trait, holds in traits.items() if holds]


def check(seed, tally):
    """Return a report if the program of `seed` fails. `tally` is a Counter."""
    lines, scope = write(seed)
    tally.update(programs=1, lines=len(lines))
    if not (fault := find_fault(lines, scope, tally)):
        return None
    lines, fault = shrink(lines, fault)
    return "\n    ".join([f"seed {seed}: {fault}", *lines])
