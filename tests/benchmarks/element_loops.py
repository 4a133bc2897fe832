"""Time loops over elements and short rows on `mxlite.np` and on NumPy: `python -m tests.benchmarks.element_loops`.

With --npbench, it goes on to those programs of NPBench that index single elements.
"""

import argparse
import statistics
import sys
from functools import partial
from pathlib import Path

import numpy

from mxlite import np
from tests.benchmarks import npbench
from tests.benchmarks.array_programs import Version, best_times, on_mxlite

SIDE = 64


def running_sums(np, x):
    for i in range(1, SIDE):
        for j in range(SIDE):
            x[i, j] += 0.5 * x[i - 1, j]
    return x


def insertion_sort(np, x):
    row = x[0]
    for end in range(SIDE):
        while end and row[end] < row[end - 1]:
            row[end], row[end - 1] = row[end - 1], row[end]
            end -= 1
    return row


def histogram(np, x):
    counts = np.zeros(16, "int32")
    for value in (x * 1000).astype("int64").ravel():
        counts[(value >> 2) % 16] += 1
    return counts


def shrinking_rows(np, x):
    for pivot in range(8):
        for i in range(pivot + 1, SIDE):
            x[i, i:] -= x[i, pivot] / 4 * x[pivot, i:]
    return x


def lagged_products(np, x):
    for i in range(8):
        for lag in range(1, SIDE):
            x[-1 - i, lag] = np.sqrt(x[i, lag:] @ x[i, :-lag])
    return x


def mirrored_columns(np, x):
    for i in range(SIDE):
        x[:i, i] = x[i, :i]
        x[i, :i] = 0.0
    return x


def masked_rows(np, x):
    for row in x:
        is_large = row > 0.5
        row[is_large] = len(row[is_large])
    return x


LOOPS = running_sums, insertion_sort, histogram, shrinking_rows, lagged_products, mirrored_columns, masked_rows


def share(loop, values, rounds):
    """Return our time as a share of NumPy's."""
    versions = {"numpy": Version(partial(loop, numpy)), "mxlite": on_mxlite(partial(loop, np))}
    times, failures = best_times(versions, [values], rounds, rtol=1e-12)
    if failures:
        sys.exit(f"{loop.__name__}: {failures['mxlite']}")
    return times["mxlite"] / times["numpy"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--npbench", type=Path, metavar="CHECKOUT", help="a clone of NPBench")
    npbench.add_options(parser, presets=["S"])
    options = parser.parse_args()
    values = numpy.random.default_rng(0).random((SIDE, SIDE))
    shares = {loop.__name__.replace("_", " "): share(loop, values, options.rounds) for loop in LOOPS}
    shares["geometric mean"] = statistics.geometric_mean(shares.values())
    print("Share of NumPy's time", *(f"  {name:<20}{value:6.2f}" for name, value in shares.items()), sep="\n")
    if options.npbench:
        npbench.race_checkout(options, lambda name: name in npbench.ELEMENT_PROGRAMS)


if __name__ == "__main__":
    main()
