"""Compute once. It is a recipe: see recipes.py."""

import itertools
import json
import weakref
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from .._runtime import clock
from .._runtime.signal import Turns
from .engine import Engine
from .holding import while_held
from .options import Spec
from .recipes import Face, Leased
from .waiting import Wait

MAX_RESULT = 16 * 1024 * 1024

_order = itertools.count(1)  # of calls and fetches, in all threads


class Fetches(Turns):
    """What one client's concurrent callers of one key share. It goes when the last of them returns."""

    sent = 0  # where the last fetch that was answered stands in `_order`
    stored: bytes | None = None

    @classmethod
    def of(cls, engine: Engine, name: str) -> "Fetches":
        if not isinstance(shared := engine.fetches[name]() if name in engine.fetches else None, cls):
            engine.fetches[name] = weakref.ref(shared := cls(), partial(engine.fetches.pop, name))
        return shared

    async def fetch(self, engine: Engine, name: str, began: int) -> bytes | None:
        """A result counts if its fetch was sent after the call `began`, and "none" only if it was sent from now on."""

        async def attempt() -> None:
            sent = next(_order)
            self.stored, self.sent = await engine.store.fetch(name), sent

        asked = next(_order)
        while self.sent < (asked if self.stored is None else began):
            await self.share(attempt)
        return self.stored


async def once(face: Face, name: str, compute: Callable[[], Any], keep: float, spec: Spec) -> Any:
    wait, began, in_use = Wait(name, spec.wait), next(_order), []

    async def fetch(engine: Engine) -> bytes | None:
        engine.require("once")
        await wait.persist(engine, spec, engine.open, unless_stated=0)
        in_use.append(shared := Fetches.of(engine, name))
        return await wait.persist(engine, spec, partial(shared.fetch, engine, name, began), unless_stated=0)

    async def fetch_or_compute(lease: Leased) -> bytes:
        if (stored := await face.run(fetch)) is not None:
            return stored
        result, hold = _encode(await face.call(compute)), lease._hold
        await face.run(
            lambda _: while_held(hold, lambda: hold.engine.store.publish(hold.claims[0].handle, result, keep))
        )
        # Others look for the result before the lock, so nobody can tell when the release lands.
        hold.spec = replace(hold.spec, await_release=False)
        return result

    if (stored := await face.run(fetch)) is None:
        rest = replace(spec, wait=max(wait.deadline - clock.now(), 0.0)) if spec.wait else spec
        stored = await face.holding(name, rest, fetch_or_compute)
    return stored[1:] if stored.startswith(b"b") else json.loads(stored[1:])


def _encode(result: object) -> bytes:
    try:
        stored = b"b" + result if isinstance(result, bytes) else b"j" + json.dumps(result).encode()
    except (TypeError, ValueError) as error:
        raise TypeError(f"once() stores only bytes or what JSON can hold: {error}") from None
    if (size := len(stored) - 1) > MAX_RESULT:
        raise ValueError(f"once() stores at most {MAX_RESULT // 2**20} MiB, and this result has {size:,} bytes")
    return stored
