"""Redis is down: that is never "busy", and it does not fail finished work."""

import asyncio
import time

import pytest

from redlatch import LockLost, LockUnavailable
from tests.hazards.steps import LONG, SOON, TTL, all_free, join_queue, soon, warm_up
from tests.support.waiting import async_until, logged


async def test_a_client_that_never_connected_fails_at_once_and_can_try_again(client, proxy):
    proxy.refuse()
    lock = client(proxy.url, ttl=LONG).lock("job")
    with pytest.raises(LockUnavailable, match=str(proxy.port)):
        await soon(lock.acquire())
    proxy.heal()
    assert await lock.acquire(blocking=False)


@pytest.mark.parametrize("used_before", [False, True])
async def test_a_try_is_unavailable_and_the_body_does_not_run(client, server, used_before):
    locks = client(server.url, ttl=LONG)
    if used_before:
        await warm_up(locks)
    server.kill()
    for lock in (locks.lock("a"), locks.rwlock("b").read, locks.semaphore("c", 2), locks.multi(["d", "e"])):
        with pytest.raises(LockUnavailable):
            await soon(lock.acquire(blocking=False))
    with pytest.raises(LockUnavailable):
        async with locks.lock("job", wait=0):
            pytest.fail("the body ran")


async def test_with_no_wait_an_outage_is_raised_after_one_ttl(client, proxy):
    locks = client(proxy.url, ttl=TTL)
    await warm_up(locks)
    proxy.refuse()
    started = time.monotonic()
    with pytest.raises(LockUnavailable):
        await locks.lock("job").acquire()
    assert 0.9 * TTL < time.monotonic() - started < SOON


@pytest.mark.parametrize("fault", ["refuse", "blackhole"])
async def test_a_wait_that_ends_in_an_outage_is_not_busy(client, proxy, rival, fault):
    await rival.lock("job").acquire()
    waiter = await join_queue(rival, client(proxy.url, ttl=LONG).lock("job"), timeout=1.5)
    getattr(proxy, fault)()
    with pytest.raises(LockUnavailable):
        await soon(waiter)
    proxy.heal()


async def test_a_short_outage_costs_neither_holder_nor_waiter_anything(client, proxy, rival):
    locks = client(proxy.url, ttl=LONG)
    lease = await locks.lock("job").acquire()
    first = await join_queue(rival, locks.lock("job"))
    second = await join_queue(rival, rival.lock("job"))
    proxy.refuse()
    newcomer = asyncio.create_task(locks.lock("other").acquire())
    await asyncio.sleep(0.3)
    proxy.heal()
    assert await soon(newcomer)
    await asyncio.sleep(0.5)
    await lease.release()
    await (await soon(first)).release()
    assert await soon(second)


@pytest.mark.parametrize("fault", ["refuse", "blackhole"])
async def test_finished_work_is_not_failed_and_the_release_is_retried(client, proxy, rival, caplog, fault):
    async with client(proxy.url, ttl=LONG).lock("job"):
        getattr(proxy, fault)()
    assert "'job'" in logged(caplog)
    proxy.refuse()
    await asyncio.sleep(0.3)
    assert await rival.lock("job").locked()
    proxy.heal()
    await all_free(rival)


async def test_an_outage_longer_than_the_lease_is_a_loss(client, server):
    with pytest.raises(LockLost):
        async with client(server.url, ttl=TTL).lock("job") as lease:
            server.kill()
            await async_until(lambda: not lease.valid)


async def test_the_bodys_exception_wins_over_an_outage(client, server):
    with pytest.raises(ZeroDivisionError):
        async with client(server.url).lock("job"):
            server.kill()
            raise ZeroDivisionError


@pytest.mark.parametrize("noticed", [False, True])
async def test_the_bodys_exception_wins_over_a_loss(client, server, admin, noticed):
    with pytest.raises(ZeroDivisionError):
        async with client(server.url, ttl=TTL).lock("job") as lease:
            admin.delete("lock:job")
            try:
                await async_until(lambda: not (noticed and lease.valid))
            finally:
                raise ZeroDivisionError
