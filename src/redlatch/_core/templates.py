"""Lock names filled in from a call's arguments."""

import inspect
import re
import string
from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any

from .options import lock_name


class _Formatter(string.Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        text: str = super().format_field(value, format_spec)
        # A default repr holds an address, and equal sets or dicts may differ in order: one thing would get two locks.
        if isinstance(value, Set | Mapping) or (not isinstance(value, str) and re.search(r" at 0x[0-9a-f]+>", text)):
            raise TypeError(f"a {type(value).__name__} has no stable text for a lock's name: name a field of it")
        return text

    def convert_field(self, value: Any, conversion: str | None) -> Any:
        self.format_field(value, "")
        return super().convert_field(value, conversion)


class NameTemplate:
    def __init__(self, template: str, function: Callable[..., object]) -> None:
        self._template = lock_name(template)
        self._signature = inspect.signature(function)
        for _, field, _, _ in string.Formatter().parse(template):
            if field is not None and re.split(r"[.\[]", field)[0] not in self._signature.parameters:
                parameters = ", ".join(self._signature.parameters) or "none"
                raise ValueError(f"{{{field}}} in {template!r} is not one of the function's parameters ({parameters})")

    def fill(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return _Formatter().vformat(self._template, (), bound.arguments)
