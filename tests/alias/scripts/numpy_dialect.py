"""What a script that begins with `from mxnet import np, npx` relies on. It passes on MXNet too."""

import pickle

import mxnet as mx
import numpy
from mxnet import autograd, gluon, np, npx
from mxnet.numpy import random
from mxnet.util import use_np

assert not npx.is_np_array()
assert use_np(npx.is_np_array)()
with mx.np_shape():
    assert mx.is_np_shape()
    scalars = [mx.nd.zeros(()), mx.nd.ones(()), mx.nd.full((), 2), mx.nd.array(3), mx.nd.from_numpy(numpy.array(4.0))]
    assert [(scalar + 1).asnumpy().tolist() for scalar in scalars] == [1, 2, 3, 4, 5]
    assert mx.nd.empty(()).shape == ()
npx.set_np()

made = [np.array([1, 2]), np.arange(3), np.ones(2, ctx=npx.cpu()), np.full(2, 7), np.eye(2), np.linspace(0, 1, 3)]
made += [random.normal(0, 1, (2, 2), ctx=npx.cpu()), random.rand(2), random.uniform(), random.gamma(2.0, size=2)]
made += [np.where(np.ones(2) > 0, 1, 0), np.ones(2) / np.sqrt(2), np.power(2, np.arange(3))]
assert all(isinstance(each, np.ndarray) and each.dtype == np.float32 for each in made)
assert np.array(numpy.arange(2)).dtype == random.randint(0, 3, (2,)).dtype == np.int64
assert np.full(2, True).dtype == np.bool_
assert abs(float(np.arange(1000, 1100, 0.1)[-1]) - 1099.9) < 1e-3
assert int(random.multinomial(9, [1 / 6] * 6).sum()) == 9

npx.random.seed(0)
means = {"exponential": 3, "gumbel": 3.577, "logistic": 3, "pareto": 0.5, "power": 0.75, "rayleigh": 3.76}
for name, mean in (means | {"weibull": 0.893}).items():
    assert abs(float(getattr(random, name)(3.0, size=(20000,)).mean()) / mean - 1) < 0.05, name
scale = np.array([2])
scale.attach_grad()
with autograd.record():
    drawn = random.normal(0, scale, (3,)) + random.rayleigh(scale, (3,))
drawn.backward()
assert abs(float(scale.grad - drawn.sum() / 2)) < 1e-5
assert np.argsort(np.arange(40) % 2)[:20].tolist() == list(range(0, 40, 2))
assert pickle.loads(pickle.dumps(np.tanh)) is np.tanh

table = np.arange(6).reshape(2, 3)
assert table[np.array([0, 1]), np.array([2, 0])].tolist() == [2, 3]
assert np.take(table, np.array([1]), axis=0).tolist() == [[3, 4, 5]]
assert table.sum(axis=[0, 1]) == np.sum(table, [0, 1]) == 15
table[np.array([0])] = 1
assert float((table > 2).mean()) == 0.5


class Scores(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.dense = gluon.nn.Dense(2)

    def hybrid_forward(self, F, x):
        return F.npx.softmax(self.dense(x)) + F.np.zeros(2)


net, labels = Scores(), np.array([0, 1])
net.initialize()
net.hybridize()
trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.5})
for _ in range(30):
    with autograd.record():
        scores = net(np.eye(2, dtype="int32") / 2)
        loss = -np.log(scores[np.arange(2), labels]).mean()
    loss.backward()
    trainer.step(1)
assert scores.dtype == np.float32
assert float(loss) < 0.4
print("done")
