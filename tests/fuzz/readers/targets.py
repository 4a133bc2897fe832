"""For each reader: valid files, how they are damaged, and what a user would do with them.

`damage(rng)` returns files by name. `read(folder)` reads them and uses the result, and may raise an `MXNetError`.
"""

import contextlib
import json
import math
import pickle
import random
import typing

import numpy as np
import onnx

import mxlite as mx
from mxlite import _runtime, nd, recordio, sym
from mxlite._runtime import find_operator, small
from mxlite._runtime.operator import operators_by_name
from mxlite.cli import tensor_listing
from mxlite.errors import OutOfMemoryError
from mxlite.onnx import InferenceSession
from mxlite.testing import Sample
from tests.backends.kernels.cases import all_cases
from tests.fuzz.readers import mutations
from tests.fuzz.readers.mutations import repeatedly
from tests.nd.test_serialization import SAMPLES, file_of
from tests.nd.test_tensor_files import write_gguf, write_shards
from tests.onnx import test_session
from tests.symbol import test_graph_files, test_np_graphs, test_optimized_graphs, test_subgraphs

SMALL = 20_000  # Elements. A valid file may ask for any amount of work, so only small work is done.


def _are_small(shapes):
    return all(math.prod(extent or 1 for extent in shape) <= SMALL for shape in shapes)


@contextlib.contextmanager
def _naming(folder):
    try:
        yield
    except mx.MXNetError as error:
        assert str(folder) in str(error), f"the error does not name the file: {error}"
        raise


def _contents(arrays):
    named = arrays.items() if isinstance(arrays, dict) else enumerate(arrays)
    return [
        (name, array.shape, array.dtype, array.stype, _are_small([array.shape]) and array.asnumpy().tobytes())
        for name, array in named
    ]


def _small_cases():
    """Return the rows of the kernel suite, in a list for each operator."""
    by_operator = {}
    for case in all_cases():
        if _are_small(sample.shape for sample in case.inputs):
            by_operator.setdefault(case.name, []).append(case)
    return [by_operator[name] for name in sorted(by_operator)]


def _graph_of(case):
    nodes = [
        {"op": "null", "name": f"x{place}", "inputs": [], "attrs": {"__shape__": str(sample.shape)}}
        for place, sample in enumerate(case.inputs)
    ]
    attrs = {name: str(value) for name, value in case.attributes.items()}
    call = {"op": case.name, "name": "y", "inputs": [[place, 0] for place in range(len(nodes))], "attrs": attrs}
    return json.dumps({"nodes": [*nodes, call], "heads": [[len(nodes), 0]]})


class Parameters:
    def __init__(self, folder):
        self._keys = list(SAMPLES)

    def damage(self, rng):
        valid = file_of(*rng.sample(self._keys, rng.randint(1, 3)), named=rng.random() < 0.5)
        return {"model.params": repeatedly(mutations.binary, rng, valid)}

    def read(self, folder):
        """A file is read natively and a buffer in Python, so each checks the other."""
        path, from_buffer = folder / "model.params", None
        with contextlib.suppress(mx.MXNetError):
            from_buffer = _contents(nd.load_frombuffer(path.read_bytes()))
        try:
            with _naming(folder):
                from_file = nd.load(path)
        except mx.MXNetError:
            assert from_buffer is None, "only the buffer loads"
            raise
        assert _contents(from_file) == from_buffer, "the file and the buffer differ"


def _read_tensors(path):
    with _naming(path.parent):
        arrays = nd.load(path)
    listed = tensor_listing.sections_of(tensor_listing.find_parts(str(path)))["Tensors"]
    assert len(listed) == len(arrays), "inspect lists other tensors"
    nd.save(saved := path.with_name("saved.safetensors"), arrays)
    assert _contents(nd.load(saved)) == _contents(arrays), "saving changes the arrays"


class Safetensors:
    def __init__(self, folder):
        write_shards(folder)
        self._files = {path.name: path.read_bytes() for path in sorted(folder.glob("model*"))}

    def damage(self, rng):
        valid = self._files[name := rng.choice(list(self._files))]
        if rng.random() < 0.4:
            return self._files | {name: repeatedly(mutations.binary, rng, valid)}
        if name.endswith(".json"):
            repeatedly(mutations.document, rng, index := json.loads(valid))
            return self._files | {name: json.dumps(index).encode()}
        start = 8 + int.from_bytes(valid[:8], "little")
        header = json.loads(valid[8:start])
        if "__metadata__" in header and rng.random() < 0.5:
            repeatedly(mutations.document, rng, notes := json.loads(header["__metadata__"]["mxlite"]))
            header["__metadata__"]["mxlite"] = json.dumps(notes)
        else:
            repeatedly(mutations.document, rng, header)
        text = json.dumps(header).encode()
        return self._files | {name: len(text).to_bytes(8, "little") + text + valid[start:]}

    def read(self, folder):
        _read_tensors(folder / "model.safetensors.index.json")


class GGUF:
    def __init__(self, folder):
        write_gguf(folder / "model.gguf")
        self._valid = (folder / "model.gguf").read_bytes()

    def damage(self, rng):
        return {"model.gguf": repeatedly(mutations.binary, rng, self._valid)}

    def read(self, folder):
        _read_tensors(folder / "model.gguf")


def _reloaded(folder):
    with _naming(folder):
        net = sym.load(folder / "net.json")
    net.save(folder / "saved.json")
    assert sym.load(folder / "saved.json").list_outputs() == net.list_outputs(), "saving changes the outputs"
    net.attr_dict(), net.debug_str(), net.infer_type_partial()
    return net


class Symbols:
    def __init__(self, folder):
        x = sym.var("x", shape=(1, 3, 6, 6), dtype="float32", lr_mult=2, init=mx.init.One())
        y = sym.BatchNorm(sym.Convolution(x, kernel=(3, 3), pad=(1, 1), num_filter=4, name="c"), name="n")
        y = sym.concat(*sym.split(sym.Pooling(y.relu(), kernel=(2, 2), stride=(2, 2)), num_outputs=2), dim=1)
        words = sym.Embedding(sym.var("x", shape=(3, 2), stype="default"), input_dim=5, output_dim=4, name="e")
        steps = sym.RNN(words, state=sym.zeros((1, 0, 3)), mode="gru", state_size=3, num_layers=1, name="r")
        nets = [sym.SoftmaxOutput(sym.FullyConnected(y.flatten(), num_hidden=3, name="f"), name="s")]
        nets.append(steps.reshape((-3, 0)).transpose((1, 0)).slice_axis(axis=0, begin=0, end=2) * 2)
        for program in ("running_sum", "nested", "doubling", "branch"):
            inputs = sym.var("x", shape=(3, 2)), sym.var("s", shape=(2,)), sym.var("w", shape=(2,))
            nets.append(sym.Group(getattr(test_subgraphs, program)(sym, *inputs)))
        self._texts = [net.tojson() for net in nets]
        for old in (test_graph_files.FIRST, test_graph_files.SECOND):
            self._texts.append(old.replace('"name": "x",', '"name": "x", "attr": {"__shape__": "(1L, 2L)"},'))
        self._operators, self._cases = sorted(operators_by_name()), _small_cases()

    def damage(self, rng):
        text = rng.choice(self._texts) if rng.random() < 0.4 else _graph_of(rng.choice(rng.choice(self._cases)))
        kind = rng.random()
        if kind < 0.1:
            return {"net.json": repeatedly(mutations.binary, rng, text.encode(rng.choice(["utf-8", "utf-16"])))}
        document = json.loads(text)
        for unread in ("arg_nodes", "node_row_ptr"):
            document.pop(unread, None)
        if kind < 0.25:
            rng.choice(document["nodes"]).update(op=rng.choice(self._operators), attrs={})
        else:
            repeatedly(mutations.document, rng, document)
        return {"net.json": json.dumps(document).encode()}

    def read(self, folder):
        net = _reloaded(folder)
        if _are_small(shape for shapes in net.get_internals().infer_shape_partial() for shape in shapes):
            with contextlib.suppress(OutOfMemoryError):
                executor = net.simple_bind(mx.cpu())
                for array in executor.arg_arrays:
                    array[:] = 1  # With zeros, a loop may rightly go on for ever.
                executor.forward(is_train=True)
                executor.backward()
                nd.waitall()


class Attributes:
    """Starts from the rows of the kernel suite, so every operator is reached."""

    def __init__(self, folder):
        self._cases = [cases for cases in _small_cases() if find_operator(cases[0].name).attributes()]

    def damage(self, rng):
        case = rng.choice(rng.choice(self._cases))
        declared = find_operator(case.name).attributes()
        attrs = {name: str(value) for name, value in case.attributes.items()}
        for _ in range(rng.choice([1, 1, 2, 3])):
            name = rng.choice(list(declared))
            choices = [word for word in typing.get_args(declared[name].annotation) if isinstance(word, str)]
            old = attrs.get(name, str(declared[name].default) if hasattr(find_operator(case.name), name) else "1")
            attrs[name] = rng.choice(choices) if choices and rng.random() < 0.5 else mutations.attribute(rng, old)
        backend = rng.choice(["auto", "auto", "numpy", *["onednn"] * ("onednn" in mx.available_backends())])
        call = {"op": case.name, "attrs": attrs, "inputs": case.inputs, "backend": backend}
        return {"call.json": json.dumps(call).encode()}

    def read(self, folder):
        call = json.loads((folder / "call.json").read_bytes())
        definition, samples = find_operator(call["op"]), [Sample(tuple(s[0]), *s[1:]) for s in call["inputs"]]
        specs = [_runtime.Spec(sample.shape, np.dtype(sample.dtype)) for sample in samples]
        absent = [] if definition.is_variadic() else [None] * (len(definition.inputs) - len(specs))
        inferred = definition(**call["attrs"]).infer(*specs, *absent)
        if _are_small(spec.shape for spec in ([inferred] if hasattr(inferred, "shape") else inferred)):
            arrays = [nd.array(sample.draw(np.random.default_rng(0)), dtype=sample.dtype) for sample in samples]
            with mx.backend(call["backend"]), contextlib.suppress(OutOfMemoryError):
                _runtime.function(definition)(*arrays, **call["attrs"])
                nd.waitall()


class RecordIO:
    def __init__(self, folder):
        pixels, self._sets = np.arange(48, dtype=np.uint8).reshape(4, 4, 3), []
        split = bytes.fromhex("0a23d7ce") * 2 + b"tail"  # The magic word, at which a record is cut in parts.
        images = [
            [recordio.pack_img((0, label, 7, 0), pixels, img_fmt=suffix) for label in (1, [2])]
            for suffix in (".png", ".jpg", ".bmp")
        ]
        for records in [[recordio.pack((0, [1, 2], 0, 0), split), recordio.pack((0, 1, 1, 0), b"a"), b""], *images]:
            with recordio.MXIndexedRecordIO(folder / "data.idx", folder / "data.rec", "w") as writer:
                for key, record in enumerate(records):
                    writer.write_idx(key, record)
            self._sets.append({name: (folder / name).read_bytes() for name in ("data.rec", "data.idx")})

    def damage(self, rng):
        files = rng.choice([self._sets[0], rng.choice(self._sets)])
        name, mutate = ("data.rec", mutations.binary) if rng.random() < 0.75 else ("data.idx", mutations.text_file)
        return files | {name: repeatedly(mutate, rng, files[name])}

    def read(self, folder):
        records, index = folder / "data.rec", folder / "data.idx"
        with contextlib.suppress(mx.MXNetError), _naming(folder):
            reader = recordio.MXIndexedRecordIO(index, records, "r")
            assert all(isinstance(reader.read_idx(key), bytes) for key in reader.keys)
        with _naming(folder), recordio.MXRecordIO(records, "r") as reader:
            contents = list(iter(reader.read, None))
        assert sum(map(len, contents)) <= records.stat().st_size, "more was read than the file holds"
        for content in contents:
            recordio.unpack_img(content)
        with _naming(folder):
            options = {"data_shape": (3, 4, 4), "batch_size": 2, "preprocess_threads": 1}
            list(mx.io.ImageRecordIter(path_imgrec=str(records), path_imgidx=str(index), **options))


class LibSVM:
    def __init__(self, folder):
        self._texts = [b"1 0:0.5 3:2\n-1\n2.5 qid:3 1:1e-3 2:7 # note\n", b"\xef\xbb\xbf0 4:1 2:3\r\n\r\n1\t1:100\r\n"]

    def damage(self, rng):
        dtype = rng.choice(["float32", "float32", "float16", "float64", "int8", "int64", "uint8"])
        return {f"rows.{dtype}": repeatedly(mutations.text_file, rng, rng.choice(self._texts))}

    def read(self, folder):
        (path,) = folder.iterdir()
        with _naming(folder):
            batches = mx.io.LibSVMIter(data_libsvm=str(path), data_shape=(5,), batch_size=2, dtype=path.suffix[1:])
        for batch in batches:
            batch.data[0].check_format()
            assert (batch.data[0].asnumpy().shape, batch.label[0].shape) == ((2, 5), (2,))


class OptimizedGraphs:
    """Those that MXNet fused, converted or quantized."""

    def __init__(self, folder):
        self._texts = [path.read_text() for path in sorted(test_optimized_graphs.SAMPLES.glob("*-symbol.json"))]

    def damage(self, rng):
        return {
            "net.json": json.dumps(repeatedly(mutations.document, rng, json.loads(rng.choice(self._texts)))).encode()
        }

    def read(self, folder):
        net = _reloaded(folder)
        for known in {"data": (2, 3, 6, 6)}, {"data": (2, 4)}, {}:  # The samples take different inputs.
            with contextlib.suppress(mx.MXNetError):
                net.infer_shape_partial(**known)


class NpGraphs(OptimizedGraphs):
    """Those that MXNet saved under `set_np`."""

    def __init__(self, folder):
        self._texts = [test_np_graphs.text_of(nodes, heads) for _, nodes, heads, *_ in test_np_graphs.RECORDED]

    def read(self, folder):
        net, inputs = _reloaded(folder), test_np_graphs.inputs()
        if set(names := net.list_inputs()) <= set(inputs):
            _, shapes, _ = net.get_internals().infer_shape_partial(**{name: inputs[name].shape for name in names})
            if _are_small(shape or () for shape in shapes):
                with contextlib.suppress(OutOfMemoryError), np.errstate(all="ignore"):
                    net.bind(mx.cpu(), {name: test_np_graphs.as_nd(inputs[name]) for name in names}).forward()
                    nd.waitall()


class ONNX:
    """A model whose weights are in a second file."""

    def __init__(self, folder):
        model = test_session.model(test_session.LAYER, w=test_session.W, b=test_session.B)
        onnx.save(model, folder / "m.onnx", save_as_external_data=True, location="data", size_threshold=0)
        self._files = {name: (folder / name).read_bytes() for name in ("m.onnx", "data")}

    def damage(self, rng):
        if rng.random() < 0.6:
            name = rng.choice(["data", *["m.onnx"] * 9])
            return self._files | {name: repeatedly(mutations.binary, rng, self._files[name])}
        model = onnx.ModelProto.FromString(self._files["m.onnx"])
        entry = rng.choice(rng.choice(model.graph.initializer).external_data)
        entry.value = mutations.text(rng, entry.value).encode(errors="replace")
        return self._files | {"m.onnx": model.SerializeToString()}

    def read(self, folder):
        session = InferenceSession(folder / "m.onnx")
        session.get_inputs(), session.get_outputs(), session.get_modelmeta()
        session.run(None, {"x": test_session.floats(2, 96)})


class SmallPickles:
    """Only the fields are damaged, as the stream around them is Python's to read."""

    def __init__(self, folder):
        self._arrays = [
            xp.ones((3, 40), dtype="f4").to_layout(name) for xp in (nd, mx.np) for name in sorted(small.NAMES)
        ]

    def damage(self, rng):
        restore, (version, layout, shape, data) = rng.choice(self._arrays).__reduce_ex__(4)[:2]
        fields = repeatedly(mutations.document, rng, [version, layout, list(shape)]) if rng.random() < 0.7 else None
        fields = [tuple(each) if isinstance(each, list) else each for each in fields or [version, layout, shape]]
        data = mutations.binary(rng, bytes(data)) if rng.random() < 0.4 else bytes(data)
        return {"call.pickle": pickle.dumps((restore, [*fields, data]))}

    def read(self, folder):
        restore, fields = pickle.loads((folder / "call.pickle").read_bytes())
        if _are_small([(array := restore(*fields)).shape]):
            with mx.backend("numpy"):
                expected = array.asnumpy()
            np.testing.assert_array_equal(array.to_layout("dense").asnumpy(), expected)


class DetectionLabels:
    def __init__(self, folder):
        self._label = np.float32([2, 5, 0, 0.1, 0.2, 0.6, 0.7, 1, 0.5, 0.5, 0.9, 0.8])

    def damage(self, rng):
        if rng.random() < 0.4:
            return {"label": repeatedly(mutations.binary, rng, self._label.tobytes())}
        label = self._label.copy()
        label[rng.randrange(label.size)] = rng.choice([*mutations.EDGES, np.nan, np.inf, -np.inf, 3e38, -3e38, 1e-40])
        return {"label": label.tobytes()}

    def read(self, folder):
        stored = (folder / "label").read_bytes()
        with recordio.MXRecordIO(path := folder / "boxes.rec", "w") as writer:
            for label in self._label, np.frombuffer(stored, np.float32, len(stored) // 4):
                writer.write(recordio.pack_img((0, label, 0, 0), np.zeros((8, 8, 3), np.uint8), img_fmt=".png"))
        random.seed(0)
        with _naming(folder):
            batches = mx.image.ImageDetIter(2, (3, 8, 8), path, rand_crop=0.5, rand_pad=0.5, rand_mirror=True)
            assert all(batch.label[0].shape == (2, *batches.label_shape) for batch in batches)


_KINDS = Parameters, Safetensors, GGUF, Symbols, OptimizedGraphs, NpGraphs, Attributes, RecordIO, LibSVM, ONNX
READERS = {reader.__name__.lower(): reader for reader in (*_KINDS, SmallPickles, DetectionLabels)}
