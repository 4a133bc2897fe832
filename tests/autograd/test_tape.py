"""Recording and walking the tape. The operators' own rules are checked in test_rules.py."""

import gc
import threading
import weakref

import numpy as np
import pytest

import mxlite as mx
from mxlite import autograd, nd
from mxlite._runtime import Operator, function


def variable(*values, request="write"):
    array = nd.array(values)
    array.attach_grad(request)
    return array


def values(array):
    return array.asnumpy().tolist()


@pytest.mark.parametrize(("request_", "expected"), [("write", [3, 5]), ("add", [6, 10]), ("null", [0, 0])])
def test_requests(request_, expected):
    x = variable(1, 2, request=request_)
    held = x.grad
    for _ in range(2):
        with autograd.record():
            y = x * x + x
        y.backward()
    assert x.grad is held and values(held) == expected


def test_gradients_share_no_memory():
    x, y, head = variable(1, 2), variable(3, 4), nd.array([5, 6])
    with autograd.record():
        z = x + y
        z = z + z + x
    z.backward(head)
    x.grad[:] = 0
    assert (values(y.grad), values(head)) == ([10, 12], [5, 6])


def test_a_view_of_a_gradient_sees_each_pass():
    x = variable(1, 2)
    view = x.grad[1:]
    with autograd.record():
        y = x * x
    y.backward()
    assert values(view) == [4]


def test_views_and_indexing():
    x = variable([1, 2, 3], [4, 5, 6])
    with autograd.record():
        y = x[0] * x[1] + x[:, ::2].reshape(-1)[1:] + x[[1, 1], [0, 0]].sum()
    y.backward()
    assert values(x.grad) == [[4, 5, 7], [8, 2, 4]]


def test_only_what_is_read_is_saved():
    x, scale = variable(1, 2), nd.array([3, 4])
    with autograd.record():
        shifted = x + 1
        y = shifted * scale
    shifted[:] = 0
    y.backward()
    assert values(x.grad) == [3, 4]


@pytest.mark.parametrize("overwrite", [lambda a: a.__setitem__(0, 9), lambda a: a.detach().__imul__(2)])
def test_overwriting_a_saved_array_is_an_error(overwrite):
    x, scale = variable(1, 2), nd.array([3, 4])
    with autograd.record():
        y = x * scale
    overwrite(scale)
    with pytest.raises(mx.MXNetError, match="gradient of broadcast_mul needs its rhs, which was overwritten"):
        y.backward()


@pytest.mark.parametrize("is_shared_first", [False, True])
def test_numpy_cannot_change_what_was_saved(is_shared_first):
    x, scale = variable(1, 2), nd.array([3, 4])
    shared = np.asarray(scale) if is_shared_first else None
    with autograd.record():
        y = x * scale
    (shared if is_shared_first else np.asarray(scale))[:] = 0
    y.backward()
    assert (values(x.grad), values(scale)) == ([3, 4], [0, 0])


def test_an_export_copies_what_was_saved_many_times_once():
    x, scale = variable(1, 2), nd.array([[3, 4], [5, 6]])
    with autograd.record():
        y = nd.add_n(*(x * scale[0] for _ in range(50)))
    with mx.profile() as profile:
        np.asarray(scale)[:] = 0
    y.backward()
    assert (len(profile.events), values(x.grad)) == (1, [150, 200])


def test_an_export_keeps_the_saved_views_of_one_array_apart():
    x, scale = variable(1, 2), nd.array([[3, 4], [5, 6]])
    views = [scale[0], scale[1], scale[0, :1], scale[1, :1], scale[0]]
    with autograd.record():
        y = nd.add_n(*(x * view for view in views * 10))
    np.asarray(scale)[:] = 0
    y.backward()
    assert values(x.grad) == [190, 220]


@pytest.mark.parametrize(
    "write",
    [
        lambda x, other: x.__iadd__(1),
        lambda x, other: x.__setitem__(0, 1),
        lambda x, other: x.__setitem__([0], 1),
        lambda x, other: (x * 2)[:1].__iadd__(1),
        lambda x, other: nd.exp(other, out=x),
        lambda x, other: other.__setitem__(0, x[0]),
        lambda x, other: other[:1].__iadd__(x[0]),
    ],
)
def test_writes_that_would_lose_a_gradient_are_refused(write):
    x, other = variable(1, 2), nd.zeros(2)
    with autograd.record(), pytest.raises(mx.MXNetError, match=r"autograd\.pause"):
        write(x, other)
    assert (values(x), values(other)) == ([1, 2], [0, 0])


def test_a_whole_unrecorded_array_may_receive_recorded_values():
    x, total, rows = variable(1, 2), nd.ones(2), nd.zeros((3, 2))
    with autograd.record():
        total += x * x
        rows[:] = total
    rows.backward()
    assert (values(rows), values(x.grad)) == ([[2, 5]] * 3, [6, 12])


def test_a_freed_graph_is_an_error_and_its_arrays_are_constants():
    x = variable(2)
    with autograd.record():
        shared = x * x
        first, second = shared * 2, shared * 3
    first.backward(retain_graph=True)
    first.backward()
    for head in (first, second):
        with pytest.raises(mx.MXNetError, match="retain_graph=True"):
            head.backward()
    with autograd.record():
        later = shared * x
    later.backward()
    assert values(x.grad) == [4]


def test_backward_needs_a_recording():
    with pytest.raises(mx.MXNetError, match=r"inside `with autograd\.record"):
        (variable(1) * 2).backward()


def test_a_missing_rule_is_an_error():
    class Mystery(Operator):
        name, inputs, aliases = "mystery", ("data",), ()
        infer = reference = lambda self, data: data

    with autograd.record():
        y = function(Mystery)(variable(1))
    with pytest.raises(NotImplementedError, match="mystery has no gradient"):
        y.backward()


def test_grad_of_grad():
    x = variable(2, 3)
    with autograd.record():
        (slope,) = autograd.grad(x[::-1] * x[::-1] * x[::-1], x, create_graph=True)
    assert (values(slope), values(x.grad)) == ([12, 27], [0, 0])
    slope.backward()
    assert values(x.grad) == [12, 18]


def test_modes_nest_and_belong_to_a_thread():
    seen = []
    with autograd.record():
        with autograd.predict_mode():
            assert autograd.is_recording() and not autograd.is_training()
        with mx.backend("numpy"):
            assert autograd.set_training(False)
        assert not autograd.is_training()
        thread = threading.Thread(target=lambda: seen.append(autograd.is_recording()))
        thread.start()
        thread.join()
    assert seen == [False] and not autograd.is_recording()


class Square(autograd.Function):
    def forward(self, x):
        self.save_for_backward(x)
        return x * x

    def backward(self, grad):
        grad *= self.saved_tensors[0]
        return grad * 2


def test_function():
    x, head = variable(1, 2), nd.array([1, 10])
    with autograd.record():
        y = Square()(x) + x
    y.backward(head)
    assert (values(x.grad), values(head)) == ([3, 50], [1, 10])


def test_a_function_has_no_second_derivative():
    x = variable(1, 2)
    with autograd.record():
        (slope,) = autograd.grad(Square()(x), x, create_graph=True)
    with pytest.raises(mx.MXNetError, match="Square has no second derivative"):
        slope.backward()


def test_a_long_graph_needs_no_recursion_and_no_collector():
    gc.disable()
    try:
        x = variable(1)
        with autograd.record():
            y = (square := Square())(x)
            for _ in range(20_000):
                y = y + 1
        y.backward(retain_graph=True)
        watched = weakref.ref(square)
        del y, square
        assert watched() is None and values(x.grad) == [2]
    finally:
        gc.enable()


def test_a_head_gradient_may_be_the_gradient_of_a_variable():
    x, w = variable(1, 2), variable(3, 4)
    x.grad[:] = 5
    with autograd.record():
        y = w * 3 + x * 2
    y.backward(x.grad)
    assert (values(x.grad), values(w.grad)) == ([10, 10], [15, 15])


def test_the_bounds_of_a_slice_may_change_before_backward():
    x, start, stop = variable(1, 2, 3), nd.zeros(1, dtype="int32"), np.array(1)
    with autograd.record():
        y = x[start:stop, None]
    start += 1
    stop += 1
    y.backward()
    assert values(x.grad) == [1, 0, 0]


@pytest.mark.parametrize("recorded", range(4))
def test_an_update_in_place_is_not_recorded(recorded):
    arrays = [nd.ones(1) for _ in range(4)]
    weight, grad, momentum, out = arrays
    with autograd.record():
        nd.sgd_mom_update(weight, grad, momentum, lr=2, momentum=0.5, out=out)
        assert (values(momentum), values(out)) == ([-1.5], [-0.5])
        arrays[recorded].attach_grad()
        with pytest.raises(mx.MXNetError, match=r"autograd\.pause"):
            nd.sgd_mom_update(weight, grad, momentum, lr=2, momentum=0.5, out=out)
    assert values(momentum) == [-1.5]


def test_only_a_head_without_a_gradient_takes_a_placeholder_of_any_shape():
    x = variable(1, 2, 3)
    with autograd.record():
        heads = [x * 2, nd.BlockGrad(x), x.argmax(0)]
    with pytest.raises(ValueError, match=r"shape \(2,\), expected \(3,\)"):
        autograd.backward(heads, [nd.ones(2)] * 3)
    autograd.backward(heads, [nd.ones(3), nd.ones(1), nd.ones(5)])
    assert values(x.grad) == [2, 2, 2]


@pytest.mark.parametrize("block", [nd.BlockGrad, lambda y: y.argmax(1), lambda y: nd.BlockGrad(y.exp()) * 2])
@pytest.mark.parametrize(
    ("head", "expected"),
    [
        (lambda x: nd.SoftmaxOutput(x, nd.zeros(1)), [-1, 1]),
        (lambda x: nd.SoftmaxOutput(x, nd.zeros(1), out_grad=True), [0, 0]),
        (lambda x: nd.LinearRegressionOutput(x, nd.ones((1, 2))), [1, 1]),
        (lambda x: nd.MakeLoss(x, grad_scale=3), [6, 6]),
        (nd.make_loss, [2, 2]),
    ],
)
def test_a_loss_head_starts_its_gradient_even_if_none_reaches_it(head, expected, block):
    x = variable(1, 1)
    with autograd.record():
        reported = block(head(2 * x.reshape(1, 2)))
    reported.backward()
    assert values(x.grad) == expected


def test_a_cycle_through_the_tape_is_collected():
    class Double(autograd.Function):
        def forward(self, x):
            return x * 2

    x, double = variable(1, 2), Double()
    with autograd.record():
        double.result = double(x)
        grad = x.grad
        grad += x * 2
    references = weakref.ref(double.result), weakref.ref(grad)
    del x, double, grad
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_a_cycle_through_a_function_and_later_calls_is_collected():
    class Keeping(autograd.Function):
        def forward(self, x):
            return x * 2

    x, keeping = nd.ones(3), Keeping()
    x.attach_grad()
    with autograd.record():
        keeping.result = nd.exp(keeping(x + 1) + x)
    kept = weakref.ref(keeping)
    del keeping
    gc.collect()
    assert kept() is None
