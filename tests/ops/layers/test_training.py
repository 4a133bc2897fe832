"""What layers do in training, beyond what finite differences check."""

import numpy as np
import pytest

import mxlite as mx
from mxlite import autograd, nd
from tests.backends.kernels.harness import assert_close, in_layout
from tests.backends.machine import BEST_ISA, MACHINES, machine


def draw(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(np.float32)


def gradients(layer, *values, layout="dense"):
    """Return a layer's output, and the gradients of its inputs under a random head gradient."""
    arrays = [in_layout(value, layout) for value in values]
    for array in arrays:
        array.attach_grad()
    mx.random.seed(0)
    with autograd.record():
        out = layer(*arrays)
    out.backward(nd.array(draw(*out.shape)[::-1]))
    return [out.asnumpy(), *(array.grad.asnumpy() for array in arrays)]


def batch_norm(data, gamma, beta):
    return nd.BatchNorm(data, gamma, beta, nd.zeros_like(gamma), nd.ones_like(gamma), fix_gamma=False)


LAYERS = {
    "BatchNorm": batch_norm,
    "LayerNorm": nd.LayerNorm,
    "softmax": lambda data, *_: nd.softmax(data, axis=1),
    "log_softmax": lambda data, *_: nd.log_softmax(data),
    "Dropout": lambda data, *_: nd.Dropout(data, p=0.3),
}


@pytest.mark.parametrize(("isa", "threads"), MACHINES)
@pytest.mark.parametrize("name", LAYERS)
def test_every_machine_gives_the_reference(isa, threads, name):
    values = draw(11, 35, 9, 35), draw(35), draw(35)
    with mx.backend("numpy"):
        expected = gradients(LAYERS[name], *values)
    for layout in ("dense", "nhwc"):
        with machine(isa, threads):
            for found, right in zip(gradients(LAYERS[name], *values, layout=layout), expected, strict=True):
                assert_close(found, right)


@pytest.mark.skipif("onednn" not in mx.available_backends(), reason="needs oneDNN")
@pytest.mark.parametrize(
    ("name", "shape"),
    [("BatchNorm", (2, 8, 3, 3)), ("LayerNorm", (5, 8)), ("softmax", (5, 8)), ("log_softmax", (5, 8))],
)
def test_onednn_serves_the_backward_pass(name, shape):
    if "softmax" in name and BEST_ISA != "avx512":
        pytest.skip("oneDNN has a real kernel for it only with AVX-512")
    with mx.backend("onednn"), mx.profile() as profile:
        gradients(LAYERS[name], draw(*shape), draw(8), draw(8))
    assert [event.backend for event in profile.events if event.op.startswith("_backward_")] == ["onednn"]


@pytest.mark.parametrize("name", ["BatchNorm", "LayerNorm"])
def test_a_large_mean_does_not_cancel_the_variance(name):
    values = draw(40, 24) + 10_000, draw(24), draw(24)
    expected = gradients(LAYERS[name], *(value.astype(np.float64) for value in values))
    for found, right in zip(gradients(LAYERS[name], *values), expected, strict=True):
        assert_close(found, right)


@pytest.mark.parametrize("backend", mx.available_backends())
def test_batch_norm_moves_its_statistics_only_in_recorded_training(backend):
    data, ones = draw(6, 3, 4) + 2, nd.ones(3)
    mean, variance = nd.ones(3), nd.ones(3)
    with mx.backend(backend):
        for mode, use_global_stats in [
            (autograd.train_mode(), False),
            (autograd.record(False), False),
            (autograd.record(), True),
            (autograd.record(), False),
        ]:
            with mode:
                nd.BatchNorm(
                    nd.array(data), ones, ones, mean, variance, momentum=0.75, use_global_stats=use_global_stats
                )
    assert_close(mean.asnumpy(), 0.75 + data.mean((0, 2)) / 4)
    assert_close(variance.asnumpy(), 0.75 + data.var((0, 2)) / 4)


def test_dropout_keeps_the_mean_and_draws_anew():
    mx.random.seed(0)
    with autograd.train_mode():
        first, second = (nd.Dropout(nd.ones((200, 100)), p=0.75).asnumpy() for _ in range(2))
        shared = nd.Dropout(nd.ones((5, 100)), axes=(0,)).asnumpy()
    assert set(first.flat) == {0, 4}
    assert first.mean() == pytest.approx(1, abs=0.05)
    assert (first * second).mean() == pytest.approx(1, abs=0.1)
    assert set(shared.sum(0)) == {0, 10}


def test_sparseness_penalty_joins_the_gradient():
    data, average = nd.array([[0.2, 0.5], [0.6, 0.9]]), nd.array([0.1, 0.3])
    data.attach_grad()
    with autograd.record():
        out = nd.IdentityAttachKLSparseReg(data, average, sparseness_target=0.25, penalty=3, momentum=0.5)
    out.backward()
    assert_close(average.asnumpy(), np.array([0.25, 0.5]))
    assert_close(data.grad.asnumpy(), np.array([[1, 4], [1, 4]]))


@pytest.mark.parametrize("backend", mx.available_backends())
def test_no_indices_give_a_gradient_of_zeros(backend):
    with mx.backend(backend):
        _, found = gradients(lambda table: nd.take(table, nd.array(np.zeros(0))), draw(4, 3))
    assert not found.any()
