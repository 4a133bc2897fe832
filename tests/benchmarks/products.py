"""Time small and thin float32 products beside NumPy and oneDNN: `python -m tests.benchmarks.products`.

The contestants take turns, and each figure is the best of their turns.
"""

import argparse
import itertools
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

import mxlite as mx
from mxlite import nd
from tests.benchmarks.race import positive

BACKENDS = ("auto", "loops", "onednn")


class Case(NamedTuple):
    """An (m, k) matrix times a (k, n) one. `form` is "layer", or says which are stored transposed, as in "a @ b.T"."""

    form: str
    m: int
    k: int
    n: int
    is_fresh: bool = False  # Whether the right operand may change between calls, so that no packed copy is kept.


def _grid(forms: list[str], shapes: list[tuple[int, int, int]], is_fresh: bool = False) -> list[Case]:
    return [Case(form, *shape, is_fresh) for form in forms for shape in shapes]


GROUPS = {
    "rows": _grid(["layer"], [(m, 384, n) for n in (384, 1536) for m in (1, 4, 7, 16, 64)]),
    "fresh": _grid(["a @ b", "a @ b.T"], [(m, k, k) for k in (384, 1000) for m in (2, 6, 24, 64)], is_fresh=True),
    "outputs": _grid(
        ["layer", "a @ b"], [(m, k, n) for m, k in ((64, 384), (1000, 1000), (10_000, 32)) for n in (1, 2, 3)]
    ),
    "squares": _grid(["a @ b", "a @ b.T"], [(n, n, n) for n in (30, 33, 40, 50, 64, 70, 85, 100)], is_fresh=True),
    "others": [
        *_grid(["a @ b"], [(m, 1024, 1024) for m in (6, 24, 64)], is_fresh=True),
        *_grid(["a @ b"], [(1000, 1, 1000), (1000, 3, 1000)]),
        *_grid(["a.T @ b"], [(1000, 1000, 3), (1000, 1000, 24), (64, 50_000, 64)]),
    ],
}


def contestants(case: Case) -> tuple[Callable[[], nd.NDArray], Callable[[], np.ndarray]]:
    rng = np.random.default_rng(0)
    flips_a, flips_b = case.form.startswith("a.T"), case.form.endswith(("b.T", "layer"))
    a = rng.standard_normal((case.k, case.m) if flips_a else (case.m, case.k), np.float32)
    b = rng.standard_normal((case.n, case.k) if flips_b else (case.k, case.n), np.float32)
    x, y, bias = nd.array(a), nd.from_numpy(b.copy()) if case.is_fresh else nd.array(b), nd.zeros(case.n)
    a, b = a.T if flips_a else a, b.T if flips_b else b

    def layer() -> nd.NDArray:
        (result := nd.FullyConnected(x, y, bias, num_hidden=case.n)).wait_to_read()
        return result

    def product() -> nd.NDArray:
        (result := nd.dot(x, y, transpose_a=flips_a, transpose_b=flips_b)).wait_to_read()
        return result

    return layer if case.form == "layer" else product, lambda: a @ b


def turn(call: Callable[[], object], seconds: float) -> float:
    """Return the least time of a call, which is timed in fours to spread the cost of the clock."""
    call()  # The last turn has emptied the caches.
    best, end = np.inf, time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or best == np.inf:
        call(), call(), call(), call()
        best = min(best, time.perf_counter() - start)
    return best / 4


def times(case: Case, options: argparse.Namespace) -> Iterator[float]:
    """Yield the time on each backend, and then NumPy's."""
    ours, numpy = contestants(case)
    best = dict.fromkeys((*BACKENDS, "numpy"), np.inf)
    for _, name in itertools.product(range(options.rounds), best):
        with mx.backend(name):
            best[name] = min(best[name], turn(numpy if name == "numpy" else ours, options.turn / 1e3))
        if options.threads > 1:
            time.sleep(0.12 if name == "numpy" else 0.025)  # Until this contestant's workers stop spinning.
    np.testing.assert_allclose(ours().asnumpy(), numpy(), atol=1e-4 * case.k**0.5)
    yield from best.values()


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=GROUPS, nargs="+", default=GROUPS)
    parser.add_argument("--threads", type=positive, default=2)
    parser.add_argument("--rounds", type=positive, default=2)
    parser.add_argument("--turn", type=positive, default=25, help="in milliseconds")
    options = parser.parse_args(arguments)
    print(f"| Form | m, k, n | mxlite, us | Native | oneDNN | NumPy | Of oneDNN | Of NumPy |\n{'|---' * 8}|")
    with threadpool_limits(options.threads):
        mx.set_num_threads(options.threads)
        for case in itertools.chain(*map(GROUPS.get, options.only)):
            own, _, onednn, numpy = each = list(times(case, options))
            figures = " | ".join(f"{seconds * 1e6:.1f}" for seconds in each)
            form = case.form + ", fresh" * case.is_fresh
            print(f"| {form} | {case.m}, {case.k}, {case.n} | {figures} | {own / onednn:.2f} | {own / numpy:.2f} |")


if __name__ == "__main__":
    main()
