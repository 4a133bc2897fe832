"""What libraries on top of MXNet lean on. `make libraries` runs the libraries themselves."""

import textwrap

import pytest

from mxlite import gluon, init, nd, sym
from tests.processes import output_of, run_python


def under_alias(code, **variables):
    prelude = "import mxlite.alias, pytest\nmxlite.alias.install()\nimport mxnet as mx\n"
    return output_of(prelude + textwrap.dedent(code), **variables)


def test_private_names_and_registries():
    code = """
        import multiprocessing
        multiprocessing.pool.ThreadPool
        from mxnet import registry
        from mxnet.contrib.amp import amp
        from mxnet.gluon.data.dataloader import ForkingPickler, _as_in_context
        from mxnet.gluon.utils import _get_repo_file_url, _get_repo_url, replace_file
        from mxnet.metric import ndarray
        from mxnet.ndarray.gen_linalg import gemm2
        assert ndarray is mx.nd and not amp._amp_initialized
        moved = _as_in_context((mx.nd.ones(1), ["text"]), mx.cpu(1))
        assert (moved[0].context, moved[1]) == (mx.cpu(1), ["text"])

        class Shape:
            def __init__(self, sides=0):
                self.sides = sides

        @registry.get_alias_func(Shape, "shape")("box")
        @registry.get_register_func(Shape, "shape")
        class Square(Shape): ...

        create = registry.get_create_func(Shape, "figure")
        assert create("SQUARE", 4).sides == create(figure="box", sides=4).sides == 4
        assert registry.get_registry(Shape) == {"square": Square, "box": Square}
        assert registry.get_registry(mx.init.Initializer)["xavier"] is mx.init.Xavier
        print(_get_repo_url(), _get_repo_file_url("words", "a.zip"))
    """
    assert under_alias(code, MXNET_GLUON_REPO="file:///mirror") == "file:///mirror/ file:///mirror/words/a.zip"


def test_classes_are_found_by_mxnets_paths_and_pickles_need_no_alias():
    code = """
        import pickle, pydoc
        assert pydoc.locate(f"{mx.Context.__module__}.Context") is mx.Context and pydoc.locate("mxnet.cpu") is mx.cpu
        assert pydoc.locate("mxnet.nd.array") is mx.nd.array and pydoc.locate("mxnet.nd.nothing") is None
        print(mx.Context.__module__, pickle.dumps(mx.cpu(2)).hex())
    """
    module, pickled = under_alias(code).split()
    assert module == "mxnet.context"
    assert output_of(f"import pickle; print(pickle.loads(bytes.fromhex('{pickled}')))") == "cpu(2)"


def test_a_message_points_to_what_is_under_another_path():
    code = """
        for code in ["mx.metric.NDArray", "mx.init.Dense", "mx.Trainer", "mx.io.nn", "import mxnet.context.Context"]:
            with pytest.raises((AttributeError, ImportError)) as caught:
                exec(code)
            print(caught.value)
    """
    assert under_alias(code).splitlines() == [
        "mxnet.metric has no 'NDArray' here, but there is mxnet.nd.NDArray.",
        "mxnet.initializer has no 'Dense' here, but there is mxnet.gluon.nn.Dense.",
        "mxnet has no 'Trainer' here, but there is mxnet.gluon.Trainer.",
        "mxnet.io has no 'nn' here, but there is mxnet.gluon.nn.",
        "mxnet.context.Context is not a module; import Context from mxnet.context",
    ]


def test_a_loaded_graph_takes_the_nesting_of_its_block(tmp_path):
    code = f"""
        class Step(mx.gluon.HybridBlock):
            def hybrid_forward(self, F, x, states):
                states[0] = states[0] + x
                return x * 3, states

        block, one = Step(), mx.nd.ones(1)
        assert block._in_format is None
        block.hybridize()
        block(one, [one])
        assert (block._in_format, block._out_format) == ([0, [0]], [0, [0]])
        block.export("{tmp_path}/step")
        loaded = mx.gluon.SymbolBlock.imports("{tmp_path}/step-symbol.json", ["data0", "data1"])
        loaded._in_format, loaded._out_format = block._in_format, block._out_format
        with pytest.raises(mx.MXNetError, match="holds 3 arrays, expected 2"):
            loaded._in_format = [0, [0, 0]]
        tripled, [state] = loaded(one, [one])
        print(tripled.asscalar(), state.asscalar())
    """
    assert under_alias(code) == "3.0 2.0"


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_a_symbol_block_takes_a_graph_whose_input_may_be_integers(dtype):
    data = sym.var("data")
    tokens = data if dtype == "int32" else data.astype("int32")
    best = sym.Embedding(tokens, sym.var("table_weight", dtype="float32"), 2, 2).argmax(axis=-1).astype("int32")
    block = gluon.SymbolBlock(sym.concat(tokens, best, dim=0), [data])
    block.initialize(init.Constant(nd.array([[0, 1], [1, 0]])))
    assert block(nd.array([0, 1], dtype=dtype)).asnumpy().tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize(
    ("code", "last_words"),
    [("np.array([[1], [1, 2]])", "dtype=object)."), ("mxnet.nd.array([[1], [1, 2]])", "inhomogeneous part.")],
)
def test_what_numpy_1_allowed_ends_with_a_remedy(code, last_words):
    done = run_python("-c", f"import mxlite.alias; mxlite.alias.install(); import mxnet, numpy as np; {code}")
    assert done.returncode == 1 and "Traceback" in done.stderr and done.stderr.strip().endswith(last_words)


def test_a_sample_without_a_shape_is_saved_without_one():
    draw = sym.random.poisson(sym.var("rate"))
    assert "shape" not in draw.tojson() and draw.eval(rate=nd.zeros((2, 3)))[0].shape == (2, 3)
