"""Any thread count, at sizes that kernels really split. `.ci/matrix` repeats this on each instruction set."""

import functools

import numpy as np
import pytest

import mxlite as mx
from mxlite import autograd, nd
from tests.backends.machine import BEST_ISA, machine
from tests.processes import output_of


def convolution(data, weight, function=nd.Convolution, **attributes):
    filters = weight.shape[0] if function is nd.Convolution else weight.shape[1] * attributes.get("num_group", 1)
    return function(data, weight, kernel=weight.shape[2:], num_filter=filters, no_bias=True, **attributes)


def batch_norm(data, gamma, beta):
    return nd.BatchNorm(data, gamma, beta, nd.zeros_like(beta), nd.ones_like(beta), fix_gamma=False)


def lstm(data, parameters):
    state = nd.zeros((1, data.shape[1], 64))
    return nd.RNN(data, parameters / 64, state, state, mode="lstm", state_size=64, num_layers=1)


IMAGE = (3, 48, 30, 31)
deconvolution = functools.partial(convolution, function=nd.Deconvolution)
# A function, and the shapes of its inputs. Its gradients are checked too.
CALLS = {
    "long sums in a batch": (functools.partial(nd.batch_dot, transpose_b=True), [(3, 2048, 100), (3, 64, 100)]),
    "transposed batch": (functools.partial(nd.batch_dot, transpose_a=True), [(7, 2500, 33), (7, 2500, 64)]),
    "long sums": (functools.partial(nd.dot, transpose_a=True), [(9000, 70), (9000, 50)]),
    "matrix by vector": (nd.dot, [(1500, 1100), (1100,)]),
    "dense": (functools.partial(nd.FullyConnected, num_hidden=130), [(2100, 200), (130, 200), (130,)]),
    "convolution": (functools.partial(convolution, pad=(1, 1)), [IMAGE, (40, 48, 3, 3)]),
    "strided": (functools.partial(convolution, stride=(2, 2)), [IMAGE, (70, 48, 1, 1)]),
    "dilated": (functools.partial(convolution, stride=3, dilate=6, pad=24), [(3, 8, 126), (17, 8, 9)]),
    "depthwise": (functools.partial(convolution, pad=(1, 1), num_group=48), [IMAGE, (48, 1, 3, 3)]),
    "deconvolution": (functools.partial(deconvolution, stride=(2, 2)), [IMAGE, (48, 20, 3, 3)]),
    "max pooling": (functools.partial(nd.Pooling, kernel=(3, 3), pad=(1, 1)), [(4, 48, 50, 50)]),
    "average pooling": (functools.partial(nd.Pooling, kernel=(3, 3), pool_type="avg"), [(4, 48, 50, 50)]),
    "batch norm": (batch_norm, [(4, 130, 30, 31), (130,), (130,)]),
    "layer norm": (nd.LayerNorm, [(700, 700), (700,), (700,)]),
    "softmax": (nd.softmax, [(700, 700)]),
    "lstm": (lstm, [(6, 70, 40), (4 * 64 * (40 + 64 + 2),)]),
    "reductions": (lambda x: nd.sum(x, axis=0) + nd.mean(x, axis=1), [(1100, 1100)]),
    "pointwise": (lambda x, y: nd.concat(nd.relu(x * y), x.T), [(1000, 1000), (1000,)]),
}


def results(name):
    function, shapes = CALLS[name]
    rng = np.random.default_rng(0)
    inputs = [nd.array(rng.standard_normal(shape, np.float32)) for shape in shapes]
    for array in inputs:
        array.attach_grad()
    with autograd.record():
        result = function(*inputs)
    result.backward(nd.array(rng.standard_normal(result.shape, np.float32)))
    return [array.asnumpy() for array in [result, function(*inputs), *(array.grad for array in inputs)]]


@functools.lru_cache(1)
def references(name):
    with mx.backend("numpy"):
        return results(name)


def check(name):
    for result, expected in zip(results(name), references(name), strict=True):
        np.testing.assert_allclose(result, expected, rtol=0, atol=2e-5 * abs(expected).max())


def check_splitting_kernels():
    for backend in mx.available_backends():
        with mx.backend(backend):
            ones = nd.ones((20000, 64))
            assert (nd.dot(ones, ones, transpose_a=True).asnumpy() == 20000).all()
            assert (nd.sum(ones + ones, axis=0).asnumpy() == 40000).all()
    with mx.backend("onednn" if "onednn" in mx.available_backends() else "auto"):
        check("strided")


@pytest.mark.parametrize("name", CALLS)
def test_large_calls_on_the_default_threads(name, backend):
    check(name)


@pytest.mark.parametrize("name", ["long sums in a batch", "transposed batch"])
@pytest.mark.parametrize("threads", [4, 8])
def test_a_batch_of_long_sums_on_spare_threads(name, threads, backend):
    with machine(BEST_ISA, threads):
        check(name)


@pytest.mark.parametrize("setting", ["OMP_THREAD_LIMIT=3", "OMP_DYNAMIC=true", "OMP_MAX_ACTIVE_LEVELS=0"])
@pytest.mark.parametrize("backend", ["auto"])
def test_variables_that_shrink_a_team(setting, backend):
    code = "from tests.hazards.test_teams import check_splitting_kernels; check_splitting_kernels(); print('right')"
    assert output_of(code, OMP_NUM_THREADS="16", **dict([setting.split("=")])) == "right"


@pytest.mark.parametrize("backend", ["auto"])
def test_another_library_changes_openmp_or_calls_from_its_region(backend):
    code = """
        import ctypes
        from threadpoolctl import threadpool_info
        from tests.hazards.test_teams import check_splitting_kernels

        (openmp,) = (ctypes.CDLL(pool["filepath"]) for pool in threadpool_info() if pool["user_api"] == "openmp")
        check_splitting_kernels()
        openmp.omp_set_dynamic(1)
        check_splitting_kernels()
        print(openmp.omp_get_dynamic())
        openmp.omp_set_dynamic(0)

        passed = []
        member = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: passed.append(check_splitting_kernels()))
        openmp.GOMP_parallel(member, None, 2, 0)
        print(len(passed))

        openmp.omp_set_max_active_levels(0)
        check_splitting_kernels()
        print(openmp.omp_get_max_active_levels())
    """
    assert output_of(code, OMP_NUM_THREADS="8").split() == ["1", "2", "0"]
