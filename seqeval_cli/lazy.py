"""An attribute that is made when it is first used."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class lazy(Generic[Value]):
    """functools.cached_property, less the one lock for all instances that it has before Python 3.12."""

    def __init__(self, make: Callable[[Any], Value]) -> None:
        self._make = make

    def __get__(self, instance: object, _: type) -> Value:
        value = instance.__dict__[self._make.__name__] = self._make(instance)
        return value
