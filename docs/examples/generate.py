"""Chat with SmolLM2, a Llama model written in plain `np`, with its weights in the layout that you choose."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pretrained import Model, exit_for_missing_extra

from mxlite import np, npx

try:
    from tokenizers import Tokenizer
    from tokenizers.decoders import DecodeStream
except ImportError as error:
    exit_for_missing_extra(error)

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LAYOUTS = {"float32": "dense", "bfloat16": "bfloat16", "q8": "q8", "q4": "q4"}
SYSTEM = "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face"
TURN = "<|im_end|>\n<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
CHUNK = 256  # Tokens read at once, which bounds the memory that a long prompt takes.

Weights = dict[str, np.ndarray]


def converted(source: Path, layout: str, folder: Path) -> Path:
    """Return a file in `folder` with the matrices of `source` in `layout`. Only the first call writes it."""
    path = folder / f"{source.stat().st_size}-{source.stat().st_mtime_ns}-{layout}.safetensors"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        weights = npx.load(source)
        npx.save(path, {name: w.to_layout(LAYOUTS[layout] if w.ndim == 2 else "dense") for name, w in weights.items()})
    return path


class Llama:
    """The network, with room for the keys and values of `capacity` tokens."""

    def __init__(self, config: dict[str, Any], weights: Weights, capacity: int) -> None:
        self.eps, self.depth = config["rms_norm_eps"], config["hidden_size"] // config["num_attention_heads"]
        self.embedding, self.norm = weights["model.embed_tokens.weight"], weights["model.norm.weight"]
        self.output = weights.get("lm_head.weight", self.embedding).T
        self.layers = [  # "model.layers.0.mlp.up_proj.weight" becomes layers[0]["up_proj"], ready for `x @ w`.
            {name.split(".")[-2]: w.T for name, w in weights.items() if name.startswith(f"model.layers.{i}.")}
            for i in range(config["num_hidden_layers"])
        ]
        angles = np.outer(np.arange(capacity), config["rope_theta"] ** -(np.arange(0, self.depth, 2) / self.depth))
        self.cos, self.sin = np.cos(angles).astype("float32"), np.sin(angles).astype("float32")
        shape = config["num_key_value_heads"], capacity, self.depth
        self.cache = [(np.zeros(shape, "float32"), np.zeros(shape, "float32")) for _ in self.layers]

    def read(self, tokens: list[int], start: int) -> np.ndarray:
        """Return a state for each of the tokens, which follow the first `start` in the cache, and add them to it."""
        count, end, eps = len(tokens), start + len(tokens), self.eps
        cos, sin = self.cos[start:end], self.sin[start:end]
        x = self.embedding[np.array(tokens)]
        for w, (keys, values) in zip(self.layers, self.cache, strict=True):
            h = npx.rms_norm(x, w["input_layernorm"], eps=eps)
            q, k, v = h @ w["q_proj"], h @ w["k_proj"], h @ w["v_proj"]
            q, k, v = (each.reshape(count, -1, self.depth).swapaxes(0, 1) for each in (q, k, v))  # By head.
            q, k = npx.rotary_embedding(q, cos, sin), npx.rotary_embedding(k, cos, sin)
            keys[:, start:end], values[:, start:end] = k, v
            heads = npx.scaled_dot_product_attention(q, keys[:, :end], values[:, :end], causal=True)
            x = x + heads.swapaxes(0, 1).reshape(count, -1) @ w["o_proj"]
            h = npx.rms_norm(x, w["post_attention_layernorm"], eps=eps)
            x = x + (npx.silu(h @ w["gate_proj"]) * (h @ w["up_proj"])) @ w["down_proj"]
        return x

    def scores(self, states: np.ndarray) -> np.ndarray:
        normalized: np.ndarray = npx.rms_norm(states, self.norm, eps=self.eps)
        return normalized @ self.output

    def __call__(self, tokens: list[int], start: int) -> np.ndarray:
        """Read the tokens, and return each word's score for coming next."""
        for first in range(0, len(tokens), CHUNK):
            states = self.read(tokens[first : first + CHUNK], start + first)
        return self.scores(states[-1])


def reply(llama: Llama, chat: list[int], known: int, limit: int, stop: int) -> Iterator[int]:
    """Extend `chat` by the likeliest tokens, up to a length of `limit`. The cache has the first `known` already."""
    while len(chat) < limit and (token := int(llama(chat[known:], known).argmax())) != stop:
        known = len(chat)
        chat.append(token)
        yield token


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("messages", nargs="*", help="what to say; without any, each line of standard input")
    parser.add_argument("--layout", choices=LAYOUTS, default="q8", help="of the matrices (default: q8)")
    parser.add_argument("--tokens", type=int, default=256, help="the most in a reply")
    parser.add_argument("--context", type=int, default=2048, help="the most tokens in the whole chat")
    parser.add_argument("--weights", type=Path, metavar="FOLDER", help=f"read {MODEL} from here, not from the hub")
    parser.add_argument("--cache", type=Path, default="build/generate", metavar="FOLDER", help="for converted weights")
    options = parser.parse_args()
    if min(options.tokens, options.context) < 1:
        parser.error("--tokens and --context must be positive")

    model = Model(MODEL, options.weights)
    config, tokenizer = model.settings("config.json"), Tokenizer.from_file(str(model.file("tokenizer.json")))
    weights = npx.load(converted(model.file("model.safetensors"), options.layout, options.cache))
    llama = Llama(config, weights, options.context)
    chat, known = tokenizer.encode(SYSTEM).ids, 0
    for message in options.messages or sys.stdin:
        chat += tokenizer.encode(TURN.format(message.strip())).ids
        if len(chat) >= options.context:
            sys.exit(f"The chat has {len(chat)} tokens, which fills its --context of {options.context}.")
        text = DecodeStream()  # It holds back a token that ends within a character.
        for token in reply(
            llama, chat, known, min(len(chat) + options.tokens, options.context), config["eos_token_id"]
        ):
            print(text.step(tokenizer, token) or "", end="", flush=True)
        print(flush=True)
        known = len(chat) - 1


if __name__ == "__main__":
    main()
