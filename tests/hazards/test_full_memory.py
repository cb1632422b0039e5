import asyncio
import time
from contextlib import suppress

import pytest

from redlatch import LockUnavailable
from tests.hazards.steps import LONG, TTL, join_queue, soon, warm_up


def fill(admin):
    admin.config_set("maxmemory-policy", "noeviction")
    admin.config_set("maxmemory", 1)


@pytest.mark.parametrize("scripts_flushed", [False, True])
async def test_renewal_and_release_work(client, server, admin, scripts_flushed):
    locks = client(server.url, ttl=TTL)
    kinds = locks.lock("a"), locks.rwlock("b").read, locks.semaphore("c", 2), locks.multi(["d", "e"])
    leases = [await lock.acquire() for lock in kinds]
    fill(admin)
    if scripts_flushed:
        admin.script_flush()
    await asyncio.sleep(1.5 * TTL)
    for lease in leases:
        assert lease.valid
        await lease.release()
    assert await locks.statuses() == []


@pytest.mark.parametrize("used_before", [False, True])
async def test_acquire_says_why_and_works_once_there_is_room(client, server, admin, used_before):
    locks = client(server.url, ttl=LONG)
    if used_before:
        await warm_up(locks)
    fill(admin)
    for lock in (locks.lock("a"), locks.semaphore("b", 2), locks.multi(["c", "d"])):
        await asyncio.sleep(0.3)  # so that a sweep is due
        with pytest.raises(LockUnavailable, match="maxmemory"):
            await soon(lock.acquire())
    admin.config_set("maxmemory", 0)
    assert await locks.statuses() == []
    assert await locks.lock("a").acquire(blocking=False)


async def test_a_waiter_keeps_its_place_and_is_served(client, server, admin):
    locks = client(server.url, ttl=TTL)
    lease = await locks.lock("job").acquire()
    waiter = await join_queue(locks, locks.lock("job"))
    fill(admin)
    await asyncio.sleep(1.5 * TTL)
    await lease.release()
    assert await soon(waiter)


async def test_a_waiters_heartbeat_is_not_refused_along_with_its_clients_newcomers(open_on, server, admin):
    locks = open_on("asyncio", server.url, ttl=TTL)
    lease = await locks.lock("job").acquire()
    waiter = await join_queue(locks, locks.lock("job"))
    fill(admin)
    end = time.monotonic() + 1.5 * TTL

    async def newcomer():
        while time.monotonic() < end:
            with suppress(LockUnavailable):
                await locks.lock("job").acquire(blocking=False)

    await asyncio.gather(*(newcomer() for _ in range(10)))
    await lease.release()
    assert await soon(waiter)
