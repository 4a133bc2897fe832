"""What `mxnet.np` shares, copies and promotes, and who hands out its arrays. It passes on MXNet too."""

import copy
import pickle
import tempfile

import numpy
from mxnet import autograd, gluon, nd, np, npx

npx.set_np()

COPIES = """
    x.reshape(-1) np.reshape(x,(6,4)) npx.reshape(x,(-5,-2)) x.T x.transpose(0,1,2) np.transpose(x) np.ravel(x)
    x.flatten() x.squeeze() np.squeeze(x) np.expand_dims(x,0) x.swapaxes(0,0) np.moveaxis(x,0,1) np.rollaxis(x,0)
    np.split(x,2)[0] np.array_split(x,2)[1] np.vsplit(x,2)[0] np.hsplit(x,1)[0] np.diag(x[0,:1]) np.diagonal(x)
    np.broadcast_to(x,x.shape) np.broadcast_arrays(x,x[0])[0] np.flip(x) np.flipud(x[:1]) np.rot90(x,0)
    np.atleast_1d(x) np.array(x) x.astype('float32') np.einsum('ijk->ijk',x) np.diff(x,0) copy.copy(x) np.sort(x)
    numpy.reshape(x,-1) x[:,0] x[...,0] x[::-1] x[0,0,::2] x[0,1:3,1:3] x[[0]]
"""
VIEWS = """
    x[0] x[0,1] x[0,1,2] x[:] x[...] x[None] x[:,None] x[1:] x[0,1:] x[:1,1,1:3] x[::2] x[1:0:-1] x[0,::3]
    x.reshape_view(6,4) x.astype('float32',copy=False) x.detach() next(iter(x)) np.broadcast_arrays(x,x)[0]
"""
for line in (COPIES + VIEWS).split():
    x = np.arange(24).reshape(2, 3, 4)
    result = eval(line, {"x": x, "np": np, "npx": npx, "numpy": numpy, "copy": copy})
    assert type(result) is np.ndarray, line
    result += 100
    assert bool(x.max() >= 100) == (line in VIEWS.split()), line

total = alias = np.ones(3).sum()
total += 1
assert (type(alias), alias.shape, alias.item()) == (np.ndarray, (), 4)

floats, counts, halves = np.array([0.1, 2]), np.array([1, 2], dtype="int64"), np.ones(2, dtype="float16")
singles = [floats * counts, counts + floats, counts / counts, counts / 2, 2 / counts, counts.mean(), np.mean(counts)]
singles += [floats * numpy.float64(2), numpy.float64(2) * floats, np.multiply(floats, counts), (floats > 1).mean()]
assert [each.dtype for each in singles] == [np.float32] * len(singles)
assert ((halves * counts).dtype, (floats * floats.astype("float64")).dtype) == (np.float16, np.float64)
assert counts.mean(dtype="float64").dtype == np.mean(counts, None, "float64").dtype == np.float64
assert (floats == numpy.float64(0.1)).tolist() == [True, False]

assert [factor.shape for factor in np.linalg.svd(np.eye(2, 3))] == [(2, 2), (2,), (2, 3)]
assert np.linspace(0, 1, 3, retstep=True)[1] * 2 == 1
assert np.bincount(counts, weights=floats).dtype == np.float32

# The form in which MXNet pickles its arrays.
record = bytes.fromhex("cafa93f9 00000000 01000000 0100000000000000 01000000 00000000 00000000 00004040")
restored = np.ndarray(None)
restored.__setstate__({"handle": bytearray(record)})
assert (type(restored), restored.tolist()) == (np.ndarray, [3])

net = gluon.nn.Dense(2)
net.initialize()
floats.attach_grad()
with autograd.record():
    output = net(floats.reshape(1, 2).T)
    loss = (floats.reshape(2, 1).T[:, ::-1] * counts).sum() + output.sum() * 0
loss.backward()
assert floats.grad.tolist() == [2, 1]
handed_out = [output, loss, floats.grad, net.weight.data(), net.weight.grad(), net.weight.data().grad]
handed_out += [np.zeros(()), np.array(1), np.random.uniform(), np.random.randint(3), np.random.choice(3, 2)]
handed_out += [
    np.random.multinomial(2, [0.5, 0.5]),
    npx.random.bernoulli(0.5),
    npx.relu(floats),
    np.linalg.norm(floats),
]
handed_out += [pickle.loads(pickle.dumps(floats)), copy.deepcopy(floats)]
handed_out.append(nd.ones(2).as_np_ndarray())
assert abs(np.full((300_000, 2), 0.1).sum(axis=0) - 30_000).max() < 0.1
for workers in 0, 1:
    handed_out += next(iter(gluon.data.DataLoader(gluon.data.ArrayDataset(floats, [1, 2]), 2, num_workers=workers)))
with tempfile.TemporaryDirectory() as folder:
    npx.save(f"{folder}/arrays", [floats])
    handed_out += npx.load(f"{folder}/arrays")
assert [type(each) for each in handed_out] == [np.ndarray] * len(handed_out), list(map(type, handed_out))
print("done")
