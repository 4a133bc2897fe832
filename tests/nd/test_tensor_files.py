"""safetensors and GGUF files, against their makers' libraries."""

import fcntl
import json
import os
import struct
import tracemalloc

import gguf
import numpy
import pytest
import safetensors
import safetensors.numpy

import mxlite as mx
from mxlite import gluon, nd, np, npx
from mxlite.errors import FileError
from mxlite.nd._tensor_files import parts

DTYPES = ["?", "c8", "f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
LAYOUTS = ["bfloat16", "float16", "q8", "q4"]


def values(*shape):
    return numpy.asarray(numpy.random.default_rng(0).normal(size=shape), "f4")


def described(arrays):
    return [(name, a.shape, a.dtype, a.layout, a.asnumpy().tobytes()) for name, a in arrays.items()]


def write_gguf(path, type_names=("F32", "F16", "BF16", "Q8_0", "Q4_0"), shape=(2, 32), alignment=None):
    """Return the values that the tensors stand for."""
    writer, expected = gguf.GGUFWriter(path, "llama"), {}
    writer.add_array("words", ["a", "", "é"])
    writer.add_array("nested", [[1, 2], [3]])
    writer.add_string("note", "two\nlines \x1b[31m")
    writer.add_float32("rate", 0.5)
    if alignment:
        writer.add_custom_alignment(alignment)
    for name in type_names:
        kind = gguf.GGMLQuantizationType[name]
        writer.add_tensor(name.lower(), data := gguf.quantize(values(*shape), kind), raw_dtype=kind)
        expected[name.lower()] = gguf.dequantize(data, kind)
    writer.write_header_to_file(), writer.write_kv_data_to_file(), writer.write_tensors_to_file(), writer.close()
    return expected


def write_shards(folder):
    shards = {
        "model-1-of-2.safetensors": {layout: nd.array(values(2, 40)).to_layout(layout) for layout in LAYOUTS},
        "model-2-of-2.safetensors": {"half": nd.ones(3, dtype="f2"), "ids": nd.arange(4, dtype="i8")},
    }
    for shard, arrays in shards.items():
        nd.save(folder / shard, arrays)
    places = {name: shard for shard, arrays in shards.items() for name in arrays}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": places}))
    return {name: array for arrays in shards.values() for name, array in arrays.items()}


def file_of(header, data=b"", length=0):
    text = json.dumps(header).encode().ljust(length)
    return struct.pack("<Q", len(text)) + text + data


def entry(dtype="F32", shape=(1,), offsets=(0, 4)):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


def noted(note, version=1):
    notes = json.dumps({"version": version, "tensors": {"w": note}})
    return file_of({"w": entry("U8", [4]), "__metadata__": {"mxlite": notes}}, bytes(4))


def assert_refused(path, cause):
    with pytest.raises(FileError, match=cause) as caught:
        nd.load(path)
    assert str(path) in str(caught.value)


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
    assert [array.layout for array in arrays.values()] == LAYOUTS or 0 in shape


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
    assert (loaded["w"].dtype, loaded["w"].layout) == ("f4", "float16")
    assert loaded["w"].tolist() == values(2, 3).astype("f2").tolist() and loaded["s"].tolist() == 1.5


@pytest.mark.parametrize("length", [0x112, ord("<"), ord("{")])
def test_content_tells_the_format_although_a_length_looks_like_another(tmp_path, length):
    header = '{"w":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}}'.ljust(length).encode()
    (tmp_path / "net.params").write_bytes(struct.pack("<Q", length) + header + b"\7")
    assert npx.load(tmp_path / "net.params")["w"].tolist() == [7]


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.safetensors", lambda: [nd.ones(1)], "needs names"),
        ("a.safetensors", lambda: {"__metadata__": nd.ones(1)}, "for itself"),
        ("a.safetensors", lambda: {"w": nd.ones((1, 1)).tostype("csr")}, "a csr array"),
        ("a.safetensors", lambda: {"w": np.ones(1, "c16")}, "complex128"),
        ("a.gguf", lambda: {"w": nd.ones(1)}, "only reads GGUF"),
    ],
)
def test_what_would_not_load_is_not_saved(tmp_path, name, data, cause):
    with pytest.raises(mx.MXNetError, match=cause):
        nd.save(tmp_path / name, data())
    assert not list(tmp_path.iterdir())


DAMAGED = {
    "it is empty": b"",
    "HTML": b"\n<!DOCTYPE html><html>",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n",
    "needs 2,147,483,656 bytes": struct.pack("<Q", 2**31) + b'{"w"',
    "needs 4,398,046,511,": file_of({"w": entry(shape=[2**40], offsets=[0, 2**42])}),
    "do not agree": file_of({"w": entry(shape=[2])}, bytes(4)),
    "has the shape": file_of({"w": entry(shape=[0, 2**62, 2**62], offsets=[0, 0])}),
    "overlaps": file_of({"v": entry(), "w": entry()}, bytes(8)),
    "accounts for": file_of({"w": entry()}, bytes(5)),
    "'w' is given twice": file_of({"v": entry(), "w": entry()}, bytes(4)).replace(b'"v"', b'"w"'),
    "type 'F8_E4M3', of 'w'": file_of({"w": entry("F8_E4M3", [4])}, bytes(4)),
    "not as the metadata describes": noted({"layout": "q8", "shape": [32]}),
    "a later mxlite": noted(None, version=2),
    "big-endian": b"GGUF" + struct.pack(">I2Q", 3, 0, 0),
    "GGUF version 1": b"GGUF" + struct.pack("<3I", 1, 0, 0),
    "truncated or damaged": b"GGUF" + struct.pack("<I3Qc2IQ", 3, 0, 1, 1, b"k", 9, 4, 2**60),
}


@pytest.mark.parametrize("cause", DAMAGED)
def test_damage_is_named(path, cause):
    path.write_bytes(DAMAGED[cause])
    assert_refused(path, cause)


@pytest.mark.parametrize("name", ["model.gguf", "model-1-of-2.safetensors"])
def test_truncation_anywhere_is_named(tmp_path, name):
    write_shards(tmp_path), write_gguf(tmp_path / "model.gguf", ["Q4_0", "F32"])
    for size in reversed(range(1, (tmp_path / name).stat().st_size)):
        os.truncate(tmp_path / name, size)
        assert_refused(tmp_path / name, "truncated")


def test_shards_load_by_their_index_or_folder(tmp_path):
    expected, index = described(write_shards(tmp_path)), tmp_path / "model.safetensors.index.json"
    (shard := tmp_path / "model-1-of-2.safetensors").symlink_to(shard.rename(tmp_path / "blob"))
    assert described(nd.load(index)) == described(npx.load(tmp_path)) == expected
    index.write_text(index.read_text(), "utf-16")
    assert described(nd.load(index)) == expected
    index.unlink()
    assert_refused(tmp_path, "name one of them")
    shard.unlink()
    assert_refused(tmp_path, "but no index")


@pytest.mark.parametrize(
    ("shard", "cause"),
    [
        *((shard, "in its own folder") for shard in ("../a.safetensors", "sub/a.safetensors", "..", "", None)),
        ("absent", "shard 'absent'.*No such file"),
        ("model.safetensors.index.json", "it is JSON"),
        ("model-2-of-2.safetensors", "it lacks 'q8'"),
    ],
)
def test_a_wrong_index_is_named(tmp_path, shard, cause):
    write_shards(tmp_path)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"q8": shard}}))
    assert_refused(tmp_path, cause)


@pytest.mark.parametrize(("shape", "alignment"), [((32,), None), ((3, 64), 256), ((2, 3, 32), 8)])
def test_gguf_tensors_have_their_makers_values(tmp_path, shape, alignment):
    expected = write_gguf(tmp_path / "weights", shape=shape, alignment=alignment)
    loaded = npx.load(tmp_path / "weights")
    assert [array.layout for array in loaded.values()] == ["dense", "float16", "bfloat16", "q8", "q4"]
    for name, array in loaded.items():
        numpy.testing.assert_array_equal(array.asnumpy(), expected[name], strict=True)


def test_a_split_gguf_model_loads_whole_or_not_at_all(tmp_path):
    expected = {dtype: numpy.arange(3, dtype=dtype) for dtype in ("i1", "i2", "i4", "i8", "f8")}
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "llama", split_max_tensors=2)
    for name, array in expected.items():
        writer.add_tensor(name, array)
    writer.write_header_to_file(), writer.write_kv_data_to_file(), writer.write_tensors_to_file(), writer.close()
    first, second, third = sorted(tmp_path.iterdir())
    for loaded in npx.load(first), npx.load(tmp_path):
        for name, array in expected.items():
            numpy.testing.assert_array_equal(loaded[name].asnumpy(), array, strict=True)
    assert list(npx.load(third)) == ["f8"]
    third.replace(second)
    assert_refused(first, "00002-of-00003.*is file 2 of 3")
    second.rename(third)
    assert_refused(first, "00002-of-00003.*No such file")
    assert_refused(first.rename(tmp_path / "model"), "the first of 3 files")
    assert_refused(tmp_path, "but not the first")


def test_only_numbers_make_a_name_a_shards(tmp_path):
    nd.save(tmp_path / "mixture-of-experts.safetensors", {"w": nd.ones(1)})
    assert list(nd.load(tmp_path)) == ["w"]


def test_other_gguf_types_are_refused_by_name(tmp_path):
    write_gguf(tmp_path / "model.gguf", ["F32", "Q5_1"])
    assert_refused(tmp_path / "model.gguf", "type 'Q5_1', of 'q5_1'")
    names = parts.gguf._TYPE_NAMES
    assert all(names[kind] == kind.name for kind in gguf.GGMLQuantizationType if kind < len(names))


@pytest.mark.parametrize("later", [b"", b"\1" * 2**16])
def test_arrays_outlive_a_change_to_their_file(path, later):
    nd.save(path, arrays := {"small": nd.array(values(64, 64)).to_layout("q8"), "dense": nd.ones(4096)})
    loaded = nd.load(path)
    path.write_bytes(later)
    assert described(loaded) == described(arrays)


def test_a_change_during_the_load_is_noticed(path, monkeypatch):
    nd.save(path, {"w": nd.ones(3)})
    monkeypatch.setattr(parts, "map_if_safe", lambda file: os.utime(path, (0, 0)))
    assert_refused(path, "changed while it was read")


@pytest.mark.skipif(not hasattr(fcntl, "F_ADD_SEALS"), reason="this build of Python cannot seal a file")
@pytest.mark.parametrize("names", ["", "WRITE", "WRITE SHRINK"])
def test_only_a_file_that_cannot_change_is_mapped_and_none_is_held_twice(path, names):
    seals = sum(getattr(fcntl, f"F_SEAL_{name}") for name in names.split())
    nd.save(path, arrays := {"w": nd.array(values(512, 1024)).to_layout("bfloat16"), "b": nd.ones(3)})
    with open(os.memfd_create("model", os.MFD_ALLOW_SEALING), "wb", buffering=0) as file:
        file.write(path.read_bytes())
        fcntl.fcntl(file, fcntl.F_ADD_SEALS, seals)
        tracemalloc.start()
        loaded = nd.load(f"/proc/self/fd/{file.fileno()}")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert round(peak / path.stat().st_size) == (0 if seals & fcntl.F_SEAL_SHRINK else 1)
    loaded["b"] *= 1
    assert described(loaded) == described(arrays)


@pytest.mark.parametrize("layout", ["dense", *LAYOUTS])
def test_a_block_saves_and_loads_its_parameters(path, layout):
    net, twin, plain = gluon.nn.Dense(3, in_units=40), gluon.nn.Dense(3, in_units=40), gluon.nn.Dense(3)
    net.initialize()
    net.to_layout(layout), twin.to_layout(layout)
    net.save_parameters(path)
    assert dict(safetensors.deserialize(path.read_bytes())).keys() == {"weight", "bias"}
    twin.load_parameters(path.parent), plain.load_parameters(path)
    assert [nd.load(path)["weight"].layout, twin.weight.data().layout] == [layout] * 2
    for other in twin, plain:
        numpy.testing.assert_array_equal(other.weight.data().asnumpy(), net.weight.data().asnumpy())


@pytest.mark.parametrize("layout", LAYOUTS)
def test_views_of_small_weights_are_saved_as_they_read(path, layout):
    w = np.array(values(6, 40)).to_layout(layout)
    npx.save(path, views := {"rows": w[2:5], "row": w[1], "T": w.T, "columns": w[:, 3:9], "flat": w.reshape(-1)})
    for name, loaded in npx.load(path).items():
        numpy.testing.assert_array_equal(loaded.asnumpy(), views[name].asnumpy())
