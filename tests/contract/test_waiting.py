"""The queue: order of arrival, hand-over, and waits that run out."""

import time
from datetime import timedelta

import pytest

from redlatch import LockBusy, LockError

from .topologies import ON_REDIS, ONE_QUEUE, only


async def test_waiters_are_served_in_order_of_arrival(stage, kind):
    served, (locks, rival) = [], (stage.connect(order_within=0) for _ in range(2))

    async def wait(number):
        async with kind.opponent((locks, rival)[number % 2]):
            served.append(number)

    async with kind(locks):
        waiters = await stage.enqueue(kind.name, *map(wait, range(5)))
        assert served == []
    for waiter in waiters:
        await stage.result(waiter)

    assert sorted(served) == list(range(5))
    # Each Redlock node has its own queue, so neighbours may swap.
    assert max(abs(place - number) for place, number in enumerate(served)) <= (2 if stage.is_redlock else 0)
    await stage.nothing_left()


async def test_a_wait_that_runs_out_leaves_nothing_queued(stage, locks, rival):
    async def scenario(kind):
        async with kind(locks):
            started = time.monotonic()
            with pytest.raises(LockBusy, match=kind.name) as busy:
                async with kind.opponent(rival, wait=timedelta(milliseconds=100)):
                    pytest.fail("entered a held lock")
            assert isinstance(busy.value, TimeoutError)
            assert await kind.opponent(rival).acquire(timeout=0.1) is None
            assert await kind.opponent(rival, wait=0.1).acquire() is None
            assert time.monotonic() - started >= 0.3

    await stage.every_kind(scenario)
    await stage.nothing_left()


async def test_the_shortest_wait_makes_one_whole_attempt(stage):
    async def scenario(kind):
        async with kind(stage.connect(), wait=1e-9) as lease:
            assert lease.valid

    await stage.every_kind(scenario)


async def test_a_timeout_of_minus_one_overrides_the_locks_wait(stage, locks, rival):
    async with locks.lock("a"):
        [waiter] = await stage.enqueue("a", rival.lock("a", wait=0).acquire(timeout=-1))
    assert (await stage.result(waiter)).valid


@only(*ON_REDIS)
async def test_a_waiter_is_woken_by_a_push_and_does_not_poll(stage):
    # Without a grace period, a heartbeat or renewal comes only every third of the ttl.
    holder, other = stage.connect(grace=0, ttl=300), stage.connect(grace=0, ttl=300)
    async with holder.lock("a"):
        [waiter] = await stage.enqueue("a", other.lock("a").acquire())

        async def is_silent():
            before = stage.scripts_run()
            await stage.sleep(0.25)
            return stage.requests_since(before) == 0

        await stage.until(is_silent)
    assert (await stage.result(waiter)).valid


@only(*ONE_QUEUE)
async def test_a_holder_that_comes_back_goes_behind_the_waiter(stage, locks, rival):
    async with locks.lock("a"):
        [waiter] = await stage.enqueue("a", rival.lock("a").acquire())
    assert await locks.lock("a").acquire(blocking=False) is None
    assert (await stage.result(waiter)).valid


async def test_nobody_starves_beside_greedy_holders(stage, locks, rival):
    turns, done = [], []

    async def greedy():
        while not done:
            async with locks.lock("a"):
                turns.append(True)

    jobs = [stage.spawn(greedy()) for _ in range(3)]
    await stage.until(lambda: len(turns) > 5)
    try:
        for _ in range(3):
            async with rival.lock("a", wait=10) as lease:
                assert lease.valid
    finally:
        done.append(True)
    for job in jobs:
        await stage.result(job)


async def test_closing_a_client_ends_its_waits_and_leases(stage, locks, rival):
    async with locks.lock("awaited"):
        async with rival as entered:
            leases = [await kind(entered).acquire() for kind in stage.kinds]
            [waiter] = await stage.enqueue("awaited", rival.lock("awaited").acquire())
        with pytest.raises(LockError, match="closed"):
            await stage.result(waiter)
        assert not any(lease.valid for lease in leases)
    await stage.nothing_left()
    assert await stage.is_free(rival.lock("awaited")), "a closed client connects again"
