"""Turns what a tool or model gave back into JSON. Reading any part of it may raise, or never end."""

import dataclasses
import math
from collections import deque
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from .errors import InvalidInputError

LARGEST_EXACT_INTEGER = 2**53 - 1
UNREADABLE = "[unreadable]"
_OMITTED = "[omitted]"
#: JSON writes a shared object again at each use. It may add this many values, and so many more for each real one.
_FREE_REPEATS = 250_000
_REPEATS_FOR_EACH_VALUE = 32
_CHARACTERS_AS_ONE_VALUE = 32
#: Far past any real value. Only an object that makes up its parts, or one long text in many places, gets there.
_MOST_VALUES = 10_000_000
_MOST_OUTLINED_VALUES = 250_000
_DEEPEST_OUTLINE = 100


def _is_scalar(value: object) -> bool:
    return value is None or isinstance(value, (str, int, float))


def _copy_scalar(value: Any) -> Any:
    """Numbers take the form that the server gives them."""
    if not isinstance(value, float):
        return value
    if not math.isfinite(value):
        return str(value)
    return int(value) if value.is_integer() and abs(value) <= LARGEST_EXACT_INTEGER else value


def _weigh(value: object) -> float:
    return 1 + len(value) / _CHARACTERS_AS_ONE_VALUE if isinstance(value, (str, bytes)) else 1


def _find_printed_parts(value: Any) -> dict[Any, Any] | list[Any] | tuple[Any, ...] | None:
    """What `str` would print inside a value of the usual kinds, which it too repeats at each use."""
    if isinstance(value, (dict, list, tuple)):
        return value
    if isinstance(value, (set, frozenset, deque)):
        return list(value)
    if isinstance(value, BaseException):
        return value.args
    if dataclasses.is_dataclass(type(value)):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.repr}
    if hasattr(type(value), "__attrs_attrs__"):
        return {field.name: getattr(value, field.name) for field in value.__attrs_attrs__ if field.repr}
    if hasattr(type(value), "__repr_args__"):
        return dict(value.__repr_args__())
    return vars(value) if isinstance(value, SimpleNamespace) else None


def _convert(value: Any) -> Any:
    to_dict = None if isinstance(value, (dict, list, tuple)) else getattr(value, "to_dict", None)
    return to_dict() if callable(to_dict) else value


class _Copier:
    """Stops a copy whose size is out of all proportion to what the original holds in memory."""

    def __init__(self) -> None:
        #: Each object is kept, so that its id is not given to another.
        self._seen: dict[int, object] = {}
        self._repeats_left: float = _FREE_REPEATS
        self._values_left: float = _MOST_VALUES

    def copy(self, value: Any, is_repeat: bool) -> Any:
        is_repeat = self._count(value, is_repeat)
        if _is_scalar(value):
            return _copy_scalar(value)
        if isinstance(value, dict):
            return {str(key): self.copy(item, is_repeat) for key, item in value.items()}
        if isinstance(value, (list, tuple)):
            return [self.copy(item, is_repeat) for item in value]
        if (converted := _convert(value)) is not value:
            return self.copy(converted, is_repeat)
        self._count_printed(value, is_repeat)
        return str(value)

    def _count_printed(self, value: object, is_repeat: bool) -> None:
        parts = _find_printed_parts(value) or ()
        for part in parts.values() if isinstance(parts, dict) else parts:
            self._count_printed(part, self._count(part, is_repeat))

    def _count(self, value: object, is_repeat: bool) -> bool:
        if not _is_scalar(value):
            is_repeat = is_repeat or id(value) in self._seen
            self._seen[id(value)] = value
        weight = _weigh(value)
        self._repeats_left += -weight if is_repeat else weight * _REPEATS_FOR_EACH_VALUE
        self._values_left -= weight
        if self._repeats_left < 0 or self._values_left < 0:
            raise InvalidInputError("The value is too large for JSON, which writes a shared object again at each use")
        return is_repeat


def copy_as_json(value: object) -> Any:
    """The value as JSON would write it. Raises if that has no end in sight, or if a part cannot be read."""
    try:
        return _Copier().copy(value, False)
    except RecursionError:
        raise InvalidInputError("The value is circular, or nested too deeply") from None


def _read_or_mark(read: Callable[..., Any], *arguments: object) -> Any:
    try:
        return read(*arguments)
    except Exception:
        return UNREADABLE


def _outline(root: object) -> Any:
    """Writes each object once, level by level, and names it by its number wherever it comes again."""
    numbered: dict[int, tuple[int, object]] = {}
    unfilled: deque[tuple[Any, list[tuple[Any, Any]], int]] = deque()
    values_left: float = _MOST_OUTLINED_VALUES

    def begin(value: Any, depth: int) -> Any:
        nonlocal values_left
        values_left -= _weigh(value)
        if values_left < 0 or depth >= _DEEPEST_OUTLINE:
            return _OMITTED
        if _is_scalar(value):
            return _copy_scalar(value)
        if id(value) in numbered:
            return f"[object {numbered[id(value)][0]}]"
        numbered[id(value)] = (len(numbered), value)
        if (converted := _convert(value)) is not value:
            return begin(converted, depth + 1)
        parts = _find_printed_parts(value)
        if parts is None:
            return str(value)
        copy: Any
        members: list[tuple[Any, Any]]
        if isinstance(parts, dict):
            copy, members = {}, [(str(key), item) for key, item in parts.items()]
        else:
            copy, members = [None] * len(parts), list(enumerate(parts))
        unfilled.append((copy, members, depth + 1))
        return copy

    result = _read_or_mark(begin, root, 0)
    while unfilled:
        copy, members, depth = unfilled.popleft()
        for key, item in members:
            copy[key] = _read_or_mark(begin, item, depth)
    return result


def describe_as_json(value: object) -> Any:
    """The value's own JSON if it has one of a reasonable size, and otherwise an outline. It never raises."""
    try:
        return copy_as_json(value)
    except Exception:
        return _outline(value)
