"""Whose lease it is, when locks and leases are shared, passed on or dropped."""

import asyncio
import gc
import inspect
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from redlatch import LockLost, LockNotOwned
from tests.hazards.steps import SOON, TTL, all_free, soon
from tests.support.waiting import async_until


async def test_a_lease_with_no_reference_is_held_until_close(client, server, rival):
    locks = client(server.url, ttl=TTL)
    await locks.lock("job").acquire()
    gc.collect()
    assert await rival.lock("job").acquire(timeout=2 * TTL) is None
    await locks.aclose()
    assert await rival.lock("job").acquire(blocking=False)


async def test_a_lease_outlives_every_reference_to_its_client(spawn, rival):
    child = spawn(f"""
        import gc

        async def main():
            await connect(ttl={TTL}).lock("job").acquire()
            gc.collect()
            say("held")
            await sleep(100)

        run(main)
    """)
    await child.line()
    assert await rival.lock("job").acquire(timeout=2.5 * TTL) is None


async def test_a_block_entered_by_hand_is_not_collected(locks, rival):
    by_hand, stack = locks.lock("by hand", ttl=TTL), ExitStack()
    assert hasattr(by_hand, "__exit__")
    leases = [by_hand.__enter__(), stack.enter_context(locks.lock("stacked", ttl=TTL))]
    gc.collect()
    await asyncio.sleep(1.5 * TTL)
    assert [lease.valid for lease in leases] == [True, True]
    by_hand.__exit__(None, None, None)
    stack.close()
    assert await rival.statuses() == []


async def test_looking_up_the_exit_method_has_no_effect(locks, rival):
    lock, alock = locks.lock("blocking", ttl=TTL), rival.lock("asyncio", ttl=TTL)
    members = inspect.getmembers(lock)
    leases = [lock.__enter__()]
    members += inspect.getmembers(alock)
    leases.append(await alock.__aenter__())
    del members
    await asyncio.sleep(TTL / 2)
    assert [lease.valid for lease in leases] == [True, True]
    lock.__exit__(None, None, None)
    await alock.__aexit__(None, None, None)
    assert locks.statuses() == []


@pytest.mark.parametrize("way", ["lock.release", "lease.release", "with"])
async def test_a_late_release_on_a_shared_object_leaves_the_next_holder_alone(client, server, rival, way):
    shared, entered = client(server.url).lock("job", ttl=TTL, renew=False), asyncio.Event()

    async def outstay():
        entered.set()
        try:
            await asyncio.shield(second)
        finally:
            await second

    async def first():
        if way == "with":
            async with shared:
                await outstay()
        lease = await shared.acquire()
        await outstay()
        await (shared if way == "lock.release" else lease).release()

    async def follow():
        await entered.wait()
        lease = await shared.acquire(timeout=SOON)
        await lease.extend(100)
        return lease

    second = asyncio.create_task(follow())
    with pytest.raises(LockLost):
        await asyncio.create_task(first())
    successor = await second
    assert successor.valid
    assert [holder.token for holder in (await rival.status("job")).holders] == [successor.token]


async def test_a_task_or_thread_spawned_inside_an_rlock_is_not_the_owner(client, server):
    lock = client(server.url).rlock("job")

    async def intrude():
        assert await lock.acquire(blocking=False) is None
        with pytest.raises(LockNotOwned):
            await lock.release()

    async with lock as lease:
        await asyncio.create_task(intrude())
        assert lease.valid


async def test_tasks_on_one_thread_do_not_share_a_blocking_rlock(locks):
    lock = locks.rlock("job")

    async def intrude():
        return lock.owned(), lock.acquire(blocking=False)

    with lock:
        assert await asyncio.create_task(intrude()) == (False, None)


def test_a_new_thread_does_not_inherit_a_dead_threads_rlock(locks):
    lock, leases = locks.rlock("job"), []
    for _ in range(5):
        with ThreadPoolExecutor(1) as thread:
            leases.append(thread.submit(lock.acquire, False).result())
    assert [bool(lease) for lease in leases] == [True, False, False, False, False]


@pytest.mark.parametrize("kind", ["lock", "rlock"])
async def test_a_lease_is_released_by_another_thread_or_task(client, server, rival, kind):
    lease = await asyncio.create_task(getattr(client(server.url), kind)("job").acquire())
    await asyncio.create_task(lease.release())
    assert await rival.statuses() == []


def test_blocks_on_one_object_are_left_in_another_thread_and_out_of_order(locks):
    shared = locks.semaphore("pool", 2)

    @contextmanager
    def dependency():
        with shared as lease:
            yield lease

    blocks = dependency(), dependency()
    with ThreadPoolExecutor(1) as thread:
        first, second = (thread.submit(block.__enter__).result() for block in blocks)
    blocks[0].__exit__(None, None, None)
    assert (first.valid, second.valid) == (False, True)
    blocks[1].__exit__(None, None, None)
    assert locks.statuses() == []


async def test_an_async_block_is_left_in_another_task(rival):
    async def dependency():
        async with rival.lock("job"):
            yield

    block = dependency()
    await asyncio.ensure_future(anext(block))
    await asyncio.ensure_future(anext(block, None))
    await all_free(rival)


async def test_a_hung_job_is_told_at_max_hold_and_the_rival_enters(client, server, rival):
    told, started = [], time.monotonic()
    lease = await client(server.url, ttl=TTL).lock("job", max_hold=2 * TTL, on_lost=told.append).acquire()
    assert await soon(rival.lock("job").acquire())
    assert not lease.valid
    assert time.monotonic() - started > 1.9 * TTL
    await async_until(lambda: told)
    with pytest.raises(LockLost, match="max_hold"):
        await lease.release()


def test_a_hung_on_lost_callback_stops_no_renewal(locks):
    hung, let_go = threading.Event(), threading.Event()
    with locks.lock("kept", ttl=TTL) as kept:
        locks.lock("job", max_hold=TTL / 2, on_lost=lambda lease: (hung.set(), let_go.wait(SOON))).acquire()
        assert hung.wait(SOON)
        time.sleep(1.5 * TTL)
        assert kept.valid
    let_go.set()
