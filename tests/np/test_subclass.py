"""A subclass of np.ndarray, as another dialect makes one, is the type of every result."""

import pytest

from mxlite import autograd, nd, np


class Other(np.ndarray):
    __slots__ = ()


@pytest.mark.parametrize(
    "line",
    [
        *["x + 1", "plain * x", "x * plain", "x - [1, 2]", "-x", "x @ x", "np.exp(x)", "x > 1", "divmod(x, 2)[0]"],
        *["x[0]", "x[0, 1]", "x[:, 0]", "x[x > 1]", "x.T", "x.reshape(4)", "x.ravel()", "x.copy()", "x.detach()"],
        *["x.sum()", "x.std()", "x[0] @ x[0]", "x[0, 0] + 1", "x.astype('f4')", "np.asarray(x)", "np.array(x)"],
        *["np.concatenate([plain, x])", "np.linalg.det(x)", "nd.relu(x)", "nd.split(x, 2)[1]"],
    ],
)
@pytest.mark.parametrize("is_recorded", [False, True])
def test_results_are_of_the_subclass(line, is_recorded):
    plain = np.array([[1.0, 2.0], [3.0, 4.0]])
    x = plain.copy()._as(Other)
    x.attach_grad()
    with autograd.record() if is_recorded else autograd.pause():
        assert type(eval(line, globals(), {"x": x, "plain": plain})) is Other


def test_retyping_keeps_the_memory_and_the_gradient():
    x = np.ones(2)
    x.attach_grad()
    with autograd.record():
        total = (x * 3)._as(Other)._as(nd.NDArray).sum()
    total.backward()
    x._as(Other)[0] = 5
    assert (x.tolist(), x.grad.tolist()) == ([5, 1], [3, 3])


def test_other_layouts_are_refused():
    with pytest.raises(TypeError, match="__slots__"):
        type("WithDict", (np.ndarray,), {})
    with pytest.raises(TypeError, match="direct"):
        type("Grandchild", (Other,), {"__slots__": ()})
    with pytest.raises(TypeError, match="expected NDArray"):
        np.ones(2)._as(int)
