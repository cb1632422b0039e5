"""The asyncio client, which refuses to lock inside a transaction.

Async code gets into one only through `async_to_sync`. The loop that renews its leases may be gone by the commit.
"""

from contextlib import suppress
from types import TracebackType
from typing import Any

from asgiref.sync import AsyncToSync, sync_to_async

from redlatch import LockError, asyncio

from ._leases import Duration
from ._transactions import open_transactions


async def _in_transaction() -> bool:
    # Only then does the ORM run on a caller's thread. Asking any other could mean waiting for unrelated work.
    if getattr(AsyncToSync.executors, "current", None):
        with suppress(RuntimeError):  # a task may outlive that caller
            return bool(await sync_to_async(open_transactions)())
    return False


class Lock(asyncio.Lock):
    __slots__ = ()

    async def _refuse_transaction(self) -> None:
        if await _in_transaction():
            raise LockError(
                f"alocks cannot hold {self.name!r} until the transaction around async_to_sync ends: "
                "take it with `locks`, outside async_to_sync"
            )

    async def acquire(self, blocking: bool = True, timeout: Duration | None = None) -> asyncio.Lease | None:
        await self._refuse_transaction()
        return await super().acquire(blocking, timeout)

    async def __aenter__(self) -> asyncio.Lease:
        await self._refuse_transaction()
        return await super().__aenter__()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        # The inherited one pairs itself with the next entry, which after the wait above could be another task's.
        await super().__aexit__(kind, error, trace)


class Client(asyncio.Client):
    _lock_class = Lock


def connect(target: object, **options: Any) -> asyncio.Client:
    client = asyncio.connect(target, **options)
    client.__class__ = Client
    return client
