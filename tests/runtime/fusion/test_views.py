"""Any input of a region may be a view that only np can make, and the region still sees what it was planned for."""

import numpy
import pytest

import mxlite as mx
from mxlite import nd, np
from tests.backends.kernels.harness import assert_close

VIEWS = {
    "transposed": lambda x: x.T.copy().T,
    "flipped": lambda x: np.flip(np.flip(x).copy()),
    "cropped": lambda x: np.pad(x, 1)[(slice(1, -1),) * x.ndim],
    "stepped": lambda x: np.repeat(x, 2, -1)[..., ::2],
    "broadcast": lambda x: np.broadcast_to(x[..., :1], x.shape),
}


def layer(x, weight, bias, gamma, beta, mean, variance, residual, slope):
    groups, taps = x.shape[1] // weight.shape[1], weight.shape[2:]
    y = nd.Convolution(x, weight, bias, kernel=taps, pad=(taps[0] // 2,) * 2, num_filter=len(weight), num_group=groups)
    return nd.LeakyReLU(nd.BatchNorm(y, gamma, beta, mean, variance, fix_gamma=False) + residual, slope, "prelu")


def layer_shapes(channels, filters, taps, groups=1):
    vectors = [(filters,)] * 5
    return [
        (1, channels, 48, 44),
        (filters, channels // groups, taps, taps),
        *vectors,
        (1, filters, 48, 44),
        (filters,),
    ]


def attention(queries, keys, values, mask):
    return nd.batch_dot(nd.softmax(nd.broadcast_add(nd.batch_dot(queries, keys, transpose_b=True) / 8, mask)), values)


REGIONS = {
    "photo": (layer, layer_shapes(3, 16, 3)),
    "winograd": (layer, layer_shapes(48, 48, 3)),
    "pointwise": (layer, layer_shapes(24, 40, 1)),
    "depthwise": (layer, layer_shapes(48, 48, 3, 48)),
    "dense": (
        lambda x, w, b, r: nd.relu(nd.FullyConnected(x, w, b, num_hidden=96) + r),
        [(100, 120), (96, 120), (96,), (100, 96)],
    ),
    "product": (lambda a, b, c: nd.sigmoid(nd.dot(a, b) * c / 100), [(100, 120), (120, 96), (96,)]),
    "np product": (lambda a, b, c: np.maximum(a @ b + c, 0), [(100, 120), (120, 96), (100, 96)]),
    "attention": (attention, [(4, 64, 64)] * 3 + [(1, 64, 64)]),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize(("region", "shapes"), REGIONS.values(), ids=REGIONS)
def test_a_view_gives_what_its_copy_gives(region, shapes, view):
    rng = numpy.random.default_rng(0)
    arrays = [np.array(rng.uniform(0.5 if len(shape) == 1 else -1, 1, shape), "float32") for shape in shapes]
    for chosen in [*([place] for place in range(len(arrays))), range(len(arrays))]:
        inputs = [view(array) if place in chosen else array for place, array in enumerate(arrays)]
        with mx.backend("loops"), mx.profile() as profile:
            result = region(*inputs).asnumpy()
        with mx.backend("numpy"):
            assert_close(result, region(*(each.copy() for each in inputs)).asnumpy(), 2e-5)
        assert any(event.fused for event in profile.events)
