"""The names that MXNet's `test_utils` brings along."""

from tests.processes import output_of


def test_a_star_import_brings_mxnets_imports_and_environment():
    code = """
        import mxlite.alias
        mxlite.alias.install()
        from mxnet.autograd import *
        from mxnet.operator import *
        from mxnet.test_utils import *

        assert NDArray is mx.nd.NDArray and get_symbol is mx.autograd.get_symbol and NumpyOp is mx.operator.NumpyOp
        assert mx.__version__ == "1.9.1" and Context.default_ctx == default_context()
        assert_almost_equal(array([1]), np.ones(1))
        with environment({"KEPT": "1", "NEW": None}):
            with environment("KEPT", None), environment("NEW", "2"):
                print(os.getenv("KEPT"), os.getenv("NEW"))
            print(os.getenv("KEPT"), os.getenv("NEW"))
    """
    assert output_of(code).splitlines() == ["None 2", "1 None"]
