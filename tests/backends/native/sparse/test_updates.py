"""The native updates with a row_sparse gradient."""

import functools
import itertools

import numpy as np
import pytest

import mxlite as mx
from mxlite import _core, nd
from mxlite._runtime import config
from mxlite._runtime.sparse import parts_of
from tests.ops.sparse.properties import SAMPLES, Sample, assert_close, bits, check_kernel, check_quickly

COMMON = {"lr": 0.1, "wd": 0.01, "rescale_grad": 0.5, "clip_gradient": 0.7}
# Each update, and the number of its states.
UPDATES = {
    "sgd": (functools.partial(nd.sgd_update, **COMMON), 0),
    "momentum": (functools.partial(nd.sgd_mom_update, momentum=0.9, **COMMON), 1),
    "adam": (functools.partial(nd.adam_update, **COMMON), 2),
    "adagrad": (functools.partial(nd.sparse.adagrad_update, **COMMON), 1),
    "ftrl": (functools.partial(nd.ftrl_update, **COMMON), 2),
}
ALWAYS_LAZY = ["adagrad", "ftrl"]
STYPES = ["default", "row_sparse"]
every_update, every_stype = pytest.mark.parametrize("name", UPDATES), pytest.mark.parametrize("stype", STYPES)


def inputs(rng, sample, name, shape, stype, state_stype=None):
    states = [abs(sample.array(rng, state_stype or stype, shape)) for _ in range(UPDATES[name][1])]
    return [sample.array(rng, stype, shape), sample.array(rng, "row_sparse", shape), *states]


def two_steps(name, in_place=True, **attributes):
    """The second step finds room for every row in a row_sparse array, so it takes another path."""

    def run(weight, grad, *states):
        weight, *states = (array.copy() for array in (weight, *states))
        for _ in range(2):
            weight = UPDATES[name][0](weight, grad, *states, out=weight if in_place else None, **attributes)
        return [weight, *states]

    return run


@every_update
@every_stype
@pytest.mark.parametrize("sample", SAMPLES, ids=str)
def test_lazy_updates_are_dense_ones_of_the_stored_rows(name, stype, sample):
    rng = np.random.default_rng(0)
    for shape, in_place in itertools.product([(1, 1), (60,), (40, 19), (9, 2, 3)], [False, True]):
        arrays, run = inputs(rng, sample, name, shape, stype), two_steps(name, in_place)
        check_quickly("lazy_update", run, arrays, like_dense=False)
        rows, dense = parts_of(arrays[1]).indices, [array.tostype("default") for array in arrays]
        for result, updated, old in zip(run(*arrays), run(*dense), [dense[0], *dense[2:]], strict=True):
            assert result.stype == stype
            assert_close(result.asnumpy()[rows], updated.asnumpy()[rows])
            np.testing.assert_array_equal(np.delete(result.asnumpy(), rows, 0), np.delete(old.asnumpy(), rows, 0))


@pytest.mark.parametrize("name", ["sgd", "momentum", "adam"])
@every_stype
@pytest.mark.parametrize("sample", SAMPLES, ids=str)
def test_other_updates_are_dense_ones(name, stype, sample):
    arrays = inputs(np.random.default_rng(1), sample, name, (70, 150), stype)
    check_quickly("update", two_steps(name, lazy_update=False), arrays)


@pytest.mark.parametrize("name", ["momentum", "adam", *ALWAYS_LAZY])
@pytest.mark.parametrize("stypes", [STYPES, STYPES[::-1]], ids=str)
def test_states_in_another_storage_type(name, stypes):
    arrays = inputs(np.random.default_rng(2), Sample(0.4, "float32"), name, (40, 9), *stypes)
    is_lazy = name in ALWAYS_LAZY
    check_quickly("lazy_update" if is_lazy else "update", two_steps(name), arrays, like_dense=not is_lazy)


@every_update
@every_stype
def test_on_threads(name, stype):
    arrays = inputs(np.random.default_rng(3), Sample(0.6, "float32"), name, (2000, 37), stype)
    check_kernel("lazy_update", two_steps(name), arrays, like_dense=False)
    if name == "adam":
        check_kernel("update", two_steps(name, lazy_update=False), arrays)


@every_stype
@pytest.mark.parametrize("density", [0.4, 1])
def test_aliases_act_as_copies(stype, density):
    arrays = inputs(np.random.default_rng(4), Sample(density, "float32"), "momentum", (20, 3), stype)
    update = UPDATES["momentum"][0]

    def into_the_gradient(weight, grad, mom):
        grad, mom = grad * 1, mom * 1
        return update(weight, grad, mom, out=grad), mom

    def with_itself(weight, grad, mom):
        grad, mom = grad * 1, mom.tostype("row_sparse") * 1
        return update(grad, grad, mom, out=grad), mom

    def from_the_state(weight, grad, mom):
        mom = mom * 1
        return update(mom, grad, mom), mom

    for run in into_the_gradient, with_itself, from_the_state:
        check_quickly("lazy_update", run, arrays, like_dense=False)


def address(array):
    return _core.encoded_bytes(array).ctypes.data


@every_update
def test_a_row_sparse_table_is_updated_in_its_own_buffer(name):
    """Otherwise each update would take as long as a copy of the table."""
    weight, grad, *states = inputs(np.random.default_rng(5), Sample(0.4, "float32"), name, (30, 4), "row_sparse")
    addresses, values = [], []
    for _ in range(2):
        with mx.backend("loops"):
            UPDATES[name][0](weight, grad, *states, out=weight)
        addresses.append([address(array) for array in (weight, *states)])
        values.append(bits(weight))
    assert addresses[0] == addresses[1]
    assert values[0] != values[1]


@pytest.mark.parametrize("hold", [lambda array: array.copy(), nd.BlockGrad, parts_of], ids=["copy", "block", "parts"])
def test_other_holders_of_the_buffer_see_no_update(hold):
    weight, grad = (nd.ones((3, 2)).tostype("row_sparse") for _ in range(2))
    with mx.backend("loops"):
        held = hold(weight)
        nd.sgd_update(weight, grad, lr=1, out=weight)
    assert not weight.asnumpy().any()
    assert (held.data if hold is parts_of else held.asnumpy()).tolist() == [[1, 1]] * 3


@every_stype
def test_updates_in_place_pass_the_check_of_kernels(stype):
    arrays = inputs(np.random.default_rng(6), Sample(0.4, "float32"), "adam", (30, 4), stype)
    with mx.backend("loops"):
        expected = two_steps("adam")(*arrays)
        with config.Override(check=True):
            assert list(map(bits, two_steps("adam")(*arrays))) == list(map(bits, expected))
