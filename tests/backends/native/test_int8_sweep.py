"""Random int8 layers, with random work around them, on random machines. Each runs at several sizes, as plans refit."""

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd
from tests.backends.machine import ISAS
from tests.backends.native.test_int8 import array, on

BEFORE = [lambda x: x, lambda x: nd.flip(x, axis=-1), lambda x: nd.concat(x, x, dim=0)[1:]]
AFTER = [
    lambda y, other: y,
    lambda y, other: nd.relu(y + other),
    lambda y, other: nd.clip(y * -0.5, -1, 2),
    lambda y, other: y * nd.sigmoid(y) - other,
    lambda y, other: nd.concat(other, nd.relu(y), dim=1),
    lambda y, other: nd.swapaxes(y, 0, 1) + 1,
    lambda y, other: nd.elemwise_add(y, other, out=other),
    lambda y, other: nd.mean(y, axis=-1),
]


class Draw:
    """A layer, what follows it, and a machine."""

    def __init__(self, seed, channel_counts, filter_counts):
        self.rng = np.random.default_rng(seed)
        self.where = self.pick(ISAS), self.pick([True, False]), self.pick([1, 2, 3, 7, 64])
        self.before, self.after, self.rank = self.pick(BEFORE), self.pick(AFTER), self.pick([0, 1, 2, 2, 2, 3])
        groups = self.pick([1, 1, 1, 2, 3]) if self.rank else 1
        channels, filters = self.pick(channel_counts), self.pick(filter_counts)
        if self.rank and channels == 1:
            groups, filters = filters, 1
        kernel = self.pick([(1,) * self.rank, (3,) * self.rank, self.axes(1, 2, 3)])
        self.channels, self.kind, self.attributes = channels * groups, "FullyConnected", {"num_hidden": filters}
        if self.rank:
            self.kind = "Convolution"
            self.attributes = {"kernel": kernel, "num_filter": filters * groups, "num_group": groups}
            if self.pick([True, False]):
                self.attributes |= {"stride": self.axes(1, 2, 3), "dilate": self.axes(1, 2)}
            if self.pick([True, False]):
                self.attributes["pad"] = self.axes(0, 1, 2)
        self.weight = array(self.normal(filters * groups, channels, *kernel) / (channels * 3**self.rank) ** 0.5)
        self.bias = array(self.normal(filters * groups))
        self.is_channels_last = self.rank == 2 and self.pick([True, False])

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def axes(self, *choices):
        return tuple(self.pick(choices) for _ in range(self.rank))

    def normal(self, *shape):
        return self.rng.standard_normal(shape, np.float32)

    def data(self):
        return self.normal(self.pick([1, 2, 3]), self.channels, *self.axes(*range(5, 18 - 3 * self.rank))) + 0.5

    def placed(self, values):
        return array(values).to_layout("nhwc") if self.is_channels_last else array(values)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=2e-5)


@pytest.mark.parametrize("seed", range(30))
def test_layers_of_codes_match_their_references(seed):
    draw = Draw(seed, [1, 1, 3, 4, 17, 32], [1, 5, 16, 33, 70])

    def coding():
        dtype = draw.pick(["uint8", "int8"])
        return dtype, {"scale": 0.03, "zero_point": int(np.iinfo(dtype).min + draw.pick([0, 9, 128, 255]))}

    (dtype, grid), (out_dtype, out_grid), ending = coding(), coding(), draw.pick(["floats", "codes", "residual"])

    def layer(data):
        codes = nd._quantize(draw.before(draw.placed(data)), dtype=dtype, **grid)
        return getattr(nd, f"_int8_{draw.kind}")(codes, draw.weight, draw.bias, **grid, **draw.attributes)

    def finish(result, other, residual):
        result = nd._dequantize(residual, result, **grid) if ending == "residual" else result
        result = draw.after(result, draw.placed(other))
        return (result if ending == "floats" else nd._quantize(result, dtype=out_dtype, **out_grid)).asnumpy()

    cases = []
    with mx.backend("numpy"):
        for data in (draw.data() for _ in range(3)):
            other = draw.normal(*(result := layer(data)).shape)
            residual = nd._quantize(array(other), dtype=dtype, **grid).asnumpy()
            cases.append((data, other, residual, finish(result, other, array(residual))))
    with on(*draw.where):
        for data, other, residual, expected in cases:
            residual = draw.placed(residual)
            actual = finish(layer(data), other, residual)
            if ending == "floats":
                assert_close(actual, expected)
            else:  # Codes differ only near a tie.
                differences = np.abs(actual.astype(int) - expected)
                assert differences.max() <= 1 and differences.sum() <= 2 + 1e-3 * differences.size


@pytest.mark.parametrize("seed", range(15))
def test_rounded_layers_depend_on_neither_batch_fusion_nor_machine(seed):
    draw = Draw(seed, [129, 132], [128, 135])

    def layer(data):
        return getattr(nd, draw.kind)(data, draw.weight, draw.bias, **draw.attributes)

    cases = []
    with mx.precision("int8"):
        with on(ISAS[-1], True, 1):
            for data in (draw.data() for _ in range(2)):
                samples = draw.before(array(data)).asnumpy()
                result = np.concatenate([layer(array(sample[None])).asnumpy() for sample in samples])
                other = draw.normal(*result.shape)
                cases.append((data, other, draw.after(array(result), array(other)).asnumpy()))
        with on(*draw.where):
            for data, other, expected in cases:
                other = draw.placed(other)
                assert_close(draw.after(layer(draw.before(draw.placed(data))), other).asnumpy(), expected)
