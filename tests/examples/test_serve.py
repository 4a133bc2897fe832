"""docs/examples/serve.py, with a tiny model on loopback."""

import contextlib
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import numpy as np
import pytest
import serve
from numpy.testing import assert_allclose

import mxlite as mx
from mxlite import nd, sym
from tests.processes import run_python

WEIGHT = np.random.default_rng(0).normal(size=(3, 8)).astype("float32")


@pytest.fixture(scope="module")
def post(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("serving") / "net.onnx")
    graph = sym.FullyConnected(sym.var("data"), sym.var("weight"), num_hidden=3, no_bias=True)
    mx.onnx.export_model(graph, {"weight": nd.array(WEIGHT)}, [(2, 8)], onnx_file_path=path)

    def post(body):
        with contextlib.closing(HTTPConnection(*server.server_address, timeout=60)) as connection:
            connection.request("POST", "/", body)
            response = connection.getresponse()
            return response.status, json.load(response)

    with serve.Server(path, port=0, threads=4) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield post
        server.shutdown()


def test_each_of_many_clients_gets_its_own_answer(post):
    batches = np.random.default_rng(1).normal(size=(32, 2, 8))
    with ThreadPoolExecutor(8) as clients:
        replies = list(clients.map(post, [json.dumps({"data": batch.tolist()}) for batch in batches]))
    for batch, (status, answer) in zip(batches, replies, strict=True):
        assert status == 200
        assert_allclose(*answer.values(), batch @ WEIGHT.T, atol=1e-5)


@pytest.mark.parametrize(
    ("body", "cause"),
    [("", "0 bytes"), ("<html>", "Expecting value"), ("[]", "a list"), ("{}", "missing"), ('{"data": [1]}', "shape")],
)
def test_a_bad_request_is_told_why(post, body, cause):
    status, answer = post(body)
    assert status == 400 and cause in answer["error"]


def test_a_missing_model_is_named(tmp_path):
    process = run_python(serve.__file__, tmp_path / "absent.onnx", "--port", 0)
    assert process.returncode == 1 and "absent.onnx" in process.stderr and "Traceback" not in process.stderr
