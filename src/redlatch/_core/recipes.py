"""The decorator and leader election.

Recipes run users' code, so unlike the rest of the core they are not driven by a reactor. asyncio awaits
them. The blocking face gives them a Face whose coroutines block, and so never suspend.
"""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any, Protocol, TypeVar

from .._runtime import clock
from .._runtime.clock import NEVER
from .._runtime.logs import log
from .._runtime.signal import Signal, Steps
from ..errors import LockBusy, LockError, LockLost, LockRecovering
from .claim import LEADER_STOPPED, WAITING
from .engine import Engine
from .hold import TAKEN, Hold
from .options import Spec

T = TypeVar("T")

_guarding: ContextVar[Any] = ContextVar("redlatch_lease", default=None)


class Leased(Protocol):
    _hold: Hold


class Face(Protocol):
    @property
    def closings(self) -> int:
        """How often the client has been closed."""

    async def holding(self, name: str, spec: Spec, body: Callable[[Leased], Awaitable[T]]) -> T:
        """Await `body(lease)` in the face's `with` statement."""

    async def call(self, function: Callable[..., Any], /, *args: Any) -> Any: ...

    async def run(self, steps: Callable[[Engine], Steps[T]]) -> T: ...


def guarding_lease() -> Any:
    lease = _guarding.get()
    if lease is None:
        raise LockError("current_lease() works only inside a function that is decorated with guarded()")
    return lease


async def _sleep(seconds: float, engine: Engine) -> None:
    await Signal(clock.now() + seconds)


async def guarded(face: Face, name: str, spec: Spec, skip: bool, call: Callable[[], Any]) -> Any:
    entered = False

    async def body(lease: object) -> Any:
        nonlocal entered
        entered, outer = True, _guarding.set(lease)
        try:
            return await face.call(call)
        finally:
            _guarding.reset(outer)

    while True:
        try:
            return await face.holding(name, spec, body)
        except (LockBusy, LockRecovering) as refusal:
            if entered or not skip:
                raise
            if not isinstance(refusal, LockRecovering):
                return None
            # Every host would skip, and the job would run nowhere.
            log.warning("%s", str(refusal))
            pause = refusal.remaining
        await face.run(partial(_sleep, pause))


class Candidacy:
    def __init__(self, name: str, spec: Spec) -> None:
        self.name = name
        self.spec = replace(spec, kind="leader", wait=NEVER)
        self.stopped = False

    async def run(self, face: Face, work: Callable[[Any], Any]) -> Any:
        closings = face.closings
        terms: list[Hold] = []

        def stopped() -> bool:
            return self.stopped or face.closings != closings

        async def lead(lease: Leased) -> list[Any]:
            """The result, if the work finished. Work that returns because it saw `valid` be false has not."""
            hold = lease._hold
            hold.doubters = set()
            terms.append(hold)
            if stopped():
                return []
            result = await face.call(work, lease)
            return [] if hold.doubters or hold.phase is not TAKEN else [result]

        while not stopped():
            terms.clear()
            try:
                # Leaving the block raises LockLost unless the lease was unbroken.
                if finished := await face.holding(self.name, replace(self.spec, stopped=stopped), lead):
                    return finished[0]
            except LockError as error:
                if not (isinstance(error, LockLost) and terms[0].lost if terms else stopped()):
                    raise
        return None


async def end_stopped_leaders(engine: Engine) -> None:
    claims = [claim for claim in engine.registry.claims() if claim.spec.stopped and claim.spec.stopped()]
    engine.registry.abort([claim for claim in claims if claim.state in WAITING], LEADER_STOPPED)
    for claim in claims:
        claim.lose(LEADER_STOPPED)
