"""What both drop-ins do. It is written as coroutines, which never suspend for the blocking one."""

import math
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Literal, TypeVar

from redis import exceptions as theirs

import redlatch
import redlatch.asyncio

from .._core.options import MAX_NAME
from .._stores.redis.keys import RESERVED
from ..errors import LockError, LockLost, LockNotOwned, LockUnavailable

LeaseT = TypeVar("LeaseT", bound=redlatch.Lease | redlatch.asyncio.Lease)
Client = redlatch.Client | redlatch.asyncio.Client
Plain = Callable[[], Any]  # redis-py's own way to do the same

# What a lease can have. Anything else is locked as redis-py locks it.
SHORTEST, LONGEST = 0.05, 365 * 24 * 3600.0

# By pool, since programs make a redis-py client per request or thread on one pool.
_clients: "weakref.WeakKeyDictionary[object, Client]" = weakref.WeakKeyDictionary()


@dataclass
class Grant(Generic[LeaseT]):
    lease: LeaseT
    token: bytes  # in redis-py's sense: the key's value
    ends: float


class Adapter(ABC, Generic[LeaseT]):
    """Mixed into redis-py's class, which keeps the constructor, the checks of arguments and `with`."""

    _connect: ClassVar[Callable[..., Client]]

    redis: Any
    name: Any
    timeout: Any
    blocking: bool
    blocking_timeout: Any
    local: Any

    @property
    def lease(self) -> LeaseT | None:
        """The lease behind the present acquisition, with its fencing `token` and `valid`. None if there is none."""
        grant = self._grant(getattr(self.local, "token", None))
        return grant.lease if grant else None

    @abstractmethod
    async def _result(self, outcome: Any) -> Any:
        """What a call on a client or a lease gives."""

    def _client(self) -> Client:
        owner = getattr(self.redis, "connection_pool", self.redis)
        if owner not in _clients:
            # redis-py knows a holder by the key's value, so each must have a grant of its own.
            _clients.setdefault(owner, type(self)._connect(self.redis, prefix="", order_within=0))
        return _clients[owner]

    def _encode(self, value: object) -> bytes:
        return bytes(self.redis.get_encoder().encode(value))

    def _lease_name(self) -> str | None:
        """The name whose key is redis-py's, if there is one."""
        with suppress(UnicodeDecodeError):
            name = self._encode(self.name).decode()
            # Where the client's encoding changes a name, its key depends on redis-py's version.
            unchanged = name == self.name or not isinstance(self.name, str)
            if unchanged and 0 < len(name) <= MAX_NAME and not name.startswith(RESERVED.decode()):
                return name
        return None

    def _grant(self, token: object) -> Grant[LeaseT] | None:
        grant: Grant[LeaseT] | None = getattr(self.local, "grant", None)
        return grant if grant and token is not None and grant.token == self._encode(token) else None

    async def _acquire(self, blocking: bool | None, wait: float | None, token: object, plain: Plain) -> bool:
        client = self._client()  # it may be refused, which must not wait until the release
        name, ttl = self._lease_name(), float(self.timeout or 0)
        if token is not None or name is None or (ttl and not SHORTEST <= ttl <= LONGEST):
            return bool(await self._result(plain()))
        if not (self.blocking if blocking is None else blocking):
            wait = 0
        elif wait is None:
            wait = self.blocking_timeout
        lock = client.lock(name, ttl=ttl or None, renew=not ttl)
        with self._their_errors("acquire"):
            lease = await self._result(lock.acquire(timeout=None if wait is None else max(float(wait), 0)))
        if lease is None:
            return False
        grant = Grant(lease, lease.id.encode(), time.monotonic() + (ttl or math.inf))
        self.local.grant, self.local.token = grant, grant.token
        return True

    async def _release(self, token: object, plain: Plain) -> None:
        with self._their_errors("release"):
            if grant := self._grant(token):
                with suppress(LockNotOwned):  # it is a forked parent's, or has been released
                    await self._result(grant.lease.release())
                    return
            name, fence = self._lease_name(), await self._fence_of(token)
            if not (name and fence is not None and await self._result(self._client().force_release(name, token=fence))):
                await self._result(plain())

    async def _fence_of(self, token: object) -> int | None:
        """The fencing token of a lease that was acquired elsewhere, if it holds the name."""
        if (name := self._lease_name()) is None:
            return None
        status = await self._result(self._client().status(name))
        return next((each.token for each in status.holders if each.id.encode() == self._encode(token)), None)

    async def _retime(self, verb: str, seconds: float, add: bool, plain: Plain) -> Literal[True]:
        token = self.local.token
        with self._their_errors(verb):
            grant = self._grant(token)
            if grant is None and await self._fence_of(token) is not None:
                raise LockError(
                    f"only the lock object that acquired a lease can {verb} it; "
                    "acquire(token=...) takes a lock that others can"
                )
            if grant is None:
                await self._result(plain())
                return True
            if grant.ends == math.inf and verb == "extend":
                raise LockLost  # as redis-py answers for timeout=0
            ttl = float(seconds) + (grant.ends - time.monotonic() if add else 0)
            if ttl <= 0:
                await self._result(grant.lease.check())
                return True
            ttl = min(max(ttl, SHORTEST), LONGEST)
            await self._result(grant.lease.extend(ttl))
            grant.ends = time.monotonic() + ttl
            return True

    @contextmanager
    def _their_errors(self, verb: str) -> Iterator[None]:
        errors: Any = theirs  # untyped before redis-py 7
        try:
            yield
        except LockUnavailable as error:
            raise errors.ConnectionError(str(error)) from error
        except (LockLost, LockNotOwned) as error:
            message = f"Cannot {verb} a lock that's no longer owned"
            raise errors.LockNotOwnedError(message, lock_name=self.name) from error
        except LockError as error:
            raise errors.LockError(str(error), lock_name=self.name) from error
