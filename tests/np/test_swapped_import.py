"""Everyday lines with pandas, Matplotlib, Pillow, OpenCV and json give the same under both imports."""

import ast
import importlib
import io
import pickle
from pathlib import Path

import numpy
import pytest

from mxlite import np

pd, cv2 = pytest.importorskip("pandas"), pytest.importorskip("cv2")
matplotlib, Image = pytest.importorskip("matplotlib"), pytest.importorskip("PIL.Image")
Figure = importlib.import_module("matplotlib.figure").Figure

LINES = Path(__file__).with_name("everyday_lines.txt").read_text().splitlines()
REFUSED = {
    # OpenCV takes nothing but a true instance of NumPy's class.
    "cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)": cv2.error,
    "cv2.dilate(frame, np.ones((3, 3), np.uint8))": cv2.error,
    # The Array API has these raise.
    'np.array(["a", "b"])': TypeError,
    "np.array(df)": TypeError,
    "i.astype(str)": TypeError,
    'np.arange("2020-01", "2020-03", dtype="datetime64[M]")': TypeError,
}
_MODULES = ["collections", "datetime", "decimal", "fractions", "json", "math", "numpy", "statistics", "struct"]


def run(line, np):
    """Return the value of the line's last statement."""
    frame = (numpy.arange(72).reshape(4, 6, 3) * 3).astype("uint8")
    names = {name: importlib.import_module(name) for name in _MODULES}
    names |= {"np": np, "pd": pd, "cv2": cv2, "matplotlib": matplotlib, "Image": Image, "file": io.BytesIO()}
    names |= {"x": np.arange(12.0).reshape(4, 3), "v": np.array([0.5, 1.5, 2.0, 4.0]), "i": np.arange(4)}
    names |= {"frame": frame, "image": np.array(frame), "photo": Image.fromarray(frame).copy()}
    names["ImageDraw"] = importlib.import_module("PIL.ImageDraw")
    columns = {"a": [1.0, 4.0, 9.0, 16.0], "b": [0.25, numpy.nan, 3.5, 7.0], "name": list("xyxy")}
    names["df"] = pd.DataFrame(columns, index=[10, 20, 30, 40])
    if "ax." in line or "ax=" in line:
        names["ax"] = Figure().subplots()
    *statements, last = ast.parse(line).body
    exec(compile(ast.Module(statements, []), line, "exec"), names)
    return eval(compile(ast.Expression(last.value), line, "eval"), names)


def assert_alike(ours, theirs):
    if isinstance(theirs, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair)
    elif isinstance(theirs, pd.DataFrame):
        pd.testing.assert_frame_equal(ours, theirs, rtol=1e-12)
    elif isinstance(theirs, pd.Series):
        pd.testing.assert_series_equal(ours, theirs, rtol=1e-12)
    elif isinstance(theirs, pd.Index):
        pd.testing.assert_index_equal(ours, theirs)
    elif isinstance(theirs, pd.Categorical):
        pd.testing.assert_extension_array_equal(ours, theirs)
    elif isinstance(theirs, numpy.ndarray | numpy.generic):
        assert isinstance(ours, numpy.generic if isinstance(theirs, numpy.generic) else (np.ndarray, type(theirs)))
        ours, theirs = numpy.asarray(ours), numpy.asarray(theirs)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        if theirs.dtype.kind == "f":
            numpy.testing.assert_allclose(ours, theirs, 8 * numpy.finfo(theirs.dtype).eps)
        else:
            assert repr(ours.tolist()) == repr(theirs.tolist())
    else:
        assert isinstance(ours, type(theirs))
        assert ours == theirs


@pytest.mark.parametrize("line", LINES)
def test_gives_numpys_result(line):
    expected = run(line, numpy)
    if line in REFUSED:
        with pytest.raises(REFUSED[line]):
            run(line, np)
    else:
        assert_alike(run(line, np), expected)


@pytest.mark.parametrize("name", ["RandomState", "default_rng"])
def test_a_generator_serves_as_a_random_state(name):
    table = pd.DataFrame({"a": range(20)})
    ours, numpys = (getattr(module.random, name)(0) for module in (np, numpy))
    assert table.sample(5, random_state=ours).equals(table.sample(5, random_state=numpys))
    restored = pickle.loads(pickle.dumps(ours))
    assert type(restored) is type(ours) and restored.random() == numpys.random()
