"""`NumpyOp`, `NDArrayOp` and `autograd.get_symbol`, which only the alias serves."""

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd
from mxlite.alias._supplements.autograd import get_symbol
from mxlite.alias._supplements.operator import NDArrayOp, NumpyOp


@pytest.mark.parametrize(("base", "kind"), [(NumpyOp, np.ndarray), (NDArrayOp, nd.NDArray)])
def test_an_old_operator_runs_both_ways(base, kind):
    class Square(base):
        def forward(self, in_data, out_data):
            assert type(in_data[0]) is kind
            out_data[0][:] = in_data[0] ** 2

        def backward(self, out_grad, in_data, out_data, in_grad):
            in_grad[0][:] = 2 * in_data[0] * out_grad[0]

    executor = Square()(data=mx.sym.var("x"), name="square").simple_bind(mx.cpu(), x=(2,))
    assert executor.forward(True, x=nd.array([2, 3]))[0].asnumpy().tolist() == [4, 9]
    executor.backward(nd.array([1, 10]))
    assert executor.grad_dict["x"].asnumpy().tolist() == [4, 60]


def test_the_recorded_symbol_gives_the_same_values():
    x, weight = nd.array([[1, 2], [3, 4]]), nd.array([[1, -1], [2, 0.5]])
    x.attach_grad()
    with mx.autograd.record():
        hidden = nd.FullyConnected(x * x - 2.5, weight, no_bias=True, num_hidden=2)
        y = nd.Reshape(nd.concat(nd.split(hidden, 2)[1], x), (-1,))
        row = x[1]
    graph = get_symbol(y)
    assert graph.list_arguments() == ["var0", "var1"]
    np.testing.assert_array_equal(graph.eval(var0=x, var1=weight)[0].asnumpy(), y.asnumpy())
    with pytest.raises(NotImplementedError, match="a view"):
        get_symbol(row)
