"""The forerunners of `CustomOp` in `mxnet.operator`, which run as custom operators."""

import functools
from collections.abc import Sequence
from typing import Any

from mxlite._core import NDArray
from mxlite.operator import CustomOp, CustomOpProp, register

__all__ = ["NDArray", "NDArrayOp", "NumpyOp", "PythonOp"]


class PythonOp:
    """An operator whose object both describes and computes it. Call the object as you would a function of `sym`."""

    def __init__(self, need_top_grad: bool = True) -> None:
        self.need_top_grad_ = need_top_grad

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.get_symbol(*args, **kwargs)

    def get_symbol(self, *args: Any, **kwargs: Any) -> Any:
        from mxlite import symbol  # Here, so that `import mxnet.operator` does not load symbols.

        op_type = f"{type(self).__name__}_{id(self)}"  # The registry keeps the object, so no other gets its id.
        register(op_type)(functools.partial(_Description, self))  # type: ignore[type-var]
        return symbol.Custom(*args, op_type=op_type, **kwargs)

    def forward(self, in_data: Any, out_data: Any) -> None:
        out_data[0][:] = in_data[0]

    def backward(self, out_grad: Any, in_data: Any, out_data: Any, in_grad: Any) -> None:
        in_grad[0][:] = 1

    def infer_shape(self, in_shape: list[Any]) -> Any:
        """Return the shapes of the arguments and of the outputs."""
        return in_shape, [in_shape[0]]

    def list_arguments(self) -> list[str]:
        return ["data"]

    def list_outputs(self) -> list[str]:
        return ["output"]

    def need_top_grad(self) -> bool:
        return self.need_top_grad_


class NDArrayOp(PythonOp):
    """Its `forward` and `backward` get NDArrays."""


class NumpyOp(PythonOp):
    """Its `forward` and `backward` get NumPy arrays."""


class _Description(CustomOpProp):
    def __init__(self, op: PythonOp) -> None:
        super().__init__(op.need_top_grad())
        vars(self).update(list_arguments=op.list_arguments, list_outputs=op.list_outputs, infer_shape=op.infer_shape)
        self._op = op

    def create_operator(self, ctx: Any, in_shapes: Any, in_dtypes: Any) -> CustomOp:
        return _Computation(self._op)


class _Computation(CustomOp):
    def __init__(self, op: PythonOp) -> None:
        self._op = op

    def forward(self, is_train: bool, req: Sequence[str], in_data: Any, out_data: Any, aux: Any) -> None:
        self._run(self._op.forward, "out_data", in_data=in_data, out_data=out_data)

    def backward(self, req: Sequence[str], out_grad: Any, in_data: Any, out_data: Any, in_grad: Any, aux: Any) -> None:
        self._run(self._op.backward, "in_grad", out_grad=out_grad, in_data=in_data, out_data=out_data, in_grad=in_grad)

    def _run(self, method: Any, written: str, **lists: Any) -> None:
        if not isinstance(self._op, NumpyOp):
            method(**lists)
            return
        copies = {name: [array.asnumpy() for array in arrays] for name, arrays in lists.items()}
        method(**copies)
        for array, values in zip(lists[written], copies[written], strict=True):
            array[:] = values
