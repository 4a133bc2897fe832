"""safetensors and GGUF files, against their makers' libraries."""

import json
import os

import numpy
import pytest
import safetensors
import safetensors.numpy

import mxlite as mx
from mxlite import nd, np, npx

DTYPES = ["?", "c8", "f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
LAYOUTS = ["bfloat16", "float16", "q8", "q4"]


def values(*shape):
    return numpy.asarray(numpy.random.default_rng(0).normal(size=shape), "f4")


def described(arrays):
    return [(name, a.shape, a.dtype, a._spec.layout_name, a.asnumpy().tobytes()) for name, a in arrays.items()]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize("shape", [(), (3,), (0, 2), (2, 3, 5)])
def test_every_dtype_loads_as_it_was_saved(path, shape):
    arrays = {code: np.array(numpy.abs(values(*shape) * 9).astype(code)) for code in DTYPES}
    npx.save(path, arrays)
    assert described(npx.load(path)) == described(arrays) == described(nd.load_frombuffer(path.read_bytes()))
    for name, theirs in safetensors.numpy.load_file(path).items():
        numpy.testing.assert_array_equal(theirs, arrays[name].asnumpy(), strict=True)


@pytest.mark.parametrize("shape", [(5,), (3, 64), (2, 3, 33), (0, 32), (2, 0)])
def test_small_layouts_load_as_they_were_saved(path, shape):
    arrays = {layout: np.array(values(*shape)).as_nd_ndarray().to_layout(layout) for layout in LAYOUTS}
    nd.save(path, arrays)
    assert described(nd.load(path)) == described(arrays) == described(npx.load(path))
    assert [array._spec.layout_name for array in arrays.values()] == LAYOUTS or 0 in shape


def test_transposed_layouts_have_their_logical_shape(path):
    arrays = {layout: nd.array(values(40, 3)).to_layout(layout + ".T") for layout in LAYOUTS}
    nd.save(path, arrays)
    for name, loaded in nd.load(path).items():
        numpy.testing.assert_array_equal(loaded.asnumpy(), arrays[name].asnumpy())
    theirs = dict(safetensors.deserialize(path.read_bytes()))
    assert [theirs[layout]["dtype"] for layout in LAYOUTS] == ["BF16", "F16", "U8", "U8"]
    halves = numpy.frombuffer(theirs["bfloat16"]["data"], "u2").reshape(theirs["bfloat16"]["shape"])
    numpy.testing.assert_array_equal((halves.astype("u4") << 16).view("f4"), arrays["bfloat16"].asnumpy())


def test_the_halves_of_other_programs_stay_small(path):
    safetensors.numpy.save_file({"w": values(2, 3).astype("f2"), "s": numpy.array(1.5, "f2")}, path)
    loaded = npx.load(path)
    assert (loaded["w"].dtype, loaded["w"]._spec.layout_name) == ("f4", "float16")
    assert loaded["w"].tolist() == values(2, 3).astype("f2").tolist() and loaded["s"].tolist() == 1.5
