"""Times one array program on several runtimes in this process, once its results agree with NumPy's."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy

from mxlite import np, npx
from tests.benchmarks.runner import wait_until_idle

TURN_SECONDS = 0.05


class Version(NamedTuple):
    """A program as one runtime has it."""

    function: Callable
    copy: Callable = numpy.array  # From a NumPy array to the runtime's.


def on_mxlite(function):
    return Version(function, np.array)


def fresh_arguments(version, arguments):
    copies = [version.copy(each) if isinstance(each, numpy.ndarray) else each for each in arguments]
    npx.waitall()
    return copies


def run(version, arguments):
    """Return the time of a run on copies of the arguments, and all that it returned or could have changed."""
    copies = fresh_arguments(version, arguments)
    start = time.perf_counter()
    returned = version.function(*copies)
    npx.waitall()
    seconds = time.perf_counter() - start
    results = [] if returned is None else list(returned) if isinstance(returned, tuple | list) else [returned]
    return seconds, results + [copy for copy, each in zip(copies, arguments, strict=True) if copy is not each]


def check(results, expected, rtol, atol=0.0, norm_error=0.0):
    """Each result must be close in every element, or else in its norm."""
    for place, (result, wanted) in enumerate(zip(map(numpy.asarray, results), expected, strict=True)):
        if result.shape != numpy.shape(wanted):
            raise ValueError(f"result {place} has shape {result.shape}, and NumPy's has {numpy.shape(wanted)}")
        if not (numpy.array_equal(result, wanted) or numpy.allclose(result, wanted, rtol, atol, equal_nan=True)):
            error = numpy.linalg.norm(result - wanted) / numpy.linalg.norm(wanted)
            if not error < norm_error:
                raise ValueError(f"result {place} differs from NumPy's by {error:.1e} of its norm")


def best_times(versions, arguments, rounds, compared=slice(None), **tolerances):
    """Return the best time of each version, as noise only adds, and why each of the others failed.

    The version named "numpy" judges the `compared` results. With no rounds, a time is that of the first, cold run.
    """
    times, failures = {}, {}
    times["numpy"], expected = run(versions["numpy"], arguments)
    for name in [name for name in versions if name != "numpy"]:
        try:
            seconds, results = run(versions[name], arguments)
            check(results[compared], expected[compared], **tolerances)
            times[name] = seconds
        except Exception as error:
            failures[name] = f"{type(error).__name__}: {str(error).strip()}".splitlines()[0]
    for name in list(times) * rounds:
        wait_until_idle()
        end = time.perf_counter() + TURN_SECONDS
        while time.perf_counter() < end:
            times[name] = min(times[name], run(versions[name], arguments)[0])
    return times, failures
