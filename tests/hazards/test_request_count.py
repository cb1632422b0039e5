"""Two requests per acquisition, and none while waiting."""

import asyncio

import pytest

from tests.hazards.steps import LONG, join_queue, soon, warm_up

KINDS = {
    "lock": lambda locks: locks.lock("job"),
    "rlock": lambda locks: locks.rlock("job"),
    "write": lambda locks: locks.rwlock("job").write,
    "permit": lambda locks: locks.semaphore("job", 2),
}


async def test_uncontended(client, proxy):
    locks = client(proxy.url, ttl=LONG)
    await warm_up(locks)
    kinds = [kind(locks) for kind in KINDS.values()] + [locks.rwlock("job").read, locks.multi(["a", "b", "c"])]
    for lock in kinds:
        await (await lock.acquire()).release()
        proxy.requests.clear()
        for _ in range(10):
            async with lock:
                pass
        assert len(proxy.requests) == 20, lock


@pytest.mark.parametrize("kind", KINDS)
async def test_contended(client, proxy, kind):
    clients, waited = [client(proxy.url, ttl=LONG) for _ in range(2)], []

    async def work(locks, turns):
        for _ in range(turns):
            async with KINDS[kind](locks):
                await asyncio.sleep(0.002)

    for locks in clients:
        await warm_up(locks)
        await work(locks, 1)
    clients[0].add_listener(waited.append)
    proxy.requests.clear()
    await soon(asyncio.gather(*(work(locks, 10) for locks in clients * 3)))
    assert max(event.seconds for event in waited if event.type == "acquired") > 0.002
    assert 0 < len(proxy.requests) <= 2 * 60  # concurrent callers may share one


async def test_reentry_and_looking_at_a_lease_are_free(client, proxy):
    locks = client(proxy.url, ttl=LONG)
    await warm_up(locks)
    async with locks.rlock("job"):
        proxy.requests.clear()
        async with locks.rlock("job") as lease:
            await lease.check()
            assert lease.valid
        assert proxy.requests == []


async def test_waiters_do_not_poll(client, proxy, rival):
    locks = client(proxy.url, ttl=LONG)
    await warm_up(locks)
    lease = await rival.lock("job", ttl=LONG).acquire()
    waiters = [await join_queue(rival, locks.lock("job")) for _ in range(5)]
    proxy.requests.clear()
    await asyncio.sleep(1.5)
    await lease.release()
    first = await soon(waiters[0])
    assert proxy.requests == []
    await first.release()
    for waiter in waiters[1:]:
        await (await soon(waiter)).release()
