"""Reaching the clients that the code under test has made for itself."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from .._api.wiring import LoopEngine, Wiring, on_own_loop, on_this_thread, running_engines
from .._core.claim import HELD
from .._core.engine import Engine
from .._core.options import lock_name
from .._runtime.signal import Steps
from ..errors import LockNotOwned

T = TypeVar("T")


def lose(name: str) -> None:
    """Make every lease that this process has on `name` lost, and free it. `valid` is false on return.

    Raises LockNotOwned if there is none.
    """
    lock_name(name)

    async def revoke(engine: Engine) -> int:
        claims = [claim for claim in engine.registry.claims() if claim.name == name and claim.state is HELD]
        engine.registry.abort(claims, "a test made it so")
        return len(claims)

    if not sum(_run(engine, revoke(engine)) for engine in running_engines() if engine.registry.by_key):
        raise LockNotOwned(f"this process has no lease on {name!r}")


def reset_clients() -> None:
    """Close each client that took its URL from the environment, so that its next use reads that again."""
    for engine in running_engines():
        wiring = engine.client()
        if isinstance(wiring, Wiring) and wiring.location is None and engine in wiring.engines:
            for retired in wiring.retire():
                _run(retired, retired.close())


def _run(engine: Engine, steps: Steps[T]) -> T:
    """Without awaiting, wherever the engine lives."""
    if not isinstance(engine, LoopEngine):
        return on_this_thread(engine, steps)
    reactor = engine.reactor
    if reactor.loop is asyncio._get_running_loop():
        try:
            steps.send(None)
        except StopIteration as stop:
            result: T = stop.value
            return result
        raise RuntimeError("reset_clients() cannot wait inside the client's own event loop: await its aclose()")

    async def there() -> T:
        return await on_own_loop(engine, steps)

    if reactor.loop.is_running():
        return asyncio.run_coroutine_threadsafe(there(), reactor.loop).result()
    # In a thread, so that this one's event loop, running or merely set, is left alone.
    run: Callable[[Coroutine[Any, Any, T]], T] = (
        asyncio.run if reactor.loop.is_closed() else reactor.loop.run_until_complete
    )
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(lambda: run(there())).result()
