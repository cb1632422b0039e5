"""The blocking client, whose locks outlast the transaction in which they are left."""

import copy
import inspect
import math
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from types import FrameType, TracebackType
from typing import Any, Unpack, cast

import redlatch
from redlatch import LockBusy, LockError, LockNotOwned, LockOptions, ReadWriteLock

from ._leases import Duration, Lease, Request, in_seconds, leases_of_caller
from ._taking import take

DEFAULT_TTL = inspect.signature(redlatch.connect).parameters["ttl"].default
# Lost leases that a lock object remembers, to answer a late release with LockLost.
REMEMBERED = 64


def _waiting_time(wait: Duration | None) -> float:
    return math.inf if wait is None or in_seconds(wait) == -1 else in_seconds(wait)


class Lock(redlatch.Lock):
    def __init__(self, request: Request) -> None:
        self._request = request
        self._plain_lock = request.make(request.names, request.permits, request.options)
        self._recent: deque[Lease] = deque(maxlen=REMEMBERED)
        self._entered: dict[Lease, FrameType] = {}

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
        if lease := take(request, wait):
            self._recent.append(lease)
        return lease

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
        lease = self.acquire()
        if lease is None:
            wait = _waiting_time(self._request.options.get("wait"))
            raise LockBusy(f"{self.name!r} was held by someone else for the whole wait of {wait:g} s")
        self._entered[lease] = sys._getframe(1)
        return lease

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        # A `with` statement is known by its frame, whichever thread resumes it. An ExitStack is known by its thread.
        entered, frame, thread = self._entered.copy(), sys._getframe(1), threading.current_thread()
        blocks = [lease for lease in entered if entered[lease] is frame]
        blocks = blocks or [lease for lease in entered if lease.thread is thread]
        if not blocks and len(entered) != 1:
            raise LockNotOwned(f"this thread did not enter {self!r}: give each such block a lock object of its own")
        lease = (blocks or list(entered))[-1]
        del self._entered[lease]
        with suppress(LockNotOwned if kind is None else LockError):
            lease.release()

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
