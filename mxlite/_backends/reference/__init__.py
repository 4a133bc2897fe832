"""The backend `numpy`: NumPy's inner loops where they fit, and then each operator's reference."""

from mxlite._backends.reference import formulas, inner_loop  # noqa: F401
