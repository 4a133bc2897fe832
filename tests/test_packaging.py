"""What a build asks for, refuses and bundles. Nothing is compiled here."""

import os
import shutil
from pathlib import Path

import pytest

from mxlite import _core
from tests.processes import output_of

BUNDLE = Path(_core.__file__).parent / "_libs"
BUNDLED_ONEDNN = list(BUNDLE.glob("libdnnl*"))


def in_setup(code, **variables):
    """Return what `code` prints, or the reason of its exit. It sees the names of setup.py."""
    script = f"""
        import runpy
        try:
            exec({code!r}, runpy.run_path("setup.py"))
        except SystemExit as refusal:
            print(refusal)
    """
    return output_of(script, **variables)


def fake_onednn(root, runtime, needed):
    headers = root / "include/oneapi/dnnl"
    headers.mkdir(parents=True)
    (headers / "dnnl_version.h").write_text("#define DNNL_VERSION_MAJOR 3\n")
    (headers / "dnnl_config.h").write_text(f"#define DNNL_CPU_RUNTIME DNNL_RUNTIME_{runtime}\n")
    (root / "lib").mkdir()
    (root / "lib/libdnnl.so.3").write_text(f"\0libc.so.6\0{needed}\0")
    return str(root)


def test_the_notices_lie_beside_the_extension():
    notices = {"numpy-LICENSE": "NumPy Developers", "pybind11-LICENSE": "Wenzel Jakob"}
    if BUNDLED_ONEDNN:
        notices |= {"oneDNN-LICENSE": "Apache License", "oneDNN-THIRD-PARTY-PROGRAMS": "Xbyak"}
    for name, words in notices.items():
        assert words.lower() in (BUNDLE / name).read_text("utf-8").lower()


@pytest.mark.skipif(not BUNDLED_ONEDNN, reason="oneDNN is not bundled")
def test_the_library_path_cannot_replace_the_bundled_onednn(tmp_path):
    (tmp_path / "libdnnl.so.3").write_text("The import fails if the loader opens this.")
    code = "import mxlite; print(*{line.split(maxsplit=5)[5] for line in open('/proc/self/maps') if 'libdnnl' in line})"
    path = f"{tmp_path}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":")
    assert output_of(code, LD_LIBRARY_PATH=path) == str(BUNDLED_ONEDNN[0].resolve())


@pytest.mark.skipif(not shutil.which("g++"), reason="it asks GCC for its OpenMP")
@pytest.mark.parametrize(
    ("runtime", "needed", "expected"),
    [
        ("TBB", "libtbb.so.12", "threading runtime TBB, expected OMP"),
        ("OMP", "libiomp5.so", "uses libiomp5, expected the compiler's OpenMP, libgomp"),
        ("OMP", "libgomp.so.1", "['numpy-LICENSE', 'oneDNN-dnnl_version.h', 'pybind11-LICENSE']"),
    ],
)
def test_dnnlroot_must_share_our_threads(tmp_path, runtime, needed, expected):
    pytest.importorskip("ninja")
    root = fake_onednn(tmp_path, runtime, needed)
    assert expected in in_setup("print(sorted(bundled_files(find_onednn())))", DNNLROOT=root, CXX="g++")


def test_packages_are_found_behind_a_finder_that_ignores_names():
    pytest.importorskip("ninja")
    code = """if True:
        class PipsFinder:
            find_spec = staticmethod(lambda *args: None)
            find_distributions = staticmethod(lambda context: [other])

        other = importlib.metadata.distribution("pytest")
        sys.meta_path.insert(0, PipsFinder)
        print(*(file.parent.name for file in packaged_files("numpy", "ufuncobject.h")))
    """
    assert in_setup(code) == "numpy"


def test_onednn_is_asked_for_only_where_it_installs():
    code = """
        import platform, build_backend
        for machine, libc in [("x86_64", "glibc"), ("x86_64", "musl"), ("x86_64", ""), ("aarch64", "glibc")]:
            platform.machine, platform.libc_ver = lambda: machine, lambda: (libc, "")
            print(len(build_backend.onednn_requirements()))
    """
    assert output_of(code).split() == ["1", "0", "0", "0"]
