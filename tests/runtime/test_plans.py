"""The plan cache, and the layouts in its keys."""

import sys

import numpy as np
import pytest

import mxlite as mx
from mxlite import _core, nd
from mxlite._runtime import Spec
from tests.runtime.watching import add_kernel, counting

CACHE_CAPACITY = 2048

WARM_CALLS = [
    "x + x",
    "x * 2.5",
    "2 - x",
    "x += x",
    "x < x",
    "-x",
    "nd.exp(x, out=x)",
    "nd.Activation(x, act_type='relu')",
    "nd.add_n(x, x, x)",
    "x.sum(axis=1)",
    "nd.transpose(x, axes=(1, 0))",
    "nd.dot(x, x)",
    "x.reshape((2, -1))",
    "x[1]",
    "x[1:3] = 0",
    "x.asnumpy()",
]


@pytest.mark.parametrize("statement", WARM_CALLS)
def test_a_cache_hit_runs_no_python_and_takes_no_new_memory(statement):
    if "dot" in statement and "onednn" not in mx.available_backends():
        pytest.skip("this build has no oneDNN")
    code, scope, entered = compile(statement, "statement", "exec"), {"nd": nd, "x": nd.ones((4, 4))}, []
    exec(code, scope)
    with counting() as change:
        sys.setprofile(lambda frame, event, _: event == "call" and entered.append(frame.f_code))
        try:
            exec(code, scope)
        finally:
            sys.setprofile(None)
    assert entered == [code]
    assert change["plan_misses"] == change["pool_misses"] == 0


@pytest.mark.parametrize("backend", mx.available_backends())
@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda x, t: x * t, lambda t: t),
        (lambda x, t: t - x, lambda t: t - 1),
        (lambda x, t: nd.full(x.shape, t), lambda t: t),
        (lambda x, t: nd.sgd_update(x, x, lr=t), lambda t: 1 - t),
    ],
)
def test_run_time_scalars_build_one_plan(backend, call, expected):
    x = nd.ones((200, 200))
    with mx.backend(backend), counting() as change:
        results = {t: call(x, t) for t in (0.5, 1.5, -2.0, 0.0, 1.0)}
    assert (change["plan_misses"], change["plan_hits"]) == (1, 4)
    assert all((result.asnumpy() == expected(t)).all() for t, result in results.items())


def test_the_cache_is_bounded_and_keeps_what_is_in_use():
    hot, source = nd.ones((3, 3)), nd.ones((CACHE_CAPACITY + 200,))
    nd.exp(hot)
    with counting() as change:
        for size in range(1, len(source)):
            nd.sort(source[:size])
            nd.exp(hot)
    assert change["plan_misses"] + change["plan_refits"] == len(source) - 1
    assert mx.stats()["plans"] == CACHE_CAPACITY
    assert nd.sort(source[:2]).asnumpy().tolist() == [1, 1]


def test_a_refused_call_is_refused_again_and_leaves_out_alone():
    out = nd.ones((2, 2))
    for _ in range(2):
        with pytest.raises(ValueError, match=r"elemwise_add 'sum1': .*\(3, 3\)"):
            nd.elemwise_add(out, nd.ones((3, 3)), out=out, name="sum1")
    assert (out.asnumpy() == 1).all()


def test_a_new_kernel_replaces_warm_plans():
    x = nd.ones((3,))
    nd.exp(x)
    add_kernel("exp", lambda values: values * 7)
    assert nd.exp(x).asnumpy().tolist() == [7, 7, 7]


@pytest.mark.parametrize("shape", [(2, 8, 4), (2, 8, 16), (2, 8, 4, 4, 1), (2, 7, 4, 4), (8, 2, 4, 4)])
def test_a_layout_is_refused_for_another_shape(shape):
    layout = Spec((2, 8, 4, 4), np.dtype("float32")).in_layout("nChw8c").layout
    with pytest.raises(ValueError, match="layout"):
        _core.empty(Spec(shape, np.dtype("float32"), layout))


@pytest.mark.parametrize(
    "tiles",
    [[(0, 2)], [(0, 2), (1, 7)], [(0, 2), (1, 8), (2, 1)], [(0, 2), (-1, 8)], [(0, -2), (0, -1), (1, 8)]],
    ids=str,
)
def test_a_layout_must_cover_its_shape(tiles):
    with pytest.raises(ValueError, match=r"layout|negative"):
        _core.Layout("homemade", (2, 8), tiles)


def test_to_layout_names_what_is_wrong():
    with pytest.raises(ValueError, match="Did you mean 'nChw8c'"):
        nd.ones((1, 8, 2, 2)).to_layout("nchw8c")
    with pytest.raises(ValueError, match=r"shape is \(4, 4\)"):
        nd.ones((4, 4)).to_layout("nhwc")
