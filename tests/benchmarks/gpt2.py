"""GPT-2 with a growing cache of keys and values: once in NumPy's spelling, and once in PyTorch's.

A model is a function from new tokens, their position and the cache, which it extends, to the next token's scores.
"""

import functools
import json
import math

import numpy

HEADS, EPS = 12, 1e-5


def read_weights(path):
    """Return the arrays of a float32 safetensors file."""
    with open(path, "rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data = numpy.memmap(file, numpy.uint8, "r", offset=file.tell()).view(numpy.ndarray)
    header.pop("__metadata__", None)
    return {
        name.removeprefix("transformer."): data[slice(*entry["data_offsets"])].view("<f4").reshape(entry["shape"])
        for name, entry in header.items()
        if not name.endswith(".attn.bias")  # A stored causal mask.
    }


def layer_names(weights):
    return [f"h.{i}" for i in range(sum(name.endswith("ln_1.weight") for name in weights))]


def array_model(np, arrays):
    weights = {name: np.array(values) for name, values in arrays.items()}
    layers = layer_names(weights)

    def linear(x, name):
        return x @ weights[name + ".weight"] + weights[name + ".bias"]

    def layer_norm(x, name):
        mean, variance = x.mean(axis=-1, keepdims=True), x.var(axis=-1, keepdims=True)
        return (x - mean) / np.sqrt(variance + EPS) * weights[name + ".weight"] + weights[name + ".bias"]

    def gelu(x):
        return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))  # NumPy's x**3 is slow.

    def softmax(x):
        shares = np.exp(x - x.max(axis=-1, keepdims=True))
        return shares / shares.sum(axis=-1, keepdims=True)

    def attention(x, name, cache):
        count = len(x)
        parts = np.split(linear(x, name + ".c_attn"), 3, axis=-1)
        q, k, v = (part.reshape(count, HEADS, -1).transpose(1, 0, 2) for part in parts)
        if name in cache:
            k, v = np.concatenate([cache[name][0], k], axis=1), np.concatenate([cache[name][1], v], axis=1)
        cache[name] = k, v
        scores = q @ k.transpose(0, 2, 1) / math.sqrt(q.shape[-1])
        if count > 1:
            scores = np.where(np.tri(count, dtype=bool), scores, -1e10)
        return linear((softmax(scores) @ v).transpose(1, 0, 2).reshape(count, -1), name + ".c_proj")

    def model(tokens, position, cache):
        x = weights["wte.weight"][np.array(tokens)] + weights["wpe.weight"][position : position + len(tokens)]
        for layer in layers:
            x = x + attention(layer_norm(x, layer + ".ln_1"), layer + ".attn", cache)
            x = x + linear(gelu(linear(layer_norm(x, layer + ".ln_2"), layer + ".mlp.c_fc")), layer + ".mlp.c_proj")
        return layer_norm(x[-1], "ln_f") @ weights["wte.weight"].T

    return model


def torch_model(arrays, is_transposed):
    """The file holds each layer's weights by input. Transposed, they lie by output, as `nn.Linear` has them."""
    import torch
    from torch.nn import functional

    weights = {name: torch.tensor(values) for name, values in arrays.items()}
    layers = layer_names(weights)
    for name, weight in weights.items():
        if name.startswith("h.") and weight.ndim == 2:
            weights[name] = weight.T.contiguous() if is_transposed else weight.T

    def linear(x, name):
        return functional.linear(x, weights[name + ".weight"], weights[name + ".bias"])

    def layer_norm(x, name):
        return functional.layer_norm(x, x.shape[-1:], weights[name + ".weight"], weights[name + ".bias"], EPS)

    def attention(x, name, cache):
        count = len(x)
        q, k, v = linear(x, name + ".c_attn").view(1, count, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        if name in cache:
            k, v = torch.cat([cache[name][0], k], 2), torch.cat([cache[name][1], v], 2)
        cache[name] = k, v
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=count > 1)
        return linear(attended.transpose(1, 2).reshape(count, -1), name + ".c_proj")

    @torch.inference_mode()
    def model(tokens, position, cache):
        x = weights["wte.weight"][tokens] + weights["wpe.weight"][position : position + len(tokens)]
        for layer in layers:
            x += attention(layer_norm(x, layer + ".ln_1"), layer + ".attn", cache)
            hidden = linear(layer_norm(x, layer + ".ln_2"), layer + ".mlp.c_fc")
            x += linear(functional.gelu(hidden, approximate="tanh"), layer + ".mlp.c_proj")
        return functional.linear(layer_norm(x[-1:], "ln_f"), weights["wte.weight"])

    return model


def mxlite_model(arrays):
    from mxlite import np

    return array_model(np, arrays)


MODELS = {
    "mxlite": mxlite_model,
    "numpy": functools.partial(array_model, numpy),
    "torch": functools.partial(torch_model, is_transposed=False),
    "torch transposed": functools.partial(torch_model, is_transposed=True),
}


def decode(model, prompt, count):
    """Return the `count` likeliest tokens, one after another. The prompt is read at once, and then single tokens."""
    tokens, cache, position = list(prompt), {}, 0
    for _ in range(count):
        scores = model(tokens[position:], position, cache)
        position = len(tokens)
        tokens.append(int(scores.argmax()))
    return tokens[len(prompt) :]
