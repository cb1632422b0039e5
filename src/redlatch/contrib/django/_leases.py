"""A Grant is a lease on the server. A Lease is one caller's use of it, which can end before the transaction does.

A signal handler's exception, such as Celery's soft time limit, can arrive anywhere. So each step that lets go of
something is safe to repeat.
"""

import os
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal

import redlatch
from redlatch import LockError, LockNotOwned, LockUnavailable

from ._transactions import Transaction, for_all, open_transactions

Duration = float | timedelta


def in_seconds(duration: Duration) -> float:
    return duration.total_seconds() if isinstance(duration, timedelta) else duration


@dataclass(frozen=True)
class Request:
    """What a lock asks for. `make(names, permits, options)` gives the plain lock for all of that or a part."""

    client: redlatch.Client
    make: Callable[[tuple[str, ...], int, Mapping[str, Any]], redlatch.Lock]
    names: tuple[str, ...]
    options: Mapping[str, Any]
    ttl: Duration
    mode: Literal["exclusive", "read", "permit"] = "exclusive"
    reentrant: bool = False
    permits: int = 1
    limit: int = 1
    stores_result: bool = False


class _Caller:
    """A thread in one `contextvars` context, since a pool's thread serves many requests."""

    def __init__(self) -> None:
        self.thread = threading.current_thread()
        self.leases: dict[object, dict[Lease, None]] = {}
        self.sweep_at = 16


_caller: ContextVar[_Caller | None] = ContextVar("redlatch_django_caller", default=None)


def leases_of_caller(request: Request) -> dict["Lease", None]:
    """Those on the request's names that the caller has not left or lost, oldest first."""
    caller = _caller.get()
    if caller is None or caller.thread is not threading.current_thread() or not any(caller.leases.values()):
        # One that holds nothing may have come with a context that several requests copied.
        _caller.set(caller := _Caller())
    # Any thread may remove a lease, but only this one removes a name.
    if len(caller.leases) >= caller.sweep_at:
        caller.leases = {key: leases for key, leases in caller.leases.items() if leases}
        caller.sweep_at = 2 * len(caller.leases) + 16
    return caller.leases.setdefault((request.client, request.names), {})


class Grant:
    """It is released once its users have left and its transactions have ended, which any thread may bring about."""

    lease: redlatch.Lease

    def __init__(self, first: "Lease", names: tuple[str, ...], permits: int) -> None:
        self.first = first
        self.names = names
        self.permits = permits
        self.ttl = first.request.ttl
        self.users = {first: permits}
        self.listeners = [first]
        self.transactions: set[Transaction] = set()

    def _keys(self) -> Iterable[object]:
        return ((self.first.request.client, name) for name in self.names)

    def keep_for(self, transactions: Iterable[Transaction]) -> None:
        for transaction in set(transactions) - self.transactions:
            for key in self._keys():
                transaction.kept.setdefault(key, {})[self] = None
            self.transactions.add(transaction)

    def lose(self, lease: redlatch.Lease) -> None:
        self.lease = lease
        for listener in list(self.listeners):
            listener.lose()

    def confirm(self) -> None:
        # A holder that has not left yet will hear of a loss itself, as it would outside a transaction.
        if not (self.first.left and self.transactions):
            return
        request = self.first.request
        # A renewal shows a forced release, and gives the commit a whole window. But it would retime an outer lease.
        if not (request.reentrant and leases_of_caller(request)):
            with suppress(LockUnavailable):
                self.lease.extend(self.ttl)
        self.lease.check()

    def let_go(self, transaction: Transaction) -> None:
        self.transactions.discard(transaction)
        self._release_if_unused()

    def after_leaving(self) -> None:
        if not self._release_if_unused():
            # Another thread may end the transaction, and so release it, at any moment.
            with suppress(LockNotOwned):
                self.lease.check()

    def give_up(self) -> None:
        """Release it ahead of its transactions. If it turns out to be lost, they still roll back."""
        self.lease.release()
        self.transactions.clear()

    def _release_if_unused(self) -> bool:
        users = list(self.users)
        if self.transactions or not all(user.left for user in users):
            return False
        # Redis knows only the first user's `min_hold`.
        owed = max((user.taken_until for user in users if user is not self.first), default=0) - time.monotonic()
        if owed > 0:
            timer = threading.Timer(owed, self._release_quietly)
            timer.daemon = True
            timer.start()
            return False
        with suppress(LockNotOwned):
            self.lease.release()
        return True

    def _release_quietly(self) -> None:
        with suppress(LockError):
            self.lease.release()


class Lease(redlatch.Lease):
    """One acquisition. If it is released inside a transaction, the name stays taken until that ends."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.parts: list[Grant] = []
        self.pid = os.getpid()
        self.exit: object = None  # watches its `with` statement
        self.left = False
        self.lost = False
        self.taken_until = 0.0  # when its `min_hold` ends
        self.thread = threading.current_thread()
        self.siblings: dict[Lease, None] = {}

    def begin(self) -> None:
        self.taken_until = time.monotonic() + in_seconds(self.request.options.get("min_hold") or 0)
        self.siblings = leases_of_caller(self.request)
        self.siblings[self] = None

    def lose(self) -> None:
        told, self.lost = self.lost, True
        self.siblings.pop(self, None)
        if not told and (on_lost := self.request.options.get("on_lost")):
            on_lost(self)

    @property
    def name(self) -> str:
        return self.request.names[0]

    @property
    def token(self) -> int:
        return self.tokens[self.name]

    @property
    def id(self) -> str:
        return next(grant.lease.id for grant in self.parts if self.name in grant.names)

    @property
    def tokens(self) -> dict[str, int]:
        granted = {name: token for grant in self.parts for name, token in grant.lease.tokens.items()}
        return {name: granted[name] for name in self.request.names}

    @property
    def valid(self) -> bool:
        return self.remaining > 0

    @property
    def remaining(self) -> float:
        return 0.0 if self.left else min(grant.lease.remaining for grant in self.parts)

    def check(self) -> None:
        self._require_not_left()
        for grant in self.parts:
            grant.lease.check()

    def extend(self, ttl: Duration) -> None:
        self._require_not_left()
        for grant in self.parts:
            grant.lease.extend(ttl)
            grant.ttl = ttl

    def execute(self, *commands: Sequence[Any]) -> list[Any]:
        self._require_not_left()
        if len(self.parts) > 1:
            raise LockError(
                f"execute() needs one grant, but this transaction took the lease on {self.name!r} in parts: "
                "take the whole lock first"
            )
        return self.parts[0].lease.execute(*commands)

    def release(self) -> None:
        self._require_not_left()
        if self.pid != os.getpid():
            raise LockNotOwned(f"the lease on {self.name!r} belongs to the parent of this forked process")
        try:
            self.leave()
        except LockError:
            raise
        except BaseException:
            self.leave_quietly()
            raise

    def leave(self) -> None:
        granted = [grant for grant in self.parts if self in grant.users and hasattr(grant, "lease")]
        if not self.left:
            transactions = open_transactions()
            for grant in granted:
                grant.keep_for(transactions)
        self.left = True
        self.siblings.pop(self, None)
        for_all(granted, Grant.after_leaving)

    def leave_quietly(self) -> None:
        if self.pid == os.getpid():
            with suppress(LockError):
                self.leave()
        self.exit = None

    def _require_not_left(self) -> None:
        if self.left:
            if self.lost:
                raise redlatch.LockLost(f"the lease on {self.name!r} was lost")
            raise LockNotOwned(f"the lease on {self.name!r} has already been released")

    def __getattr__(self, attribute: str) -> Any:
        # `once` stores its result through the insides of the lease that it is given.
        if attribute == "parts":
            raise AttributeError(attribute)
        return getattr(self.parts[0].lease, attribute)

    def __repr__(self) -> str:
        state = "lost" if self.lost else "released" if self.left else "held"
        return f"<Lease {self.name!r} token={self.token} {state}>"
