"""The decorator, leader election and compute-once.

These run users' code, so unlike the rest of the core they are not driven by a reactor. asyncio awaits
them. The blocking face gives them a Face whose coroutines block, and so never suspend.
"""

import json
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from .._runtime.clock import now
from .._runtime.reactor import log
from .._runtime.signal import Signal, Steps
from ..errors import LockBusy, LockError, LockLost, LockRecovering
from .engine import Engine
from .hold import LEADER_STOPPED, Hold
from .holding import while_held
from .options import Spec

MAX_RESULT = 16 * 1024 * 1024

_guarding: ContextVar[Any] = ContextVar("redlatch_lease", default=None)


class Face(Protocol):
    def holding(self, name: str, spec: Spec) -> AbstractAsyncContextManager[Any]:
        """The face's `with` statement, which gives its Lease."""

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
    lease = None
    while True:
        try:
            async with face.holding(name, spec) as lease:
                outer = _guarding.set(lease)
                try:
                    return await face.call(call)
                finally:
                    _guarding.reset(outer)
        except LockBusy:
            if lease is not None or not skip:
                raise
            return None
        except LockRecovering as recovering:
            if lease is not None or not skip:
                raise
            # Every host would skip, and the job would run nowhere.
            log.warning("%s", recovering)
            pause = recovering.remaining
        await face.run(partial(_sleep, pause))


class Candidacy:
    def __init__(self, name: str, spec: Spec) -> None:
        self.name = name
        self.spec = replace(spec, kind="leader", outlasts_outages=True)

    async def run(self, face: Face, work: Callable[[Any], Any]) -> Any:
        while not self.spec.stopped:
            hold: Hold | None = None
            try:
                async with face.holding(self.name, self.spec) as lease:
                    hold = lease._hold
                    if self.spec.stopped:
                        break
                    result = await face.call(work, lease)
                    # Work that returns because it saw `valid` turn false has not finished.
                    finished = not hold.doubted and hold.remaining
                if finished:
                    return result
            except LockError as error:
                deposed = isinstance(error, LockLost) and hold is not None and hold.lost is not None
                if not (deposed or (self.spec.stopped and hold is None)):
                    raise
        return None

    async def stop(self, engine: Engine) -> None:
        self.spec.stopped = True
        claims = [claim for claim in engine.watchdog.claims() if claim.spec is self.spec]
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

    stored = await face.run(fetch)
    if stored is None:
        async with face.holding(name, spec) as lease:
            stored = await face.run(fetch)
            if stored is None:
                stored = _encode(await face.call(compute))
                await face.run(lambda engine: publish(engine, lease._hold, stored))
    return stored[1:] if stored.startswith(b"b") else json.loads(stored[1:])


def _encode(result: object) -> bytes:
    try:
        stored = b"b" + result if isinstance(result, bytes) else b"j" + json.dumps(result).encode()
    except (TypeError, ValueError) as error:
        raise TypeError(f"once() stores only bytes or what JSON can hold: {error}") from None
    if (size := len(stored) - 1) > MAX_RESULT:
        raise ValueError(f"once() stores at most {MAX_RESULT // 2**20} MiB, and this result has {size:,} bytes")
    return stored
