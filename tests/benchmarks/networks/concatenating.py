"""Networks that join their branches by concatenation: DenseNet, GoogLeNet and U-Net."""

from functools import partial

from tests.benchmarks.networks.builder import sequence


def preactivated(build, inputs, outputs, kernel):
    normalize = build.batch_norm(inputs)
    return sequence(
        normalize, build.runtime.relu, build.bare_convolution(inputs, outputs, kernel, has_bias=False, variance=2)
    )


def dense_layer(build, inputs, growth):
    concat = build.runtime.concat
    body = sequence(preactivated(build, inputs, 4 * growth, 1), preactivated(build, 4 * growth, growth, 3))
    return lambda x: concat([x, body(x)])


def densenet121(build):
    runtime, channels, growth = build.runtime, 64, 32
    layers = [build.convolution(3, channels, 7, 2, activation=runtime.relu), runtime.max_pool]
    for stage, depth in enumerate((6, 12, 24, 16)):
        if stage:
            layers += [preactivated(build, channels, channels // 2, 1), runtime.average_pool]
            channels //= 2
        for _ in range(depth):
            layers.append(dense_layer(build, channels, growth))
            channels += growth
    return sequence(*layers, build.batch_norm(channels), runtime.relu, runtime.global_pool, build.dense(channels, 1000))


def rectified(build, *shape):
    return sequence(build.bare_convolution(*shape, variance=2), build.runtime.relu)


def inception(build, inputs, ones, before_threes, threes, before_fives, fives, after_pool):
    runtime, layer = build.runtime, partial(rectified, build)
    branches = [
        layer(inputs, ones, 1),
        sequence(layer(inputs, before_threes, 1), layer(before_threes, threes, 3)),
        sequence(layer(inputs, before_fives, 1), layer(before_fives, fives, 5)),
        sequence(partial(runtime.max_pool, stride=1), layer(inputs, after_pool, 1)),
    ]
    return lambda x: runtime.concat([branch(x) for branch in branches])


def googlenet(build):
    """Without the stem's local response normalization, as is usual now."""
    pool, layer, module = build.runtime.max_pool, partial(rectified, build), partial(inception, build)
    return sequence(
        layer(3, 64, 7, 2),
        pool,
        layer(64, 64, 1),
        layer(64, 192, 3),
        pool,
        module(192, 64, 96, 128, 16, 32, 32),
        module(256, 128, 128, 192, 32, 96, 64),
        pool,
        module(480, 192, 96, 208, 16, 48, 64),
        module(512, 160, 112, 224, 24, 64, 64),
        module(512, 128, 128, 256, 24, 64, 64),
        module(512, 112, 144, 288, 32, 64, 64),
        module(528, 256, 160, 320, 32, 128, 128),
        pool,
        module(832, 256, 160, 320, 32, 128, 128),
        module(832, 384, 192, 384, 48, 128, 128),
        build.runtime.global_pool,
        build.dense(1024, 1000),
    )


def double_convolution(build, inputs, outputs):
    def layer(channels):
        return build.bare_convolution(channels, outputs, 3), build.instance_norm(outputs), build.runtime.leaky_relu

    return sequence(*layer(inputs), *layer(outputs))


def unet_level(build, inputs, width, levels_below):
    runtime, encode = build.runtime, double_convolution(build, inputs, width)
    if not levels_below:
        return encode
    below = sequence(
        partial(runtime.max_pool, kernel=2, pad=0),
        unet_level(build, width, 2 * width, levels_below - 1),
        build.up_convolution(2 * width, width),
    )
    return sequence(encode, lambda x: runtime.concat([x, below(x)]), double_convolution(build, 2 * width, width))


def unet(build):
    """With nnU-Net's InstanceNorm, leaky relu and 32 first channels. It scores each pixel for two classes."""
    return sequence(unet_level(build, 3, 32, levels_below=4), build.bare_convolution(32, 2, 1))
