"""Record files, their indexes, and the images in them."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mxlite import recordio
from mxlite._support import codec
from mxlite.errors import FileError, InvalidValueError

MAGIC = bytes.fromhex("0a23d7ce")
RECORDS = [b"abcd" + MAGIC + b"e", b"", b"xyz"]


@pytest.fixture
def paths(tmp_path):
    paths = tmp_path / "a.idx", tmp_path / "a.rec"
    with recordio.MXIndexedRecordIO(*paths, "w") as writer:
        for key, record in enumerate(RECORDS):
            writer.write_idx(key, record)
    return paths


def test_the_stored_form(paths):
    parts = ["04000020 61626364", "01000060 65000000", "00000000", "03000000 78797a00"]
    assert paths[1].read_bytes() == b"".join(MAGIC + bytes.fromhex(part) for part in parts)
    assert paths[0].read_text() == "0\t0\n1\t24\n2\t32\n"


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.lists(st.just(MAGIC) | st.binary(max_size=4)).map(b"".join), max_size=4))
def test_round_trip(tmp_path, records):
    with recordio.MXRecordIO(tmp_path / "b.rec", "w") as writer:
        for record in records:
            writer.write(record)
    assert list(iter(recordio.MXRecordIO(tmp_path / "b.rec", "r").read, None)) == records


def test_index_as_users_save_it(paths):
    paths[0].write_bytes(b"\xef\xbb\xbf0\t0\r\n2\t32\r\n\r\n")
    reader = recordio.MXIndexedRecordIO(*paths, "r")
    assert [reader.read_idx(key) for key in reader.keys] == RECORDS[::2]
    paths[0].write_text("0\t0\n\n1\tx\n")
    with pytest.raises(FileError, match=r"a\.idx, line 3"):
        reader.reset()


def test_damage_names_file_and_offset(paths):
    for size, offset in [(43, 32), (35, 32), (12, 12)]:
        os.truncate(paths[1], size)
        with pytest.raises(FileError, match=rf"a\.rec at offset {offset}"):
            list(iter(recordio.MXRecordIO(paths[1], "r").read, None))
    with pytest.raises(FileError, match=r"a\.idx at offset 0"):
        recordio.MXRecordIO(paths[0], "r").read()


def test_threads_and_pickles(paths):
    reader = recordio.MXIndexedRecordIO(*paths, "r")
    copy = pickle.loads(pickle.dumps(reader))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(reader.read_idx, [0, 1, 2] * 50)) == RECORDS * 50
    assert copy.read() == RECORDS[0]
    with pytest.raises(TypeError, match="would empty"):
        pickle.dumps(recordio.MXRecordIO(paths[1], "w"))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_reader_has_its_own_position(paths):
    reader = recordio.MXRecordIO(paths[1], "r")
    if (child := os.fork()) == 0:
        os._exit(list(iter(reader.read, None)) != RECORDS)
    assert os.waitpid(child, 0)[1] == 0
    assert reader.read() == RECORDS[0]


def test_headers():
    assert recordio.unpack(recordio.pack((9, 2.5, 7, 0), b"x")) == ((0, 2.5, 7, 0), b"x")
    record = recordio.pack((0, [1, 2], 7, 0), b"x")
    header, content = recordio.unpack(record)
    assert (header.flag, header.label.tolist(), content) == (2, [1, 2], b"x")
    with pytest.raises(InvalidValueError, match="2 labels"):
        recordio.unpack(record[:-2])


def test_images_are_bgr():
    blue = np.full((4, 5, 3), [255, 0, 0], np.uint8)
    record = recordio.pack_img((0, 0, 0, 0), blue, img_fmt=".png")
    np.testing.assert_array_equal(recordio.unpack_img(record)[1], blue, strict=True)
    np.testing.assert_array_equal(codec.decode(recordio.unpack(record)[1]), blue[..., ::-1])
    np.testing.assert_array_equal(recordio.unpack_img(record, 0)[1], np.full((4, 5), 29))
    np.testing.assert_allclose(recordio.unpack_img(recordio.pack_img((0, 0, 0, 0), blue))[1], blue, atol=2)
    with pytest.raises(InvalidValueError, match="image"):
        recordio.unpack_img(record[:-30])


def test_a_signalling_nan_is_packed_as_a_label_without_a_warning():
    label = np.uint32([0x7FA00000]).view(np.float32)
    header, _ = recordio.unpack(recordio.pack((0, label, 0, 0), b""))
    assert np.isnan(header.label).all()
