"""Refusing a function that a face would not really run under the lock."""

import inspect
from collections.abc import Callable
from typing import Any


def check_function(role: str, function: Callable[..., Any], awaits: bool | None) -> None:
    """`awaits` is whether it must be a coroutine function, or None if either will do."""
    if not callable(function):
        raise TypeError(f"{role} must be a function, not {function!r}")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"{role} cannot be a generator, whose body would run after the release")
    is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
    if awaits is not None and is_async != awaits:
        given, face = ("an async", "redlatch.asyncio") if is_async else ("a plain", "redlatch")
        raise TypeError(f"{role} is {given} function: use a client from {face}.connect()")
