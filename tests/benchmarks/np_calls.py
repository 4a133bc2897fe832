"""Time the same statements on `mxlite.np` and on NumPy: `python -m tests.benchmarks.np_calls`."""

import argparse
import statistics
import time
import timeit

import numpy

from mxlite import np
from mxlite.bench.workloads import LARGE, TINY

COMMON = """
    x + y; x * 2.0; x / y; x += y; x ** 2; x ** 1.5; -x; abs(x); x > y; x[0] * y; np.maximum(x, 0); np.sqrt(x)
    np.exp(x); np.log(x); np.tanh(x); np.sin(x); np.isnan(x); x.sum(); x.sum(axis=0); x.mean(axis=1); x.max(); x.std()
    x.argmax(); np.cumsum(x); np.sort(x); np.any(mask); mask.sum(); x @ y; x @ y.T; x @ y[0]; np.dot(x, y); x.T
    x.T + y; x.T.copy(); x.copy(); x.reshape(-1); x.ravel(); x[1]; x[1:, ::2]; x[1, 2]; x[mask]; x[rows]; x[1] = 0.5
    float(x[1, 2]); x.astype("float32"); np.where(mask, x, y); np.where(mask, x, 0); np.clip(x, 0, 1)
    np.concatenate([x, y]); np.stack([x, y]); np.zeros(x.shape); np.ones(x.shape); np.zeros_like(x); np.arange(len(x))
    np.asarray(x); np.array([1.0, 2.0]); np.transpose(x); np.expand_dims(x, 0); np.einsum("ij,ij->i", x, y)
    np.linalg.norm(x)
"""
SIDES = (8, 100, 1000)


def may_wait(statement, arrays):
    """Tell whether it makes a new array from large ones. A scalar or a view has no work left to wait for."""
    if not statement.startswith("z =") or arrays["x"].size <= 4096:
        return False
    names = {"np": numpy} | arrays
    exec(statement, names)
    result = names["z"]
    return isinstance(result, numpy.ndarray) and not numpy.may_share_memory(result, arrays["x"])


def share(statement, arrays, rounds):
    """Return our time as a share of NumPy's. Each takes its best of several turns, as noise only adds."""
    timers = []
    for library in np, numpy:
        names = {"np": library, "given": [library.array(values) for values in arrays.values()]}
        waits = "; z.wait_to_read()" * (library is np and may_wait(statement, arrays))
        timers.append(timeit.Timer(statement + waits, f"{', '.join(arrays)}, = given", globals=names))
        timers[-1].timeit(2)
    calls = max(1, round(1e-3 / (timers[1].timeit(3) / 3)))
    times = [[], []]
    for _ in range(rounds):
        for timer, found in zip(timers, times, strict=True):
            found.append(min(timer.repeat(3, calls)))
            time.sleep(0.15 * ("@" in statement or "dot" in statement or "norm" in statement) * (calls < 100))
    return min(times[0]) / min(times[1])


def common_arrays(side):
    x, y = numpy.random.default_rng(0).uniform(0.5, 2, (2, side, side))
    return {"x": x, "y": y, "mask": x > y, "rows": numpy.arange(side)[::-2].copy()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", default="", help="time only the float64 statements that hold this text")
    options = parser.parse_args()
    for title, workloads in () if options.only else (("Tiny", TINY), ("Large", LARGE)):
        shares = {each.name: share(each.numpy, each.inputs(), options.rounds) for each in workloads}
        shares["geometric mean"] = statistics.geometric_mean(shares.values())
        print(f"{title} calls in float32", *(f"  {name:<34}{value:8.2f}" for name, value in shares.items()), sep="\n")
    print(f"{'In float64, on square matrices of':<36}{''.join(f'{side:8}' for side in SIDES)}")
    for text in filter(None, map(str.strip, COMMON.replace("\n", ";").split(";"))):
        if options.only in text:
            statement = text if "= " in text or text.startswith("float") else f"z = {text}"
            shares = [share(statement, common_arrays(side), options.rounds) for side in SIDES]
            print(f"  {text:<34}{''.join(f'{value:8.2f}' for value in shares)}", flush=True)


if __name__ == "__main__":
    main()
