"""Targets for the formats that are mxlite's own."""

import json
import pickle
import zlib

import numpy as np

import mxlite as mx
from mxlite import gluon, nd
from mxlite._runtime import small
from mxlite.bench import compare, results
from mxlite.optimizer import _format
from tests.fuzz.readers import mutations
from tests.fuzz.readers.mutations import repeatedly
from tests.fuzz.readers.support import are_small, naming


def _damaged_json(rng, text):
    if rng.random() < 0.2:
        return repeatedly(mutations.binary, rng, text)
    return json.dumps(repeatedly(mutations.document, rng, json.loads(text))).encode()


class Pickles:
    """Only the fields of an array are damaged, as the stream around them is Python's to read."""

    def __init__(self, folder):
        self._arrays = [
            xp.ones((3, 40), dtype="f4").to_layout(name) for xp in (nd, mx.np) for name in sorted(small.NAMES)
        ]
        self._arrays += [xp.ones((2, 3), dtype=dtype) for xp in (nd, mx.np) for dtype in ("f4", "i1")]
        self._arrays += [mx.np.ones((2, 3)).T, *(nd.eye(3).tostype(stype) for stype in ("csr", "row_sparse"))]

    def damage(self, rng):
        restore, fields = rng.choice(self._arrays).__reduce_ex__(4)[:2]
        place = [type(field) for field in fields].index(bytes)
        before, data, after = json.loads(json.dumps(fields[:place])), fields[place], fields[place + 1 :]
        if rng.random() < 0.7:
            repeatedly(mutations.document, rng, before)
        before = [tuple(field) if isinstance(field, list) else field for field in before]
        data = mutations.binary(rng, data) if rng.random() < 0.4 else data
        return {"call.pickle": pickle.dumps((restore, [*before, data, *after]))}

    def read(self, folder):
        restore, fields = pickle.loads((folder / "call.pickle").read_bytes())
        if are_small([(array := restore(*fields)).shape]):
            with mx.backend("numpy"):
                expected = array.asnumpy()
            copy = array.to_layout("dense") if array.layout in small.NAMES else array.copy()
            np.testing.assert_array_equal(copy.asnumpy(), expected)


class OptimizerStates:
    """Mostly the checksum is made to fit, so that the damage reaches what lies behind it."""

    def __init__(self, folder):
        self._weights = {0: nd.ones((2, 3)), 1: nd.ones(2, dtype="float16")}
        updater = self._updater()
        for index, weight in self._weights.items():
            updater(index, weight.copy(), weight)
        self._valid = [updater.get_states(dump_optimizer) for dump_optimizer in (False, True)]

    @staticmethod
    def _updater():
        schedule = mx.lr_scheduler.FactorScheduler(2, 0.5)
        return mx.optimizer.Updater(mx.optimizer.Adam(0.01, multi_precision=True, lr_scheduler=schedule), ["w1", "w0"])

    def damage(self, rng):
        valid, header = rng.choice(self._valid), _format._HEADER
        if rng.random() < 0.1:
            return {"states": repeatedly(mutations.binary, rng, valid)}
        magic, version, length = header.unpack_from(valid)
        text = _damaged_json(rng, valid[header.size :][:length])
        content = header.pack(magic, version, len(text)) + text + valid[header.size + length : -4]
        return {"states": content + zlib.crc32(content).to_bytes(4, "little")}

    def read(self, folder):
        updater = self._updater()
        before = updater.get_states(True)
        try:
            with naming(folder):
                updater.load(folder / "states", self._weights)
        except mx.MXNetError:
            assert updater.get_states(True) == before, "refused states changed the optimizer"
            raise


class Outlines:
    """The tree of blocks that `Block.save` writes."""

    def __init__(self, folder):
        self._net = gluon.nn.Sequential(prefix="net_")
        with self._net.name_scope():
            self._net.add(gluon.nn.Dense(2, in_units=2), inner := gluon.nn.HybridSequential())
            inner.add(gluon.nn.Dense(3, in_units=2), gluon.nn.BatchNorm(in_channels=3))
        self._net.initialize()
        self._net.save(folder / "net")
        self._files = {path.name: path.read_bytes() for path in folder.glob("net-*")}

    def damage(self, rng):
        return self._files | {"net-model.json": _damaged_json(rng, self._files["net-model.json"])}

    def read(self, folder):
        with naming(folder):
            self._net.load(folder / "net")


class BenchmarkResults:
    def __init__(self, folder):
        result = results.Result(results.Taken("loops", "sweep"), results.Timing(1e-6, 2e-6, 3e-6, 4e-6, 5, 0.0))
        keys = [results.Key("sweep", "exp", 100, runner) for runner in ("loops", results.PLAIN_NUMPY)]
        self._run = results.Run("today", {"threads": 2}, dict.fromkeys(keys, result))
        results.save(self._run, folder / "run.json")
        self._valid = (folder / "run.json").read_bytes()

    def damage(self, rng):
        return {"run.json": _damaged_json(rng, self._valid)}

    def read(self, folder):
        with naming(folder):
            run = results.load(folder / "run.json")
        str(compare.compare(self._run, run)), str(compare.compare(run, self._run))
