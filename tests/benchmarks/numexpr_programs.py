"""Those of NPBench's programs that are one pointwise formula, in numexpr."""

from numexpr import evaluate


def compute(x, y, a, b, c):
    return evaluate("where(x < 2, 2, where(x > 10, 10, x)) * a + y * b + c")


def arc_distance(t1, p1, t2, p2):
    haversine = evaluate("sin((t2 - t1) / 2) ** 2 + cos(t1) * cos(t2) * sin((p2 - p1) / 2) ** 2")
    return evaluate("2 * arctan2(sqrt(h), sqrt(1 - h))", {"h": haversine})


def stencil(formula):
    """Return a program that sweeps from each of two grids to the other.

    In the formula, `c` is a cell, and `before0` and `after0` are its neighbours along axis 0.
    """

    def program(steps, first, second):
        inner = (slice(1, -1),) * first.ndim
        for source, target in [(first, second), (second, first)] * (steps - 1):
            cells = {"c": source[inner]}
            for axis in range(source.ndim):
                for side, part in (("before", slice(None, -2)), ("after", slice(2, None))):
                    cells[f"{side}{axis}"] = source[(*inner[:axis], part, *inner[axis + 1 :])]
            evaluate(formula, cells, out=target[inner])

    return program


PROGRAMS = {
    "arc_distance": arc_distance,
    "compute": compute,
    "heat_3d": stencil(" + ".join(f"0.125 * (after{axis} - 2 * c + before{axis})" for axis in range(3)) + " + c"),
    "jacobi_1d": stencil("0.33333 * (before0 + c + after0)"),
    "jacobi_2d": stencil("0.2 * (c + before1 + after1 + after0 + before0)"),
}
