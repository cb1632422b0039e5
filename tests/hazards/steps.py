"""Steps that many hazards share."""

import asyncio
import time

from tests.support.waiting import async_until

# A lease that a test sees expire, or outlives. One that must not expire gets LONG.
TTL = 1.0
LONG = 100.0
# Far above what a loaded machine needs, and far below LONG.
SOON = 10.0


async def queued(locks, name, count):
    async def reached():
        return len((await locks.status(name)).waiters) == count

    await async_until(reached, 30)


async def join_queue(locks, lock, **options):
    """A task that acquires the lock, once it is the last in the queue."""
    ahead = len((await locks.status(lock.name)).waiters)
    task = asyncio.create_task(lock.acquire(**options))
    await queued(locks, lock.name, ahead + 1)
    return task


async def soon(awaitable):
    async with asyncio.timeout(SOON):
        return await awaitable


async def all_free(locks, timeout=SOON):
    deadline = time.monotonic() + timeout
    while used := await locks.statuses():
        assert time.monotonic() < deadline, used
        await asyncio.sleep(0.02)


async def warm_up(locks):
    """Connect, subscribe and load the scripts, so that what follows is the steady state."""
    lease = await locks.lock("warm-up", ttl=LONG).acquire()
    waiter = await join_queue(locks, locks.lock("warm-up", ttl=LONG))
    await lease.extend(LONG)
    await asyncio.sleep(0.2)
    await lease.release()
    await (await waiter).release()


def scripts(proxy):
    return [request for request in proxy.requests if request[0].upper().startswith(b"EVAL")]
