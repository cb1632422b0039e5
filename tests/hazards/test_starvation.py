"""Nobody is passed over, and nobody waits for themselves."""

import asyncio

import pytest

from redlatch import LockError
from tests.hazards.steps import TTL, join_queue, soon
from tests.support.waiting import async_until


async def test_a_waiter_keeps_its_place_for_many_ttl(client, server, rival):
    lease = await rival.lock("job").acquire()
    patient = await join_queue(rival, client(server.url, ttl=TTL).lock("job"))
    later = await join_queue(rival, rival.lock("job"))
    await asyncio.sleep(4 * TTL)
    await lease.release()
    assert (await soon(patient)).valid
    assert not later.done()
    later.cancel()


async def test_a_writer_gets_in_among_endless_readers(client, server):
    lock, inside = client(server.url).rwlock("doc"), []

    async def read(pause):
        while reading:
            async with lock.read:
                inside.append(None)
                await asyncio.sleep(pause)
                inside.pop()

    reading, readers = True, asyncio.gather(*(read(0.02 + number / 100) for number in range(6)))
    for _ in range(3):
        await async_until(lambda: len(inside) > 3)
        lease = await soon(lock.write.acquire())
        await asyncio.sleep(0.05)
        assert inside == []
        await lease.release()
    reading = False
    await soon(readers)


async def test_a_reader_reenters_past_a_waiting_writer_and_a_new_one_does_not(client, server, rival):
    locks = client(server.url)
    async with locks.rwlock("doc").read as outer:
        writer = await join_queue(rival, rival.rwlock("doc").write)
        async with locks.rwlock("doc", wait=0).read as inner:
            assert inner.token == outer.token
        assert await asyncio.create_task(locks.rwlock("doc").read.acquire(blocking=False)) is None
        assert not writer.done()
    assert await soon(writer)


async def test_a_reader_that_asks_to_write_gets_an_error(client, server, rival):
    locks = client(server.url)
    async with locks.rwlock("doc").read as lease:
        for lock in (locks.rwlock("doc").write, locks.lock("doc"), locks.multi(["doc", "other"])):
            with pytest.raises(LockError, match="deadlock"):
                await soon(lock.acquire())
        assert lease.valid
        assert not (await rival.status("doc")).waiters


async def test_multi_locks_in_opposite_orders_do_not_deadlock(client, server, rival):
    count = 0

    async def work(names):
        nonlocal count
        locks = client(server.url)
        for _ in range(20):
            async with locks.multi(names):
                seen = count
                await asyncio.sleep(0.001)
                count = seen + 1

    await soon(asyncio.gather(*map(work, [["a", "b"], ["b", "a"], ["c", "b", "a"]])))
    assert count == 60
    assert await rival.statuses() == []


@pytest.mark.parametrize("taken", ["a", "b", "c"])
async def test_a_multi_lock_that_times_out_leaves_nothing(client, server, rival, taken):
    await rival.lock(taken).acquire()
    assert await client(server.url).multi(["c", "a", "b"]).acquire(timeout=0.2) is None
    assert [(status.name, status.waiters) for status in await rival.statuses()] == [(taken, ())]
