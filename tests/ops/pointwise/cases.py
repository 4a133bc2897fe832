"""One case for each of nd's pointwise functions. The tests of values, kernels and gradients all read it."""

import math
import operator
import statistics
from collections.abc import Callable
from typing import NamedTuple

import pytest


class Case(NamedTuple):
    exact: Callable[..., float]  # On Python's numbers.
    domain: tuple[float, float] = (-2, 2)
    has_loop: bool = False  # Whether a native loop must serve float32.


POSITIVE, FRACTIONS = (0.2, 2), (-0.9, 0.9)

CASES = {
    "abs": Case(abs, has_loop=True),
    "sign": Case(lambda x: math.copysign(1, x), has_loop=True),
    "negative": Case(operator.neg, has_loop=True),
    "square": Case(lambda x: x * x, has_loop=True),
    "logical_not": Case(operator.not_, has_loop=True),
    "round": Case(round, has_loop=True),
    "rint": Case(round, has_loop=True),
    "floor": Case(math.floor, has_loop=True),
    "ceil": Case(math.ceil, has_loop=True),
    "trunc": Case(math.trunc, has_loop=True),
    "reciprocal": Case(lambda x: 1 / x, has_loop=True),
    "sqrt": Case(math.sqrt, POSITIVE, has_loop=True),
    "rsqrt": Case(lambda x: x**-0.5, POSITIVE, has_loop=True),
    "cbrt": Case(lambda x: math.copysign(abs(x) ** (1 / 3), x), has_loop=True),
    "rcbrt": Case(lambda x: math.copysign(abs(x) ** (-1 / 3), x), has_loop=True),
    "exp": Case(math.exp, has_loop=True),
    "expm1": Case(math.expm1, has_loop=True),
    "log": Case(math.log, POSITIVE, has_loop=True),
    "log2": Case(math.log2, POSITIVE, has_loop=True),
    "log10": Case(math.log10, POSITIVE, has_loop=True),
    "log1p": Case(math.log1p, POSITIVE, has_loop=True),
    "sin": Case(math.sin, has_loop=True),
    "cos": Case(math.cos, has_loop=True),
    "tan": Case(math.tan, FRACTIONS, has_loop=True),
    "arcsin": Case(math.asin, FRACTIONS, has_loop=True),
    "arccos": Case(math.acos, FRACTIONS, has_loop=True),
    "arctan": Case(math.atan, has_loop=True),
    "sinh": Case(math.sinh, has_loop=True),
    "cosh": Case(math.cosh, has_loop=True),
    "tanh": Case(math.tanh, has_loop=True),
    "arcsinh": Case(math.asinh, has_loop=True),
    "arccosh": Case(math.acosh, (1.1, 3), has_loop=True),
    "arctanh": Case(math.atanh, FRACTIONS, has_loop=True),
    "degrees": Case(math.degrees, has_loop=True),
    "radians": Case(math.radians, has_loop=True),
    "erf": Case(math.erf, has_loop=True),
    "erfinv": Case(lambda x: statistics.NormalDist().inv_cdf((x + 1) / 2) / math.sqrt(2), FRACTIONS, has_loop=True),
    "gamma": Case(math.gamma, (-1.9, 2), has_loop=True),
    "gammaln": Case(math.lgamma, (-1.9, 2), has_loop=True),
    "_digamma": Case(lambda x: pytest.importorskip("scipy.special").digamma(x), POSITIVE),
    "relu": Case(lambda x: max(x, 0), has_loop=True),
    "sigmoid": Case(lambda x: 1 / (1 + math.exp(-x)), has_loop=True),
    "softsign": Case(lambda x: x / (1 + abs(x)), has_loop=True),
    "add": Case(operator.add, has_loop=True),
    "subtract": Case(operator.sub, has_loop=True),
    "multiply": Case(operator.mul, has_loop=True),
    "divide": Case(operator.truediv, has_loop=True),
    "mod": Case(operator.mod, has_loop=True),
    "power": Case(operator.pow, POSITIVE, has_loop=True),
    "maximum": Case(max, has_loop=True),
    "minimum": Case(min, has_loop=True),
    "hypot": Case(math.hypot, has_loop=True),
    "equal": Case(operator.eq, has_loop=True),
    "not_equal": Case(operator.ne, has_loop=True),
    "greater": Case(operator.gt, has_loop=True),
    "greater_equal": Case(operator.ge, has_loop=True),
    "lesser": Case(operator.lt, has_loop=True),
    "lesser_equal": Case(operator.le, has_loop=True),
    "logical_and": Case(lambda a, b: bool(a and b), has_loop=True),
    "logical_or": Case(lambda a, b: bool(a or b), has_loop=True),
    "logical_xor": Case(lambda a, b: bool(a) != bool(b), has_loop=True),
}
