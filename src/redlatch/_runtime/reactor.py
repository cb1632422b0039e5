"""What the lock logic needs from threads or from an event loop."""

import heapq
import itertools
import socket
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Sized
from typing import Any, Protocol

from . import clock
from .clock import NEVER
from .logs import log
from .spawning import spawn


class Stream(Protocol):
    """A connection as a reactor drives it. Only `write` and `read` make system calls."""

    sock: socket.socket
    pushed: bool
    unsent: bytes

    @property
    def expecting(self) -> Sized: ...
    def stage(self) -> None: ...
    def write(self) -> None: ...
    def read(self) -> bytes | None: ...
    def received(self, data: bytes) -> None: ...
    def close(self, reason: str) -> None: ...
    def dispose(self) -> None: ...


class Reactor(ABC):
    """Runs callbacks and coroutine steps one at a time."""

    def __init__(self) -> None:
        self._timers: list[tuple[float, int, Callable[[], object]]] = []
        self._order = itertools.count()

    def call_at(self, when: float, callback: Callable[[], object]) -> None:
        soonest = self._next_timer()
        heapq.heappush(self._timers, (when, next(self._order), callback))
        if when < soonest:
            self._arm(when)

    def cancel(self, callback: Callable[[], object]) -> None:
        self._timers = sorted(timer for timer in self._timers if timer[2] != callback)
        self._arm(self._next_timer())

    def _next_timer(self) -> float:
        return self._timers[0][0] if self._timers else NEVER

    def _run_timers(self) -> None:
        moment = clock.now()
        while self._next_timer() <= moment:
            shielded(heapq.heappop(self._timers)[2])

    def offload(self, work: Callable[[], Any], done: Callable[[Any], object]) -> None:
        """Do blocking work, such as connecting, on a thread of its own."""
        if not spawn("redlatch-connect", lambda: self._deliver(done, work())):
            done(work())

    @abstractmethod
    def _arm(self, when: float) -> None:
        """See that timers are run at `when`."""

    @abstractmethod
    def _deliver(self, done: Callable[[Any], object], result: object) -> None:
        """Call back from another thread."""

    @abstractmethod
    def post(self, callback: Callable[[], object]) -> None:
        """Call back soon. Any thread may ask for this, whatever it holds: it never blocks."""

    @abstractmethod
    def soon(self, callback: Callable[[], object]) -> None:
        """From inside a step: call back at once, or under asyncio when other tasks have had their turn."""

    @abstractmethod
    def watch(self, stream: Stream) -> None: ...

    @abstractmethod
    def unwatch(self, stream: Stream) -> None:
        """Stop reading the stream, and dispose of it."""

    @abstractmethod
    def flush(self, stream: Stream, at_once: bool = False) -> None:
        """See that what is queued on the stream gets written."""

    @abstractmethod
    def notify(self, callback: Callable[..., object], argument: object) -> None:
        """Run a user's callback where it can neither delay renewal nor break it."""

    @abstractmethod
    def report(self, callback: Callable[..., object], argument: object) -> None:
        """Run a user's callback in the caller's own thread or task, before the call returns."""

    @abstractmethod
    def resolve(self, coroutine: Coroutine[Any, Any, Any], timeout: float) -> Any:
        """Await a user's coroutine from offloaded work."""


def reraise_if_from_handler(error: OSError) -> None:
    # An alarm handler's TimeoutError is an OSError too, but no system call gave it a number.
    if error.errno is None:
        raise error


def shielded(callback: Callable[..., object], *arguments: object) -> object:
    try:
        return callback(*arguments)
    except Exception:
        log.exception("%r raised", callback)
        return None
