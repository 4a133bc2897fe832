"""int8 layers on oneDNN give the native kernels' values."""

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd
from mxlite._core import onednn

pytestmark = pytest.mark.skipif(
    not (onednn.available and onednn.has_exact_int8()), reason="it needs oneDNN, and a CPU with VNNI or AMX"
)

# The shapes of the data and of the weight, and further attributes.
LAYERS = {
    "rows": ((3, 37, 131), (135, 131), {}),
    "one row": ((1, 1, 1100), (45, 1100), {}),
    "1x1": ((2, 131, 9, 8), (135, 131, 1, 1), {}),
    "3x3": ((3, 131, 9, 8), (135, 131, 3, 3), {"pad": (1, 2)}),
    "groups": ((2, 260, 9, 8), (256, 130, 3, 3), {"pad": (2, 1), "stride": (2, 1), "dilate": (1, 2), "num_group": 2}),
    "1-d": ((2, 35, 50), (165, 35, 3), {"pad": (1,)}),
    "3-d": ((2, 7, 5, 6, 7), (75, 7, 3, 2, 3), {"pad": (1, 0, 2)}),
}


def layer(x, weight, bias, attributes):
    if weight.ndim == 2:
        return nd.FullyConnected(x, weight, bias, num_hidden=len(weight), flatten=False)
    return nd.Convolution(x, weight, bias, kernel=weight.shape[2:], num_filter=len(weight), **attributes)


def on_both(x, weight, attributes):
    """Return the row that the onednn backend chose, after comparing its values with the native ones."""
    arrays, results = [nd.array(x), nd.array(weight), nd.arange(len(weight)) / 8], []
    for backend in "loops", "onednn":
        with mx.backend(backend), mx.precision("int8"), mx.profile() as profile:
            results.append(nd.relu(layer(*arrays, attributes)).asnumpy())
    np.testing.assert_allclose(*results, rtol=1e-6, atol=2e-6)
    (event,) = (event for event in profile.events if "int8" in event.kernel)
    return event.backend


@pytest.mark.parametrize("values", ["ordinary", "not finite", "extreme"])
@pytest.mark.parametrize("name", LAYERS)
def test_onednn_rounds_and_sums_as_the_native_kernels_do(name, values):
    (*shapes, attributes), rng = LAYERS[name], np.random.default_rng(0)
    x, weight = (rng.standard_normal(shape, np.float32) for shape in shapes)
    x[0] = 50 * x[0] + 30
    if values == "not finite":
        x.flat[[7, x.size // 2]] = np.nan, -np.inf
    if values == "extreme":  # The greatest codes, whose sum only just exceeds what the zero point takes away.
        x[:], weight[:] = 0, -1
        x[:, :1, :1] = -1
    weight[3].flat[1] = np.inf
    assert on_both(x, weight, attributes) == "onednn"


def test_a_strided_1x1_layer_is_left_to_the_native_kernel():
    rng = np.random.default_rng(0)
    x, weight = (rng.standard_normal(shape, np.float32) for shape in LAYERS["1x1"][:2])
    assert on_both(x, weight, {"stride": (2, 2)}) == "loops"


def test_a_layer_that_stays_in_float32_says_why():
    with mx.backend("onednn"), mx.precision("int8"):
        found = mx.explain(nd.FullyConnected, nd.ones((4, 64)), nd.ones((8, 64)), num_hidden=8, no_bias=True)
        product = mx.explain(nd.dot, nd.ones((4, 128)), nd.ones((128, 128)))
    assert found.backend == "onednn" and "only 8 weights" in found.precision_note
    assert product.backend == "loops" and "int8" in product.kernel
