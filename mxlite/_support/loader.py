"""Loads the extension module, and with it OpenMP. It is imported before any part that uses them."""

import os

# oneDNN's idle OpenMP workers spin for milliseconds by default, and starve NumPy's own pool meanwhile.
# This many turns bridge the gap between two of our calls. OpenMP reads it once, as it loads.
_SPIN_COUNT = "3000"

_ours_to_choose = not os.environ.keys() & {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"}
if _ours_to_choose:
    os.environ["GOMP_SPINCOUNT"] = _SPIN_COUNT
try:
    from mxlite import _core
finally:
    if _ours_to_choose:
        del os.environ["GOMP_SPINCOUNT"]

if not hasattr(_core, "NDArray"):  # Only the folder of type stubs was found.
    raise ImportError(
        f"mxlite's extension is not built in {os.path.dirname(os.path.dirname(__file__))}. "
        "Run `pip install -e .` in that checkout, or leave it to use an installed copy."
    )
