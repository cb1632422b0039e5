"""The asyncio face."""

import asyncio
import functools
import inspect
import os
import sys
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, Self, TypeVar, Unpack, overload

from .._core import acquiring, holding, recipes
from .._core.engine import Engine
from .._core.hold import TAKEN, TAKING, Hold
from .._core.once import once
from .._core.options import Duration, Spec, lock_name, seconds, wait_for, waiting_time
from .._core.templates import NameTemplate
from .._port import Handle, Store
from .._runtime.cancellation import Cancellation
from .._runtime.frames import enclosing_stream
from .._runtime.owner import current_owner, task_of
from .._runtime.signal import Steps
from ..errors import LockError
from ..records import Holder, Status
from .base import BaseClient, BaseCountdown, BaseFace, BaseLeader, BaseLease, BaseLock, LockOptions, forcing, listing
from .blocks import ExitMethod, always
from .functions import check_function
from .wiring import LoopEngine, Wiring, on_own_loop

P = ParamSpec("P")
T = TypeVar("T")


async def _run(wiring: Wiring, steps: Callable[[Engine], Steps[T]]) -> T:
    engine = wiring.loop_engine()
    return await engine.reactor.run(steps(engine))


async def _ask(wiring: Wiring, question: Callable[[Store[Handle]], Steps[T]]) -> T:
    return await _run(wiring, lambda engine: engine.inspect(question))


def _on(hold: Hold, steps: Callable[..., Steps[T]], *arguments: Any) -> Awaitable[T]:
    holding.require_this_process(hold)
    return on_own_loop(hold.engine, steps(hold, *arguments))


class Lease(BaseLease):
    """One acquisition. Any task may use it."""

    __slots__ = ()

    async def check(self) -> None:
        """Raise LockLost unless the lease is unbroken. It asks Redis only if `valid` is false."""
        engine = self._hold.engine
        if not self._hold.remaining or (isinstance(engine, LoopEngine) and engine.reactor.loop.is_closed()):
            await _on(self._hold, holding.confirm)
        self._hold.reassure()

    async def extend(self, ttl: Duration) -> None:
        """Make `ttl` the time left, and what renewals reset it to. It cannot pass `max_hold`."""
        await _on(self._hold, holding.extend, seconds("ttl", ttl))

    async def execute(self, *commands: Sequence[Any]) -> list[Any]:
        """Run Redis commands as one step, only if the lease is held, and return their replies."""
        return await _on(self._hold, holding.execute, holding.encode_commands(self._hold, commands))

    async def release(self) -> None:
        """Raises LockLost if the lease was lost, and LockNotOwned if it has been released."""
        await _on(self._hold, holding.release)


class _NotingCaller:
    """`wait_for(lock.acquire(), 5)` may run it in a task of its own, so only the lookup shows whose call it is."""

    def __init__(self, acquire: object) -> None:
        self._acquire = acquire

    def __get__(self, lock: "Lock | None", owner: type | None = None) -> object:
        return self._acquire if lock is None else functools.partial(lock._acquire_for, current_owner())


class Lock(BaseLock):
    """Any kind of lock. `async with` gives a Lease, or raises LockBusy. A loss cancels its body."""

    __slots__ = ()

    async def acquire(self, blocking: bool = True, timeout: Duration | None = None) -> Lease | None:
        """A Lease, or None if someone else has the lock. `timeout` replaces the lock's `wait`; -1 is no limit.

        Raises LockUnavailable if Redis cannot say. Cancelling it leaves nothing held or queued.
        """
        return await self._acquire_for(None, blocking, timeout)

    if not TYPE_CHECKING:
        acquire = _NotingCaller(acquire)

    async def _acquire_for(
        self, caller: object, blocking: bool = True, timeout: Duration | None = None
    ) -> Lease | None:
        hold = Hold(self._names, self._spec)
        hold.started_by = caller
        return await self._take(hold, wait_for(self._spec, blocking, timeout))

    async def release(self) -> None:
        """Release the calling task's own lease. Raises LockNotOwned if it has none."""
        await _on(self._hold_to_release(), holding.release)

    async def locked(self) -> bool:
        """Whether anyone holds it. For a read lock: any reader. For a semaphore: too many to admit this one."""
        return await _ask(self._wiring, self._is_locked)

    async def _take(self, hold: Hold, wait: float | None) -> Lease | None:
        engine, lease = self._wiring.loop_engine(), Lease(hold)
        self._begin(engine, hold, lease)
        try:
            if not await engine.reactor.run(acquiring.acquire(hold, wait)):
                return None
            if hold.exit is None or hold.exit is always:
                self._remember(hold)
            return lease
        except BaseException:
            hold.drop()
            raise

    async def __aenter__(self) -> Lease:
        hold, stream = self._block_hold(), enclosing_stream(sys._getframe(1))
        lease = await self._take(hold, self._spec.wait)
        if lease is None:
            raise self._busy()
        if task := task_of(hold.owner):
            hold.interrupt = Cancellation(task, stream)
        return lease

    async def _leave(self, hold: Hold | None, error_type: type[BaseException] | None, *_: object) -> None:
        if hold is None or hold.phase is TAKING:
            hold = self._hold_to_leave()
        cancellation, hold.interrupt = hold.interrupt, None
        hold.exit = always  # the exit was not skipped, though what was called for it is gone by now
        if hold.engine.pid != os.getpid():
            return
        if error_type is GeneratorExit and asyncio._get_running_loop() is None:
            return
        ours = isinstance(cancellation, Cancellation) and cancellation.withdraw(error_type)
        if hold.phase is not TAKEN and hold.lost is None:
            return
        try:
            await on_own_loop(hold.engine, holding.release(hold))
        except LockError:
            if error_type is None or ours:
                raise

    if TYPE_CHECKING:

        async def __aexit__(
            self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
        ) -> None: ...

    else:
        __aexit__ = ExitMethod(_leave)


class Countdown(BaseCountdown):
    """One run of a countdown. Its methods raise LockLost if Redis has lost or dropped that run."""

    async def count_down(self) -> int:
        """Count once, and return what is left."""
        return await _run(self._wiring, lambda engine: self._gate.act(engine, "count"))

    async def remaining(self) -> int:
        """What is left to count."""
        return await _run(self._wiring, lambda engine: self._gate.act(engine, "peek"))

    async def wait(self, timeout: Duration | None = None) -> bool:
        """True once it has reached zero, or False if the time runs out first."""
        wait = None if timeout is None else waiting_time("timeout", timeout)
        return await _run(self._wiring, lambda engine: self._gate.wait(engine, wait))


class Leader(BaseLeader):
    """One candidate. Of all that run, one leads and the others stand by."""

    async def run(self, work: Callable[[Lease], Awaitable[T]]) -> T | None:
        """Await `work(lease)` whenever this candidate leads. The work is cancelled if the lease is lost.

        Gives the result of work that finishes while it leads, or None after `stop`.
        """
        check_function("work", work, awaits=None)
        result: T | None = await self._candidacy.run(_Face(self._wiring, self._lock_class), work)
        return result

    async def stop(self) -> None:
        """Stop standing by for good. If this candidate leads, its lease is lost."""
        self._candidacy.stopped = True
        for engine in self._wiring.own_engines():
            await on_own_loop(engine, recipes.end_stopped_leaders(engine), deferrable=True)

    async def current(self) -> Holder | None:
        """Who leads."""
        return next(iter((await _ask(self._wiring, lambda store: store.status(self._candidacy.name))).holders), None)


class Client(BaseClient[Lock, Countdown, Leader]):
    """Makes locks. One serves all tasks, and one event loop after another."""

    _lock_class, _countdown_class, _leader_class = Lock, Countdown, Leader

    @overload
    def guarded(
        self, template: str, *, skip: Literal[False] = False, **options: Unpack[LockOptions]
    ) -> Callable[[Callable[P, Awaitable[T]]], Callable[P, Coroutine[Any, Any, T]]]: ...

    @overload
    def guarded(
        self, template: str, *, skip: bool, **options: Unpack[LockOptions]
    ) -> Callable[[Callable[P, Awaitable[T]]], Callable[P, Coroutine[Any, Any, T | None]]]: ...

    def guarded(self, template: str, *, skip: bool = False, **options: Unpack[LockOptions]) -> Any:
        """Decorate a function to run under the lock that `template` and its arguments name.

        With `skip`, a call returns None instead of waiting for another holder. See `current_lease`.
        """
        spec, face = self._guard_spec(template, skip, options), _Face(self._wiring, self._lock_class)

        def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
            check_function("a guarded function", function, awaits=True)
            names = NameTemplate(template, function)

            @functools.wraps(function)
            async def call(*args: Any, **kwargs: Any) -> Any:
                bound = functools.partial(function, *args, **kwargs)
                return await recipes.guarded(face, names.fill(args, kwargs), spec, skip, bound)

            return call

        return decorate

    async def once(
        self, key: str, compute: Callable[[], Any], *, keep: Duration, **options: Unpack[LockOptions]
    ) -> Any:
        """The stored result for `key`. If there is none, one caller computes it, and it lasts for `keep`.

        A result is bytes, or whatever JSON can hold. Every caller gets it as JSON gives it back.
        """
        check_function("compute", compute, awaits=None)
        spec = self._with(self._plain, options)
        return await once(_Face(self._wiring, self._lock_class), lock_name(key), compute, seconds("keep", keep), spec)

    async def status(self, name: str) -> Status:
        """Who holds and awaits the name."""
        lock_name(name)
        return await _ask(self._wiring, lambda store: store.status(name))

    async def statuses(self, pattern: str = "*") -> list[Status]:
        """The names in use that match a shell-style pattern, sorted."""
        return await _ask(self._wiring, listing(pattern))

    async def force_release(self, name: str, *, token: int | None = None) -> bool:
        """Take the name from all its holders, or only from the grant with `token`. False if there was none."""
        return await _ask(self._wiring, forcing(name, token))

    async def aclose(self) -> None:
        """Release every lease, end every wait and leader, and drop the connections. A later call connects again."""
        for engine in self._wiring.retire():
            await on_own_loop(engine, engine.close(), deferrable=True)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()


def connect(
    target: object = None,
    *,
    prefix: str | None = None,
    ttl: Duration = 30,
    grace: Duration | None = None,
    replicas: int = 0,
    interop: Literal["python-redis-lock", "redisson"] | None = None,
    durable: bool | None = None,
    order_within: Duration = 0.01,
    **unknown: None,
) -> Client:
    """A client. It does no I/O until it is first used. The arguments are those of `redlatch.connect`."""
    options = {"replicas": replicas, "interop": interop, "durable": durable, "order_within": order_within, **unknown}
    return Client(Wiring(target, True, prefix, ttl, grace, **options))


def current_lease() -> Lease:
    """The lease of the innermost `guarded` function that is running."""
    lease: Lease = recipes.guarding_lease()
    return lease


class _Face(BaseFace):
    async def holding(self, name: str, spec: Spec, body: Callable[[Lease], Awaitable[T]]) -> T:
        async with self._lock_class(self._wiring, (lock_name(name),), spec) as lease:
            return await body(lease)

    async def call(self, function: Callable[..., Any], /, *args: Any) -> Any:
        result = function(*args)
        return await result if inspect.isawaitable(result) else result

    async def run(self, steps: Callable[[Engine], Steps[T]]) -> T:
        return await _run(self._wiring, steps)
