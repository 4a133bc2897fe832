"""A mark tells mxlite's own methods from users' overrides, and a module's name does not."""

import importlib

import pytest

from mxlite import gluon, np, optimizer
from mxlite._runtime.dialect import is_built_in


def family(base):
    return [base, *(kind for child in base.__subclasses__() for kind in family(child))]


@pytest.mark.parametrize(
    ("base", "methods"),
    [(gluon.HybridBlock, ["hybrid_forward", "forward", "__call__"]), (optimizer.Optimizer, ["update", "create_state"])],
)
def test_every_built_in_method_is_marked(base, methods):
    for part in "contrib", "data.vision", "model_zoo", "rnn":
        importlib.import_module(f"mxlite.gluon.{part}")
    ours = [kind for kind in family(base) if kind.__module__.startswith("mxlite.")]
    assert len(ours) > 10
    assert [(kind, name) for kind in ours for name in methods if not is_built_in(getattr(kind, name))] == []


def test_a_users_block_gets_np_arrays_whatever_its_module_is_called():
    class Mine(gluon.HybridBlock):
        def hybrid_forward(self, F, x):
            return x * isinstance(x, np.ndarray)

        hybrid_forward.__module__ = "mxlite.mine"

    assert Mine()(np.ones(1)).tolist() == [1]
