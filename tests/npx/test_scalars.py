"""np's scalars serve in blocks, loaders, files and samplers."""

import pytest

from mxlite import autograd, gluon, nd, np, npx


class Product(gluon.HybridBlock):
    def hybrid_forward(self, F, a, b):
        return (a * b).sum()


@pytest.mark.parametrize("is_hybridized", [False, True])
def test_gradients_pass_through_blocks(is_hybridized):
    blocks = Product(), gluon.nn.Activation("relu")
    for block in blocks:
        block.hybridize(is_hybridized)
    x = np.array([2, 3], "float32")
    x.attach_grad()
    with autograd.record():
        total = blocks[0](x[0], x[1]) + blocks[1](x.sum()) + npx.relu(x[0])
    total.backward()
    assert (total, x.grad.tolist()) == (13, [5, 3])


def test_they_are_batched_among_numbers():
    x = np.arange(2.0)
    assert [batch.asnumpy().tolist() for batch in gluon.data.DataLoader([*x, x[1], 5.0], 2)] == [[0, 1], [1, 5]]


def test_one_is_saved_as_an_array(tmp_path):
    npx.save(tmp_path / "total", np.ones(3).sum())
    (loaded,) = npx.load(tmp_path / "total")
    assert (loaded.shape, loaded.item()) == ((), 3)


def test_they_are_numbers_to_nds_samplers():
    zero, one = np.arange(2.0)
    assert nd.random.normal(5, zero, 2).asnumpy().tolist() == [5, 5]
    assert nd.random.exponential(one, 2).shape == (2,)
