"""What the training race trains, in Gluon and in PyTorch.

An entrant is a function that builds a network and returns its step, which returns the mean loss. Each imports its
library only when it is used, so that a process holds one.
"""

import functools
import math

import numpy as np

LEARNING_RATE, MOMENTUM = 1e-3, 0.9
CLASSES = 1000
VOCABULARY, STEPS = 10_000, 35
SYMBOLS, LENGTH, WIDTH, HEADS, DEPTH = 1000, 64, 256, 4, 4  # Of the transformer.


def starting_weights(shapes):
    """Yield values for those of `shapes` that have several axes, and None for vectors, which keep their defaults."""
    rng = np.random.default_rng(0)
    for shape in shapes:
        yield rng.standard_normal(shape, np.float32) / math.sqrt(math.prod(shape[1:])) if len(shape) > 1 else None


def gluon_step(network, data, labels, method="sgd"):
    from mxlite import autograd, gluon, nd

    network.initialize()
    network(nd.array(data[:1], dtype=data.dtype))  # This settles the shapes.
    parameters = network.collect_params().values()
    for parameter, values in zip(parameters, starting_weights(each.shape for each in parameters), strict=True):
        if values is not None:
            parameter.set_data(nd.array(values))
    settings = {"momentum": MOMENTUM} if method == "sgd" else {}
    trainer = gluon.Trainer(network.collect_params(), method, {"learning_rate": LEARNING_RATE, **settings})
    cross_entropy = gluon.loss.SoftmaxCrossEntropyLoss()

    def step():
        with autograd.record():
            losses = cross_entropy(network(nd.array(data, dtype=data.dtype)), nd.array(labels))
        losses.backward()
        trainer.step(len(losses))
        return float(losses.mean().asscalar())

    return step


def torch_step(network, data, labels, method="sgd"):
    import torch

    parameters = list(network.parameters())
    for parameter, values in zip(parameters, starting_weights(each.shape for each in parameters), strict=True):
        if values is not None:
            parameter.data.copy_(torch.from_numpy(values))
    if method == "sgd":
        optimizer = torch.optim.SGD(parameters, LEARNING_RATE, MOMENTUM, fused=True)
    else:
        optimizer = torch.optim.Adam(parameters, LEARNING_RATE, fused=True)

    def step():
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(network(torch.from_numpy(data)), torch.from_numpy(labels))
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def labelled_images(batch, size, classes):
    rng = np.random.default_rng(1)
    return rng.standard_normal((batch, 3, size, size), np.float32), rng.integers(classes, size=batch)


def gluon_resnet18():
    from mxlite.gluon.model_zoo import vision

    return gluon_step(vision.resnet18_v1(classes=CLASSES), *labelled_images(32, 64, CLASSES))


def torch_resnet18(channels_last):
    import torch
    from torch import nn

    def normalized(channels, filters, kernel, stride):
        return nn.Conv2d(channels, filters, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(filters)

    class Residual(nn.Module):
        def __init__(self, channels, filters):
            super().__init__()
            stride = filters // channels
            first, second = normalized(channels, filters, 3, stride), normalized(filters, filters, 3, 1)
            self.body = nn.Sequential(*first, nn.ReLU(inplace=True), *second)
            self.shortcut = nn.Sequential(*normalized(channels, filters, 1, stride) if stride > 1 else ())

        def forward(self, x):
            return self.body(x).add_(self.shortcut(x)).relu_()

    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = *normalized(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, CLASSES)
    nn.init.zeros_(head[-1].bias)
    network = nn.Sequential(*stem, *map(Residual, widths, widths[1:]), *head)
    if channels_last:
        network.to(memory_format=torch.channels_last)
    return torch_step(network, *labelled_images(32, 64, CLASSES))


def labelled_words(batch):
    """Return words by step and then by sequence, and the word that follows each."""
    words = np.random.default_rng(1).integers(VOCABULARY, size=(STEPS + 1, batch))
    return words[:-1], words[1:].ravel()


def gluon_lstm(units, batch):
    from mxlite.gluon import nn, rnn

    network = nn.Sequential()
    network.add(nn.Embedding(VOCABULARY, units), rnn.LSTM(units, num_layers=2))
    network.add(nn.Lambda(lambda x: x.reshape(-1, units)), nn.Dense(VOCABULARY))
    return gluon_step(network, *labelled_words(batch))


def torch_lstm(units, batch):
    from torch import nn

    class Outputs(nn.LSTM):
        def forward(self, x):
            return super().forward(x)[0].reshape(-1, units)

    network = nn.Sequential(nn.Embedding(VOCABULARY, units), Outputs(units, units, 2), nn.Linear(units, VOCABULARY))
    for parameter in network.parameters():
        nn.init.zeros_(parameter)  # As Gluon's biases are.
    return torch_step(network, *labelled_words(batch))


def labelled_symbols(batch):
    """Return symbols by sequence and then by position, and the symbol that follows each."""
    symbols = np.random.default_rng(1).integers(SYMBOLS, size=(batch, LENGTH + 1))
    return symbols[:, :-1].copy(), symbols[:, 1:].ravel()


def gluon_transformer(batch):
    """A causal language model, normalized before each part as GPT-2 is."""
    from mxlite import nd
    from mxlite.gluon import Block, nn

    positions = nd.arange(LENGTH)
    mask = nd.array(np.triu(np.full((LENGTH, LENGTH), -1e9, np.float32), 1))

    def split_heads(x):
        return x.reshape((0, 0, HEADS, -1)).transpose((0, 2, 1, 3)).reshape((-3, 0, 0))

    class Embeddings(Block):
        def __init__(self):
            super().__init__()
            self.symbols, self.positions = nn.Embedding(SYMBOLS, WIDTH), nn.Embedding(LENGTH, WIDTH)

        def forward(self, x):
            return self.symbols(x) + self.positions(positions)

    class Layer(Block):
        def __init__(self):
            super().__init__()
            self.first_norm, self.second_norm = nn.LayerNorm(), nn.LayerNorm()
            self.project, self.merge = nn.Dense(3 * WIDTH, flatten=False), nn.Dense(WIDTH, flatten=False)
            self.expand, self.contract = nn.Dense(4 * WIDTH, flatten=False), nn.Dense(WIDTH, flatten=False)
            self.gelu = nn.GELU()

        def forward(self, x):
            query, key, value = map(split_heads, nd.split(self.project(self.first_norm(x)), 3, axis=2))
            scores = nd.batch_dot(query, key, transpose_b=True) / math.sqrt(WIDTH // HEADS) + mask
            attended = nd.batch_dot(nd.softmax(scores), value).reshape((-4, -1, HEADS, 0, 0))
            x = x + self.merge(attended.transpose((0, 2, 1, 3)).reshape((0, 0, -1)))
            return x + self.contract(self.gelu(self.expand(self.second_norm(x))))

    network = nn.Sequential()
    network.add(Embeddings(), *(Layer() for _ in range(DEPTH)), nn.LayerNorm())
    network.add(nn.Lambda(lambda x: x.reshape(-1, WIDTH)), nn.Dense(SYMBOLS))
    return gluon_step(network, *labelled_symbols(batch), "adam")


def torch_transformer(batch):
    from torch import nn
    from torch.nn import functional

    class Embeddings(nn.Module):
        def __init__(self):
            super().__init__()
            self.symbols, self.positions = nn.Embedding(SYMBOLS, WIDTH), nn.Embedding(LENGTH, WIDTH)

        def forward(self, x):
            return self.symbols(x) + self.positions.weight

    class Layer(nn.Module):
        def __init__(self):
            super().__init__()
            self.first_norm, self.second_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
            self.project, self.merge = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
            self.expand, self.contract = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

        def forward(self, x):
            parts = self.project(self.first_norm(x)).chunk(3, 2)
            heads = (part.unflatten(2, (HEADS, -1)).transpose(1, 2) for part in parts)
            attended = functional.scaled_dot_product_attention(*heads, is_causal=True)
            x = x + self.merge(attended.transpose(1, 2).flatten(2))
            return x + self.contract(functional.gelu(self.expand(self.second_norm(x))))

    head = nn.LayerNorm(WIDTH), nn.Flatten(0, 1), nn.Linear(WIDTH, SYMBOLS)
    network = nn.Sequential(Embeddings(), *(Layer() for _ in range(DEPTH)), *head)
    for module in network.modules():
        if isinstance(module, nn.Linear):
            nn.init.zeros_(module.bias)  # As Gluon's are.
    return torch_step(network, *labelled_symbols(batch), "adam")


def small_network():
    """Return the step of a Gluon network that is quick enough to take thousands."""
    from mxlite.gluon import nn

    network = nn.Sequential()
    for filters in (16, 32):
        network.add(nn.Conv2D(filters, 3, padding=1), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D())
    network.add(nn.Dropout(0.1), nn.Dense(10))
    return gluon_step(network, *labelled_images(8, 16, 10))


# The first word of an entrant's name is its library.
WORKLOADS = {
    "resnet18": {
        "mxlite": gluon_resnet18,
        "torch": functools.partial(torch_resnet18, channels_last=False),
        "torch channels-last": functools.partial(torch_resnet18, channels_last=True),
    },
    "lstm200": {"mxlite": functools.partial(gluon_lstm, 200, 20), "torch": functools.partial(torch_lstm, 200, 20)},
    "lstm650": {"mxlite": functools.partial(gluon_lstm, 650, 32), "torch": functools.partial(torch_lstm, 650, 32)},
    "transformer": {
        "mxlite": functools.partial(gluon_transformer, 16),
        "torch": functools.partial(torch_transformer, 16),
    },
}
