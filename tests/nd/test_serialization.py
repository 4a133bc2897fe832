"""Parameter files: every version, damage of any kind, and saves that fail."""

import os
import struct

import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import mxlite as mx
from mxlite import nd
from mxlite._runtime import DTYPES
from mxlite.errors import FileError, OutOfMemoryError

ONE_TWO = "0000803f 00000040"
CPU, GPU = "01000000 00000000", "02000000 03000000"
# Versions 2 and 3 are as MXNet 1.9.1 wrote them, except for the unset arrays.
SAMPLES = {
    "v0": (f"02000000 01000000 02000000 {GPU} 00000000 {ONE_TWO}", np.float32([[1, 2]])),
    "v1": (f"c8fa93f9 01000000 0200000000000000 {GPU} 04000000 01000000 feffffff", np.int32([1, -2])),
    "v2 bool": (f"c9fa93f9 00000000 01000000 0200000000000000 {CPU} 07000000 0100", np.array([True, False])),
    "v2 bfloat16": (f"c9fa93f9 00000000 01000000 0200000000000000 {CPU} 0c000000 803f803f", np.float32([1, 1])),
    "v3 scalar": (f"cafa93f9 00000000 00000000 {CPU} 00000000 00000000", np.zeros((), "f4")),
    "v3 empty": (
        f"cafa93f9 00000000 02000000 0000000000000000 0300000000000000 {CPU} 00000000",
        np.zeros((0, 3), "f4"),
    ),
    "v0 unset": ("00000000", np.float32([])),
    "v2 unset": ("c9fa93f9 00000000 00000000", np.float32([])),
    "v3 unset": ("cafa93f9 00000000 ffffffff", np.float32([])),
    "csr": (
        f"c9fa93f9 02000000 01000000 0200000000000000 02000000 0200000000000000 0200000000000000 {CPU} 00000000"
        f"06000000 01000000 0300000000000000 06000000 01000000 0200000000000000 {ONE_TWO}"
        "0000000000000000 0100000000000000 0200000000000000 0000000000000000 0100000000000000",
        np.float32([[1, 0], [0, 2]]),
    ),
    "row_sparse": (
        "c9fa93f9 01000000 02000000 0100000000000000 0200000000000000 02000000 0200000000000000 0200000000000000"
        f"{CPU} 00000000 06000000 01000000 0100000000000000 00000000 00000040 0100000000000000",
        np.float32([[0, 0], [0, 2]]),
    ),
}


def file_of(*keys, named=True):
    names = [struct.pack("<Q", len(key)) + key.encode() for key in keys if named]
    arrays = [bytes.fromhex(SAMPLES[key][0]) for key in keys]
    return b"".join([struct.pack("<3Q", 0x112, 0, len(keys)), *arrays, struct.pack("<Q", len(names)), *names])


EVERYTHING = file_of(*SAMPLES)
DENSE = file_of(*list(SAMPLES)[:-2])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.params"


def test_every_version_loads(path):
    path.write_bytes(EVERYTHING)
    for loaded in (nd.load(path), nd.load_frombuffer(EVERYTHING)):
        assert list(loaded) == list(SAMPLES)
        for key, (_, expected) in SAMPLES.items():
            np.testing.assert_array_equal(loaded[key].asnumpy(), expected, strict=True)


@pytest.mark.parametrize("key", ["v2 bool", "v3 scalar", "csr", "row_sparse"])
def test_saves_the_bytes_that_mxnet_does(path, key):
    nd.save(path, nd.load_frombuffer(file_of(key)))
    assert path.read_bytes() == file_of(key)


def test_round_trip(path):
    arrays = [nd.array(np.arange(6).reshape(2, 3), dtype=dtype) for dtype in DTYPES]
    arrays += [nd.arange(120_000).reshape(1, 3, 200, 200).to_layout("nChw8c"), nd.array(np.zeros((0, 2)))]
    nd.save(path, arrays)
    for loaded, saved in zip(nd.load(path), arrays, strict=True):
        np.testing.assert_array_equal(loaded.asnumpy(), saved.asnumpy(), strict=True)
    nd.save(path, {"größe": arrays[0]})
    assert list(nd.load(path)) == ["größe"]


def test_headers_at_any_distance_from_a_read(path):
    arrays = [np.arange(size, dtype=np.uint8) for size in range(1, 700)]
    nd.save(path, [nd.from_numpy(array) for array in arrays])
    assert [array.asnumpy().tobytes() for array in nd.load(path)] == [array.tobytes() for array in arrays]


def test_loaded_weights_are_packed_once(path):
    nd.save(path, nd.ones((32, 32, 3, 3)))
    for [weight] in (nd.load(path), nd.load_frombuffer(path.read_bytes())):
        repacks = []
        for _ in range(2):
            nd.Convolution(nd.ones((1, 32, 16, 16)), weight, kernel=(3, 3), num_filter=32, no_bias=True).asnumpy()
            repacks.append(mx.stats()["repacks"])
        assert repacks[0] == repacks[1]


def test_truncation_anywhere_is_refused(path):
    path.write_bytes(EVERYTHING)
    for size in reversed(range(len(EVERYTHING))):
        os.truncate(path, size)
        with pytest.raises(FileError, match=r"model\.params: .*(truncated|empty)"):
            nd.load(path)


def outcome(load, source):
    try:
        loaded = load(source)
    except (FileError, OutOfMemoryError) as error:
        return str(error).split(": ", 1)[1]
    pairs = loaded.items() if isinstance(loaded, dict) else enumerate(loaded)
    pairs = [(key, array if array.stype == "default" else array.data) for key, array in pairs]
    return [(key, array.shape, array.dtype, array.size and array.asnumpy().tobytes()) for key, array in pairs]


@settings(
    derandomize=True, deadline=None, max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(st.integers(0, len(DENSE) - 1), st.binary(min_size=1, max_size=8))
@example(16, b"\xff" * 8)
@example(28, b"\xff" * 8)
def test_corruption_anywhere_is_refused_or_read_alike(path, place, noise):
    damaged = DENSE[:place] + noise + DENSE[place + len(noise) :]
    path.write_bytes(damaged)
    assert outcome(nd.load, path) == outcome(nd.load_frombuffer, damaged)


@pytest.mark.parametrize("key", ["csr", "row_sparse"])
def test_sparse_damage_is_refused(key):
    whole = file_of(key, named=False)
    for index in (-1, 2):
        with pytest.raises(FileError, match=f"{key} array is damaged: indices holds"):
            nd.load_frombuffer(whole[:-16] + struct.pack("<q", index) + whole[-8:])
    for place in range(0, len(whole), 4):
        outcome(nd.load_frombuffer, whole[:place] + b"\xff" * 8 + whole[place + 8 :])


def test_sparse_arrays_need_memory_only_for_what_they_store():
    huge = file_of("row_sparse").replace(struct.pack("<i2q", 2, 2, 2), struct.pack("<i2q", 2, 2**50, 2))
    loaded = nd.load_frombuffer(huge)["row_sparse"]
    assert (loaded.shape, loaded.data.asnumpy().tolist()) == ((2**50, 2), [[0, 2]])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\n<!DOCTYPE html>", "HTML"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"PK\x03\x04", "zip"),
        (b'\xef\xbb\xbf{"nodes": []}', "JSON"),
    ],
)
def test_other_files_are_named(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(FileError, match=cause):
        nd.load(path)


def test_failed_save_keeps_the_old_file(path, monkeypatch):
    def fill_disk(_):
        raise OSError(28, "No space left on device")

    path.write_bytes(EVERYTHING)
    with pytest.raises(TypeError, match=r"data\['w'\] is a ndarray"):
        nd.save(path, {"w": np.ones(2)})
    monkeypatch.setattr(os, "fsync", fill_disk)
    with pytest.raises(FileError, match="No space"):
        nd.save(path, nd.ones(2))
    assert [file.read_bytes() for file in path.parent.iterdir()] == [EVERYTHING]
