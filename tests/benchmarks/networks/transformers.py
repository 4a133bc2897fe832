"""Transformers: MiniLM's encoder and a vision transformer."""

from tests.benchmarks.networks.builder import residual, sequence


def encoder_layer(build, width, heads, hidden):
    attention, gelu, add = build.runtime.attention, build.runtime.gelu, build.runtime.add
    query, key, value, merge = (build.dense(width, width) for _ in range(4))
    expand, contract = build.dense(width, hidden), build.dense(hidden, width)
    first_norm, second_norm = build.layer_norm(width, 1e-12), build.layer_norm(width, 1e-12)

    def run(x, mask):
        x = first_norm(add(merge(attention(query(x), key(x), value(x), mask, heads)), x))
        return second_norm(add(contract(gelu(expand(x))), x))

    return run


def minilm(build):
    layers = [encoder_layer(build, width=384, heads=12, hidden=1536) for _ in range(6)]

    def run(x, mask=None):
        for layer in layers:
            x = layer(x, mask)
        return x

    return run


def vision_block(build, width, heads):
    runtime, project = build.runtime, build.dense(width, 3 * width)

    def attend(x):
        return runtime.attention(*runtime.split(project(x), 3, axis=2), None, heads)

    attention = sequence(build.layer_norm(width, 1e-6), attend, build.dense(width, width))
    mix = build.layer_norm(width, 1e-6), build.dense(width, 4 * width), runtime.gelu, build.dense(4 * width, width)
    return sequence(residual(runtime, attention), residual(runtime, sequence(*mix)))


def vit_small(build):
    """ViT-S/16, for one image of 224x224."""
    runtime, width = build.runtime, 384
    patches = build.bare_convolution(3, width, 16, 16, pad=0)
    class_token, positions = build.parameter((1, 1, width), 0, 1), build.parameter((1, 14 * 14 + 1, width), 0, 0.1)
    return sequence(
        lambda x: runtime.concat([class_token, runtime.pixels_as_tokens(patches(x))]) + positions,
        *(vision_block(build, width, heads=6) for _ in range(12)),
        build.layer_norm(width, 1e-6),
        lambda x: x[:, 0],
        build.dense(width, 1000),
    )
