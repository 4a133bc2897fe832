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
