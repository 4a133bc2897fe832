"""Stored sparse arrays keep loading. MXNet 1.9.1 wrote the samples that bear its name."""

import pickle
import struct
from pathlib import Path

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd
from tests.processes import run_python

SAMPLES = Path(__file__).with_name("samples")
VALUES = [[0, 2, 0], [0, 0, 0], [3, 0, 4]]
PARAMS = (SAMPLES / "mxnet.params").read_bytes()


@pytest.mark.parametrize(("name", "load"), [("mxnet.params", nd.load_frombuffer), ("mxlite_v2.pickle", pickle.loads)])
def test_samples_load(name, load):
    arrays = load((SAMPLES / name).read_bytes())
    assert [(a.stype, a.dtype) for a in arrays.values()] == [("csr", np.float32), ("row_sparse", np.float64)]
    assert [array.asnumpy().tolist() for array in arrays.values()] == [VALUES, VALUES]


def test_a_pickle_of_mxnets_loads_under_the_alias(tmp_path):
    script = tmp_path / "load.py"
    script.write_text(
        "import pickle, sys\n"
        "print([(a.stype, a.asnumpy().tolist()) for a in pickle.load(open(sys.argv[1], 'rb')).values()])"
    )
    process = run_python("-m", "mxlite", "exec", script, SAMPLES / "mxnet.pickle")
    assert process.stdout.strip() == str([(stype, np.float32(VALUES).tolist()) for stype in ("csr", "row_sparse")])


def test_saving_writes_mxnets_bytes(tmp_path):
    nd.save(tmp_path / "again.params", nd.load_frombuffer(PARAMS))
    assert (tmp_path / "again.params").read_bytes() == PARAMS


def edited(old, new):
    old, new = (struct.pack(f"<{len(words)}q", *words) for words in (old, new))
    assert PARAMS.count(old) == 1
    return PARAMS.replace(old, new)


COMPONENTS = [0, 1, 1, 3, 1, 0, 2]  # The matrix's indptr, and then its indices.


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([0, 1, 1, 3, 1, 0, 3], "indices holds 3"),
        ([0, 1, 1, 3, -1, 0, 2], "indices holds -1"),
        ([0, 2, 1, 3, 1, 0, 2], "indptr decreases"),
        ([0, 1, 1, 9, 1, 0, 2], "indptr runs from 0 to 9"),
    ],
)
def test_malformed_components_in_a_file_are_refused(words, cause):
    with pytest.raises(mx.MXNetError, match=cause):
        nd.load_frombuffer(edited(COMPONENTS, words))


def test_unsorted_indices_in_a_file_are_sorted():
    matrix = nd.load_frombuffer(edited(COMPONENTS, [0, 1, 1, 3, 1, 2, 0]))["csr"]
    assert (matrix.indices.asnumpy().tolist(), matrix.data.asnumpy().tolist()) == ([1, 0, 2], [2, 4, 3])
