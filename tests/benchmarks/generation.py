"""Measure docs/examples/generate.py with small weights: `python -m tests.benchmarks.generation`.

prompt, decode, long: times beside llama.cpp's for a prompt, for the tokens after it, and for those after a long one.
    Each entrant has its own process, and they take turns. mxlite's peak memory stands beside its allowance.
perplexity: over float32's, for each layout and for the `gguf` package's rounding to Q4_0.
tokens: whether float32 and bfloat16 give the greedy tokens of `transformers` in float32.
"""

import argparse
import functools
import json
import logging
import sys
from pathlib import Path

import numpy as np

from tests.benchmarks import llama_peer, turns
from tests.benchmarks.race import ROOT, positive
from tests.benchmarks.runner import answer, count_fallbacks, peak_bytes, print_profile

sys.path.append(str(ROOT / "docs/examples"))

CONTEXTS = {"prompt": 128, "decode": 128, "long": 1024}
GGUF_TYPES = {"q8": "Q8_0", "q4": "Q4_0", "bfloat16": "BF16", "float32": "F32"}
LLAMA_ENTRANTS = {"off": "llama.cpp", "on": "llama.cpp flash"}
MEMORY_SHARE = 1.2
PAGE_TOKENS = 1024
QUESTIONS = "Why is the sky blue?", "Write a Python function that reverses a list.", "Tell me a story about a fox."


def greedy(predict, tokens, start, count):
    made = []
    for _ in range(count):
        made.append(int(predict(tokens, start).argmax()))
        tokens, start = made[-1:], start + len(tokens)
    return made


def timed_job(predict, part, prompt, count):
    """Return the job, and the scores of the token after the prompt."""
    scores = np.array(predict(prompt, 0))
    if part == "prompt":
        return functools.partial(greedy, predict, prompt, 0, 1), scores
    return functools.partial(greedy, predict, [int(scores.argmax())], len(prompt), count), scores


def serve(task, entrant):
    capacity = len(task["prompt"]) + task["count"]
    if entrant == "mxlite":
        import generate

        from mxlite import npx

        imported = peak_bytes()
        predict = generate.Llama(task["config"], npx.load(task["ours"]), capacity)
        cached = sum(keys.nbytes + values.nbytes for keys, values in predict.cache)
        found = {"allowance": MEMORY_SHARE * Path(task["ours"]).stat().st_size + cached + imported}
    else:
        sys.path.insert(0, task["llama"])
        import llama_cpp  # noqa: F401  It sets up the logger.

        logging.getLogger("llama-cpp-python").setLevel(logging.DEBUG if task["is_verbose"] else logging.CRITICAL)
        predict, found = llama_peer.Peer(Path(task["gguf"]), capacity, task["threads"], "flash" in entrant), {}
    job, scores = timed_job(predict, task["part"], task["prompt"], task["count"])
    fallbacks = count_fallbacks(greedy, (predict, [0], len(task["prompt"]), 1)) if entrant == "mxlite" else "-"
    answer(scores=scores[::16].tolist(), fallbacks=fallbacks, **found)
    turns.serve_turns(job)


def check_scores(entrant, first, found):
    """Runtimes round activations differently, so their tokens may part, but their scores must be alike."""
    if not (correlation := np.corrcoef(first["scores"], found["scores"])[0, 1]) > 0.99:
        sys.exit(f"The scores of {entrant} correlate with the first entrant's by only {correlation:.4f}")


def report(figures, count):
    row = "  {:<18}{:>12}{:>10}{:>10}{:>12}{:>11}".format
    print(row("", "median ms", "best", "peak MB", "allowed MB", "fallbacks"))
    for entrant, found in figures.items():
        times = (f"{pick(found['times']) / count * 1e3:.2f}" for pick in (np.median, min))
        sizes = (f"{found[key] / 1e6:.0f}" if key in found else "-" for key in ("peak_bytes", "allowance"))
        print(row(entrant, *times, *sizes, found["fallbacks"]))
    medians = {entrant: np.median(found["times"]) for entrant, found in figures.items()}
    if (ours := medians.pop("mxlite", None)) and medians:
        print(f"  mxlite takes {ours / min(medians.values()):.2f} of llama.cpp's better time")


class Bench:
    def __init__(self, options):
        import generate

        self.example, self.options = generate, options
        self.model = generate.Model(generate.MODEL, options.weights)
        self.config = self.model.settings("config.json")
        self.tokenizer = generate.Tokenizer.from_file(str(self.model.file("tokenizer.json")))
        self.page = self.tokenizer.encode(options.text.read_text()).ids[:PAGE_TOKENS]
        if len(self.page) < PAGE_TOKENS:
            sys.exit(f"{options.text} has {len(self.page)} tokens, expected at least {PAGE_TOKENS}")

    def file(self, layout):
        return self.example.converted(self.model.file("model.safetensors"), layout, self.options.cache.resolve())

    def llama(self, layout, capacity):
        return self.example.Llama(self.config, self.example.npx.load(self.file(layout)), capacity)

    def source_values(self):
        for name, weight in self.example.npx.load(self.model.file("model.safetensors")).items():
            yield name, weight.asnumpy()

    def gguf_file(self, layout):
        if not (path := self.file(layout).with_suffix(".gguf")).exists():
            llama_peer.write_gguf(path, self.config, self.source_values(), GGUF_TYPES[layout])
        return path

    def race(self, part, layout):
        options, prompt = self.options, self.page[: CONTEXTS[part]]
        work = "a prompt of" if part == "prompt" else f"each of {options.tokens} tokens after"
        print(f"{layout}, {work} {len(prompt)}, {options.threads} threads", flush=True)
        if options.profile:
            job, _ = timed_job(self.llama(layout, len(prompt) + options.tokens), part, prompt, options.tokens)
            print_profile(job, (), options.threads)
            return
        task = {"part": part, "prompt": prompt, "count": options.tokens, "threads": options.threads}
        task |= {"config": self.config, "ours": str(self.file(layout)), "is_verbose": options.verbose}
        entrants = [] if options.only_llama else ["mxlite"]
        if options.llama:
            task |= {"llama": str(options.llama.resolve()), "gguf": str(self.gguf_file(layout))}
            entrants += [LLAMA_ENTRANTS[setting] for setting in options.flash]
        figures = turns.race_in_turns(
            ["-m", __spec__.name, "--serve", json.dumps(task)], entrants, check_scores, options
        )
        report(figures, 1 if part == "prompt" else options.tokens)

    def perplexity(self, llama):
        losses = []
        for start in range(0, PAGE_TOKENS - 1, 128):
            targets = self.page[start + 1 : start + 129]
            scores = llama.scores(llama.read(self.page[start : start + len(targets)], start)).asnumpy()
            scores -= scores.max(axis=1, keepdims=True)
            losses.extend(np.log(np.exp(scores).sum(axis=1)) - scores[range(len(targets)), targets])
        return np.exp(np.mean(losses, dtype=np.float64))

    def rounded_by_gguf(self):
        import gguf

        kind = gguf.GGMLQuantizationType.Q4_0
        weights = {
            name: self.example.np.array(gguf.dequantize(gguf.quantize(w, kind), kind) if w.ndim == 2 else w)
            for name, w in self.source_values()
        }
        return self.example.Llama(self.config, weights, PAGE_TOKENS)

    def compare_perplexities(self):
        exact = self.perplexity(self.llama("float32", PAGE_TOKENS))
        print(f"Perplexity of {PAGE_TOKENS} tokens of {self.options.text.name}, over float32's {exact:.3f}", flush=True)
        for layout in self.options.layouts:
            print(f"  {layout:<26}{self.perplexity(self.llama(layout, PAGE_TOKENS)) / exact:.4f}", flush=True)
        if "q4" in self.options.layouts:
            print(f"  {'Q4_0 weights, in float32':<26}{self.perplexity(self.rounded_by_gguf()) / exact:.4f}")

    def compare_tokens(self):
        import torch
        from transformers import AutoModelForCausalLM

        count = self.options.tokens
        prompts = [self.example.SYSTEM + self.example.TURN.format(question) for question in QUESTIONS]
        prompts = [self.page[: CONTEXTS["prompt"]], *(self.tokenizer.encode(prompt).ids for prompt in prompts)]
        reference = AutoModelForCausalLM.from_pretrained(self.model.file("config.json").parent, dtype=torch.float32)
        for layout in "float32", "bfloat16":
            llama = self.llama(layout, max(map(len, prompts)) + count)
            for prompt in prompts:
                made = greedy(llama, prompt, 0, count)
                with torch.inference_mode():  # If each token is its choice after those before, it would make them all.
                    scores = reference(torch.tensor([prompt + made[:-1]]), logits_to_keep=count).logits[0]
                if made != (expected := scores.argmax(-1).tolist()):
                    sys.exit(f"In {layout} the tokens are {made}, and transformers chooses {expected}")
            print(f"In {layout}, {count} tokens after each of {len(prompts)} prompts are those of transformers")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    option, parts = parser.add_argument, [*CONTEXTS, "perplexity", "tokens"]
    option("--parts", nargs="+", choices=parts, default=parts, help="what to measure")
    option("--layouts", nargs="+", choices=GGUF_TYPES, default=["q8", "q4"], help="of every matrix")
    option("--tokens", type=positive, default=64, help="how many to make")
    option("--llama", type=Path, metavar="FOLDER", help="holds the package llama_cpp; without it mxlite runs alone")
    option("--flash", nargs="+", choices=LLAMA_ENTRANTS, default=list(LLAMA_ENTRANTS), help="llama.cpp's attention")
    option("--only-llama", action="store_true", help="leave mxlite out of the races")
    option("--verbose", action="store_true", help="show llama.cpp's log, which tells what it repacks")
    option("--text", type=Path, default=ROOT / "docs/architecture.md", help="for the prompts and the perplexity")
    option("--weights", type=Path, metavar="FOLDER", help="read the model from here, not from the hub")
    option("--cache", type=Path, default=ROOT / "build/generate", metavar="FOLDER", help="for converted weights")
    turns.add_options(parser, rounds=5, turn=500)
    option("--serve", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        serve(json.loads(options.serve[0]), options.serve[1])
        return
    if options.only_llama and not options.llama:
        parser.error("--only-llama needs --llama")
    bench = Bench(options)
    for part in options.parts:
        if part == "perplexity":
            bench.compare_perplexities()
        elif part == "tokens":
            bench.compare_tokens()
        else:
            for layout in options.layouts:
                bench.race(part, layout)


if __name__ == "__main__":
    main()
