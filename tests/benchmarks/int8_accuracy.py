"""Compare int8's error with ONNX Runtime's, on pretrained models: `python -m tests.benchmarks.int8_accuracy`.

The race's networks get their real weights, from Hugging Face. They read scikit-image's and scikit-learn's photographs,
and sentences of Python's manual, one at a time. The peers' packages must be on the path.
"""

import argparse
import contextlib
import itertools
import re
import tempfile
import warnings
from importlib import resources
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from PIL import Image
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from mxlite import nd
from tests.benchmarks.decoding import model_file
from tests.benchmarks.int8_exports import quantize_for_onnxruntime
from tests.benchmarks.nd_layers import calibrated_network, int8_network, nd_network
from tests.benchmarks.networks import open_shapes
from tests.benchmarks.runtimes import load_onnxruntime

MODELS = {"resnet50": "microsoft/resnet-50", "minilm": "sentence-transformers/all-MiniLM-L6-v2"}
CALIBRATION_PHOTOS = {
    "skimage.data": ["astronaut.png", "coffee.png", "grass.png"],
    "sklearn.datasets.images": ["china.jpg"],
}
JUDGED_PHOTOS = {
    "skimage.data": ["brick.png", "camera.png", "chelsea.png", "coins.png", "motorcycle_left.png", "rocket.jpg"],
    "sklearn.datasets.images": ["flower.jpg"],
    "matplotlib": ["mpl-data/sample_data/grace_hopper.jpg"],
}
COLOUR_MEANS, COLOUR_DEVIATIONS = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])


def crops(photos, count):
    """Yield inputs: of each photograph, seeded squares of 0.6 to 1 times its shorter side."""
    generator = np.random.default_rng(0)
    for path in (resources.files(package) / name for package, names in photos.items() for name in names):
        with Image.open(path) as file:
            photo = file.convert("RGB")
        for side in np.linspace(1, 0.6, count) * min(photo.size):
            corner = generator.uniform(0, np.array(photo.size) - side)
            square = photo.resize((224, 224), Image.Resampling.BICUBIC, box=(*corner, *corner + side))
            pixels = (np.asarray(square, np.float32) / 255 - COLOUR_MEANS) / COLOUR_DEVIATIONS
            yield [pixels.transpose(2, 0, 1)[None].copy()]


def sentences(count):
    prose = " ".join(" ".join(topics.values()).split())
    found = sorted(set(re.findall(r"(?<=\. )[A-Z][a-zA-Z, ]{30,200}\.(?= )", prose)))
    return found[:: len(found) // count][:count]


def embedded(sentence, tokenizer, weights):
    tokens = tokenizer.encode(sentence).ids
    words, positions, types = (
        weights[f"embeddings.{kind}_embeddings.weight"] for kind in ("word", "position", "token_type")
    )
    total = nd.array([words[tokens] + positions[: len(tokens)] + types[0]], dtype="float32")
    gamma, beta = (nd.array(weights[f"embeddings.LayerNorm.{part}"]) for part in ("weight", "bias"))
    return [nd.LayerNorm(total, gamma, beta, eps=1e-12).asnumpy(), np.zeros((1, 1, 1, len(tokens)), np.float32)]


def resnet50_names():
    """Yield the weights' names, in the order in which the race's network takes them."""
    layers = ["embedder.embedder"]
    for stage, depth in enumerate([3, 4, 6, 3]):
        for block in range(depth):
            parts = ["layer.0", "layer.1", "layer.2", *["shortcut"] * (block == 0)]
            layers += [f"encoder.stages.{stage}.layers.{block}.{part}" for part in parts]
    for layer in layers:
        yield f"resnet.{layer}.convolution.weight"
        yield from (
            f"resnet.{layer}.normalization.{part}" for part in ("weight", "bias", "running_mean", "running_var")
        )
    yield from ("classifier.1.weight", "classifier.1.bias")


def minilm_names():
    layers = ["attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense"]
    layers += ["intermediate.dense", "output.dense", "attention.output.LayerNorm", "output.LayerNorm"]
    return (
        "encoder.layer.{}.{}.{}".format(*parts) for parts in itertools.product(range(6), layers, ["weight", "bias"])
    )


def source(weights, names):
    return lambda shape, *_: weights[next(names)].reshape(shape)


def onnxruntime_network(name, weights, samples, shapes, *method):
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(), contextlib.redirect_stdout(None):
        warnings.simplefilter("ignore")  # Tracing warns that it fixes the shapes.
        quantize_for_onnxruntime(name, weights, samples, shapes, Path(folder), *method)
        return load_onnxruntime(name, Path(folder), threads=1, shapes_repeat=False)


def compare(entrants, exact, run, choose, choice):
    """Print each entrant's distances from float32, and how often `choose` makes the same of both."""
    expected = run(exact)
    row = "  {:<32}{:>12}{:>10}{:>26}".format
    print(row(f"{len(expected)} inputs", "mean error", "worst", f"same {choice}"))
    for label, make in entrants.items():
        found = run(make())
        errors = np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)
        same = np.count_nonzero(choose(found) == choose(expected))
        print(row(label, f"{errors.mean():.2%}", f"{errors.max():.2%}", same), flush=True)


def judge_resnet50(name, model):
    stored = load_file(model_file(model, "model.safetensors"))
    seen, judged = list(crops(CALIBRATION_PHOTOS, 3)), list(crops(JUDGED_PHOTOS, 5))
    shapes = [seen[0][0].shape]

    def weights():
        return source(stored, resnet50_names())

    def logits(predict):
        found = np.concatenate([predict(*inputs) for inputs in judged])
        return found - found.mean(1, keepdims=True)  # Softmax ignores what they share.

    entrants = {
        "mxlite, no calibration": lambda: int8_network(name, weights()),
        "mxlite, naive": lambda: calibrated_network(name, weights(), seen, "naive"),
        "mxlite, entropy": lambda: calibrated_network(name, weights(), seen, "entropy"),
        "ONNX Runtime, MinMax": lambda: onnxruntime_network(name, weights(), seen, shapes, "MinMax"),
        "ONNX Runtime, Percentile": lambda: onnxruntime_network(name, weights(), seen, shapes, "Percentile"),
    }
    compare(entrants, nd_network(name, weights()), logits, lambda found: found.argmax(1), "top class")


def judge_minilm(name, model):
    stored = load_file(model_file(model, "model.safetensors"))
    tokenizer = Tokenizer.from_file(model_file(model, "tokenizer.json"))
    tokenizer.no_padding()
    judged = [embedded(sentence, tokenizer, stored) for sentence in sentences(48)]

    def weights():
        return source(stored, minilm_names())

    def unit_vectors(predict):
        found = np.concatenate([predict(*inputs).mean(1) for inputs in judged])
        return found / np.linalg.norm(found, axis=1, keepdims=True)

    entrants = {
        "mxlite, no calibration": lambda: int8_network(name, weights()),
        "ONNX Runtime, dynamic": lambda: onnxruntime_network(name, weights(), judged[:1], open_shapes(name)),
    }
    compare(entrants, nd_network(name, weights()), unit_vectors, nearest_others, "nearest sentence")


def nearest_others(vectors):
    return (vectors @ vectors.T).argsort(1)[:, -2]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=MODELS, default=list(MODELS), help="what to run")
    for name in parser.parse_args().networks:
        print(MODELS[name], flush=True)
        {"resnet50": judge_resnet50, "minilm": judge_minilm}[name](name, MODELS[name])


if __name__ == "__main__":
    main()
