"""The decorator, leader election and compute-once.

These run users' code, so unlike the rest of the core they are not driven by a reactor. asyncio awaits
them. The blocking face gives them a Face whose coroutines block, and so never suspend.
"""

import json
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any, Protocol, TypeVar

from .._runtime.clock import now
from .._runtime.logs import log
from .._runtime.signal import Signal, Steps
from ..errors import LockBusy, LockError, LockLost, LockRecovering
from .engine import Engine
from .hold import LEADER_STOPPED, Hold
from .holding import while_held
from .options import Spec

T = TypeVar("T")

MAX_RESULT = 16 * 1024 * 1024

_guarding: ContextVar[Any] = ContextVar("redlatch_lease", default=None)


class Face(Protocol):
    @property
    def closings(self) -> int:
        """How often the client has been closed."""

    async def holding(self, name: str, spec: Spec, body: Callable[[Any], Awaitable[T]]) -> T:
        """Await `body(lease)` in the face's `with` statement."""

    async def call(self, function: Callable[..., Any], /, *args: Any) -> Any: ...

    async def run(self, steps: Callable[[Engine], Steps[Any]]) -> Any: ...


def guarding_lease() -> Any:
    lease = _guarding.get()
    if lease is None:
        raise LockError("current_lease() works only inside a function that is decorated with guarded()")
    return lease


async def _sleep(seconds: float, engine: Engine) -> None:
    await Signal(now() + seconds)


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
        self.spec = replace(spec, kind="leader", outlasts_outages=True)
        self.stopped = False

    async def run(self, face: Face, work: Callable[[Any], Any]) -> Any:
        closings = face.closings
        terms: list[Hold] = []

        def stopped() -> bool:
            return self.stopped or face.closings != closings

        async def lead(lease: Any) -> list[Any]:
            """The result, if the work finished. Work that returns because it saw `valid` be false has not."""
            hold: Hold = lease._hold
            hold.doubters = set()
            terms.append(hold)
            if stopped():
                return []
            result = await face.call(work, lease)
            return [] if hold.doubters or hold.released else [result]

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
    claims = [claim for claim in engine.watchdog.claims() if claim.spec.stopped and claim.spec.stopped()]
    engine.abort([claim for claim in claims if not claim.token], LEADER_STOPPED)
    for claim in claims:
        if claim.valid_until:
            claim.lose(LEADER_STOPPED)


async def once(face: Face, name: str, compute: Callable[[], Any], keep: float, spec: Spec) -> Any:
    async def fetch(engine: Engine) -> bytes | None:
        engine.require("once")
        await engine.open()
        return await engine.store.fetch(name)

    async def publish(engine: Engine, hold: Hold, result: bytes) -> None:
        await while_held(hold, lambda: engine.store.publish(hold.claims[0], result, keep))

    async def fetch_or_compute(lease: Any) -> bytes:
        stored: bytes | None = await face.run(fetch)
        if stored is None:
            stored = _encode(await face.call(compute))
            await face.run(lambda engine: publish(engine, lease._hold, stored))
        return stored

    stored = await face.run(fetch) or await face.holding(name, spec, fetch_or_compute)
    return stored[1:] if stored.startswith(b"b") else json.loads(stored[1:])


def _encode(result: object) -> bytes:
    try:
        stored = b"b" + result if isinstance(result, bytes) else b"j" + json.dumps(result).encode()
    except (TypeError, ValueError) as error:
        raise TypeError(f"once() stores only bytes or what JSON can hold: {error}") from None
    if (size := len(stored) - 1) > MAX_RESULT:
        raise ValueError(f"once() stores at most {MAX_RESULT // 2**20} MiB, and this result has {size:,} bytes")
    return stored
