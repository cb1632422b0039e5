"""The blocking client, whose locks outlast the transaction in which they are left."""

import copy
import inspect
import math
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack, cast

import redlatch
from redlatch import LockBusy, LockError, LockNotOwned, LockOptions, ReadWriteLock
from redlatch._api.blocks import WITH

from ._leases import Duration, Lease, Request, in_seconds, leases_of_caller
from ._taking import take

DEFAULT_TTL = inspect.signature(redlatch.connect).parameters["ttl"].default
# Lost leases that a lock object remembers, to answer a late release with LockLost.
REMEMBERED = 64


def _waiting_time(wait: Duration | None) -> float | None:
    return None if wait is None else math.inf if in_seconds(wait) == -1 else in_seconds(wait)


class _Entering(threading.local):
    lease: Lease | None = None


_entering = _Entering()


class _ExitMethod:
    """Ties a `with` statement to its own Lease, as the plain lock's exit method does to its hold."""

    def __get__(self, lock: "Lock | None", owner: type | None = None) -> Callable[..., None]:
        if lock is None:
            return lambda lock, *exc_info: lock._leave_block(None, *exc_info)
        caller = sys._getframe(1)
        if caller.f_code.co_code[caller.f_lasti] not in WITH:
            return partial(lock._leave_block, None)
        lease = Lease(lock._request)
        leave = partial(lock._leave_block, lease)
        # If the statement drops this with the lease still held, a signal handler's exception cut the exit short.
        lease.exit = weakref.ref(leave, lambda _: lease.leave_quietly())
        _entering.lease = lease
        return leave


class Lock(redlatch.Lock):
    def __init__(self, request: Request) -> None:
        self._request = request
        self._plain_lock = request.make(request.names, request.permits, request.options)
        self._recent: deque[Lease] = deque(maxlen=REMEMBERED)
        self._stacked: dict[Lease, None] = {}  # entered by an ExitStack or the like

    @property
    def name(self) -> str:
        return self._request.names[0]

    def locked(self) -> bool:
        return self._plain_lock.locked()

    def owned(self) -> bool:
        lease = self._own_lease()
        return lease is not None and lease.valid

    def acquire(self, blocking: bool = True, timeout: Duration | None = None) -> Lease | None:
        request = self._request
        if not isinstance(blocking, bool) or (not blocking and timeout not in (None, -1, 0)):
            self._plain_lock.acquire(blocking, timeout)  # raises the usual error
        if timeout is not None:
            request.make(request.names[:1], request.permits, {"wait": timeout})  # likewise, if it is no duration
        wait = _waiting_time(request.options.get("wait") if timeout is None else timeout) if blocking else 0
        return self._fill(Lease(request), wait)

    def _fill(self, lease: Lease, wait: float | None) -> Lease | None:
        try:
            if not take(lease, wait):
                return None
            self._recent.append(lease)
            return lease
        except BaseException:
            lease.leave_quietly()
            raise

    def release(self) -> None:
        lease = self._own_lease()
        if lease is None:
            raise LockNotOwned(
                f"this thread does not hold {self.name!r}; to release from elsewhere, call release() on the lease"
            )
        lease.release()

    def _own_lease(self) -> Lease | None:
        """The caller's latest. Failing that, one that its thread took through this object, which may be lost."""
        mode, thread = self._request.mode, threading.current_thread()
        own = (lease for lease in reversed(list(leases_of_caller(self._request))) if lease.request.mode == mode)
        recent = (lease for lease in reversed(list(self._recent)) if lease.thread is thread and not lease.left)
        return next(own, None) or next(recent, None)

    def __enter__(self) -> Lease:
        lease, _entering.lease = _entering.lease, None
        if lease is None or lease.request is not self._request or lease.left:
            lease = Lease(self._request)
        wait = _waiting_time(self._request.options.get("wait"))
        if not self._fill(lease, wait):
            lease.exit = None
            raise LockBusy(f"{self.name!r} was held by someone else for the whole wait of {wait:g} s")
        if lease.exit is None:
            self._stacked[lease] = None
        return lease

    def _leave_block(self, lease: Lease | None, error_type: type[BaseException] | None, *_: object) -> None:
        lease = lease or self._unstack()
        with suppress(LockNotOwned if error_type is None else LockError):
            lease.release()
        lease.exit = None

    def _unstack(self) -> Lease:
        stacked, thread = list(self._stacked), threading.current_thread()
        own = [lease for lease in stacked if lease.thread is thread]
        if not own and len(stacked) != 1:
            raise LockNotOwned(f"{self!r} was entered by others: use a lock object per ExitStack")
        del self._stacked[lease := (own or stacked)[-1]]
        return lease

    if not TYPE_CHECKING:
        __exit__ = _ExitMethod()

    def __repr__(self) -> str:
        return repr(self._plain_lock)


class Client(redlatch.Client):
    default_ttl: Duration

    def _wrap(self, make: Callable[..., Any], names: tuple[str, ...], options: Mapping[str, Any], **how: Any) -> Lock:
        return Lock(Request(self, make, names, options, options.get("ttl") or self.default_ttl, **how))

    def _exclusive(self, name: str, options: Mapping[str, Any], stores_result: bool = False) -> Lock:
        plain = super().lock
        return self._wrap(lambda _, __, given: plain(name, **given), (name,), options, stores_result=stores_result)

    def lock(self, name: str, **options: Unpack[LockOptions]) -> Lock:
        return self._exclusive(name, options)

    def rlock(self, name: str, **options: Unpack[LockOptions]) -> Lock:
        plain = super().rlock
        return self._wrap(lambda _, __, given: plain(name, **given), (name,), options, reentrant=True)

    def rwlock(self, name: str, **options: Unpack[LockOptions]) -> ReadWriteLock[redlatch.Lock]:
        plain = super().rwlock
        return ReadWriteLock(
            self._wrap(lambda _, __, given: plain(name, **given).read, (name,), options, reentrant=True, mode="read"),
            self._wrap(lambda _, __, given: plain(name, **given).write, (name,), options, reentrant=True),
        )

    def semaphore(self, name: str, limit: int, *, permits: int = 1, **options: Unpack[LockOptions]) -> Lock:
        plain = super().semaphore
        how = {"mode": "permit", "permits": permits, "limit": limit}
        return self._wrap(lambda _, some, given: plain(name, limit, permits=some, **given), (name,), options, **how)

    def multi(self, names: Iterable[str], **options: Unpack[LockOptions]) -> Lock:
        plain, distinct = super().multi, set()

        def noted() -> Iterable[str]:
            for name in names:
                yield name
                distinct.add(name)

        # The plain lock checks the names, and an iterator gives them only once.
        plain(names if isinstance(names, str | bytes) else noted())
        return self._wrap(lambda some, _, given: plain(some, **given), tuple(sorted(distinct)), options)

    def _for_recipe(self, options: Mapping[str, Any], stores_result: bool = False) -> Any:
        """A copy of this client for one recipe, which makes that recipe's lock here."""
        client: Any = copy.copy(self)
        client._lock_class = lambda *made_of: self._exclusive(redlatch.Lock(*made_of).name, options, stores_result)
        return client

    def guarded(self, template: str, *, skip: bool = False, **options: Unpack[LockOptions]) -> Any:
        chosen = {**options, "wait": 0} if skip and options.get("wait") is None else options
        return redlatch.Client.guarded(self._for_recipe(chosen), template, skip=skip, **options)

    def once(self, key: str, compute: Callable[[], Any], *, keep: Duration, **options: Unpack[LockOptions]) -> Any:
        return redlatch.Client.once(self._for_recipe(options, stores_result=True), key, compute, keep=keep, **options)


def connect(target: object, **options: Any) -> redlatch.Client:
    client = redlatch.connect(target, **options)
    client.__class__ = Client
    cast(Client, client).default_ttl = options.get("ttl", DEFAULT_TTL)
    return client
