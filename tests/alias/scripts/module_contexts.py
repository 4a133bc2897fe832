"""A module's contexts each compute on their own share of a batch. It passes on MXNet too."""

import mxnet as mx
import numpy as np
from numpy.testing import assert_allclose

CONTEXTS = [mx.cpu(0), mx.cpu(1)]
DATA = np.random.RandomState(0).normal(size=(8, 3)).astype("float32") + np.arange(8, dtype="float32")[:, None]


def bound(symbol, rows, grad_req="write", **options):
    module = mx.mod.Module(symbol, label_names=None, context=CONTEXTS, **options)
    module.bind([("data", (rows, 3))], inputs_need_grad=True, grad_req=grad_req)
    module.init_params(mx.init.One())
    module.init_optimizer("device", optimizer_params={"learning_rate": 1, "rescale_grad": 1})
    return module


def run(module, values):
    module.forward(mx.io.DataBatch([mx.nd.array(values)]), is_train=True)
    return module.get_outputs()[0].asnumpy()


data = mx.sym.var("data")
module = bound(mx.sym.BatchNorm(data, momentum=0.5, eps=1e-4, name="bn"), 8, work_load_list=[1, 3])
shares = DATA[:2], DATA[2:]
expected = np.concatenate([(share - share.mean(0)) / np.sqrt(share.var(0) + 1e-4) for share in shares])
assert_allclose(run(module, DATA), expected, atol=1e-4)
module.backward([mx.nd.array(DATA)])
module.update()
arguments, states = module.get_params()
assert_allclose(arguments["bn_beta"].asnumpy(), -DATA.sum(0), rtol=1e-5)
assert_allclose(states["bn_moving_mean"].asnumpy(), sum(share.mean(0) for share in shares) / 4, rtol=1e-5)

loss = mx.sym.MakeLoss(mx.sym.mean(mx.sym.FullyConnected(data, num_hidden=1, no_bias=True, name="fc")))
for request, passes in ("write", 1), ("add", 2):
    module = bound(loss, 8, request)
    for _ in range(2):
        assert_allclose(run(module, DATA), [DATA[:4].sum() / 4, DATA[4:].sum() / 4], rtol=1e-5)
        module.backward()
    assert_allclose(module.get_input_grads()[0].asnumpy(), np.full((8, 3), passes / 4))
    module.update()
    assert_allclose(module.get_params()[0]["fc_weight"].asnumpy(), [1 - passes * DATA.sum(0) / 4], rtol=1e-5)
assert_allclose(run(bound(loss, 8), DATA[:6]), [DATA[:3].sum() / 3, DATA[3:6].sum() / 3], rtol=1e-5)

# A graph may be written for the size of one share.
module = bound(mx.sym.reshape(data, (4, 3)) + mx.sym.var("total"), 8, state_names=["total"])
module.set_states(value=1)
run(module, DATA)
module.set_states(module.get_outputs(merge_multi_context=False))
assert_allclose(run(module, DATA), 2 * DATA + 1, rtol=1e-5)
assert_allclose(module.get_states(merge_multi_context=False)[0][1].asnumpy(), DATA[4:] + 1, rtol=1e-5)
print("done")
