"""The functions of MXNet's `mx.test_utils` that scripts and their tests call."""

import numpy as np

from mxlite.context import Context, current_context, num_gpus
from mxlite.test_utils._assertions import (
    almost_equal,
    assert_allclose,
    assert_almost_equal,
    assert_almost_equal_ignore_nan,
    assert_almost_equal_with_err,
    assert_exception,
    default_atols,
    default_rtols,
    get_atol,
    get_rtol,
    same,
    same_array,
)
from mxlite.test_utils._checks import (
    check_consistency,
    check_numeric_gradient,
    check_symbolic_backward,
    check_symbolic_forward,
    compare_optimizer,
    default_numeric_eps,
    simple_forward,
)
from mxlite.test_utils._data import DummyIter, download, get_mnist, get_mnist_iterator, get_mnist_ubyte
from mxlite.test_utils._expected import assign_each, assign_each2, collapse_sum_like, np_reduce
from mxlite.test_utils._random import (
    rand_ndarray,
    rand_shape_2d,
    rand_shape_3d,
    rand_shape_nd,
    rand_sparse_ndarray,
    random_arrays,
    random_sample,
    random_uniform_arrays,
)
from mxlite.test_utils._running import discard_stderr, retry

__all__ = [
    "DummyIter",
    "almost_equal",
    "assert_allclose",
    "assert_almost_equal",
    "assert_almost_equal_ignore_nan",
    "assert_almost_equal_with_err",
    "assert_exception",
    "assign_each",
    "assign_each2",
    "check_consistency",
    "check_numeric_gradient",
    "check_symbolic_backward",
    "check_symbolic_forward",
    "collapse_sum_like",
    "compare_optimizer",
    "default_atols",
    "default_context",
    "default_dtype",
    "default_numeric_eps",
    "default_rtols",
    "discard_stderr",
    "download",
    "get_atol",
    "get_mnist",
    "get_mnist_iterator",
    "get_mnist_ubyte",
    "get_rtol",
    "list_gpus",
    "np_reduce",
    "rand_ndarray",
    "rand_shape_2d",
    "rand_shape_3d",
    "rand_shape_nd",
    "rand_sparse_ndarray",
    "random_arrays",
    "random_sample",
    "random_uniform_arrays",
    "retry",
    "same",
    "same_array",
    "set_default_context",
    "simple_forward",
]


def default_context() -> Context:
    """Return the context of new arrays."""
    return current_context()


def set_default_context(ctx: Context) -> None:
    """Check that `ctx` is usable. All that are name the same memory."""
    ctx.usable()


def default_dtype() -> type:
    """Return float32."""
    return np.float32


def list_gpus() -> range:
    """Return the numbers of the GPUs, of which there are none."""
    return range(num_gpus())
