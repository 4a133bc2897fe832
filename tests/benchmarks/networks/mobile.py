"""Networks of depthwise layers: MobileNetV2 and V3, EfficientNet and ShuffleNetV2."""

from itertools import pairwise

from tests.benchmarks.networks.builder import residual, sequence


def squeeze_and_excite(build, channels, squeezed, activation, gate):
    runtime = build.runtime
    squeeze, excite = build.bare_convolution(channels, squeezed, 1), build.bare_convolution(squeezed, channels, 1)
    return lambda x: x * gate(excite(activation(squeeze(runtime.channel_means(x)))))


def inverted_block(build, inputs, width, outputs, kernel, stride, activation, excite=None):
    is_residual = inputs == outputs and stride == 1
    gain = (0.4 if is_residual else 1) * (2 if excite else 1)  # A gate halves its input.
    body = sequence(
        *([build.convolution(inputs, width, 1, activation=activation)] if width > inputs else []),
        build.convolution(width, width, kernel, stride, groups=width, activation=activation),
        *([excite] if excite else []),
        build.convolution(width, outputs, 1, gain=gain),
    )
    return residual(build.runtime, body) if is_residual else body


def mobilenet_v2(build):
    relu6 = build.runtime.relu6
    stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)]
    layers, channels = [build.convolution(3, 32, 3, 2, activation=relu6)], 32
    for expansion, outputs, depth, stride in stages:
        for step in [stride] + [1] * (depth - 1):
            layers.append(inverted_block(build, channels, channels * expansion, outputs, 3, step, relu6))
            channels = outputs
    layers.append(build.convolution(channels, 1280, 1, activation=relu6))
    return sequence(*layers, build.runtime.global_pool, build.dense(1280, 1000))


def mobilenet_v3_large(build):
    runtime = build.runtime
    relu, swish = runtime.relu, runtime.hard_swish
    blocks = [  # Kernel, expanded width, outputs, squeezed width, activation and stride.
        (3, 16, 16, None, relu, 1),
        (3, 64, 24, None, relu, 2),
        (3, 72, 24, None, relu, 1),
        (5, 72, 40, 24, relu, 2),
        (5, 120, 40, 32, relu, 1),
        (5, 120, 40, 32, relu, 1),
        (3, 240, 80, None, swish, 2),
        (3, 200, 80, None, swish, 1),
        (3, 184, 80, None, swish, 1),
        (3, 184, 80, None, swish, 1),
        (3, 480, 112, 120, swish, 1),
        (3, 672, 112, 168, swish, 1),
        (5, 672, 160, 168, swish, 2),
        (5, 960, 160, 240, swish, 1),
        (5, 960, 160, 240, swish, 1),
    ]
    layers, channels = [build.convolution(3, 16, 3, 2, activation=swish)], 16
    for kernel, width, outputs, squeezed, activation, stride in blocks:
        excite = squeezed and squeeze_and_excite(build, width, squeezed, relu, runtime.hard_sigmoid)
        layers.append(inverted_block(build, channels, width, outputs, kernel, stride, activation, excite))
        channels = outputs
    layers.append(build.convolution(channels, 960, 1, activation=swish))
    return sequence(*layers, runtime.global_pool, build.dense(960, 1280), swish, build.dense(1280, 1000))


def efficientnet_b0(build):
    runtime, swish = build.runtime, build.runtime.swish
    stages = [  # Expansion, kernel, outputs, depth and stride.
        (1, 3, 16, 1, 1),
        (6, 3, 24, 2, 2),
        (6, 5, 40, 2, 2),
        (6, 3, 80, 3, 2),
        (6, 5, 112, 3, 1),
        (6, 5, 192, 4, 2),
        (6, 3, 320, 1, 1),
    ]
    layers, channels = [build.convolution(3, 32, 3, 2, activation=swish)], 32
    for expansion, kernel, outputs, depth, stride in stages:
        for step in [stride] + [1] * (depth - 1):
            width = channels * expansion
            excite = squeeze_and_excite(build, width, channels // 4, swish, runtime.sigmoid)
            layers.append(inverted_block(build, channels, width, outputs, kernel, step, swish, excite))
            channels = outputs
    layers.append(build.convolution(channels, 1280, 1, activation=swish))
    return sequence(*layers, runtime.global_pool, build.dense(1280, 1000))


def shuffle_unit(build, inputs, outputs):
    runtime, half, halves_image = build.runtime, outputs // 2, inputs != outputs

    def separable(channels):
        depthwise = build.convolution(channels, channels, 3, 2 if halves_image else 1, groups=channels)
        return sequence(depthwise, build.convolution(channels, half, 1, activation=runtime.relu))

    left = separable(inputs) if halves_image else sequence()
    right = sequence(
        build.convolution(inputs if halves_image else half, half, 1, activation=runtime.relu), separable(half)
    )

    def run(x):
        first, second = (x, x) if halves_image else runtime.split(x, 2, axis=1)
        return runtime.shuffle_channels(runtime.concat([left(first), right(second)]), groups=2)

    return run


def shufflenet_v2(build):
    runtime = build.runtime
    widths = [24] + [116] * 4 + [232] * 8 + [464] * 4
    stem = build.convolution(3, 24, 3, 2, activation=runtime.relu), runtime.max_pool
    units = [shuffle_unit(build, *pair) for pair in pairwise(widths)]
    head = build.convolution(464, 1024, 1, activation=runtime.relu), runtime.global_pool, build.dense(1024, 1000)
    return sequence(*stem, *units, *head)
