"""Networks of residual blocks: ResNet, ConvNeXt and CSPDarknet."""

from tests.benchmarks.networks.builder import residual, sequence


def residual_block(build, inputs, width, stride, expansion):
    relu, add, outputs = build.runtime.relu, build.runtime.add, width * expansion
    if expansion == 1:
        first = [build.convolution(inputs, width, 3, stride, activation=relu)]
    else:
        first = [
            build.convolution(inputs, width, 1, activation=relu),
            build.convolution(width, width, 3, stride, activation=relu),
        ]
    body = sequence(*first, build.convolution(width, outputs, 3 if expansion == 1 else 1, gain=0.4))
    shortcut = sequence() if inputs == outputs else build.convolution(inputs, outputs, 1, stride)
    return lambda x: relu(add(body(x), shortcut(x)))


def resnet(build, depths, expansion):
    layers = [build.convolution(3, 64, 7, 2, activation=build.runtime.relu), build.runtime.max_pool]
    channels = 64
    for stage, depth in enumerate(depths):
        for block in range(depth):
            width = 64 << stage
            layers.append(residual_block(build, channels, width, 2 if stage and not block else 1, expansion))
            channels = width * expansion
    return sequence(*layers, build.runtime.global_pool, build.dense(channels, 1000))


def resnet18(build):
    return resnet(build, depths=(2, 2, 2, 2), expansion=1)


def resnet50(build):
    return resnet(build, depths=(3, 4, 6, 3), expansion=4)


def convnext_block(build, width):
    runtime = build.runtime
    convolve = build.bare_convolution(width, width, 7, groups=width)
    mix = build.layer_norm(width, 1e-6), build.dense(width, 4 * width), runtime.gelu, build.dense(4 * width, width)
    scale = build.parameter((width,), 0.4, 0.1)
    body = sequence(convolve, runtime.channels_last, *mix, lambda x: scale * x, runtime.channels_first)
    return residual(runtime, body)


def convnext_tiny(build):
    layers = [build.bare_convolution(3, 96, 4, 4, pad=0), build.channel_norm(96, 1e-6)]
    for stage, depth in enumerate((3, 3, 9, 3)):
        width = 96 << stage
        if stage:
            layers += [build.channel_norm(width // 2, 1e-6), build.bare_convolution(width // 2, width, 2, 2, pad=0)]
        layers += [convnext_block(build, width) for _ in range(depth)]
    return sequence(*layers, build.runtime.global_pool, build.layer_norm(768, 1e-6), build.dense(768, 1000))


def cross_stage(build, inputs, depth, width):
    """Halve the image. One part of the channels then passes `depth` residual blocks, and the other goes round them."""
    runtime, outputs = build.runtime, 2 * inputs

    def layer(*shape, gain=1.0):
        return build.convolution(*shape, activation=runtime.mish, gain=gain)

    def block():  # Its activation comes before the add.
        return residual(runtime, sequence(layer(width, inputs, 1), layer(inputs, width, 3, gain=0.4)))

    shrink, bypass = layer(inputs, outputs, 3, 2), layer(outputs, width, 1)
    body = sequence(layer(outputs, width, 1), *(block() for _ in range(depth)), layer(width, width, 1))
    return sequence(shrink, lambda x: runtime.concat([body(x), bypass(x)]), layer(2 * width, outputs, 1))


def cspdarknet53(build):
    """YOLOv4's backbone."""
    stem = build.convolution(3, 32, 3, activation=build.runtime.mish)
    stages = [(32, 1, 64), (64, 2, 64), (128, 8, 128), (256, 8, 256), (512, 4, 512)]
    body = [cross_stage(build, *stage) for stage in stages]
    return sequence(stem, *body, build.runtime.global_pool, build.dense(1024, 1000))
