"""The list of calls that symbols and ONNX models run as."""

import functools
import operator
import weakref
from types import SimpleNamespace

import numpy
import pytest

from mxlite._runtime.steps import Constant, Step, Steps


def link(inputs, calls, results, **options):
    steps = [Step(*each, SimpleNamespace(name=f"node {place}")) for place, each in enumerate(calls)]
    return Steps(inputs, steps, results, (ArithmeticError,), lambda node, error: ValueError(node.name), **options)


def test_steps_take_constants_keywords_and_several_results():
    calls = [
        (divmod, ["a", Constant(4)], ["q", "r"]),
        (functools.partial(max, -9, key=abs), ["q", "r"], "m"),
        (operator.truediv, ["a", Constant(0)], "never needed"),
    ]
    assert link(["a"], calls, ["m", "r", Constant(None), "a"])(14) == [-9, 2, None, 14]


def test_a_value_is_freed_after_its_last_reader():
    calls = [(set, [], "a"), (weakref.ref, ["a"], "ref"), (lambda ref: ref() is None, ["ref"], "is_freed")]
    assert link([], calls, ["is_freed"])() == [True]
    assert link([], calls, ["is_freed", "a"])() == [False, set()]


def test_a_failure_is_blamed_on_its_node():
    steps = link(["a"], [(operator.neg, ["a"], "b"), (operator.truediv, [Constant(1), "b"], "c")], ["c"])
    with pytest.raises(ValueError, match="node 1"):
        steps(0)
    with pytest.raises(TypeError):
        steps("text")
    with pytest.raises(ValueError, match="2 values, expected 1"):
        steps(1, 2)


def test_scalars_can_be_replaced():
    assert link(["a"], [(numpy.float32, ["a"], "b")], ["b"], from_scalar=str)(2) == ["2.0"]
