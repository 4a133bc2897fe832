"""docs/examples/generate.py on a tiny random model, against the same network in float64 with no cache."""

import json

import generate
import numpy as np
import pytest
import safetensors.numpy
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from mxlite import npx
from tests.processes import run_python

WORDS, WIDTH, HIDDEN, LAYERS, HEADS, GROUPS, DEPTH = 256, 64, 80, 2, 4, 2, 16
CONFIG = {
    "hidden_size": WIDTH,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": HEADS,
    "num_key_value_heads": GROUPS,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500,
    "eos_token_id": 2,
}
LAYER_SHAPES = {
    "input_layernorm": (WIDTH,),
    "self_attn.q_proj": (WIDTH, WIDTH),
    "self_attn.k_proj": (GROUPS * DEPTH, WIDTH),
    "self_attn.v_proj": (GROUPS * DEPTH, WIDTH),
    "self_attn.o_proj": (WIDTH, WIDTH),
    "post_attention_layernorm": (WIDTH,),
    "mlp.gate_proj": (HIDDEN, WIDTH),
    "mlp.up_proj": (HIDDEN, WIDTH),
    "mlp.down_proj": (WIDTH, HIDDEN),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("llama"), np.random.default_rng(0)
    shapes = {f"layers.{i}.{name}": shape for i in range(LAYERS) for name, shape in LAYER_SHAPES.items()}
    shapes |= {"embed_tokens": (WORDS, WIDTH), "norm": (WIDTH,)}
    weights = {f"model.{name}.weight": random.normal(len(shape) == 1, 0.12, shape) for name, shape in shapes.items()}
    safetensors.numpy.save_file({name: w.astype("f4") for name, w in weights.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(CONFIG))
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: i for i, letter in enumerate(letters)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.Fuse()
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def load(folder, layout):
    return npx.load(generate.converted(folder / "model.safetensors", layout, folder / "cache"))


def expected_scores(weights, tokens):
    def w(name):
        return weights[f"model.{name}.weight"].asnumpy().astype("f8")

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + CONFIG["rms_norm_eps"]) * w(name)

    def rotate(x):
        turned = (x[..., : DEPTH // 2] + 1j * x[..., DEPTH // 2 :]) * np.exp(1j * angles)
        return np.concatenate([turned.real, turned.imag], -1)

    count, x = len(tokens), w("embed_tokens")[tokens]
    angles = np.outer(range(count), CONFIG["rope_theta"] ** -(np.arange(0, DEPTH, 2) / DEPTH))
    for layer in (f"layers.{i}." for i in range(LAYERS)):
        h = norm(x, layer + "input_layernorm")
        q, k, v = ((h @ w(f"{layer}self_attn.{n}_proj").T).reshape(count, -1, DEPTH).swapaxes(0, 1) for n in "qkv")
        k, v = (each.repeat(HEADS // GROUPS, 0) for each in (k, v))
        shares = np.tril(np.exp(rotate(q) @ rotate(k).swapaxes(1, 2) / DEPTH**0.5))
        x += np.hstack(shares / shares.sum(-1, keepdims=True) @ v) @ w(layer + "self_attn.o_proj").T
        h = norm(x, layer + "post_attention_layernorm")
        gate, up = h @ w(layer + "mlp.gate_proj").T, h @ w(layer + "mlp.up_proj").T
        x += (gate / (1 + np.exp(-gate)) * up) @ w(layer + "mlp.down_proj").T
    return norm(x, "norm") @ w("embed_tokens").T


# Products with q8 and q4 may round their inputs to 8 bits. The scores' deviation is about 1.
@pytest.mark.parametrize(("layout", "tolerance"), [("float32", 1e-4), ("bfloat16", 1e-4), ("q8", 0.1), ("q4", 0.1)])
def test_scores_from_the_cache_are_those_of_the_whole_text(folder, monkeypatch, layout, tolerance):
    monkeypatch.setattr(generate, "CHUNK", 8)
    weights, tokens = load(folder, layout), np.random.default_rng(1).integers(WORDS, size=30).tolist()
    assert weights["model.embed_tokens.weight"].layout == generate.LAYOUTS[layout]
    llama, expected = generate.Llama(CONFIG, weights, len(tokens)), expected_scores(weights, tokens)
    for start, end in (0, 19), (19, 20), (20, 21), (21, 29), (29, 30):
        np.testing.assert_allclose(llama(tokens[start:end], start).asnumpy(), expected[end - 1], atol=tolerance)


def test_weights_are_converted_once(folder, monkeypatch):
    first = load(folder, "q4")
    monkeypatch.delattr(npx, "save")
    assert load(folder, "q4").keys() == first.keys()


def test_it_chats_until_the_context_is_full(folder):
    flags = "--weights", folder, "--cache", folder / "cache", "--layout", "float32", "--tokens", 3, "--context", 250
    process = run_python("docs/examples/generate.py", "Hi", "More", "Yet more", *flags)
    weights, tokenizer = load(folder, "float32"), Tokenizer.from_file(str(folder / "tokenizer.json"))
    chat, replies = tokenizer.encode(generate.SYSTEM).ids, []
    for message in "Hi", "More":
        chat += tokenizer.encode(generate.TURN.format(message)).ids
        for _ in range(3):
            chat.append(int(expected_scores(weights, chat)[-1].argmax()))
        replies.append(tokenizer.decode(chat[-3:]))
    assert process.stdout.splitlines() == replies, process.stderr
    assert process.returncode == 1 and "fills its --context of 250" in process.stderr
