"""The blocking face."""

import functools
import inspect
import os
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, Self, TypeVar, Unpack, overload

from .._core import acquiring, holding, recipes
from .._core.engine import Engine
from .._core.hold import TAKEN, TAKING, Hold
from .._core.once import once
from .._core.options import Duration, Spec, lock_name, seconds, wait_for, waiting_time
from .._core.templates import NameTemplate
from .._port import Handle, Store
from .._runtime.clock import NEVER
from .._runtime.signal import Steps
from ..errors import LockError, LockLost
from ..records import Holder, Status
from .base import BaseClient, BaseCountdown, BaseFace, BaseLeader, BaseLease, BaseLock, LockOptions, forcing, listing
from .blocks import ExitMethod, always
from .functions import check_function
from .wiring import Wiring, on_this_thread

P = ParamSpec("P")
T = TypeVar("T")


def _run(wiring: Wiring, steps: Callable[[Engine], Steps[T]]) -> T:
    engine = wiring.thread_engine()
    return engine.reactor.run(steps(engine))


def _ask(wiring: Wiring, question: Callable[[Store[Handle]], Steps[T]]) -> T:
    return _run(wiring, lambda engine: engine.inspect(question))


def _on(hold: Hold, steps: Callable[..., Steps[T]], *arguments: Any) -> T:
    holding.require_this_process(hold)
    return on_this_thread(hold.engine, steps(hold, *arguments), deferrable=steps is holding.release)


class Lease(BaseLease):
    """One acquisition. Any thread may use it."""

    __slots__ = ()

    def check(self) -> None:
        """Raise LockLost unless the lease is unbroken. It asks Redis only if `valid` is false."""
        if not self._hold.remaining:
            _on(self._hold, holding.confirm)
        self._hold.reassure()

    def extend(self, ttl: Duration) -> None:
        """Make `ttl` the time left, and what renewals reset it to. It cannot pass `max_hold`."""
        _on(self._hold, holding.extend, seconds("ttl", ttl))

    def execute(self, *commands: Sequence[Any]) -> list[Any]:
        """Run Redis commands as one step, only if the lease is held, and return their replies."""
        return _on(self._hold, holding.execute, holding.encode_commands(self._hold, commands))

    def release(self) -> None:
        """Raises LockLost if the lease was lost, and LockNotOwned if it has been released."""
        _on(self._hold, holding.release)


class Lock(BaseLock):
    """Any kind of lock. `with` gives a Lease, or raises LockBusy."""

    __slots__ = ()

    def acquire(self, blocking: bool = True, timeout: Duration | None = None) -> Lease | None:
        """A Lease, or None if someone else has the lock. `timeout` replaces the lock's `wait`; -1 is no limit.

        Raises LockUnavailable if Redis cannot say.
        """
        return self._take(Hold(self._names, self._spec), wait_for(self._spec, blocking, timeout))

    def release(self) -> None:
        """Release the calling thread's own lease. Raises LockNotOwned if it has none."""
        _on(self._hold_to_release(), holding.release)

    def locked(self) -> bool:
        """Whether anyone holds it. For a read lock: any reader. For a semaphore: too many to admit this one."""
        return _ask(self._wiring, self._is_locked)

    def _take(self, hold: Hold, wait: float | None) -> Lease | None:
        engine, lease = self._wiring.thread_engine(), Lease(hold)
        self._begin(engine, hold, lease)
        try:
            if not engine.reactor.run(acquiring.acquire(hold, wait)):
                return None
            if hold.exit is None or hold.exit is always:
                self._remember(hold)
            return lease
        except BaseException:
            engine.reactor.run(holding.drop(hold), deferrable=True)
            raise

    def __enter__(self) -> Lease:
        lease = self._take(self._block_hold(), self._spec.wait)
        if lease is None:
            raise self._busy()
        return lease

    def _leave(self, hold: Hold | None, error_type: type[BaseException] | None, *_: object) -> None:
        if hold is None or hold.phase is TAKING:
            hold = self._hold_to_leave()
        if hold.engine.pid != os.getpid() or (hold.phase is not TAKEN and hold.lost is None):
            return
        try:
            on_this_thread(hold.engine, holding.release(hold), deferrable=True)
        except LockError:
            if error_type is None:
                raise

    # threading.Condition lets go of a lock at every depth through these three, and takes it back.

    def _is_owned(self) -> bool:
        if hold := self._own_hold():
            _on(hold, holding.confirm)
        return hold is not None

    def _release_save(self) -> list[Hold]:
        holds = self._callers_holds() or [self._hold_to_release()]
        for hold in reversed(holds):
            with suppress(LockLost):  # raising it here would leave a dead waiter in the Condition
                _on(hold, holding.release)
        return holds

    def _acquire_restore(self, holds: list[Hold]) -> None:
        for hold in holds:
            if hold.lost is not None:
                raise hold.loss()
        for hold in holds:
            hold.phase, hold.claims = TAKING, ()
            self._take(hold, NEVER)

    if TYPE_CHECKING:

        def __exit__(
            self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
        ) -> None: ...

    else:
        __exit__ = ExitMethod(_leave)


class Countdown(BaseCountdown):
    """One run of a countdown. Its methods raise LockLost if Redis has lost or dropped that run."""

    def count_down(self) -> int:
        """Count once, and return what is left."""
        return _run(self._wiring, lambda engine: self._gate.act(engine, "count"))

    def remaining(self) -> int:
        """What is left to count."""
        return _run(self._wiring, lambda engine: self._gate.act(engine, "peek"))

    def wait(self, timeout: Duration | None = None) -> bool:
        """True once it has reached zero, or False if the time runs out first."""
        wait = None if timeout is None else waiting_time("timeout", timeout)
        return _run(self._wiring, lambda engine: self._gate.wait(engine, wait))


class Leader(BaseLeader):
    """One candidate. Of all that run, one leads and the others stand by."""

    def run(self, work: Callable[[Lease], T]) -> T | None:
        """Call `work(lease)` whenever this candidate leads. The work must return once `lease.valid` is false.

        Gives the result of work that finishes while it leads, or None after `stop`.
        """
        check_function("work", work, awaits=False)
        result: T | None = _finish(self._candidacy.run(_Face(self._wiring, self._lock_class), work))
        return result

    def stop(self) -> None:
        """Stop standing by for good. If this candidate leads, its lease is lost."""
        self._candidacy.stopped = True
        for engine in self._wiring.own_engines():
            on_this_thread(engine, recipes.end_stopped_leaders(engine), deferrable=True)

    def current(self) -> Holder | None:
        """Who leads."""
        return next(iter(_ask(self._wiring, lambda store: store.status(self._candidacy.name)).holders), None)


class Client(BaseClient[Lock, Countdown, Leader]):
    """Makes locks. One serves all threads, and goes on working after a fork."""

    _lock_class, _countdown_class, _leader_class = Lock, Countdown, Leader

    def _with(self, spec: Spec, options: Mapping[str, Any]) -> Spec:
        spec = spec.with_options(options)
        if spec.on_lost is not None:
            check_function("on_lost", spec.on_lost, awaits=False)
        return spec

    @overload
    def guarded(
        self, template: str, *, skip: Literal[False] = False, **options: Unpack[LockOptions]
    ) -> Callable[[Callable[P, T]], Callable[P, T]]: ...

    @overload
    def guarded(
        self, template: str, *, skip: bool, **options: Unpack[LockOptions]
    ) -> Callable[[Callable[P, T]], Callable[P, T | None]]: ...

    def guarded(self, template: str, *, skip: bool = False, **options: Unpack[LockOptions]) -> Any:
        """Decorate a function to run under the lock that `template` and its arguments name.

        With `skip`, a call returns None instead of waiting for another holder. See `current_lease`.
        """
        spec, face = self._guard_spec(template, skip, options), _Face(self._wiring, self._lock_class)

        def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
            check_function("a guarded function", function, awaits=False)
            names = NameTemplate(template, function)

            @functools.wraps(function)
            def call(*args: Any, **kwargs: Any) -> Any:
                bound = functools.partial(function, *args, **kwargs)
                return _finish(recipes.guarded(face, names.fill(args, kwargs), spec, skip, bound))

            return call

        return decorate

    def once(self, key: str, compute: Callable[[], Any], *, keep: Duration, **options: Unpack[LockOptions]) -> Any:
        """The stored result for `key`. If there is none, one caller computes it, and it lasts for `keep`.

        A result is bytes, or whatever JSON can hold. Every caller gets it as JSON gives it back.
        """
        check_function("compute", compute, awaits=False)
        spec = self._with(self._plain, options)
        return _finish(
            once(_Face(self._wiring, self._lock_class), lock_name(key), compute, seconds("keep", keep), spec)
        )

    def status(self, name: str) -> Status:
        """Who holds and awaits the name."""
        lock_name(name)
        return _ask(self._wiring, lambda store: store.status(name))

    def statuses(self, pattern: str = "*") -> list[Status]:
        """The names in use that match a shell-style pattern, sorted."""
        return _ask(self._wiring, listing(pattern))

    def force_release(self, name: str, *, token: int | None = None) -> bool:
        """Take the name from all its holders, or only from the grant with `token`. False if there was none."""
        return _ask(self._wiring, forcing(name, token))

    def close(self) -> None:
        """Release every lease, end every wait and leader, and drop the connections. A later call connects again."""
        for engine in self._wiring.retire():
            on_this_thread(engine, engine.close(), deferrable=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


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
    """A client. It does no I/O until it is first used.

    target: a URL, "memory://", a redis-py client, or a list for Redlock. None reads REDLATCH_URL or REDIS_URL.
    prefix: the start of every key and channel. "lock:", or "" with interop="redisson".
    ttl: how long a dead holder blocks others.
    grace: how long a Redis that may have lost its state waits before it grants. REDLATCH_GRACE, or 10.
    replicas: how many replicas must have a grant or a renewal before it counts.
    interop: share exclusive locks with that library.
    durable: True says that the server never comes back with older data. None reads REDLATCH_DURABLE.
    order_within: waiters who arrive this close together may be served in any order. 0 is exact, and slower.
    """
    options = {"replicas": replicas, "interop": interop, "durable": durable, "order_within": order_within, **unknown}
    return Client(Wiring(target, False, prefix, ttl, grace, **options))


def current_lease() -> Lease:
    """The lease of the innermost `guarded` function that is running."""
    lease: Lease = recipes.guarding_lease()
    return lease


class _Face(BaseFace):
    """Gives the recipes coroutines that block instead of suspending."""

    async def holding(self, name: str, spec: Spec, body: Callable[[Lease], Awaitable[T]]) -> T:
        with self._lock_class(self._wiring, (lock_name(name),), spec) as lease:
            return await body(lease)

    async def call(self, function: Callable[..., Any], /, *args: Any) -> Any:
        try:
            result = function(*args)
        except StopIteration as stop:
            raise _Stopped(stop) from None
        if inspect.iscoroutine(result):
            result.close()
            raise TypeError("the function returned a coroutine: use a client from redlatch.asyncio.connect()")
        return result

    async def run(self, steps: Callable[[Engine], Steps[T]]) -> T:
        return _run(self._wiring, steps)


class _Stopped(Exception):
    """Carries a StopIteration through coroutines, which would make a RuntimeError of it."""


def _finish(recipe: Coroutine[Any, None, Any]) -> Any:
    try:
        recipe.send(None)
    except StopIteration as stop:
        return stop.value
    except _Stopped as stopped:
        raise stopped.args[0] from None
