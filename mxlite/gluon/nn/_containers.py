"""Blocks that are made of other blocks, or of a function."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

from mxlite import nd
from mxlite._runtime.dialect import built_in
from mxlite.errors import FailedCheckError, InvalidTypeError
from mxlite.gluon._block import Block
from mxlite.gluon._hybrid import HybridBlock


class _Sequence(Block):
    def add(self, *blocks: Block) -> None:
        """Append blocks."""
        for block in blocks:
            self.register_child(block)

    def __len__(self) -> int:
        return len(self._children)

    def __iter__(self) -> Iterator[Block]:
        return iter(self._children.values())

    def __getitem__(self, key: int | slice) -> Any:
        """Return one block, or a sequence of the same kind that shares some."""
        if not isinstance(key, slice):
            return list(self._children.values())[key]
        part = type(self)(prefix=self.prefix)
        part.add(*list(self._children.values())[key])
        return part


class Sequential(_Sequence):
    """Runs its blocks one after another."""

    @built_in
    def forward(self, x: Any) -> Any:
        for block in self._children.values():
            x = block(x)
        return x

    def hybridize(self, active: bool = True, **kwargs: Any) -> None:
        if active and self._children and all(isinstance(block, HybridBlock) for block in self):
            warnings.warn(
                f"all blocks in {self.name} are hybrid; in a HybridSequential they would be traced as one graph",
                stacklevel=2,
            )
        super().hybridize(active, **kwargs)


class HybridSequential(_Sequence, HybridBlock):
    """Runs its hybrid blocks one after another."""

    @built_in
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        for block in self._children.values():
            x = block(x)
        return x


def _name_of(function: object) -> str:
    if isinstance(function, str) and not hasattr(nd, function):
        raise FailedCheckError(f"there is no function nd.{function}")
    if not isinstance(function, str) and not callable(function):
        raise InvalidTypeError(f"function is {function!r:.100}, expected a function or the name of one in nd")
    return str(getattr(function, "__name__", function))


class Lambda(Block):
    """Calls a function, or the one in `nd` of that name."""

    def __init__(self, function: str | Callable[..., Any], prefix: str | None = None) -> None:
        super().__init__(prefix)
        self._function, self._function_name = function, _name_of(function)

    @built_in
    def forward(self, *args: Any) -> Any:
        return (getattr(nd, self._function) if isinstance(self._function, str) else self._function)(*args)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._function_name})"


class HybridLambda(HybridBlock):
    """Calls `function(F, x, ...)`, or the function in `F` of that name."""

    def __init__(self, function: str | Callable[..., Any], prefix: str | None = None) -> None:
        super().__init__(prefix)
        self._function, self._function_name = function, _name_of(function)

    def _is_leaf(self) -> bool:
        return False

    def _has_users_code(self) -> bool:
        return not isinstance(self._function, str)

    @built_in
    def hybrid_forward(self, F: Any, *args: Any) -> Any:
        return getattr(F, self._function)(*args) if isinstance(self._function, str) else self._function(F, *args)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._function_name})"
