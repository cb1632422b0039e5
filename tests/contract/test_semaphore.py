"""Counted permits."""

from .topologies import ONE_QUEUE

TOPOLOGIES = ONE_QUEUE


async def test_the_limit_is_reached_and_never_passed(stage, locks, rival):
    inside, peaks = [], []

    async def work(client):
        async with client.semaphore("a", 3):
            inside.append(True)
            peaks.append(len(inside))
            await stage.until(lambda: max(peaks) >= 3)
            await stage.sleep(0.005)
            inside.pop()

    await stage.together(*map(work, [locks, rival] * 6))
    assert max(peaks) == 3
    await stage.nothing_left()


async def test_one_caller_may_hold_several_leases_and_each_returns_its_own_permits(stage, locks, rival):
    three = await locks.semaphore("a", 5, permits=3).acquire()
    two = await locks.semaphore("a", 5, permits=2).acquire()
    assert two.token > three.token
    assert await rival.semaphore("a", 5).locked()
    await two.release()
    assert not await rival.semaphore("a", 5, permits=2).locked()
    assert await stage.is_free(rival.semaphore("a", 5, permits=2))
    assert not await stage.is_free(rival.semaphore("a", 5, permits=3))


async def test_a_small_request_does_not_pass_a_large_one(stage, locks, rival):
    async with locks.semaphore("a", 3):
        large, small = await stage.enqueue(
            "a", rival.semaphore("a", 3, permits=3).acquire(), rival.semaphore("a", 3).acquire()
        )
    lease = await stage.result(large)
    assert not small.done()
    await lease.release()
    assert (await stage.result(small)).valid


async def test_a_large_request_that_gives_up_lets_the_next_in(stage, locks, rival):
    leaver = stage.connect()
    async with locks.semaphore("a", 3):
        large, small = await stage.enqueue(
            "a", leaver.semaphore("a", 3, permits=3).acquire(), rival.semaphore("a", 3).acquire()
        )
        await leaver.aclose()
        assert (await stage.result(small)).valid
        await stage.until(large.done)
        assert "closed" in str(large.exception())


async def test_a_lapsed_holder_returns_exactly_its_permit(stage, locks, rival):
    async with locks.semaphore("a", 3), locks.semaphore("a", 3):
        lapsing = await locks.semaphore("a", 3, ttl=0.7, renew=False).acquire()
        async with rival.semaphore("a", 3, wait=15):
            assert not lapsing.valid
            assert not await stage.is_free(rival.semaphore("a", 3))


async def test_each_request_is_admitted_by_the_limit_that_it_names(stage, locks, rival):
    old, new = locks.semaphore("a", 2), rival.semaphore("a", 4)
    leases = [await old.acquire(), await old.acquire()]
    assert not await stage.is_free(old)
    leases += [await new.acquire(blocking=False), await new.acquire(blocking=False)]
    assert not await stage.is_free(new)
    assert (await locks.status("a")).limit == 4

    for lease in leases[:3]:
        assert not await stage.is_free(old)
        await lease.release()
    assert await stage.is_free(old)
