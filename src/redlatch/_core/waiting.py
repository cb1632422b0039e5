"""How long a caller waits: for a lock, and through an outage."""

from collections.abc import Callable
from typing import TypeVar

from .._port import Failure
from .._runtime import clock
from .._runtime.clock import NEVER
from .._runtime.logs import log
from .._runtime.signal import Signal, Steps
from ..errors import LockUnavailable
from .claim import CLIENT_CLOSED, LEADER_STOPPED
from .engine import Engine
from .options import Spec

T = TypeVar("T")

RETRY = 0.05
# How far a call may run past its wait, for the answer that tells a busy lock from an outage.
OVERRUN = 0.4
# A wait as long as `grace` starts just before the pause that it meets, and so would end just before it too.
PAUSE_SLACK = 0.18


class Wait:
    """A wait that the caller stated lasts through any outage. One that it left out (None) does not."""

    __slots__ = ("deadline", "failing_since", "name", "started", "stated", "warned")

    def __init__(self, name: str, seconds: float | None) -> None:
        self.name = name
        self.started = clock.now()
        self.stated = seconds is not None
        self.deadline = NEVER if seconds is None else self.started + seconds
        self.failing_since: float | None = None
        self.warned: tuple[str, ...] = ()

    def sit_out(self, failure: Failure, unless_stated: float) -> float:
        """Until when to go on trying. Raises the failure if that is over."""
        moment = clock.now()
        if self.failing_since is None:
            self.failing_since = moment
        limit = self.deadline if self.stated else self.failing_since + unless_stated
        if failure.lasting or moment >= limit:
            raise failure.error()
        if self.stated:
            self.say_once("outage", f"Waiting for {self.name!r} until its store is back: {failure.message}")
        return limit

    def last_moment(self, paused_until: float | None) -> float:
        if paused_until is None or self.deadline == self.started or paused_until > self.deadline + PAUSE_SLACK:
            return self.deadline
        return max(self.deadline, paused_until + PAUSE_SLACK)

    def say_once(self, topic: str, message: str) -> None:
        """Only a wait with no limit needs explaining. Any other ends in an error that does so."""
        if self.deadline == NEVER and topic not in self.warned:
            self.warned += (topic,)
            log.warning("%s", message)

    async def persist(self, engine: Engine, spec: Spec, attempt: Callable[[], Steps[T]], unless_stated: float) -> T:
        self.failing_since = None
        while True:
            engine.wake()
            try:
                return await attempt()
            except LockUnavailable as error:
                failure = Failure.of(error)
            await Signal(min(self.sit_out(failure, unless_stated), clock.now() + RETRY))
            self.require_wanted(engine, spec)

    def require_wanted(self, engine: Engine, spec: Spec) -> None:
        if engine.closed or (spec.stopped and spec.stopped()):
            reason = CLIENT_CLOSED if engine.closed else LEADER_STOPPED
            raise Failure(f"the wait for {self.name!r} ended: {reason}", lasting=True).error()
