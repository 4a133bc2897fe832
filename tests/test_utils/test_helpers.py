"""mx.test_utils."""

import gzip
import os
import struct
import sys

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd, test_utils
from mxlite.gluon.data.vision import MNIST
from tests.mirror import sha1


def test_tolerances_follow_the_dtype():
    test_utils.assert_almost_equal(nd.ones(2), np.array([1, 1.0005]))
    assert not test_utils.almost_equal(nd.ones(2), np.array([1, 1.0005]))
    with pytest.raises(AssertionError, match=r"1 of 2 values.*\n  at \(1,\): 1.0 and 1.0005"):
        test_utils.assert_almost_equal(np.ones(2), np.array([1, 1.0005]))
    with pytest.raises(AssertionError):
        test_utils.assert_almost_equal(np.nan, np.nan)


def test_random_arrays_and_shared_memory():
    array = test_utils.rand_ndarray(test_utils.rand_shape_nd(3), dtype="float64")
    assert (array.ndim, array.dtype) == (3, np.float64)
    assert test_utils.same_array(array, array.reshape(array.shape))
    assert not test_utils.same_array(array, array.copy())


def test_symbols_are_checked_forward():
    x = np.arange(3.0)
    test_utils.check_symbolic_forward(mx.sym.var("x") * 2, [x], [2 * x])
    with pytest.raises(AssertionError):
        test_utils.check_symbolic_forward(mx.sym.var("x") * 2, {"x": x}, [x])


@pytest.mark.parametrize("grad_req", ["write", "add", "null"])
def test_symbols_are_checked_backward(grad_req):
    np.random.seed(0)
    a, b, (x, y) = mx.sym.var("a"), mx.sym.var("b"), test_utils.random_arrays((2, 3), (2, 3))
    test_utils.check_symbolic_backward(a * b, [x, y], [np.ones((2, 3))], [y, x], grad_req=grad_req)
    test_utils.check_numeric_gradient(mx.sym.tanh(a) * b, [x, y], grad_nodes={"a": grad_req})
    with pytest.raises(AssertionError, match="gradient of b"):
        test_utils.check_numeric_gradient(a * mx.sym.BlockGrad(b), [x, y])


def test_downloads_and_mnist(mirror, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mxlite.test_utils._data.FOLDER", f"{tmp_path}/")
    images = gzip.compress(struct.pack(">4I", 0x803, 2, 28, 28) + b"\xff" * 2 * 784)
    labels = gzip.compress(struct.pack(">2I", 0x801, 2) + b"\4\4")
    for files in (MNIST._train_files, MNIST._test_files):
        for name, content in zip(list(files), (images, labels), strict=True):
            monkeypatch.setitem(files, name, sha1(content))
            mirror.files[f"/gluon/dataset/mnist/{name}"] = content
    mnist = test_utils.get_mnist()
    np.testing.assert_array_equal(mnist["test_data"], np.ones((2, 1, 28, 28), np.float32), strict=True)
    batch = next(test_utils.get_mnist_iterator(2, (784,))[0])
    assert (batch.data[0].shape, batch.label[0].asnumpy().tolist()) == ((2, 784), [4, 4])
    assert test_utils.download(f"{mirror.url}/gluon/dataset/mnist/{name}", dirname="new") == f"new/{name}"


def test_nan_can_be_ignored():
    test_utils.assert_almost_equal_ignore_nan(nd.array([np.nan, 1, 2]), np.array([0, np.nan, 2]))
    with pytest.raises(AssertionError, match="1 of 2"):
        test_utils.assert_almost_equal_ignore_nan(nd.array([np.nan, 1]), nd.array([0, 2]))


def test_a_dummy_iterator_repeats_one_batch():
    batches = test_utils.DummyIter(mx.io.NDArrayIter(np.arange(4), batch_size=2))
    assert [next(batches).data[0].asnumpy().tolist() for _ in range(3)] == [[0, 1]] * 3
    assert batches.provide_data[0].shape == (2,)


def test_consistency_covers_outputs_and_gradients():
    x = mx.sym.var("x")
    bindings = [{"ctx": mx.cpu(), "x": (3,), "type_dict": {"x": dtype}} for dtype in ("float32", "float64")]
    given = {"x": np.array([1, 2, 3])}
    truth = test_utils.check_consistency(mx.sym.square(x), bindings, arg_params=given)
    assert (truth["x"].dtype, truth["x"].asnumpy().tolist()) == (np.float64, [2, 16, 54])
    for other, culprit in [(x * 2, "output of binding 0"), (x * mx.sym.BlockGrad(x), "x of binding 0")]:
        with pytest.raises(AssertionError, match=culprit):
            test_utils.check_consistency([x * x, other], bindings, arg_params=given)


def test_optimizers_are_compared():
    sgd = mx.optimizer.SGD
    test_utils.compare_optimizer(
        sgd(learning_rate=1, momentum=0.5), sgd(learning_rate=1, momentum=0.9), (9,), "float32"
    )
    with pytest.raises(AssertionError, match="opt1"):
        test_utils.compare_optimizer(sgd(learning_rate=1), sgd(learning_rate=2), (9,), "float32")


@pytest.mark.parametrize("stype", ["csr", "row_sparse"])
def test_random_sparse_arrays_have_their_density(stype):
    np.random.seed(0)
    array = test_utils.rand_ndarray((400, 5), stype, density=0.25)
    assert array.stype == stype
    assert array.data.size / array.size == pytest.approx(0.25, abs=0.06)


def test_expected_values():
    values = np.arange(24.0).reshape(2, 3, 4)
    for axis in (None, 1, (-1, 0), ()):
        for keepdims in (False, True):
            found = test_utils.np_reduce(values, axis, keepdims, np.max)
            np.testing.assert_array_equal(found, values.max(axis, keepdims=keepdims), strict=True)
    assert test_utils.collapse_sum_like(values, (3, 1)).tolist() == [[60], [92], [124]]
    assert test_utils.assign_each(np.arange(3), lambda x: x and x / 2).tolist() == [0, 0.5, 1]
    assert test_utils.assign_each2(np.arange(3), np.ones(3), max).tolist() == [1, 1, 2]


def test_default_tolerances_and_a_share_of_errors():
    single = np.dtype("float32")
    assert test_utils.default_rtols()[single] == test_utils.get_rtol(dtype=single) == 1e-4
    assert test_utils.default_atols()[np.dtype("int32")] == 0 and test_utils.get_atol(0.5) == 0.5
    assert test_utils.default_numeric_eps()[single] == 2**-9
    test_utils.assert_almost_equal_with_err(nd.ones(4), [1, 1, 1, 2], etol=0.25)
    with pytest.raises(AssertionError, match="2 of 4"):
        test_utils.assert_almost_equal_with_err(nd.ones(4), [1, 1, np.nan, 2], etol=0.25)


def test_samples_and_power_law_matrices():
    assert sorted(test_utils.random_sample("abc", 3)) == ["a", "b", "c"]
    (drawn,) = test_utils.random_uniform_arrays((50,), low=2, high=3)
    assert drawn.dtype == np.float32 and 2 <= drawn.min() < drawn.max() <= 3
    matrix = test_utils.rand_ndarray((5, 10), "csr", 0.4, distribution="powerlaw")
    assert np.diff(matrix.indptr.asnumpy()).tolist() == [2, 4, 8, 5, 1]
    for density in (0.01, 1):
        with pytest.raises(mx.MXNetError, match="expected 5 to 34"):
            test_utils.rand_ndarray((5, 10), "csr", density, distribution="powerlaw")


def test_retry_gives_so_many_tries():
    def check(outcomes):
        assert next(outcomes)

    test_utils.retry(3)(check)(iter([False, False, True]))
    with pytest.raises(AssertionError):
        test_utils.retry(2)(check)(iter([False, False, True]))


def test_discard_stderr(capfd):
    with test_utils.discard_stderr():
        print("Python's", file=sys.stderr)
        os.write(2, b"compiled code's")
    os.write(2, b"kept")
    assert capfd.readouterr().err == "kept"
