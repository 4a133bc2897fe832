"""Seeded random programs with writes, views, reuse and dropped results: fused, unfused and on the references."""

import random

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd

SIDE = 28  # Every array is (2, SIDE, SIDE, SIDE), so that any statement fits any operands.

# `a` and `b` are arrays of the program, and `t` is a number. Most keep values of order 1.
PRODUCERS = [
    "nd.Convolution(a, w1, bias, kernel=(1, 1), num_filter=SIDE)",
    "nd.Convolution(a, w3, kernel=(3, 3), pad=(1, 1), num_filter=SIDE, no_bias=True)",
    "nd.Convolution(a, depthwise, bias, kernel=(3, 3), pad=(1, 1), num_filter=SIDE, num_group=SIDE)",
    "nd.FullyConnected(a, w1.reshape((SIDE, SIDE)), bias, num_hidden=SIDE, flatten=False)",
    "nd.dot(a, w1.reshape((SIDE, SIDE)))",
    "nd.batch_dot(nd.tanh(a), b, transpose_b=t > 0) / SIDE",
    "nd.batch_dot(nd.softmax(nd.batch_dot(nd.tanh(a), nd.tanh(b)) * t), b)",
    "nd.softmax(nd.tanh(a) @ nd.tanh(b).swapaxes(2, 3) + bias) @ a",
]
FOLLOWERS = [
    "nd.BatchNorm(a, gamma, bias, mean, variance, fix_gamma=t > 0)",
    "nd.BatchNorm(a, gamma, bias, mean, variance, fix_gamma=False, axis=3)",
    "a + b",
    "nd.add_n(b, a)",
    "a - b",
    "a * t",
    "a + t",
    "t - a",
    "a + bias",
    "a * gamma.reshape((1, -1, 1, 1))",
    "nd.Activation(a, act_type='relu')",
    "nd.clip(a, -1, abs(t))",
    "nd.LeakyReLU(a, mean, act_type='prelu')",
    "nd.LeakyReLU(a, act_type='gelu')",
    "a * nd.sigmoid(a)",
    "a * nd.sigmoid(b)",
    "nd.sigmoid(a)",
    "nd.Dropout(a)",
    "a.transpose((0, 2, 1, 3))",
    "a.transpose((0, 3, 1, 2))",
    "nd.reshape(a, shape=(4, -1, SIDE)).swapaxes(0, 1).reshape(a.shape)",
    "a.reshape((-1,)).reshape(a.shape)",
    "a.detach()",
    "a.to_layout('nChw16c')",
]
WRITES = [
    "a += b",
    "a *= t",
    "nd.relu(a, out=a)",
    "nd.elemwise_add(b, a, out=a)",
    "nd.Convolution(b, w1, bias, kernel=(1, 1), num_filter=SIDE, out=a)",
    "a[:] = b",
    "a[1] = t",
    "a[:, 3] = b[:, 5]",
    "a[[0]] = t",
    "a.reshape((-1,))[5:900] = t",
    "np.asarray(a)[0, 2] = t",
    "w1 *= -1",
    "w3[2] = t / 10",
    "bias[:] = bias[::-1]",
    "variance += abs(t)",
    "a[0].wait_to_read()",
    "a.asnumpy()",
    "nd.waitall()",
]


def write_program(seed):
    choose = random.Random(seed)
    names, lines = ["x0", "x1"], []
    for _ in range(choose.randint(6, 24)):
        # Mostly the newest array, so that chains form.
        a, b = names[-1] if choose.random() < 0.7 else choose.choice(names), choose.choice(names)
        operands = f"a, b, t = {a}, {b}, {choose.uniform(-1, 1):.2f}"
        (kind,) = choose.choices([PRODUCERS, FOLLOWERS, WRITES], [3, 6, 2])
        statement = choose.choice(kind)
        if kind is not WRITES:
            target = choose.choice([f"x{len(lines) + 2}"] * 4 + [a, a, "_"])
            statement = f"{target} = {statement}"
            names = [name for name in names if name != target] + [target] * (target != "_")
        lines.append(f"{operands}; {statement}; a = b = _ = None")
    choose.shuffle(names)
    return "\n".join([*lines, f"results = [{', '.join(names)}]"])


def run(program):
    rng = np.random.default_rng(0)

    def draw(*shape, low=-1.0):
        return nd.array(rng.uniform(low, 1, shape))

    scope = {"nd": nd, "np": np, "SIDE": SIDE, "x0": draw(2, SIDE, SIDE, SIDE), "x1": draw(2, SIDE, SIDE, SIDE)}
    scope |= {"w1": draw(SIDE, SIDE, 1, 1) / 3, "w3": draw(SIDE, SIDE, 3, 3) / 9, "depthwise": draw(SIDE, 1, 3, 3) / 2}
    scope |= {"bias": draw(SIDE), "mean": draw(SIDE), "gamma": draw(SIDE, low=0.5), "variance": draw(SIDE, low=0.5)}
    exec(program, scope)
    return [result.asnumpy() for result in scope["results"]]


def check(seed):
    """Return the events of the fused run."""
    program = write_program(seed)
    with mx.backend("numpy"):
        expected = run(program)
    with mx.fusion(False):
        unfused = run(program)
    with mx.profile() as profile:
        fused = run(program)
    scale = max(1, *(np.abs(values).max() for values in expected))
    for results in (unfused, fused):
        for actual, right in zip(results, expected, strict=True):
            assert np.abs(actual - right).max() <= 1e-4 * scale, f"seed {seed}:\n{program}"
    return profile.events


@pytest.mark.parametrize("first_seed", range(0, 120, 40))
def test_programs_cannot_tell(first_seed):
    events = [event for seed in range(first_seed, first_seed + 40) for event in check(seed)]
    fused = {event.kernel.partition(":")[0].partition("_")[0] for event in events if event.fused}
    assert {"direct", "product", "attention"} <= fused
