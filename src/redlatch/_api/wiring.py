"""Building a client's engines, and what happens to them at a fork and at exit."""

import asyncio
import atexit
import os
import weakref
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any, TypeVar

from .._core.engine import Engine, Listener
from .._core.options import grace_period, seconds, whole
from .._runtime.logs import log
from .._runtime.loops import LoopReactor
from .._runtime.reactor import Reactor
from .._runtime.signal import Steps
from .._runtime.threads import ThreadReactor
from .._stores.redis.choice import build_store, check_targets, choose_prefix
from .._stores.redis.keys import Ids
from .._stores.redis.store import Context
from .._stores.redis.transport.targets import Target, parse_targets
from ..errors import LockUnavailable

T = TypeVar("T")

MAX_PREFIX = 256
SHORTEST_PATIENCE, LONGEST_PATIENCE = 1.0, 2.5
INTEROPS = (None, "python-redis-lock", "redisson")

# Not a WeakSet, whose callback is Python code and would swallow a Ctrl-C that lands in it.
_engines: set[weakref.ref[Engine]] = set()


class Wiring:
    """A client's settings. What they leave to the environment is read whenever an engine is built."""

    def __init__(
        self,
        target: object,
        prefix: str | None,
        ttl: object,
        grace: object,
        replicas: int,
        interop: str | None,
        awaits: bool,
    ) -> None:
        if interop not in INTEROPS:
            raise ValueError(f'interop must be "python-redis-lock" or "redisson", not {interop!r}')
        prefix = choose_prefix(prefix, interop)
        if not isinstance(prefix, str):
            raise TypeError(f"prefix must be a str, not {type(prefix).__name__}")
        if len(prefix) > MAX_PREFIX:
            raise ValueError(f"prefix can have at most {MAX_PREFIX} characters, not {len(prefix)}")
        self.prefix = prefix
        self.ttl = seconds("ttl", ttl)
        self.targets = None if target is None else parse_targets(target, awaits)
        if self.targets:
            check_targets(self.targets, interop)
        self.listeners: list[Listener] = []
        self.engines: list[Engine] = []
        self.closings = 0
        self._grace = None if grace is None else grace_period(grace)
        self._replicas = whole("replicas", replicas, least=0, most=100)
        self._interop = interop

    def thread_engine(self) -> Engine:
        while True:
            for engine in self.engines:
                if engine.pid == os.getpid():
                    return engine
            self._forget_parents()
            # Racing threads all use the first one. The others have done no I/O and are never started.
            self.engines.append(self._build(ThreadReactor()))
            del self.engines[1:]

    def loop_engine(self) -> Engine:
        """The running loop's engine. One whose loop has been closed moves over, with its leases."""
        loop, pid = asyncio.get_running_loop(), os.getpid()
        for engine in self.engines:
            if engine.reactor.loop is loop and engine.pid == pid:
                return engine
        self._forget_parents()
        for engine in list(self.engines):
            if engine.reactor.move_to(loop):
                return engine
        engine = self._build(LoopReactor())
        self.engines.append(engine)
        return engine

    def own_engines(self) -> list[Engine]:
        return [engine for engine in self.engines if engine.pid == os.getpid()]

    def retire(self, engine: Engine) -> None:
        """After `close`, the next use starts afresh and reads the environment again."""
        with suppress(ValueError):
            self.engines.remove(engine)

    def _forget_parents(self) -> None:
        for engine in list(self.engines):
            if engine.pid != os.getpid():
                self.retire(engine)

    def _build(self, reactor: Reactor) -> Engine:
        grace = grace_period(None) if self._grace is None else self._grace
        patience = min(max(min(self.ttl, grace or self.ttl) / 4, SHORTEST_PATIENCE), LONGEST_PATIENCE)
        context = Context(reactor, Ids(self.prefix), self.prefix, grace, self._replicas, patience)
        store = build_store(self.targets or _targets_from_environment(), context, self._interop)
        engine = Engine(store, context, self.listeners, weakref.ref(self))
        _engines.add(weakref.ref(engine, _engines.discard))
        return engine


def urls_from_environment() -> tuple[str, str]:
    """The variable that names Redis, and its value."""
    for variable in ("REDLATCH_URL", "REDIS_URL"):
        if urls := os.environ.get(variable, "").strip():
            return variable, urls
    raise LockUnavailable("no Redis was named: pass a URL, or set REDLATCH_URL or REDIS_URL")


def _targets_from_environment() -> list[Target]:
    variable, urls = urls_from_environment()
    try:
        return parse_targets(urls, awaits=False)
    except ValueError as error:
        raise ValueError(f"{variable}: {error}") from None


def on_own_loop(engine: Engine, steps: Steps[T], deferrable: bool = False) -> Awaitable[T]:
    """Run steps where the engine lives, which is the running loop unless the call came from another thread."""
    reactor: LoopReactor = engine.reactor
    loop = asyncio.get_running_loop()
    if reactor.loop is loop or reactor.move_to(loop):
        return reactor.run(steps)
    return reactor.run_from_another_loop(steps, deferrable)


def _all_engines() -> list[Engine]:
    return [engine for reference in list(_engines) if (engine := reference()) is not None]


def running_engines() -> list[Engine]:
    return [engine for engine in _all_engines() if engine.pid == os.getpid()]


def _after_fork() -> None:
    for engine in _all_engines():
        # Else the child would keep a dead parent's subscriptions, and so its places in queues, alive.
        engine.store.forget()
    _engines.clear()


async def _close_on_new_loop(engine: Engine) -> Any:
    return await on_own_loop(engine, engine.close(exiting=True))


def _at_exit() -> None:
    for engine in running_engines():
        if isinstance(engine.reactor, ThreadReactor):
            engine.reactor.run(engine.close(exiting=True))
        elif engine.reactor.loop.is_closed():
            asyncio.run(_close_on_new_loop(engine))
        elif not engine.reactor.loop.is_running():
            engine.store.forget()
    log.flush(LONGEST_PATIENCE)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
# Registered on import, so that the handlers of a program that uses locks run before it.
atexit.register(_at_exit)
