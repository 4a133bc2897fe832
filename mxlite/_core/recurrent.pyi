# Types of the native recurrent kernels; kernels/native/recurrent/kernels.h describes them.
import enum
from collections.abc import Sequence

from mxlite._backends.native.recurrent import NetworkCell, ScanShape
from mxlite._core import Kernel
from mxlite._core.products import LayerKernels

class CellKind(enum.Enum):
    rnn_relu = 0
    rnn_tanh = 1
    lstm = 2
    gru = 3

def network(
    cells: Sequence[NetworkCell], directions: int, returns_states: bool, saves: bool, threads: int, /
) -> LayerKernels: ...
def scan_gradient(shape: ScanShape, threads: int, /) -> Kernel: ...
