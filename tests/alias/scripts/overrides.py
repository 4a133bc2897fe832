"""Gluon calls what subclasses override. It passes on MXNet too."""

import tempfile

import mxnet as mx
from mxnet import autograd, gluon, nd

ONES = nd.ones((1, 2))


def values(array):
    return array.asnumpy().ravel().tolist()


class Scaled(gluon.Parameter):
    factor = 3

    def data(self, ctx=None):
        return self._check_and_get(self._data, ctx) * self.factor


def dense(kind=None, is_hybridized=False, ctx=None):
    """Swap the weight for one of another class, as libraries do."""
    layer = gluon.nn.Dense(1, use_bias=False, weight_initializer="ones")
    if kind:
        weight = kind(layer.weight.name, shape=(1, 0), init="ones", allow_deferred_init=True)
        layer._reg_params["weight"] = layer.params._params[weight.name] = vars(layer)["weight"] = weight
    net = gluon.nn.HybridSequential()
    net.add(layer)
    net.initialize(ctx=ctx)
    net.hybridize(is_hybridized)
    return net, layer.weight


def step(net, trainer, inputs=(ONES,)):
    with autograd.record():
        outputs = [net(x) for x in inputs]
    autograd.backward(outputs)
    trainer.step(1)


for is_hybridized in False, True:
    net, weight = dense(Scaled, is_hybridized)
    assert values(net(ONES)) == [6]
    weight.factor = 2
    assert values(net(ONES)) == [4]
    step(net, gluon.Trainer([weight], "sgd", {"learning_rate": 0.25}))
    assert values(weight.list_data()[0]) == [0.5, 0.5]
    with tempfile.TemporaryDirectory() as folder:
        net.save_parameters(f"{folder}/net")
        assert values(nd.load(f"{folder}/net")["0.weight"]) == [1, 1]

    net, weight = dense(None, is_hybridized)
    assert values(net(ONES)) == values(net(ONES)) == [2]
    weight.data = lambda ctx=None: nd.full((1, 2), 4)
    assert values(net(ONES)) == [8]

(net, _), (other, tied) = dense(), dense()
assert values(net(ONES)) == values(other(ONES)) == [2]
tied.set_data(nd.full((1, 2), 5))
net[0]._reg_params["weight"] = tied
assert values(net(ONES)) == [10]


class Doubled(gluon.Parameter):
    def grad(self, ctx=None):
        return super().grad(ctx) * 2

    def list_grad(self):
        return [self.grad(ctx) for ctx in self.list_ctx()]

    def var(self):
        return super().var() + 1

    def set_data(self, data):
        super().set_data(data * 2)


net, weight = dense(Doubled)
weight.shape = (1, 2)
weight._finish_deferred_init()
step(net, gluon.Trainer([weight], "sgd", {"learning_rate": 0.25}))
assert (values(weight.grad()), values(weight.data())) == ([2, 2], [0.5, 0.5])
net.hybridize()
assert values(net(ONES)) == [3]

params = gluon.ParameterDict()
params.update({"w": Doubled("w", shape=(1, 2))})
for expected in [1, 1], [2, 2]:  # Only values that replace others pass through `set_data`.
    params.load_dict({"w": ONES})
    assert values(params["w"].data()) == expected


class Halving(gluon.Trainer):
    def _allreduce_grads(self):
        super()._allreduce_grads()
        for grad in self._params[0].list_grad():
            grad /= 2

    def _update(self, ignore_stale_grad=False):
        super()._update(ignore_stale_grad)
        self.has_updated = True


contexts = [mx.cpu(0), mx.cpu(1)]
net, weight = dense(ctx=contexts)
trainer = Halving([weight], "sgd", {"learning_rate": 0.25}, update_on_kvstore=False)
step(net, trainer, [nd.ones((1, 2), ctx) for ctx in contexts])
assert trainer.has_updated
assert [values(array) for array in weight.list_grad() + weight.list_data()] == [[1, 1]] * 2 + [[0.75, 0.75]] * 2

net, weight = dense(ctx=contexts)  # Without a store, gradients that the caller has summed are not summed again.
step(net, gluon.Trainer([weight], "sgd", {"learning_rate": 0.25}, None), [nd.ones((1, 2), ctx) for ctx in contexts])
assert [values(array) for array in weight.list_data()] == [[0.75, 0.75]] * 2


class Tied(gluon.HybridBlock):
    def __init__(self, other):
        super().__init__()
        self.other = other

    def hybrid_forward(self, F, x):
        return x * self.other[0].weight.data()


net, weight = dense(ctx=contexts)  # Without an argument, `data` picks the copy on the context of the call.
net(ONES)
tied = Tied(net)
with autograd.record():
    outputs = [tied(nd.full((1, 2), ctx.device_id + 1, ctx)) for ctx in contexts]
autograd.backward(outputs)
with contexts[1]:
    assert values(weight.grad()) == [2, 2]
assert values(weight.grad()) == [1, 1]


class Shifted(gluon.nn.Dense):
    def __call__(self, x):
        return super().__call__(x + 1)

    def collect_params(self, **options):
        return super().collect_params(**options)


for is_hybridized in False, True:
    net = gluon.nn.HybridSequential()
    net.add(Shifted(1, use_bias=False, weight_initializer="ones"))
    net.initialize()
    net.hybridize(is_hybridized)
    assert values(net(ONES)) == values(net(ONES)) == [4]
print("done")
