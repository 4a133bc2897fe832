"""Compare the meanings of sentences, with the MiniLM transformer written as plain `nd` calls."""

import argparse
from pathlib import Path

from pretrained import Model, exit_for_missing_extra

import mxlite as mx
from mxlite import nd

try:
    from tokenizers import Tokenizer
except ImportError as error:
    exit_for_missing_extra(error)

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
LAYERS, HEADS, WIDTH, MAX_TOKENS = 6, 12, 384, 256
SENTENCES = [
    "A cat is sleeping on the sofa.",
    "The kitten naps on the couch all afternoon, curled up in the sun.",
    "Interest rates rose again.",
    "The central bank has made borrowing more expensive.",
]

Weights = dict[str, nd.NDArray]


def dense(x: nd.NDArray, weights: Weights, name: str) -> nd.NDArray:
    weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
    return nd.FullyConnected(x, weight, bias, num_hidden=len(bias), flatten=False)


def normalize(x: nd.NDArray, weights: Weights, name: str) -> nd.NDArray:
    return nd.LayerNorm(x, weights[f"{name}.LayerNorm.weight"], weights[f"{name}.LayerNorm.bias"], eps=1e-12)


def attend(x: nd.NDArray, mask: nd.NDArray, weights: Weights, name: str) -> nd.NDArray:
    batch, length, _ = x.shape
    depth = WIDTH // HEADS

    def split_heads(y: nd.NDArray) -> nd.NDArray:
        return nd.transpose(y.reshape(batch, length, HEADS, depth), (0, 2, 1, 3)).reshape(-1, length, depth)

    query, key, value = (split_heads(dense(x, weights, f"{name}.{part}")) for part in ("query", "key", "value"))
    scores = nd.batch_dot(query, key, transpose_b=True) * depth**-0.5
    attention = nd.softmax(scores.reshape(batch, HEADS, length, length) + mask)
    context = nd.batch_dot(attention.reshape(-1, length, length), value)
    return nd.transpose(context.reshape(batch, HEADS, length, depth), (0, 2, 1, 3)).reshape(batch, length, WIDTH)


def encoder_layer(x: nd.NDArray, mask: nd.NDArray, weights: Weights, name: str) -> nd.NDArray:
    context = attend(x, mask, weights, f"{name}.attention.self")
    x = normalize(dense(context, weights, f"{name}.attention.output.dense") + x, weights, f"{name}.attention.output")
    hidden = nd.LeakyReLU(dense(x, weights, f"{name}.intermediate.dense"), act_type="gelu")
    return normalize(dense(hidden, weights, f"{name}.output.dense") + x, weights, f"{name}.output")


def embed(sentences: list[str], tokenizer: Tokenizer, weights: Weights) -> nd.NDArray:
    """Return a unit vector for each sentence."""
    encodings = tokenizer.encode_batch(sentences)
    tokens = nd.array([encoding.ids for encoding in encodings], dtype="int32")
    is_word = nd.array([encoding.attention_mask for encoding in encodings])  # 0 for padding.
    batch, length = tokens.shape

    x = nd.take(weights["embeddings.word_embeddings.weight"], tokens)
    x += weights["embeddings.position_embeddings.weight"][:length]
    x += weights["embeddings.token_type_embeddings.weight"][0]
    x = normalize(x, weights, "embeddings")
    mask = ((is_word - 1) * 10000).reshape(batch, 1, 1, length)
    for layer in range(LAYERS):
        x = encoder_layer(x, mask, weights, f"encoder.layer.{layer}")
    total = nd.sum(x * is_word.expand_dims(2), axis=1)
    return total / nd.norm(total, axis=1, keepdims=True)


def load_tokenizer(model: Model) -> Tokenizer:
    tokenizer = Tokenizer.from_file(str(model.file("tokenizer.json")))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(MAX_TOKENS)
    return tokenizer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    parser.add_argument("--weights", type=Path, metavar="FOLDER", help=f"read {MODEL} from here, not from the hub")
    parser.add_argument("--profile", action="store_true", help="also show the kernels and times of a warm run")
    options = parser.parse_args()

    model = Model(MODEL, options.weights)
    tokenizer, weights = load_tokenizer(model), model.weights()
    vectors = embed(options.sentences, tokenizer, weights)
    similarities = nd.dot(vectors, vectors, transpose_b=True).asnumpy()
    for row, sentence in zip(similarities, options.sentences, strict=True):
        print(*(f"{similarity:5.2f}" for similarity in row), "", sentence)
    if options.profile:
        with mx.profile() as profile:
            embed(options.sentences, tokenizer, weights)
        print(f"\n{profile}")


if __name__ == "__main__":
    main()
