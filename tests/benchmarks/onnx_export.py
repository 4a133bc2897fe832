"""Check exported models in ONNX Runtime: `python -m tests.benchmarks.onnx_export [FOLDER...]`.

It exports the tests' small graphs, a network of each family of the model zoo, and the checkpoint that each folder's
`case.json` names. Each must pass onnx's checker, and give our outputs at a batch size that the export did not try.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

import mxlite as mx
from tests.onnx.export_cases import CASES, case, predict, seeded_parameters

TOLERANCE = 1e-4  # Of an output's largest value.
ZOO = dict.fromkeys(["alexnet", "densenet121", "mobilenet0.25", "mobilenetv2_0.25", "resnet18_v1", "resnet18_v2"], 224)
ZOO |= {"squeezenet1.0": 224, "vgg11_bn": 224, "inceptionv3": 299}


def models(folders):
    """Yield each model's name, symbol, parameters, input shapes and range of input values."""
    for name in CASES:
        symbol, params, shape = case(name)
        yield name, symbol, params, {"data": shape}, (0, 2)
    for folder in folders:
        if "inputs" in (described := json.loads((folder / "case.json").read_text())):
            symbol = mx.sym.load(folder / described["symbol"])
            if "output" in described:
                symbol = mx.sym.Group([symbol.get_internals()[name] for name in described["output"]])
            shapes = {name: tuple(shape) for name, shape in described["inputs"].items()}
            stored = mx.nd.load(folder / described["params"]) if "params" in described else {}
            stored = {key.split(":")[-1]: value for key, value in stored.items()}
            params = {name: stored.get(name, value) for name, value in seeded_parameters(symbol, shapes).items()}
            yield folder.name, symbol, params, shapes, described["range"]
    for name, side in ZOO.items():
        symbol, shapes = mx.gluon.model_zoo.vision.get_model(name)(mx.sym.var("data")), {"data": (1, 3, side, side)}
        yield name, symbol, seeded_parameters(symbol, shapes), shapes, (-1, 1)


def check(path, symbol, params, shapes, limits):
    """Return the largest error, and whether the batch is dynamic. Some graphs have its size written into them."""
    import onnx
    import onnxruntime

    try:
        patterns = [(None, *shape[1:]) for shape in shapes.values()]
        mx.onnx.export_model(symbol, params, [*shapes.values()], np.float32, path, False, True, patterns)
        shapes, batch = {name: (shape[0] + 3, *shape[1:]) for name, shape in shapes.items()}, "dynamic"
    except mx.errors.InvalidValueError:
        mx.onnx.export_model(symbol, params, [*shapes.values()], np.float32, path)
        batch = "fixed"
    onnx.checker.check_model(path, full_check=True)
    random = np.random.default_rng(1)
    feeds = {name: random.uniform(*limits, shape).astype(np.float32) for name, shape in shapes.items()}
    outputs = zip(onnxruntime.InferenceSession(path).run(None, feeds), predict(symbol, params, feeds), strict=True)
    errors = [np.abs(1.0 * a - b).max() / (np.abs(b).max() or 1) if a.shape == b.shape else np.inf for a, b in outputs]
    return np.max(errors), batch


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        for name, *model in models(parser.parse_args().folders):
            try:
                error, batch = check(Path(scratch, "model.onnx"), *model)
                print(f"{name:24} {batch:8} batch, error {error:.1e}", flush=True)
                failures += not error <= TOLERANCE
            except Exception as error:
                print(f"{name:24} {type(error).__name__}: {error}", flush=True)
                failures += 1
    print(f"{failures} failed")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
