"""Race GluonTS's training on mxlite and on MXNet 1.9.1: `python -m tests.benchmarks.forecasting PYTHON MXNET_PYTHON`.

Both interpreters have GluonTS. Every entrant runs an estimator's own `train` in its own process, from the same
weights and on the same batches. They take turns, an epoch each, and a time includes GluonTS's making of the batches.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time

import numpy as np

from tests.benchmarks.runner import answer

# The estimator, its options, and the batches in an epoch. By default DeepState would unroll four weeks of hours, which
# MXNet is very slow to trace.
MODELS = {
    "DeepAR": ("DeepAREstimator", {"freq": "h"}, 10),
    "DeepState-daily": ("DeepStateEstimator", {"freq": "D"}, 5),
    "DeepState-hourly": ("DeepStateEstimator", {"freq": "h", "past_length": 168}, 1),
}
TOLERANCE = 0.02  # Of the first epoch's loss. Dropout draws other numbers in each library.

# The first one's loss counts as right.
MXNET_SETTINGS = {
    "MXNet plain": {"MXNET_MKLDNN_ENABLED": "0"},
    "MXNet plain, no engine": {"MXNET_MKLDNN_ENABLED": "0", "MXNET_ENGINE_TYPE": "NaiveEngine"},
    "MXNet plain, one thread": {"MXNET_MKLDNN_ENABLED": "0", "OMP_NUM_THREADS": "1"},
    "MXNet oneDNN": {},
}


def series(freq):
    from gluonts.dataset.common import ListDataset

    random, steps = np.random.RandomState(0), np.arange(720)
    rows = 10 + 3 * np.sin(2 * np.pi * (steps / 24 + random.rand(64, 1))) + random.randn(64, steps.size)
    return ListDataset([{"start": "2020-01-01", "target": row} for row in rows], freq=freq)


def train(model, callback):
    import gluonts.mx

    name, options, batches = MODELS[model]
    if name == "DeepStateEstimator":
        options = options | {"cardinality": [1], "use_feat_static_cat": False}
    trainer = gluonts.mx.Trainer(epochs=10_000, num_batches_per_epoch=batches, callbacks=[callback])
    np.random.seed(0)
    getattr(gluonts.mx, name)(prediction_length=24, trainer=trainer, **options).train(series(options["freq"]))


def serve(library, model):
    """Train for an epoch, and then for another on each line of standard input."""
    if library == "mxlite":
        import mxlite.alias

        mxlite.alias.install()
    import mxnet as mx
    from gluonts.mx.trainer.callback import Callback

    class Turns(Callback):
        def on_network_initializing_end(self, training_network):
            random = np.random.RandomState(0)
            for _, param in sorted(training_network.collect_params().items()):
                if param.grad_req != "null":
                    param.set_data(mx.nd.array(random.uniform(-0.1, 0.1, param.shape)))

        def on_train_epoch_start(self, training_network):
            self.start = time.perf_counter()

        def on_train_epoch_end(self, epoch_no, epoch_loss, training_network, trainer):
            mx.nd.waitall()
            answer(seconds=(time.perf_counter() - self.start) / MODELS[model][-1], loss=float(epoch_loss))
            return bool(sys.stdin.readline()) or sys.exit()

    train(model, Turns())


def race(model, options):
    """Return the median time of a batch for each entrant."""

    def receive(name):
        if not (line := processes[name].stdout.readline()):
            log.seek(0)
            sys.exit(f"{log.read()[-2000:]}\n{name} has stopped")
        return json.loads(line)

    entrants = {name: (options.mxnet_python, "mxnet", MXNET_SETTINGS[name]) for name in options.settings}
    entrants["mxlite"] = (options.python, "mxlite", {})
    processes, times, pipe = {}, {name: [] for name in entrants}, subprocess.PIPE
    with tempfile.TemporaryFile("a+") as log, contextlib.ExitStack() as stack:
        for name, (python, library, own) in entrants.items():
            command = [python, "-m", __spec__.name, "--serve", library, model]
            variables = os.environ | {"OMP_NUM_THREADS": str(options.threads)} | own
            process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, text=True, env=variables)
            processes[name] = stack.enter_context(process)
        right, *losses = (receive(name)["loss"] for name in entrants)
        if not np.allclose(losses, right, rtol=TOLERANCE):
            sys.exit(f"{model}: the first losses are {losses}, expected {right}")
        for _ in range(options.rounds):
            for name, process in processes.items():
                print(file=process.stdin, flush=True)
                times[name].append(receive(name)["seconds"])
    return {name: np.median(own) for name, own in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("python", help="an interpreter with mxlite and GluonTS")
    option("mxnet_python", help="one with mxnet==1.9.1, numpy==1.23.5 and GluonTS")
    option("--models", nargs="+", choices=list(MODELS), default=list(MODELS))
    option("--settings", nargs="+", choices=list(MXNET_SETTINGS), default=list(MXNET_SETTINGS), help="of MXNet")
    option("--threads", type=int, default=2)
    option("--rounds", type=int, default=5)
    options = parser.parse_args()
    for model in options.models:
        medians = race(model, options)
        share = medians["mxlite"] / min(seconds for name, seconds in medians.items() if name != "mxlite")
        times = "; ".join(f"{name} {seconds * 1e3:.1f} ms" for name, seconds in medians.items())
        print(f"{model}: {share:.2f} of MXNet's best ({times})", flush=True)


if __name__ == "__main__":
    serve(*sys.argv[2:]) if sys.argv[1:2] == ["--serve"] else main()
