"""The one thing that redlatch's coroutines await.

A coroutine yields a Signal to whatever drives it: a reactor on behalf of a caller, or `start` in the
background. So the same code serves threads and asyncio, and is atomic between two awaits in both.
"""

from collections.abc import Callable, Coroutine, Generator
from typing import Any, TypeVar

from ..errors import LockError
from .clock import NEVER

T = TypeVar("T")
Steps = Coroutine["Signal", None, T]


class Signal:
    """Set once. Awaiting it gives the value, or None if the deadline comes first."""

    __slots__ = ("deadline", "done", "pushed", "value", "waker")

    def __init__(self, deadline: float = NEVER, pushed: bool = False) -> None:
        self.deadline = deadline
        self.pushed = pushed  # a push is expected to set it, rather than a reply
        self.done = False
        self.value: Any = None
        self.waker: Callable[[], object] | None = None

    def set(self, value: object = None) -> None:
        if not self.done:
            self.value = value
            self.done = True
        waker = self.waker
        if waker is not None:
            self.waker = None
            waker()

    def __await__(self) -> Generator["Signal", None, Any]:
        if not self.done:
            yield self
        return self.value


def start(steps: Steps[T], done: Callable[[T | LockError], object]) -> None:
    """Run a coroutine with no caller, each step inside the reply that it awaited. No deadlines."""

    def step() -> None:
        try:
            steps.send(None).waker = step
        except StopIteration as stop:
            done(stop.value)
        except LockError as error:
            done(error)

    step()


def ignore(*results: object) -> None:
    """The callback for an outcome that nobody waits for."""


def gather(count: int, done: Callable[[list[Any]], object]) -> Callable[[Any], None]:
    """A callback that calls `done` with its results once it has had `count` of them."""
    results: list[Any] = []

    def collect(result: object) -> None:
        results.append(result)
        if len(results) == count:
            done(results)

    return collect
