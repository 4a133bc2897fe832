"""Custom operators, on arrays and in symbols."""

import numpy as np
import pytest

import mxlite as mx
from mxlite import autograd, nd


class Scale(mx.operator.CustomOp):
    """Keeps its input between the passes, as many operators do."""

    def __init__(self, factor):
        self.factor = factor

    def forward(self, is_train, req, in_data, out_data, aux):
        self.x = in_data[0].asnumpy()
        aux[0][:] += is_train
        self.assign(out_data[0], req[0], self.factor * self.x**2 + in_data[1].asnumpy())

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], 2 * self.factor * self.x * out_grad[0].asnumpy())


@mx.operator.register("scale")
class ScaleProp(mx.operator.CustomOpProp):
    def __init__(self, factor):
        super().__init__()
        self.factor = float(factor)

    def list_arguments(self):
        return ["data", "shift"]

    def list_auxiliary_states(self):
        return ["count"]

    def infer_shape(self, in_shape):
        return [in_shape[0], [in_shape[0][-1]]], [in_shape[0]], [[1]]

    def create_operator(self, ctx, in_shapes, in_dtypes):
        return Scale(self.factor)


def test_on_arrays():
    x, count = nd.array([[1, 2]]), nd.zeros(1)
    x.attach_grad()
    with autograd.record():
        y = nd.Custom(x, count=count, shift=nd.ones(2), op_type="scale", factor=3)
    y.backward(nd.array([[1, 10]]))
    assert (y.asnumpy().tolist(), x.grad.asnumpy().tolist(), count.asscalar()) == ([[4, 13]], [[6, 120]], 1)


def test_too_many_destinations_are_refused_before_any_is_written():
    out = [nd.zeros((1, 2)), nd.zeros((1, 2))]
    with pytest.raises(mx.MXNetError, match="Custom: out holds 2 arrays, expected 1"):
        nd.Custom(nd.ones((1, 2)), nd.ones(2), nd.zeros(1), op_type="scale", factor=3, out=out)
    assert not out[0].asnumpy().any()


def test_in_a_saved_symbol():
    symbol = mx.sym.load_json(mx.sym.Custom(data=mx.sym.var("x"), op_type="scale", factor=3, name="s").tojson())
    assert symbol.infer_shape(x=(4, 2)) == ([(4, 2), (2,)], [(4, 2)], [(1,)])
    assert (symbol.list_arguments(), symbol.list_auxiliary_states()) == (["x", "s_shift"], ["s_count"])
    executor = symbol.simple_bind(mx.cpu(), x=(1, 2))
    executor.forward(is_train=True, x=np.array([[1, 2]]))
    executor.backward()
    assert executor.grad_dict["x"].asnumpy().tolist() == [[6, 12]]


def test_two_recorded_calls_do_not_share_state():
    runner = mx.operator._Runner("scale", {"factor": 1})
    first, second = nd.array([[1]]), nd.array([[5]])
    autograd.mark_variables([first, second], [nd.zeros((1, 1)), nd.zeros((1, 1))])
    with autograd.record():
        heads = [runner(x, nd.zeros(1), nd.zeros(1))[0] for x in (first, second)]
    autograd.backward(heads)
    assert (first.grad.asscalar(), second.grad.asscalar()) == (2, 10)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nd.Custom(nd.ones(1), op_type="scael"), "Did you mean 'scale'"),
        (lambda: nd.Custom(nd.ones(1), op_type="scale", factor=1), "for each of data, shift, count"),
        (lambda: nd.Custom(*[nd.ones(2)] * 3, op_type="scale", factor=1), r"count has shape \(2,\), expected \(1,\)"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises(mx.MXNetError, match=message):
        call()


def test_the_registered_operators_are_the_built_in_ones():
    assert {"Activation", "Custom"} < set(mx.operator.get_all_registered_operators())


def test_every_operator_describes_its_arguments():
    names = mx.operator.get_all_registered_operators()
    described = {name: mx.operator.get_operator_arguments(name) for name in names}
    assert described["concat"].types[0] == "NDArray-or-Symbol[]"
    assert described["tile"] == (2, ["data", "reps"], ["NDArray-or-Symbol", "Shape(tuple), required"])
    assert described["argmax"].types[1] == "int or None, optional, default=None"
    assert "{'clip', 'wrap'}, optional, default='clip'" in described["pick"].types
    with pytest.raises(mx.MXNetError, match="Activation"):
        mx.operator.get_operator_arguments("Activatoin")


@pytest.mark.parametrize(
    ("owner", "method"),
    [(ScaleProp, name) for name in ("infer_shape", "infer_type", "create_operator")]
    + [(Scale, name) for name in ("forward", "backward")],
)
def test_an_error_in_the_users_code_is_an_mxnet_error_with_its_cause(monkeypatch, owner, method):
    monkeypatch.setattr(owner, method, lambda *args, **kwargs: {}["absent"])
    x = nd.ones((1, 2))
    x.attach_grad()
    with pytest.raises(mx.MXNetError, match=f"scale: {method} raised KeyError") as caught, autograd.record():
        nd.Custom(x, nd.ones(2), nd.zeros(1), op_type="scale", factor=1).backward()
    assert isinstance(caught.value.__cause__, KeyError)


def test_a_loss_starts_its_gradient_even_if_none_reaches_it():
    class Loss(mx.operator.CustomOp):
        def forward(self, is_train, req, in_data, out_data, aux):
            self.assign(out_data[0], req[0], in_data[0])

        def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
            self.assign(in_grad[0], req[0], 3 * in_data[0])

    @mx.operator.register("blocked_loss")
    class LossProp(mx.operator.CustomOpProp):
        def __init__(self):
            super().__init__(need_top_grad=False)

        def create_operator(self, ctx, in_shapes, in_dtypes):
            return Loss()

    x = nd.array([1, 2])
    x.attach_grad()
    with autograd.record():
        reported = nd.BlockGrad(nd.Custom(x, op_type="blocked_loss"))
    reported.backward()
    assert x.grad.asnumpy().tolist() == [3, 6]
