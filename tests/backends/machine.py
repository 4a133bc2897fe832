"""Running native kernels as another machine would."""

import contextlib

import mxlite as mx
from mxlite import _core

BEST_ISA = _core.active_isa()
_ALL_ISAS = ["portable", "avx2", "avx512"]
ISAS = _ALL_ISAS[: _ALL_ISAS.index(BEST_ISA) + 1]
# Instruction sets and thread counts that between them reach every variant of a kernel.
MACHINES = [(BEST_ISA, 1), (BEST_ISA, 2), *((isa, 5) for isa in ISAS)]


@contextlib.contextmanager
def machine(isa, threads):
    """Hold the loops to an instruction set, and set the thread count."""
    before = _core.active_isa(), mx.get_num_threads()
    _configure(isa, threads)
    try:
        yield
    finally:
        _configure(*before)


def _configure(isa, threads):
    _core.limit_isa(isa)
    mx.set_num_threads(threads)
    _core.clear_routes()
