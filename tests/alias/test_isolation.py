"""Importing MXNet's names changes no array of mxlite's own."""

from tests.processes import output_of

PRELUDE = """
import mxlite.alias
from mxlite import gluon, nd, np, npx

class Scaled(gluon.HybridBlock):
    def hybrid_forward(self, F, x):
        return F.npx.relu(x) * F.np.ones(2) + nd.zeros(1).as_np_ndarray()

def dense():
    layer = gluon.nn.Dense(2, in_units=2, weight_initializer="ones")
    layer.initialize()
    return layer
"""


def test_arrays_and_blocks_behave_as_before():
    script = """
def observe():
    x = np.ones((2, 2), "float32")
    x.attach_grad()
    made = [x, x.grad, nd.ones((2, 2)).as_np_ndarray(), Scaled()(x), dense()(x), npx.random.uniform_n(1, 1, (2, 2))]
    made.append(npx.use_np(dense)().weight.data())
    return [(type(a), a.dtype, a.tolist(), type(a[0, 0]), np.shares_memory(a, a.T), (a > 0).mean().dtype) for a in made]

before = observe()
mxlite.alias.install()
import mxnet
assert observe() == before
import mxnet.np, mxnet.npx, mxnet.util
assert observe() == before and {kind for kind, *_ in before} == {np.ndarray}
print(type(dense()(nd.ones((1, 2)))) is nd.NDArray)
"""
    assert output_of(PRELUDE + script) == "True"


def test_mxnets_arrays_come_from_its_own_calls():
    script = """
mxlite.alias.install()
import mxnet.numpy_extension.random
from mxnet import np as theirs, npx as their_npx

x = theirs.ones((2, 2))
x.attach_grad()
made = [x.grad, Scaled()(x), dense()(x), theirs.random.rand(2), theirs.random.gamma(1), their_npx.random.bernoulli(0.5)]
made.append(their_npx.use_np(dense)().weight.data())
assert {(type(a), a.dtype.name) for a in made} == {(theirs.ndarray, "float32")}
for switches, kind in (their_npx, theirs.ndarray), (npx, np.ndarray):
    switches.set_np()
    assert type(dense().weight.data()) is type(nd.ones(1).as_np_ndarray()) is kind
    assert type(Scaled()(np.ones(2))) is np.ndarray
    switches.reset_np()
    assert type(nd.ones(1).as_np_ndarray()) is np.ndarray
print("done")
"""
    assert output_of(PRELUDE + script) == "done"
