"""Score a folder of images with an ONNX file or MXNet checkpoint on Dask, and print their best classes as CSV.

An image that cannot be read is named on standard error, and makes the exit status 1.
"""

import argparse
import collections
import contextlib
import csv
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import mxlite as mx
from mxlite import nd

try:
    from distributed import Client, LocalCluster, WorkerPlugin, get_worker
except ImportError as error:
    sys.exit(f"{error}\nThis example needs further packages: run `pip install '.[dask,image]'` in mxlite's checkout.")


class Score(NamedTuple):
    path: Path
    best: list[tuple[int, float]]  # Classes and their scores, the highest first.
    fault: str = ""  # Why it has none.


class Checkpoint:
    """An MXNet checkpoint, bound for one size of batch."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.input, self.batch_size = options.input, options.batch_size
        symbol, weights, states = mx.model.load_checkpoint(options.model, options.epoch)
        shapes: dict[str, Any] = {self.input: (self.batch_size, 3, options.size, options.size)}
        dense = symbol.simple_bind(mx.cpu(), grad_req="null", **shapes)
        for name in dense.arg_dict | dense.aux_dict:
            if name not in weights | states | shapes and not name.endswith("label"):
                raise mx.MXNetError(f"{options.model} has no values for {name!r}")
        dense.copy_params_from(weights, states, allow_extra_params=True)
        arguments = dict(dense.arg_dict)
        for name in arguments.keys() & weights.keys():
            if options.layout and arguments[name].ndim == 2 and arguments[name].dtype == np.float32:
                arguments[name] = arguments[name].to_layout(options.layout)
        self.executor = symbol.bind(mx.cpu(), arguments, grad_req="null", aux_states=dense.aux_dict)

    def __call__(self, batch: nd.NDArray) -> Any:
        return self.executor.forward(is_train=False, **{self.input: batch})[0].asnumpy()


class OnnxModel:
    """An ONNX model. It travels as its bytes, of which each worker makes a session."""

    def __init__(self, content: bytes) -> None:
        self.content, self.session = content, mx.onnx.InferenceSession(content)
        self.input, _, shape = self.session.get_inputs()[0]
        self.batch_size = shape[0] if shape and isinstance(shape[0], int) else None  # Many files fix it.

    @classmethod
    def read(cls, path: str) -> "OnnxModel":
        mx.onnx.InferenceSession(path)  # It says what is wrong with a file, or that onnx is not installed.
        import onnx

        return cls(onnx.load(path).SerializeToString())  # With the weights that lie in other files.

    def __reduce__(self) -> tuple[Any, ...]:
        return OnnxModel, (self.content,)

    def __call__(self, batch: nd.NDArray) -> Any:
        return self.session.run(None, {self.input: batch.asnumpy()})[0]


class Scorer(WorkerPlugin):
    """A bound model. Dask sends it once to each worker, also to those that join or restart later."""

    name = "mxlite-scorer"

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.workers_by_host: dict[str, int] = {}
        self.model = OnnxModel.read(options.model) if options.model.endswith(".onnx") else Checkpoint(options)
        self.shape = self.model.batch_size or options.batch_size, 3, options.size, options.size
        self.model(nd.zeros(self.shape))  # A model that does not fit the options fails here, and not on a worker.

    def setup(self, worker: Any) -> None:
        from dask.system import CPU_COUNT  # Imported here, so that it is the worker's count and not the client's.

        mx.set_num_threads(max(1, CPU_COUNT // self.workers_by_host.get(worker.ip, 1)))
        self.turn = threading.Lock()  # One batch uses all of this worker's threads. Others decode meanwhile.

    def read(self, path: Path) -> nd.NDArray:
        """Scale the shorter side, keep the centre and normalise the colours."""
        if path.exists() and not path.is_file():
            raise OSError("it is not a regular file")  # Reading a pipe might never end.
        size = self.options.size
        image = mx.image.imread(path)
        height, width, _ = image.shape
        edge = min(height, width)
        image = mx.image.fixed_crop(image, (width - edge) // 2, (height - edge) // 2, edge, edge, (size, size))
        pixels = (image.astype("float32") - nd.array(self.options.mean)) / nd.array(self.options.std)
        return nd.transpose(pixels, (2, 0, 1))

    def score(self, paths: Sequence[Path]) -> list[Score]:
        batch, faults = nd.zeros(self.shape), {}  # Rows without an image stay zero, so all batches share their plans.
        for row, path in enumerate(paths):
            try:
                batch[row] = self.read(path)
            except (mx.MXNetError, OSError, MemoryError) as error:
                faults[path] = str(error) or type(error).__name__
        with self.turn:
            rows = self.model(batch).reshape(len(batch), -1)
        return [
            Score(path, [], faults[path]) if path in faults else Score(path, best_of(scores, self.options.top))
            for path, scores in zip(paths, rows, strict=False)
        ]


def best_of(scores: np.ndarray[Any, Any], count: int) -> list[tuple[int, float]]:
    return [(int(index), float(scores[index])) for index in np.argsort(-scores, kind="stable")[:count]]


def score_batch(paths: Sequence[Path]) -> list[Score]:
    scorer: Any = get_worker().plugins[Scorer.name]
    return scorer.score(paths)  # type: ignore[no-any-return]


def score_all(client: Any, scorer: Scorer, paths: Sequence[Path]) -> Iterator[Score]:
    """Yield the scores in the order of `paths`. If a worker is lost, Dask gives its batches to the others."""
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    scorer.workers_by_host = collections.Counter(worker["host"] for worker in workers)
    client.register_plugin(scorer)
    size = scorer.shape[0]
    batches = [paths[start : start + size] for start in range(0, len(paths), size)]
    waiting = collections.deque(client.map(score_batch, batches, pure=False))
    while waiting:
        yield from waiting.popleft().result()
    client.unregister_worker_plugin(scorer.name)


@contextlib.contextmanager
def connect(scheduler: str | None, workers: int) -> Iterator[Any]:
    """Join a cluster, or start one that only this machine can reach."""
    with contextlib.ExitStack() as stack:
        # Without a dashboard the scheduler still serves its health by HTTP, so that needs an address too.
        private = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
        cluster = scheduler or stack.enter_context(LocalCluster(n_workers=workers, threads_per_worker=2, **private))
        yield stack.enter_context(Client(cluster))


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def parse(arguments: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="NAME.onnx, or the PREFIX of PREFIX-symbol.json and PREFIX-0000.params")
    parser.add_argument("folder", type=Path, help="workers must see it under the same path")
    parser.add_argument("--epoch", type=int, default=0)
    parser.add_argument("--input", default="data", metavar="NAME", help="a checkpoint's input (default: data)")
    parser.add_argument("--layout", choices=["bfloat16", "float16", "q8", "q4"], help="of a checkpoint's matrices")
    parser.add_argument("--size", type=positive, default=224, help="the edge of the model's images (default: 224)")
    parser.add_argument("--mean", type=float, nargs=3, default=[0] * 3, metavar=("R", "G", "B"), help="of 0 to 255")
    parser.add_argument("--std", type=float, nargs=3, default=[1] * 3, metavar=("R", "G", "B"), help="likewise")
    parser.add_argument("--top", type=positive, default=1, help="classes for each image (default: 1)")
    parser.add_argument("--batch-size", type=positive, default=8, help="unless an ONNX file fixes it (default: 8)")
    cluster = parser.add_mutually_exclusive_group()
    cluster.add_argument("--workers", type=positive, default=2, help="local processes to start (default: 2)")
    cluster.add_argument("--scheduler", metavar="ADDRESS", help="use a running cluster")
    options = parser.parse_args(arguments)
    if 0 in options.std:
        parser.error("--std is 0, which no pixel can be divided by")
    if options.layout and options.model.endswith(".onnx"):
        parser.error("--layout is for checkpoints: an ONNX file's weights are as small as it stores them")
    return options


def main() -> None:
    options = parse()
    folder = options.folder.absolute()
    if not folder.is_dir():
        sys.exit(f"{options.folder} is not a folder")
    paths = sorted(path for path in folder.rglob("[!.]*") if not path.is_dir())
    if not paths:
        sys.exit(f"{options.folder} has no files")
    sys.stdout.reconfigure(errors="surrogateescape")  # type: ignore[union-attr]  # A file's name may be any bytes.
    table, faults = csv.writer(sys.stdout, lineterminator="\n"), 0
    try:
        scorer = Scorer(options)
        with connect(options.scheduler, options.workers) as client:
            table.writerow(["image", "class", "score"])
            for path, best, fault in score_all(client, scorer, paths):
                table.writerows([path.relative_to(folder), index, f"{score:.6g}"] for index, score in best)
                if fault:
                    faults += 1
                    print(f"skipped {path.relative_to(folder)}: {fault}", file=sys.stderr)
    except (mx.MXNetError, OSError) as error:
        sys.exit(str(error))
    if faults:
        sys.exit(f"{faults} of {len(paths)} files could not be read")


if __name__ == "__main__":
    main()
