"""What `import mxlite` leaves behind, and how its files import each other."""

import ast
import graphlib

from tests.processes import ROOT, output_of


def test_the_collector_runs_again_and_no_front_end_is_loaded():
    code = """
        import gc, sys
        frozen = gc.get_freeze_count()
        import mxlite
        loaded = [name for name in mxlite._FRONT_ENDS if f"mxlite.{name}" in sys.modules]
        print(gc.isenabled(), gc.get_freeze_count() == frozen, loaded)
    """
    assert output_of(code) == "True True ['operator']"  # nd.Custom needs that one.


def test_the_programs_own_choices_for_the_collector_stay():
    code = """
        import gc
        kept = []
        gc.disable()
        gc.freeze()
        import mxlite
        print(gc.isenabled(), any(each is kept for each in gc.get_objects()))
    """
    assert output_of(code) == "False False"


def test_no_file_imports_itself_through_others():
    """The linter's contracts pass over a package's `__init__`. Here every import counts, wherever it stands."""
    files = {
        ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
        for file in (ROOT / "mxlite").rglob("*.py")
    }

    def imported(file):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                for name in (f"{node.module}.{alias.name}" for alias in node.names):
                    yield name if name in files or name == "mxlite._core" else node.module

    graph = {module: set(imported(file)) for module, file in files.items()}
    assert "mxlite._runtime.table" in graphlib.TopologicalSorter(graph).static_order()  # It raises at a cycle.
    # The linter's exemption for the extension covers any import of the top, so only these may make one.
    assert {module.split(".")[1] for module in graph if "mxlite" in graph[module]} <= {"alias", "bench", "cli"}


def test_the_index_of_operators_is_current():
    code = "from tests.ops import index; print(index.text() == index.PATH.read_text('utf-8'))"
    assert output_of(code) == "True", "run `python -m tests.ops.index`"


def test_each_file_of_builders_is_listed_with_all_that_it_serves():
    code = """
        import importlib, pkgutil
        from mxlite import _backends, _core
        from mxlite._runtime import table
        for module in pkgutil.walk_packages(_backends.__path__, "mxlite._backends."):
            if _core.onednn.available or ".onednn" not in module.name:
                importlib.import_module(module.name)
        served = {(row.builder.__module__, row.family.__module__) for row in table._rows}
        served |= {
            ("mxlite._backends.auto", row.family.__module__)
            for row in table._rows
            if row.builder in table.policies["auto"].objections
        }
        listed = {(builders, home) for home, files in table._needed.items() for builders in files}
        print(sorted(pair for pair in served ^ listed if pair[0] != "mxlite._backends.reference.formulas"))
    """
    assert output_of(code) == "[]"


def test_operators_and_builders_load_when_they_are_first_used():
    code = """
        import sys
        from mxlite import explain, nd
        files = "mxlite._ops.linalg.matrices", "mxlite._backends.native.products.triangular"
        print(*(name in sys.modules for name in files))
        print(nd.linalg.trsm is nd.linalg_trsm, nd.linalg.trsm.__doc__[:5], *(name in sys.modules for name in files))
        print(explain(nd.linalg.trsm, nd.eye(4), nd.ones((4, 4))).backend, *(name in sys.modules for name in files))
    """
    assert output_of(code, MXLITE_BACKEND="auto").splitlines() == [
        "False False",
        "True Solve True False",
        "loops True True",
    ]


def test_threads_that_race_to_load_an_operator_all_get_its_kernel():
    code = """
        import sys, threading
        from concurrent.futures import ThreadPoolExecutor
        import mxlite as mx
        sys.setswitchinterval(1e-5)
        together, data = threading.Barrier(8), mx.nd.ones((1, 4, 6, 6))
        def call(_):
            together.wait()
            with mx.backend("loops"), mx.on_fallback("raise"):
                return mx.nd.Pooling(data, kernel=(2, 2), pool_type="sum").max().asscalar()
        print(*set(ThreadPoolExecutor(8).map(call, range(8))))
    """
    assert output_of(code) == "4.0"


def test_a_file_that_ctrl_c_cuts_short_loads_whole_the_next_time():
    code = """
        import sys
        from mxlite import nd
        from mxlite._runtime import find_operator, table
        def interrupt(frame, event, result):
            if event == "return" and frame.f_code.co_name == "<module>" and frame.f_globals["__name__"] == victim:
                raise KeyboardInterrupt
        data = nd.ones((1, 4, 6, 6))
        for victim in "mxlite._ops.layers.pooling", "mxlite._backends.native.layers.pooling":
            sys.setprofile(interrupt)
            try:
                nd.Pooling(data, kernel=(2, 2), pool_type="sum")
            except KeyboardInterrupt:
                print("stopped", end=" ")
        print(nd.Pooling(data, kernel=(2, 2), pool_type="sum").max().asscalar(), end=" ")
        print([row.name for row in table.rows(find_operator("Pooling"), "loops")].count("pooling"))
    """
    assert output_of(code) == "stopped stopped 4.0 1"
