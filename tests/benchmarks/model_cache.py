"""Where the race keeps each exported model, until the code that defines the model changes."""

import ast
import hashlib
import inspect
from pathlib import Path

from tests.benchmarks.networks import NETWORKS, sample_inputs
from tests.benchmarks.runtimes import INT8_RUNTIMES

SHARED_SOURCES = "networks/builder.py", "torch_layers.py", "exports.py"


def model_folder(cache, runtime, name, size, extents):
    define = NETWORKS[name].define
    sources = [Path(inspect.getfile(define)), *(Path(__file__).parent / source for source in SHARED_SOURCES)]
    if runtime in INT8_RUNTIMES:
        sources.append(Path(__file__).parent / "int8_exports.py")
    code = [ast.dump(ast.parse(source.read_text())) for source in sources]  # Without comments or layout.
    shapes = [array.shape for array in sample_inputs(name, int(size))]
    digest = hashlib.sha256(repr((define.__name__, shapes, code)).encode()).hexdigest()[:8]
    return cache.resolve() / f"{name}-{size}-{extents}-{runtime}-{digest}"
