"""Race published ONNX files against ONNX Runtime: `python -m tests.benchmarks.onnx_models`.

The files come from Hugging Face. If the runtimes' outputs agree, each gets its own process, and runs the model once to
warm up. Then they take turns. A turn is one pass over lengths that the process has not seen.
"""

import argparse
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tests.benchmarks import turns
from tests.benchmarks.decoding import model_file
from tests.benchmarks.race import positive
from tests.benchmarks.runner import answer, count_fallbacks, peak_bytes, print_profile

ENTRANTS = ["onnxruntime", "mxlite"]
ROUNDS = 5


def sentence(random, length):
    ids = random.integers(1000, 30000, (1, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def piper_phonemes(random, length):
    ids = np.zeros((1, length), np.int64)
    ids[0, ::2] = random.integers(14, 60, -(-length // 2))  # Piper puts a pad after each phoneme.
    # Both scales of noise are 0, so that the runtimes' random numbers do not matter.
    return {"input": ids, "input_lengths": np.array([length]), "scales": np.array([0, 1, 0], np.float32)}


def kokoro_phonemes(random, length):
    ids = np.pad(random.integers(43, 69, (1, length - 2)), [(0, 0), (1, 1)])
    style = np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32)
    return {"input_ids": ids, "style": style, "speed": np.ones(1, np.float32)}


def without_phases(path):
    """Return Kokoro with magnitudes in place of the phases of its source, so that its outputs can be compared.

    Many of those are the phases of rounding errors. So ONNX Runtime's own waveform changes by nearly its whole norm
    when its optimiser is switched off.
    """
    import onnx

    model = onnx.load(path)
    magnitudes = {node.output[0] for node in model.graph.node if node.op_type == "Sqrt"}
    (join,) = (node for node in model.graph.node if node.op_type == "Concat" and node.input[0] in magnitudes)
    join.input[1] = join.input[0]
    return model.SerializeToString()


class Model(NamedTuple):
    repository: str
    file: str
    make_feeds: Callable
    lengths: range  # The middle one warms up, and the rest are dealt out to the rounds.
    tolerance: float  # For the norm of the difference, as a share of the norm of ONNX Runtime's output.
    comparable: Callable = str

    def feeds(self, length):
        return self.make_feeds(np.random.default_rng(length), length)

    @property
    def first_length(self):
        return self.lengths[len(self.lengths) // 2]

    def passes(self):
        unseen = [length for length in self.lengths if length != self.first_length]
        return [unseen[first::ROUNDS] for first in range(ROUNDS)]


MINILM, VOICE = "Xenova/all-MiniLM-L6-v2", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
MODELS = {
    "minilm": Model(MINILM, "onnx/model.onnx", sentence, range(4, 105), 1e-5),
    # One last bit can change a code, and every later layer rounds again.
    "minilm-quantized": Model(MINILM, "onnx/model_quantized.onnx", sentence, range(4, 105), 0.1),
    "piper": Model("rhasspy/piper-voices", VOICE, piper_phonemes, range(30, 126, 6), 1e-3),
    "kokoro": Model(
        "onnx-community/Kokoro-82M-v1.0-ONNX",
        "onnx/model.onnx",
        kokoro_phonemes,
        range(10, 22, 2),
        1e-2,
        without_phases,
    ),
}


def load(entrant, path, threads):
    if entrant == "mxlite":
        import mxlite

        mxlite.set_num_threads(threads)
        return mxlite.onnx.InferenceSession(path)
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def serve(name, path, entrant, threads):
    model, start = MODELS[name], time.perf_counter()
    session, feeds = load(entrant, path, threads), model.feeds(model.first_length)
    first = session.run(None, feeds)[0]
    seconds = time.perf_counter() - start
    fallbacks = count_fallbacks(session.run, (None, feeds)) if entrant == "mxlite" else "-"
    answer(shape=first.shape, is_finite=bool(np.isfinite(first).all()), first_result=seconds, fallbacks=fallbacks)
    for _, lengths in zip(sys.stdin, model.passes(), strict=False):
        samples, start = [model.feeds(length) for length in lengths], time.perf_counter()
        for feeds in samples:
            session.run(None, feeds)
        answer(times=[time.perf_counter() - start], peak_bytes=peak_bytes())


def compare(name, path, threads):
    model = MODELS[name]
    source, feeds = model.comparable(path), model.feeds(model.first_length)
    expected, output = (load(entrant, source, threads).run(None, feeds)[0] for entrant in ENTRANTS)
    if output.shape != expected.shape:
        sys.exit(f"  mxlite's output has shape {output.shape}, expected {expected.shape}")
    error = np.linalg.norm(output - expected) / np.linalg.norm(expected)
    print(f"  the outputs differ by {error:.1e} of their norm", flush=True)
    if not error <= model.tolerance:
        sys.exit(f"  expected at most {model.tolerance}")


def check_output(entrant, first, found):
    if found["shape"] != first["shape"] or not found["is_finite"]:
        sys.exit(f"The output of {entrant} is not finite, or its shape {found['shape']} is not {first['shape']}")


def report(figures):
    row = "  {:<14}{:>14}{:>18}{:>10}{:>11}".format
    print(row("", "all passes, ms", "first result, ms", "peak MB", "fallbacks"))
    for entrant, found in figures.items():
        amounts = sum(found["times"]) * 1e3, found["first_result"] * 1e3, found["peak_bytes"] / 1e6
        print(row(entrant, *(f"{amount:.0f}" for amount in amounts), found["fallbacks"]))
    theirs, ours = (np.array(figures[entrant]["times"]) for entrant in ENTRANTS)
    by_pass = ", ".join(f"{share:.2f}" for share in ours / theirs)
    print(f"  mxlite takes {ours.sum() / theirs.sum():.2f} of ONNX Runtime's time (by pass: {by_pass})", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    option = parser.add_argument
    option("--models", nargs="+", choices=MODELS, default=list(MODELS), help="which files to race")
    option("--threads", type=positive, default=2, help="for both runtimes")
    option("--profile", action="store_true", help="in place of a race, print mxlite's profile of a warm run")
    option("--serve", nargs=3, help=argparse.SUPPRESS)
    parser.set_defaults(rounds=ROUNDS, turn=0)
    options = parser.parse_args()
    if options.serve:
        serve(*options.serve, options.threads)
        return
    for name in options.models:
        model = MODELS[name]
        path = model_file(model.repository, model.file)
        print(f"{name}, lengths {model.lengths[0]} to {model.lengths[-1]}, {options.threads} threads", flush=True)
        if options.profile:
            print_profile(load("mxlite", path, options.threads).run, (None, model.feeds(model.first_length)))
            continue
        compare(name, path, options.threads)
        command = ["-m", __spec__.name, "--threads", str(options.threads), "--serve", name, path]
        report(turns.race_in_turns(command, ENTRANTS, check_output, options))


if __name__ == "__main__":
    main()
