"""Race greedy decoding in plain `np` against NumPy and PyTorch eager: `python -m tests.benchmarks.decoding`.

A run reads a prompt and then makes one token at a time, with distilbert/distilgpt2 from Hugging Face.
Each entrant has its own process. They take turns once their tokens agree.
"""

import argparse
import functools
import json
import sys
from pathlib import Path

import numpy as np

from tests.benchmarks import turns
from tests.benchmarks.gpt2 import MODELS, decode, read_weights
from tests.benchmarks.race import positive
from tests.benchmarks.runner import answer, count_fallbacks, print_profile

PROMPT = "The old lighthouse keeper climbed the stairs every evening, and from the top he could see"


def decoder(weights, prompt, count, entrant):
    return functools.partial(decode, MODELS[entrant](read_weights(weights)), prompt, count)


def serve(task, entrant):
    run = decoder(*json.loads(task), entrant)
    answer(tokens=run(), fallbacks=count_fallbacks(run, ()) if entrant == "mxlite" else "-")
    turns.serve_turns(run)


def check_tokens(entrant, first, found):
    if found["tokens"] != first["tokens"]:
        sys.exit(f"The tokens of {entrant} are {found['tokens']}, and the first entrant's are {first['tokens']}")


def report(figures, count):
    row = "  {:<18}{:>20}{:>10}{:>10}{:>11}".format
    print(row("", "median ms a token", "best", "peak MB", "fallbacks"))
    for entrant, found in figures.items():
        times = (f"{pick(found['times']) / count * 1e3:.2f}" for pick in (np.median, min))
        print(row(entrant, *times, f"{found['peak_bytes'] / 1e6:.0f}", found["fallbacks"]))
    medians = {entrant: np.median(found["times"]) for entrant, found in figures.items()}
    if (ours := medians.pop("mxlite", None)) and medians:
        print(f"  mxlite takes {ours / min(medians.values()):.2f} of the fastest peer's time")


def model_file(model, name):
    from huggingface_hub import hf_hub_download

    return str(Path(model, name).resolve()) if Path(model).is_dir() else hf_hub_download(model, name)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    option = parser.add_argument
    option("--model", default="distilbert/distilgpt2", help="a GPT-2 of 12 heads: its name, or a folder")
    option("--entrants", nargs="+", choices=MODELS, default=list(MODELS), help="who runs it")
    option("--tokens", type=positive, default=48, help="how many to make")
    turns.add_options(parser, rounds=5, turn=500)
    option("--serve", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        serve(*options.serve)
        return
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(model_file(options.model, "tokenizer.json"))
    prompt = tokenizer.encode(PROMPT).ids
    task = model_file(options.model, "model.safetensors"), prompt, options.tokens
    print(f"{options.model}, {options.tokens} tokens after {len(prompt)}, {options.threads} threads", flush=True)
    if options.profile:
        print_profile(decoder(*task, "mxlite"), (), options.threads)
        return
    command = ["-m", __spec__.name, "--serve", json.dumps(task)]
    figures = turns.race_in_turns(command, options.entrants, check_tokens, options)
    print(f"  {PROMPT + tokenizer.decode(figures[options.entrants[0]]['tokens'])!r}")
    report(figures, options.tokens)


if __name__ == "__main__":
    main()
