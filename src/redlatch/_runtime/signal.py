"""The one thing that redlatch's coroutines await.

A coroutine yields a Signal to whatever drives it: a reactor on behalf of a caller, or `start` in the
background. So the same code serves threads and asyncio, and is atomic between two awaits in both.
"""

import copy
import types
from collections.abc import Callable, Coroutine, Generator
from typing import Any, TypeVar

from ..errors import LockError, LockUnavailable
from . import clock
from .clock import NEVER

T = TypeVar("T")
Steps = Coroutine["Signal", None, T]

# To be woken later than this shows that the process was paused or its event loop blocked.
LATE = 0.05
# A signal handler's exception can keep the caller that made an attempt from waking those who shared it.
LOOK_AGAIN = 1.0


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


class Turns:
    """Callers who wait while one of them makes an attempt."""

    def __init__(self) -> None:
        self._waiting: list[Signal] = []
        self._attempting = False

    def wait(self, deadline: float = NEVER) -> Signal:
        self._waiting.append(turn := Signal(deadline))
        return turn

    def wake(self, error: LockError | None = None) -> None:
        waiting, self._waiting = self._waiting, []
        for turn in waiting:
            turn.set(error)

    async def share(self, attempt: Callable[[], Steps[None]]) -> None:
        """Make the attempt, or wait for the one that is under way and share its error. Ask again until it is done."""
        if self._attempting:
            if (shared := await self.wait(clock.now() + LOOK_AGAIN)) is not None:
                raise copy.copy(shared)
            return
        failure = None
        try:
            self._attempting = True
            await attempt()
        except LockError as error:
            failure = copy.copy(error)
            raise
        finally:
            self._attempting = False
            self.wake(failure)


@types.coroutine
def within(deadline: float, overrun: float, name: str, steps: Steps[T]) -> Generator[Signal, None, T]:
    """Await steps, but raise LockUnavailable if they still wait `overrun` after the deadline, our own pauses aside."""
    limit = deadline + overrun
    try:
        while True:
            signal = steps.send(None)
            wanted = signal.deadline
            while True:
                signal.deadline = due = wanted if wanted < limit else limit
                yield signal
                moment = clock.now()
                if moment > due + LATE:
                    limit = max(limit, moment + overrun)
                if signal.done or wanted <= max(due, moment):
                    break
                if moment >= limit:
                    raise LockUnavailable(f"the wait for {name!r} ran out while its server gave no answer")
    except StopIteration as stop:
        result: T = stop.value
        return result
    finally:
        steps.close()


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
