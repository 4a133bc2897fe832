"""Damaged, old and half-written files, through everything that loads or saves a model."""

import contextlib
import resource
import signal
import struct

import numpy as np
import pytest

import mxlite as mx
from mxlite import gluon, nd, npx, sym
from mxlite.errors import FileError
from tests.nd.test_serialization import SAMPLES
from tests.processes import run_python
from tests.symbol.test_graph_files import FIRST, SECOND


def dense():
    block = gluon.nn.Dense(2, in_units=2, prefix="")
    block.initialize()
    block.hybridize()
    block(nd.ones((1, 2)))
    return block


def module():
    result = mx.mod.Module(sym.FullyConnected(sym.var("data"), num_hidden=2), label_names=None)
    result.bind([("data", (1, 2))])
    result.init_params()
    result.init_optimizer(optimizer="adam")
    return result


PARAMS, GRAPH = "net-0000.params", "net-symbol.json"
LOADERS = {
    "nd": lambda: nd.load(PARAMS),
    "npx": lambda: npx.load(PARAMS),
    "load_parameters": lambda: dense().load_parameters(PARAMS),
    "imports": lambda: gluon.SymbolBlock.imports(GRAPH, "data", PARAMS),
    "Module": lambda: mx.mod.Module.load("net", 0),
    "load_checkpoint": lambda: mx.model.load_checkpoint("net", 0),
}
SAVERS = {
    "nd": lambda: nd.save(PARAMS, nd.ones(9)),
    "npx": lambda: npx.save(PARAMS, mx.np.ones(9)),
    "symbol": lambda: sym.var("x").save(GRAPH),
    "save_parameters": lambda: dense().save_parameters(PARAMS),
    "export": lambda: dense().export("net"),
    "Trainer": lambda: gluon.Trainer(dense().collect_params(), "adam").save_states(PARAMS),
    "save_checkpoint": lambda: module().save_checkpoint("net", 0),
    "save_optimizer_states": lambda: module().save_optimizer_states(PARAMS),
}


@pytest.fixture
def backend():
    """No kernel reads or writes a file."""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dense().export("net")
    return tmp_path


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize("load", LOADERS.values(), ids=LOADERS)
def test_damage_is_named_with_its_file(folder, load):
    whole, huge = (folder / PARAMS).read_bytes(), struct.pack("<Q", 2**40)
    causes = {
        whole[:70]: "truncated",
        whole[:16] + huge + whole[24:]: f"counts {2**40} arrays",
        whole[:36] + huge + whole[44:]: "more bytes are needed",
        b"<!DOCTYPE html>": "HTML",
        b"version https://git-lfs.github.com/spec/v1": "Git LFS",
    }
    for damaged, cause in causes.items():
        (folder / PARAMS).write_bytes(damaged)
        with pytest.raises(FileError, match=f"{PARAMS}.*{cause}"):
            load()


@pytest.mark.parametrize("text", [FIRST, SECOND], ids=["param", "attr"])
@pytest.mark.parametrize("name", mx.available_backends())
def test_an_old_checkpoint_from_a_gpu_runs(folder, text, name):
    one_two = bytes.fromhex(SAMPLES["v0"][0].replace("02000000 01000000", "01000000", 1))  # A vector.
    keys = [b"arg:n_gamma", b"arg:n_beta", b"aux:n_moving_mean", b"aux:n_moving_var"]
    names = b"".join(struct.pack("<Q", len(key)) + key for key in keys)
    (folder / PARAMS).write_bytes(struct.pack("<3Q", 0x112, 0, 4) + one_two * 4 + struct.pack("<Q", 4) + names)
    (folder / GRAPH).write_text(text, encoding="utf-16", newline="\r\n")
    x, statistic = np.float32([[2, 4]]), np.float32([1, 2])
    with mx.backend(name):
        block = gluon.SymbolBlock.imports(GRAPH, "x", PARAMS)
        loaded = mx.mod.Module.load("net", 0, data_names=["x"], label_names=None)
        loaded.bind([("x", x.shape)], for_training=False)
        for result in (block(nd.array(x)), block(mx.np.array(x)), loaded.predict(nd.array(x))):
            np.testing.assert_allclose(result.asnumpy(), (x - statistic) / np.sqrt(statistic + 4) + statistic + x, 1e-6)


@contextlib.contextmanager
def room_for(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)
def test_a_full_disk_leaves_the_old_files_whole(folder, save):
    before = contents(folder)
    with pytest.raises(FileError, match=r"cannot write net-.*too large"), room_for(20):
        save()
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("save", "blocked"),
    [
        (SAVERS["export"], GRAPH),
        (lambda: module().save_checkpoint("net", 0, save_optimizer_states=True), GRAPH),
        (lambda: dense().save("net"), "net-model.params"),
    ],
)
def test_no_file_of_a_save_changes_if_another_is_refused(folder, save, blocked):
    (folder / blocked).unlink(missing_ok=True)
    before = contents(folder)
    (folder / blocked).mkdir()
    with pytest.raises(FileError, match="it is a folder"):
        save()
    (folder / blocked).rmdir()
    assert contents(folder) == before


def test_a_process_that_dies_while_it_saves_leaves_the_old_file_whole(folder):
    before = contents(folder)
    code = f"""if True:
        import resource, signal
        from mxlite import nd
        signal.signal(signal.SIGXFSZ, lambda *_: signal.raise_signal(signal.SIGKILL))
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
        nd.save({str(folder / PARAMS)!r}, nd.ones(100_000))
    """
    assert run_python("-B", "-c", code).returncode == -signal.SIGKILL
    assert contents(folder).items() >= before.items()
