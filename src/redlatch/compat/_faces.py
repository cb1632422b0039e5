"""The two drop-ins: redis-py's signatures on the adapter's logic."""

from collections.abc import Coroutine
from functools import partial
from typing import Any, Literal, TypeVar

import redis.asyncio.lock
import redis.lock

import redlatch
import redlatch.asyncio

from ._adapter import Adapter

T = TypeVar("T")


def _finish(steps: Coroutine[Any, Any, T]) -> T:
    try:
        while True:
            steps.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result


class Lock(Adapter[redlatch.Lease], redis.lock.Lock):
    """redis-py's `Lock` on the same key, with waiters woken in order and a fencing token in `lease.token`.

    With no `timeout` it is a renewed lease, which a dead holder gives up within 30 seconds.
    """

    _connect = redlatch.connect

    async def _result(self, outcome: Any) -> Any:
        return outcome

    def acquire(
        self,
        sleep: float | None = None,
        blocking: bool | None = None,
        blocking_timeout: float | None = None,
        token: Any = None,
    ) -> bool:
        plain = partial(super().acquire, sleep, blocking, blocking_timeout, token)
        return _finish(self._acquire(blocking, blocking_timeout, token, plain))

    def do_release(self, expected_token: Any) -> None:
        _finish(self._release(expected_token, partial(super().do_release, expected_token)))

    def do_extend(self, additional_time: float, replace_ttl: bool) -> Literal[True]:
        plain = partial(super().do_extend, additional_time, replace_ttl)
        return _finish(self._retime("extend", additional_time, not replace_ttl, plain))

    def do_reacquire(self) -> Literal[True]:
        return _finish(self._retime("reacquire", self.timeout, False, super().do_reacquire))


class AsyncLock(Adapter[redlatch.asyncio.Lease], redis.asyncio.lock.Lock):
    """`Lock` for redis-py's asyncio clients. As with redis-py's, a loss does not cancel an `async with` body."""

    _connect = redlatch.asyncio.connect

    async def _result(self, outcome: Any) -> Any:
        return await outcome

    async def acquire(
        self, blocking: bool | None = None, blocking_timeout: float | None = None, token: Any = None, **options: Any
    ) -> bool:
        if unknown := options.keys() - {"sleep"}:
            raise TypeError(f"acquire() got an unexpected keyword argument {min(unknown)!r}")
        plain = partial(super().acquire, blocking, blocking_timeout, token, **options)
        return await self._acquire(blocking, blocking_timeout, token, plain)

    async def do_release(self, expected_token: Any) -> None:
        await self._release(expected_token, partial(super().do_release, expected_token))

    async def do_extend(self, additional_time: float, replace_ttl: bool) -> Literal[True]:
        plain = partial(super().do_extend, additional_time, replace_ttl)
        return await self._retime("extend", additional_time, not replace_ttl, plain)

    async def do_reacquire(self) -> Literal[True]:
        return await self._retime("reacquire", self.timeout, False, super().do_reacquire)
