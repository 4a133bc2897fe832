"""docs/examples/embed.py, against numbers from the transformers library with mean pooling."""

import embed
import numpy as np
import pytest
from pretrained import Model

import mxlite as mx
from tests.processes import run_python

SENTENCES = [*embed.SENTENCES, "word " * 400, ""]
EVERY_128TH_VALUE = [
    [0.159077, 0.015714, -0.054774],
    [0.048084, 0.058655, -0.064825],
    [0.041153, -0.038050, 0.006562],
    [0.086986, -0.027379, -0.020090],
    [-0.008124, 0.004907, -0.022179],
    [-0.118838, 0.007335, -0.050633],
]


@pytest.fixture(scope="module")
def model(download):
    return Model(embed.MODEL, download(embed.MODEL, "tokenizer.json", "model.safetensors"))


@pytest.mark.parametrize(("backend", "count"), [("auto", 6), *((name, 4) for name in mx.available_backends())])
def test_a_padded_batch_matches_the_reference_implementation(model, backend, count):
    with mx.backend(backend):
        vectors = embed.embed(SENTENCES[:count], embed.load_tokenizer(model), model.weights())
    np.testing.assert_allclose(vectors.asnumpy()[:, ::128], EVERY_128TH_VALUE[:count], atol=1e-5)


def test_it_prints_similarities(model):
    process = run_python("docs/examples/embed.py")
    assert process.returncode == 0, process.stderr
    assert process.stdout.splitlines()[0] == " 1.00  0.53 -0.02 -0.00  A cat is sleeping on the sofa."
