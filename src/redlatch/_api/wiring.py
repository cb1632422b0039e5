"""A client's settings, its engines, and what happens to those at a fork and at exit."""

import asyncio
import atexit
import os
import weakref
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any, TypeVar

from .._core.engine import EXIT_PATIENCE, Engine, Listener
from .._core.options import durability, grace_period, order_within, refuse_unknown, seconds, whole
from .._port import Location, Settings
from .._runtime.logs import log
from .._runtime.loops import LoopReactor
from .._runtime.signal import Steps
from .._runtime.threads import ThreadReactor
from .._stores import default_prefix, locate
from .._stores.parties.store import PartyStore
from ..errors import LockUnavailable

T = TypeVar("T")

MAX_PREFIX = 256
# This many keep their connections for the next event loop when theirs is gone. The others may never get one.
SPARE_ENGINES = 4
INTEROPS = (None, "python-redis-lock", "redisson")

# Not a WeakSet, whose callback is Python code and would swallow a Ctrl-C that lands in it.
_engines: set[weakref.ref[Engine]] = set()


class ThreadEngine(Engine):
    reactor: ThreadReactor


class LoopEngine(Engine):
    reactor: LoopReactor


EngineT = TypeVar("EngineT", bound=Engine)


class Wiring:
    """What the settings leave to the environment, as None, is read whenever an engine is built."""

    def __init__(
        self, target: object, awaits: bool, prefix: str | None, ttl: object, grace: object, /, **options: Any
    ) -> None:
        self.interop = interop = options.pop("interop")
        if interop not in INTEROPS:
            raise ValueError(f'interop must be "python-redis-lock" or "redisson", not {interop!r}')
        self.prefix = prefix = default_prefix(prefix, interop)
        if not isinstance(prefix, str):
            raise TypeError(f"prefix must be a str, not {type(prefix).__name__}")
        if len(prefix) > MAX_PREFIX:
            raise ValueError(f"prefix can have at most {MAX_PREFIX} characters, not {len(prefix)}")
        self.ttl = seconds("ttl", ttl)
        self.grace = None if grace is None else grace_period(grace)
        self.replicas = whole("replicas", options.pop("replicas"), least=0, most=100)
        self.durable = None if (durable := options.pop("durable")) is None else durability(durable)
        self.order_within = order_within(options.pop("order_within"))
        refuse_unknown(options)
        self.location = None if target is None else locate(target, awaits, interop)
        if target is None:
            # This imports the likely store now, and not in the middle of the first lock.
            with suppress(LockUnavailable, ValueError):
                _location_from_environment(interop)
        self.listeners: list[Listener] = []
        self.engines: list[Engine] = []
        self.closings = 0

    def __getstate__(self) -> dict[str, object]:
        """A copy has the same settings, and nothing else."""
        return vars(self) | {"listeners": [], "engines": []}

    def thread_engine(self) -> ThreadEngine:
        while True:
            for engine in self.engines:
                if type(engine) is ThreadEngine and engine.pid == os.getpid():
                    return engine
            self._forget_parents()
            # Racing threads all use the first one. The others have done no I/O and are never started.
            self.engines.append(self._build(ThreadEngine, ThreadReactor()))
            del self.engines[1:]

    def loop_engine(self) -> LoopEngine:
        """The running loop's engine. One whose loop has been closed or dropped moves over, with its leases."""
        loop, pid = asyncio.get_running_loop(), os.getpid()
        for engine in self.engines:
            if type(engine) is LoopEngine and engine.reactor.loop_ref() is loop and engine.pid == pid:
                return engine
        self._forget_parents()
        for engine in list(self.engines):
            if type(engine) is LoopEngine and engine.reactor.move_to(loop):
                return engine
        built = self._build(LoopEngine, LoopReactor())
        if len(self.engines) >= SPARE_ENGINES:
            built.reactor.on_loop_collected = built.store.close
        self.engines.append(built)
        return built

    def own_engines(self) -> list[Engine]:
        return [engine for engine in self.engines if engine.pid == os.getpid()]

    def retire(self) -> list[Engine]:
        """Gives the engines to close. The next use starts afresh, and reads the environment again."""
        self.closings += 1
        engines, self.engines = self.engines, []
        return [engine for engine in engines if engine.pid == os.getpid()]

    def _forget_parents(self) -> None:
        for engine in list(self.engines):
            if engine.pid != os.getpid():
                with suppress(ValueError):
                    self.engines.remove(engine)

    def _build(self, kind: type[EngineT], reactor: ThreadReactor | LoopReactor) -> EngineT:
        grace, durable = grace_period(self.grace), durability(self.durable)
        settings = Settings(self.prefix, self.ttl, grace, self.replicas, self.interop, durable)
        store = (self.location or _location_from_environment(self.interop)).new_store(reactor, settings)
        engine = kind(PartyStore(store, self.order_within), reactor, self.listeners, weakref.ref(self))
        _engines.add(weakref.ref(engine, _engines.discard))
        return engine


def urls_from_environment() -> tuple[str, str]:
    """The variable that names the store, and its value."""
    for variable in ("REDLATCH_URL", "REDIS_URL"):
        if urls := os.environ.get(variable, "").strip():
            return variable, urls
    raise LockUnavailable("no Redis was named: pass a URL, or set REDLATCH_URL or REDIS_URL")


def _location_from_environment(interop: str | None) -> Location:
    variable, urls = urls_from_environment()
    try:
        return locate(urls, False, interop)
    except ValueError as error:
        raise ValueError(f"{variable}: {error}") from None


def on_this_thread(engine: Engine, steps: Steps[T], deferrable: bool = False) -> T:
    assert type(engine) is ThreadEngine
    return engine.reactor.run(steps, deferrable)


def on_own_loop(engine: Engine, steps: Steps[T], deferrable: bool = False) -> Awaitable[T]:
    """Run steps where the engine lives, which is the running loop unless the call came from another thread."""
    assert type(engine) is LoopEngine
    reactor, loop = engine.reactor, asyncio.get_running_loop()
    if reactor.loop_ref() is loop or reactor.move_to(loop):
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


async def _close_on_new_loop(engine: Engine) -> None:
    await on_own_loop(engine, engine.close(exiting=True))


def _at_exit() -> None:
    for engine in running_engines():
        if not isinstance(engine, LoopEngine):
            on_this_thread(engine, engine.close(exiting=True))
        elif engine.reactor.loop.is_closed():
            asyncio.run(_close_on_new_loop(engine))
        elif not engine.reactor.loop.is_running():
            engine.store.forget()
    log.flush(2 * EXIT_PATIENCE)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
# Registered on import, so that the handlers of a program that uses locks run before it.
atexit.register(_at_exit)
