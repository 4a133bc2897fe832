"""Targets for the files of models: weights and graphs."""

import contextlib
import json
import typing
import warnings

import numpy as np
import onnx

import mxlite as mx
from mxlite import _runtime, nd, sym
from mxlite._runtime import find_operator
from mxlite._runtime.operator import operators_by_name
from mxlite.cli import tensor_listing
from mxlite.errors import OutOfMemoryError
from mxlite.onnx import InferenceSession
from mxlite.testing import Sample
from tests.backends.kernels.cases import all_cases
from tests.fuzz.readers import mutations
from tests.fuzz.readers.mutations import repeatedly
from tests.fuzz.readers.support import are_small, naming
from tests.nd.test_serialization import SAMPLES, file_of
from tests.nd.test_tensor_files import write_gguf, write_shards
from tests.onnx import test_session
from tests.symbol import test_graph_files, test_np_graphs, test_optimized_graphs, test_subgraphs


def _contents(arrays):
    named = arrays.items() if isinstance(arrays, dict) else enumerate(arrays)
    return [
        (name, array.shape, array.dtype, array.stype, are_small([array.shape]) and array.asnumpy().tobytes())
        for name, array in named
    ]


def _small_cases():
    """Return the rows of the kernel suite, in a list for each operator."""
    by_operator = {}
    for case in all_cases():
        if are_small(sample.shape for sample in case.inputs):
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
            with naming(folder):
                from_file = nd.load(path)
        except mx.MXNetError:
            assert from_buffer is None, "only the buffer loads"
            raise
        assert _contents(from_file) == from_buffer, "the file and the buffer differ"


def _read_tensors(path):
    with naming(path.parent):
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
    with naming(folder):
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
        if are_small(shape for shapes in net.get_internals().infer_shape_partial() for shape in shapes):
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
        if are_small(spec.shape for spec in ([inferred] if hasattr(inferred, "shape") else inferred)):
            arrays = [nd.array(sample.draw(np.random.default_rng(0)), dtype=sample.dtype) for sample in samples]
            with mx.backend(call["backend"]), contextlib.suppress(OutOfMemoryError):
                _runtime.function(definition)(*arrays, **call["attrs"])
                nd.waitall()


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
            if are_small(shape or () for shape in shapes):
                with contextlib.suppress(OutOfMemoryError), np.errstate(all="ignore"), warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "Degrees of freedom")  # NumPy's, for too large a ddof.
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
