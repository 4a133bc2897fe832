"""What fits is returned, however large the steps to it are, and what does not fit is refused."""

import numpy
import pytest

import mxlite as mx
from mxlite import nd, np

on_each_backend = pytest.mark.parametrize("backend", mx.available_backends())


@on_each_backend
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_reductions_of_extreme_values(backend, dtype):
    huge, tiny = 2.0 ** (numpy.finfo(dtype).maxexp - 1), float(numpy.finfo(dtype).tiny)
    rows = [
        ("mean", [huge] * 300, huge),
        ("sum", [huge] * 32 + [-huge] * 31, huge),
        ("nansum", [huge] * 3 + [numpy.nan] + [-huge] * 2, huge),
        ("sum", [huge] * 3, numpy.inf),
        ("mean", [huge, huge, huge, -numpy.inf], -numpy.inf),
        ("mean", [huge, numpy.nan], numpy.nan),
        ("norm", [huge / 2] * 4, huge),
        ("norm", [tiny] * 4, 2 * tiny),
        ("prod", [tiny] * 90 + [1 / tiny] * 90 + [3], 3),
        ("nanprod", [1 / tiny] * 90 + [numpy.nan] + [tiny] * 90, 1),
        ("prod", [huge] * 90 + [0], 0),
    ]
    with mx.backend(backend):
        for name, values, expected in rows:
            columns = nd.array(numpy.transpose([values, numpy.ones(len(values))]), dtype=dtype)
            reduce = getattr(nd, name)
            for result in (reduce(columns[:, 0]), reduce(columns, axis=0), reduce(columns.T, axis=1)):
                numpy.testing.assert_allclose(result.asnumpy()[0], expected, 8 * numpy.finfo(dtype).eps, err_msg=name)
        assert nd.moments(nd.full(4, huge, dtype=dtype))[0].asscalar() == huge


@pytest.mark.parametrize(
    ("values", "expected"),
    [([2**63 - 1] * 3, 2**63 - 1), ([-(2**63)] * 3, -(2**63)), ([-3, -4], -3), ([3, -4], 0), ([3, 4], 3)],
)
def test_the_mean_of_integers_is_exact(values, expected):
    assert nd.array(values, dtype="int64").mean().asscalar() == expected


def test_linspace_spans_more_than_the_largest_number():
    assert nd.linspace(-1e308, 1e308, 3, dtype="float64").asnumpy().tolist() == [-1e308, 0, 1e308]


@on_each_backend
def test_long_sums_through_views(backend):
    x = np.full((200_000, 4), 0.1, "float32")
    with mx.backend(backend):
        means = [x.T.mean(1), x[::-1].mean(0), x[::2, ::2].sum(0) / 100_000, np.mean(x[:, 1:], 0)]
        means.append(nd.dot(nd.ones((1, len(x))), x.as_nd_ndarray()) / len(x))
    for mean in means:
        numpy.testing.assert_allclose(mean.asnumpy(), 0.1, 1e-4)


def peak_at(place, length, dtype):
    scores = nd.zeros((1, length), dtype=dtype)
    scores[0, place] = 1
    return scores


@pytest.mark.parametrize(
    ("dtype", "length", "fits", "does_not"), [("int8", 200, 127, 128), ("float16", 5000, 4096, 2049)]
)
@pytest.mark.parametrize(
    "search",
    [
        lambda x: x.argmax(axis=1),
        lambda x: (1 - x).argmin(),
        nd.argmax_channel,
        lambda x: x.topk(dtype=x.dtype),
        lambda x: x.topk(dtype=x.dtype, ret_typ="both")[1],
    ],
)
def test_an_index_is_refused_by_its_value(search, dtype, length, fits, does_not):
    assert search(peak_at(fits, length, dtype)).asscalar() == fits
    with pytest.raises(mx.MXNetError, match=f"index {does_not}, which {dtype} cannot hold"):
        search(peak_at(does_not, length, dtype))


@pytest.mark.parametrize(
    "text",
    [
        "nd.arange(2**31 - 2, 2**31 + 1, dtype='int32')",
        "nd.arange(1, -2, -1, dtype='uint8')",
        "nd.arange(0, 80000, 10000, dtype='float16')",
        "nd.linspace(0, 300, 3, dtype='uint8')",
        "nd.contrib.arange_like(nd.zeros(200, dtype='int8'))",
        "[nd.full(1, value, dtype='int8') for value in (127, 128)]",
        "nd.full(2, [1, 256], dtype='uint8')",
        "nd.full(1, float('nan'), dtype='int32')",
        "mx.sym.full(1, 256, dtype='uint8').eval()",
        "nd.array([2**31], dtype='int32')",
        "nd.array([2**63], dtype='int64')",
        "nd.array(numpy.float32([-1]), dtype='uint8')",
        "nd.one_hot(nd.zeros(1), 2, on_value=300, dtype='uint8')",
        "nd.argsort(nd.zeros(129), dtype='int8')",
        "nd.ravel_multi_index(nd.array([[3], [1]], dtype='uint8'), (4, 100))",
    ],
)
def test_what_does_not_fit_is_refused(text):
    with pytest.raises(mx.MXNetError, match=r"reaches|cannot hold"):
        eval(text)


def test_the_ends_of_a_range_fit():
    assert nd.arange(254, 256, dtype="uint8").asnumpy().tolist() == [254, 255]
    assert nd.array([-128.9, 127.9], dtype="int8").asnumpy().tolist() == [-128, 127]
    assert nd.array([2**63 - 1], dtype="int64").asscalar() == nd.full(1, 2**63 - 1, dtype="int64").asscalar()


@on_each_backend
@pytest.mark.parametrize("size", [1, 100_000])
def test_float16_beside_a_number_beyond_its_range(backend, size):
    def half(value):
        return nd.full(size, value, dtype="float16")

    with mx.backend(backend):
        results = [half(2**-10) * 2**17, half(2**15) / 2**17, half(2**15) * 2**-27, 2**17 / half(4), half(0) * -1e9]
        assert [result.asnumpy()[-1] for result in results] == [128, 0.25, 2**-12, 2**15, 0]
        assert all(result.dtype == numpy.float16 for result in results)


@pytest.mark.parametrize("backend", ["auto", "numpy"])
def test_a_nan_index_and_a_padding_that_would_wrap_are_refused(backend):
    table, indices, image = nd.ones((3, 2)), nd.array([1, numpy.nan, 0]), nd.ones((1, 1, 2, 2), dtype="uint8")
    lookups = [lambda: nd.take(table, indices), lambda: nd.pick(table, indices), lambda: nd.one_hot(indices, 3)]
    lookups += [lambda rows=rows: nd.Embedding(indices, rows, 3, 2) for rows in (table, table.tostype("row_sparse"))]
    with mx.backend(backend):
        for lookup in lookups:
            with pytest.raises(IndexError, match="an index is NaN"):
                lookup()
        assert nd.pad(image, "constant", (0, 0, 0, 0, 1, 1, 1, 1), 255).max() == 255
        with pytest.raises(ValueError, match="uint8 holds only"):
            nd.pad(image, "constant", (0, 0, 0, 0, 1, 1, 1, 1), 300)
