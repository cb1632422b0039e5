"""The asyncio face."""

import asyncio
import functools
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, Self, TypeVar, Unpack, overload

from .._core import acquiring, holding, recipes
from .._core.engine import Engine
from .._core.hold import Hold
from .._core.options import Duration, Spec, lock_name, refuse_unknown, seconds, wait_for, waiting_time
from .._core.templates import NameTemplate
from .._runtime.signal import Steps
from .._stores.redis.store import Store
from ..errors import LockError
from ..records import Holder, Status
from .base import (
    BaseClient,
    BaseCountdown,
    BaseFace,
    BaseLeader,
    BaseLease,
    BaseLock,
    LockOptions,
    checked_token,
    matching,
)
from .blocks import ExitMethod, always
from .cancellation import Cancellation
from .functions import check_function
from .wiring import Wiring, on_own_loop

P = ParamSpec("P")
T = TypeVar("T")


async def _run(wiring: Wiring, steps: Callable[[Engine], Steps[T]]) -> T:
    engine = wiring.loop_engine()
    result: T = await engine.reactor.run(steps(engine))
    return result


async def _ask(wiring: Wiring, question: Callable[[Store], Steps[T]]) -> T:
    answer: T = await _run(wiring, lambda engine: engine.inspect(question))
    return answer


def _on(hold: Hold, steps: Callable[..., Steps[T]], *arguments: Any) -> Awaitable[T]:
    holding.require_this_process(hold)
    return on_own_loop(hold.engine, steps(hold, *arguments))


class Lease(BaseLease):
    """One acquisition. Any task may use it."""

    __slots__ = ()

    async def check(self) -> None:
        """Raise LockLost unless the lease is unbroken. It asks Redis only if `valid` is false."""
        if not self._hold.remaining or self._hold.engine.reactor.loop.is_closed():
            await _on(self._hold, holding.confirm)
        self._hold.reassure()

    async def extend(self, ttl: Duration) -> None:
        """Make `ttl` the time left, and what renewals reset it to. It cannot pass `max_hold`."""
        await _on(self._hold, holding.extend, seconds("ttl", ttl))

    async def execute(self, *commands: Sequence[Any]) -> list[Any]:
        """Run Redis commands as one step, only if the lease is held, and return their replies."""
        return await _on(self._hold, holding.execute, holding.checked_commands(commands))

    async def release(self) -> None:
        """Raises LockLost if the lease was lost, and LockNotOwned if it has been released."""
        await _on(self._hold, holding.release)


class Lock(BaseLock):
    """Any kind of lock. `async with` gives a Lease, or raises LockBusy. A loss cancels its body."""

    __slots__ = ()

    async def acquire(self, blocking: bool = True, timeout: Duration | None = None) -> Lease | None:
        """A Lease, or None if someone else has the lock. `timeout` replaces the lock's `wait`; -1 is no limit.

        Raises LockUnavailable if Redis cannot say. Cancelling it leaves nothing held or queued.
        """
        return await self._take(Hold(self._names, self._spec), wait_for(self._spec, blocking, timeout))

    async def release(self) -> None:
        """Release the calling task's own lease. Raises LockNotOwned if it has none."""
        await _on(self._hold_to_release(), holding.release)

    async def locked(self) -> bool:
        """Whether anyone holds it. For a read lock: any reader. For a semaphore: too many to admit this one."""
        return await _ask(self._wiring, self._is_locked)

    async def _take(self, hold: Hold, wait: float) -> Lease | None:
        engine, lease = self._wiring.loop_engine(), Lease(hold)
        self._begin(engine, hold, lease)
        try:
            if not await engine.reactor.run(acquiring.acquire(engine, hold, wait)):
                return None
            if hold.exit is None or hold.exit is always:
                self._remember(hold)
            return lease
        except BaseException:
            engine.drop(hold)
            raise

    async def __aenter__(self) -> Lease:
        hold = self._block_hold()
        lease = await self._take(hold, self._spec.wait)
        if lease is None:
            raise self._busy()
        hold.interrupt = Cancellation(hold.owner)
        return lease

    async def _leave(self, hold: Hold | None, error_type: type[BaseException] | None, *_: object) -> None:
        if hold is None or not hold.since:
            hold = self._hold_to_leave()
        cancellation, hold.interrupt = hold.interrupt, None
        hold.exit = always  # the exit was not skipped, though what was called for it is gone by now
        if hold.inherited:
            return
        if error_type is GeneratorExit and asyncio._get_running_loop() is None:
            return
        ours = cancellation is not None and cancellation.requested and cancellation.withdraw(error_type)
        if hold.released and hold.lost is None:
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
        wait = waiting_time("timeout", timeout)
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
        return await recipes.once(
            _Face(self._wiring, self._lock_class), lock_name(key), compute, seconds("keep", keep), spec
        )

    async def status(self, name: str) -> Status:
        """Who holds and awaits the name."""
        lock_name(name)
        return await _ask(self._wiring, lambda store: store.status(name))

    async def statuses(self, pattern: str = "*") -> list[Status]:
        """The names in use that match a shell-style pattern, sorted."""
        lock_name(pattern)
        return await _ask(self._wiring, lambda store: matching(store, pattern))

    async def force_release(self, name: str, *, token: int | None = None) -> bool:
        """Take the name from all its holders, or only from the grant with `token`. False if there was none."""
        arguments = lock_name(name), checked_token(token)
        return await _ask(self._wiring, lambda store: store.force_release(*arguments))

    async def aclose(self) -> None:
        """Release every lease, end every wait and leader, and drop the connections. A later call connects again."""
        self._wiring.closings += 1
        for engine in self._wiring.own_engines():
            self._wiring.retire(engine)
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
    **unknown: None,
) -> Client:
    """A client. It does no I/O until it is first used.

    target: a URL or a redis-py client, or a list of them for Redlock. None reads REDLATCH_URL or REDIS_URL.
    prefix: the start of every key and channel. "lock:", or "" with interop="redisson".
    ttl: how long a dead holder blocks others.
    grace: how long a Redis that may have lost its state waits before it grants. REDLATCH_GRACE, or 10.
    replicas: how many replicas must have a grant or a renewal before it counts.
    interop: share exclusive locks with that library.
    """
    refuse_unknown(unknown)
    return Client(Wiring(target, prefix, ttl, grace, replicas, interop, awaits=True))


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

    async def run(self, steps: Callable[[Engine], Steps[Any]]) -> Any:
        return await _run(self._wiring, steps)
