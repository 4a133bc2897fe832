"""Arrays in pinned and shared memory, which are names for main memory."""

import pytest

import mxlite as mx
from mxlite import gluon, nd


@pytest.mark.parametrize("kind", ["cpu_pinned", "cpu_shared"])
@pytest.mark.parametrize("number", [0, 3])
def test_an_array_reports_where_it_was_put(kind, number):
    context = mx.Context(kind, number)
    array = nd.ones((2, 3)).as_in_context(context)
    assert array.context == array[0].context == context and array.as_in_context(context) is array
    assert (array + 1).context == array.as_in_context(mx.cpu()).context == mx.cpu()
    layer = gluon.nn.Dense(1)
    layer.initialize("ones", ctx=context)
    assert layer(array).asnumpy().tolist() == [[3], [3]]
    assert [layer.weight.data(context).context] == layer.weight.list_ctx()
