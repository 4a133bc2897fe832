"""Operators that are served by other calls."""

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd
from mxlite._runtime import Argument, Operator, calls, function, invoke


class Affine(Operator):
    """Return `data * scale + shift`. It is in no registry."""

    name, inputs, aliases = "affine", ("data", "shift?"), ()

    scale: Argument = 1

    def infer(self, data, shift):
        return data

    def expands(self, settings):
        return True

    def expand(self, data, shift):
        return data * self.scale if shift is None else calls.elemwise_add(data * self.scale, shift)


affine = function(Affine)


def test_each_call_has_its_own_arguments():
    x = nd.array([1, 2])
    assert [affine(x, scale=scale).asnumpy().tolist() for scale in (2, 3)] == [[2, 4], [3, 6]]
    assert affine(x, x, scale=2).asnumpy().tolist() == [3, 6]


@pytest.mark.parametrize(("req", "expected"), [("write", [2, 4]), ("add", [3, 6]), ("null", [1, 2])])
def test_serves_requests(req, expected):
    x = nd.array([1, 2])
    assert invoke(affine, x, scale=2, out=x, req=req) is x
    np.testing.assert_array_equal(x.asnumpy(), expected)


def test_profile_shows_the_inner_calls_and_explain_the_expansion():
    x = nd.array([1, 2])
    with mx.on_fallback("raise"), mx.profile() as profile:
        affine(x, x)
    assert [event.op for event in profile.events] == ["_mul_scalar", "elemwise_add"]
    assert "a composition of other operators" in str(mx.explain(affine, x))


def test_an_inner_error_names_both_operators():
    with pytest.raises(mx.MXNetError, match="affine: elemwise_add: "):
        affine(nd.ones(2), nd.ones(3))
