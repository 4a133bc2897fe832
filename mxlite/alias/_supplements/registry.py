"""`mxnet.registry`, with which libraries make the subclasses of their own base classes by name."""

from collections.abc import Callable
from typing import Any

from mxlite._support.by_name import Registry

__all__ = ["get_alias_func", "get_create_func", "get_register_func", "get_registry"]


def get_registry(base_class: type) -> dict[str, type]:
    """Return a copy of the registered subclasses, by their names in lower case."""
    return dict(Registry(base_class, base_class.__name__).classes)


def get_register_func(base_class: type, nickname: str) -> Callable[..., Any]:
    return Registry(base_class, nickname).register


def get_alias_func(base_class: type, nickname: str) -> Callable[..., Any]:
    return Registry(base_class, nickname).alias


def get_create_func(base_class: type, nickname: str) -> Callable[..., Any]:
    registry: Registry[Any] = Registry(base_class, nickname)
    return lambda *args, **kwargs: registry.create(*args, **kwargs) if args else registry.create(kwargs)
