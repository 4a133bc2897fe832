"""mx.explain tells what a call would do, without doing it."""

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd
from mxlite._runtime import Decline, kernel
from tests.runtime.watching import counting, needs_onednn

CONVOLUTION = {"kernel": (3, 3), "num_filter": 32, "no_bias": True}


@pytest.mark.parametrize("backend", mx.available_backends())
@pytest.mark.parametrize("layout", ["dense", "nhwc", "nChw8c"])
def test_it_agrees_with_the_call(backend, layout):
    x, w = nd.ones((1, 32, 6, 6)).to_layout(layout), nd.ones((32, 32, 3, 3))
    with mx.backend(backend):
        for op, inputs, attributes in [(nd.Convolution, [x, w], CONVOLUTION), (nd.exp, [x], {}), (nd.sort, [x], {})]:
            said = mx.explain(op, *inputs, **attributes)
            with mx.profile() as profile, counting() as change:
                result = op(*inputs, **attributes)
                result.wait_to_read()
            (done,) = profile.events
            for field in ("op", "backend", "kernel", "reason", "inputs", "outputs", "reorders", "is_fallback"):
                assert getattr(said, field) == getattr(done, field)
            assert (said.reorders, said.outputs[0].layout_name) == (change["reorders"], result.layout)


def test_it_runs_nothing():
    x = nd.ones((3,))
    with mx.profile() as profile:
        assert mx.explain("exp", x, out=x).op == "exp"
    assert profile.events == []
    assert (x.asnumpy() == 1).all()


def test_it_gives_each_rows_verdict_in_order():
    @kernel("exp", backend="loops", priority=100)
    def picky(op, call):
        return Decline(f"{call.inputs[0].size} is odd")

    said = mx.explain(nd.exp, nd.ones((3,)))
    verdicts = [candidate.verdict for candidate in said.candidates]
    assert (said.candidates[0].name, said.candidates[0].reason) == ("picky", "3 is odd")
    chosen = verdicts.index("chosen")
    assert set(verdicts[:chosen]) == {"declined"} and set(verdicts[chosen + 1 :]) == {"not reached"}
    assert "3 is odd" in str(said) and repr(said) == str(said)
    with mx.backend("numpy"):
        loop, reference, *others = mx.explain(nd.exp, nd.ones((3,))).candidates
    assert (loop.verdict, reference.verdict) == ("chosen", "not reached")
    assert {other.verdict for other in others} == {"excluded"}


def test_it_shows_a_fallback_and_its_reorder():
    said = mx.explain(nd.sort, nd.ones((1, 8, 2, 2)).to_layout("nhwc"))
    assert said.is_fallback and "no kernel for sort" in said.reason
    assert "reorder data: nhwc -> dense" in str(said)


@needs_onednn
def test_it_shows_when_weights_are_packed():
    x, w = nd.ones((1, 32, 12, 12)), nd.ones((32, 32, 3, 3))

    def said_and_done():
        (packing,) = mx.explain(nd.Convolution, x, w, **CONVOLUTION).packings
        with counting() as change:
            nd.Convolution(x, w, **CONVOLUTION).wait_to_read()
        return packing.is_cached, packing.is_shared, change["repacks"]

    assert [said_and_done() for _ in range(2)] == [(False, False, 1), (True, False, 0)]
    alias = np.asarray(w)
    assert [said_and_done() for _ in range(2)] == [(False, True, 1)] * 2
    assert "on every call" in str(mx.explain(nd.Convolution, x, w, **CONVOLUTION))
    del alias
    assert [said_and_done() for _ in range(2)] == [(False, False, 1), (True, False, 0)]


def test_bad_input():
    with pytest.raises(ValueError, match="Did you mean 'Convolution'"):
        mx.explain("convolution")
    with pytest.raises(TypeError, match="is not an operator"):
        mx.explain(np.exp, nd.ones((3,)))
    with pytest.raises(IndexError, match="softmax: axis"):
        mx.explain(nd.softmax, nd.ones((3,)), axis=2)
