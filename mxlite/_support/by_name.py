"""Making objects by name: the `register`, `alias` and `create` of a family of classes, such as the metrics."""

import json
import warnings
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from mxlite.errors import FailedCheckError, InvalidValueError, suggestion

Base = TypeVar("Base")
Class = TypeVar("Class", bound=type)

_families: dict[type, dict[str, Any]] = {}  # Registries of one base share their classes.


class Registry(Generic[Base]):
    """The subclasses of `base` by name, in any case. `noun` is what messages and configurations call one."""

    def __init__(self, base: type[Base], noun: str) -> None:
        self.base = base
        self.noun = noun
        self.classes: dict[str, type[Base]] = _families.setdefault(base, {})

    def register(self, klass: Class, name: str | None = None) -> Class:
        """Let `create` find a class by `name`, or by its own."""
        subclass: object = klass
        if not (isinstance(subclass, type) and issubclass(subclass, self.base)):
            raise FailedCheckError(f"cannot register {klass!r:.100}, expected a subclass of {self.base.__name__}")
        key = (name or klass.__name__).lower()
        if self.classes.get(key, subclass) is not subclass:
            warnings.warn(f"{klass} replaces {self.classes[key]} as the {self.noun} {key!r}", stacklevel=2)
        self.classes[key] = subclass
        return klass

    def alias(self, *aliases: str) -> Callable[[Class], Class]:
        """Return a decorator that registers a class under each of `aliases`."""

        def decorate(klass: Class) -> Class:
            for name in aliases:
                self.register(klass, name)
            return klass

        return decorate

    def create(self, description: object, /, *args: Any, **kwargs: Any) -> Base:
        """Return the object that `description` stands for.

        That is a registered name, the object itself, a dict of arguments with the name under `noun`, or JSON text
        for such a dict or for `[name, arguments]`.
        """
        if isinstance(description, str) and not description.startswith(("[", "{")):
            return self._find(description)(*args, **kwargs)
        if args or kwargs:
            raise FailedCheckError(f"the {self.noun} is {description!r:.100}, but only a name takes further arguments")
        if isinstance(description, self.base):
            return description
        match self._parse(description) if isinstance(description, str) else description:
            case [str(name), dict(arguments)]:
                return self._find(name)(**arguments)
            case {self.noun: str(name), **rest}:
                return self._find(name)(**{str(key): value for key, value in rest.items()})
        raise FailedCheckError(
            f"the {self.noun} is {description!r:.100}, expected a name, an instance of {self.base.__name__}, "
            f"or a configuration with the key {self.noun!r}"
        )

    def _find(self, name: str) -> type[Base]:
        if name.lower() not in self.classes:
            raise FailedCheckError(f"no {self.noun} is registered as {name!r:.100}.{suggestion(name, self.classes)}")
        return self.classes[name.lower()]

    def _parse(self, text: str) -> object:
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InvalidValueError(f"the {self.noun} {text!r:.100} is not valid JSON: {error}") from None
