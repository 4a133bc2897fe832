"""The guard rails: the log, objecting to fallbacks, and checking kernels."""

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd
from tests.processes import run_python
from tests.runtime.watching import add_kernel


def test_the_log_has_a_line_for_each_call(capsys):
    x = nd.ones((2, 3))
    nd.exp(x)
    with mx.log_dispatch():
        nd.exp(x)
        nd.sort(x)
        with mx.log_dispatch(False):
            nd.exp(x)
    first, second = capsys.readouterr().err.splitlines()
    assert first.startswith("mxlite: exp(float32[2,3] dense) -> float32[2,3] dense by loops") and __file__ in first
    assert "fallback" in second


def test_a_fallback_raises_before_it_runs_even_when_warm():
    x, out = nd.array([2, 1]), nd.zeros((2,))
    nd.sort(x, out=nd.zeros((2,)))
    with mx.on_fallback("raise"):
        for _ in range(2):
            with pytest.raises(mx.FallbackError, match=r"sort on float32\[2\] dense falls back to NumPy: .*no kernel"):
                nd.sort(x, out=out)
        assert (x + x).asnumpy().tolist() == [4, 2]
        with mx.backend("numpy"):
            assert nd.sort(x).asnumpy().tolist() == [1, 2]
    assert out.asnumpy().tolist() == [0, 0]


def test_a_fallback_warns_once_for_each_operator():
    code = "from mxlite import nd\nfor n in (2, 3): nd.sort(nd.ones(n))\nnd.diag(nd.ones(2))"
    process = run_python("-W", "always", "-c", code, MXLITE_FALLBACK="warn")
    warnings = [line.partition(" on ")[0] for line in process.stderr.splitlines() if "FallbackWarning" in line]
    assert warnings == ["<string>:2: FallbackWarning: sort", "<string>:3: FallbackWarning: diag"]


def test_an_unknown_action_lists_the_valid_ones():
    with pytest.raises(ValueError, match="allow, warn, raise"):
        mx.on_fallback("error")


@pytest.mark.parametrize("wrong", [1.01, np.nan, np.inf])
@pytest.mark.parametrize("in_place", [False, True])
def test_checking_catches_a_wrong_kernel(wrong, in_place):
    def faulty_exp(values):
        result = np.exp(values)
        result[1, 2] = wrong
        return result

    add_kernel("exp", faulty_exp)
    x = nd.zeros((2, 3))
    np.testing.assert_equal(nd.exp(x).asnumpy()[1, 2], np.float32(wrong))
    message = r"exp.* loops kernel homemade gave .* at \(1, 2\), but the reference gives 1.0"
    with mx.check_kernels(), pytest.raises(mx.KernelMismatchError, match=message):
        nd.exp(x, out=x if in_place else None)


def test_checking_judges_a_convolution_by_each_window():
    def noisy(data, weight):
        return data * weight + np.float32(1e-7)

    add_kernel("Convolution", noisy)
    layer = {"weight": nd.ones((1, 1, 1)), "kernel": 1, "num_filter": 1, "no_bias": True}
    with mx.check_kernels():
        nd.Convolution(nd.array([[[5, 1]]]), **layer)
        with pytest.raises(mx.KernelMismatchError, match=r"at \(0, 0, 1\)"):
            nd.Convolution(nd.array([[[5, 0]]]), **layer)


def test_checking_wants_integers_exact():
    add_kernel("abs", lambda values: np.abs(values) + 1)
    with mx.check_kernels(), pytest.raises(mx.KernelMismatchError):
        nd.abs(nd.array([10**9], dtype="int32"))


@pytest.mark.parametrize("backend", mx.available_backends())
def test_checking_passes_right_kernels_and_changes_no_result(backend):
    mx.random.seed(0)
    x, w = nd.random.normal(shape=(2, 22, 20, 20)), nd.random.normal(shape=(22, 22, 3, 3))

    def program():
        y = nd.Convolution(x, w, kernel=(3, 3), pad=(1, 1), num_filter=22, no_bias=True)
        y += x.to_layout("nChw8c")
        nd.log(x)  # NaN on both sides is agreement.
        return nd.Pooling(y / 100, kernel=(2, 2), pool_type="avg").asnumpy()

    with mx.backend(backend):
        unchecked = program()
        with mx.check_kernels():
            np.testing.assert_allclose(program(), unchecked, atol=1e-4)


def test_a_sum_that_cancels_passes_the_check():
    values = nd.array(np.random.default_rng(0).standard_normal(1000))
    with mx.check_kernels():
        assert abs((values - values.mean()).mean().asscalar()) < 1e-6
