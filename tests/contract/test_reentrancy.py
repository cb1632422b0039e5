"""`rlock`, and what happens when a plain lock is nested."""

import pytest

from redlatch import LockBusy, LockError, LockLost, LockNotOwned
from tests.support.waiting import logged


async def test_reentry_keeps_the_token_and_costs_no_request(stage, locks, rival):
    lock = locks.rlock("a")
    async with lock as outer:
        before = stage.scripts_run()
        for _ in range(50):
            async with lock as inner, locks.rlock("a") as through_another_object:
                assert inner.token == through_another_object.token == outer.token
        assert stage.requests_since(before) < 10, "only renewals"
        assert outer.valid
        assert not inner.valid
        assert not await stage.is_free(rival.rlock("a"))
    await stage.nothing_left()


async def test_it_is_free_after_as_many_releases_as_acquires(stage, locks, rival):
    lock = locks.rlock("a")
    for _ in range(3):
        await lock.acquire(blocking=False)
    for _ in range(3):
        assert lock.owned()
        assert not await stage.is_free(rival.rlock("a"))
        await lock.release()
    assert await stage.is_free(rival.rlock("a"))
    with pytest.raises(LockNotOwned):
        await lock.release()


async def test_the_outer_lease_may_be_released_first(stage, locks, rival):
    outer, inner = await locks.rlock("a").acquire(), await locks.rlock("a").acquire()
    await outer.release()
    assert inner.valid
    assert not await stage.is_free(rival.rlock("a"))
    await inner.release()
    await stage.nothing_left()


async def test_neither_a_spawned_job_nor_another_client_is_the_owner(stage, locks, rival):
    lock = locks.rlock("a")

    async def intrude():
        return lock.owned(), await lock.acquire(blocking=False)

    async with lock:
        assert await stage.elsewhere(intrude()) == (False, None)
        assert await rival.rlock("a").acquire(blocking=False) is None


async def test_rlock_and_lock_exclude_each_other_even_for_the_owner(stage, locks):
    async with locks.rlock("a"):
        assert await locks.lock("a").acquire(blocking=False) is None
    async with locks.lock("a"):
        assert await locks.rlock("a").acquire(blocking=False) is None


async def test_a_lost_rlock_is_lost_at_every_depth_even_if_it_is_taken_afresh(stage, locks, rival):
    lock = locks.rlock("a")
    leases = [await lock.acquire(), await lock.acquire()]
    await rival.force_release("a")
    for lease in leases:
        with pytest.raises(LockLost):
            await lease.extend(60)
    async with lock as fresh:
        assert fresh.token > leases[0].token
        for lease in leases:
            with pytest.raises(LockLost):
                await lease.release()
        assert not await stage.is_free(rival.rlock("a"))


async def test_a_block_that_has_lost_its_rlock_cannot_reenter(stage, locks, rival):
    lost = []
    with pytest.raises(LockLost):
        async with locks.rlock("a", on_lost=lost.append):
            try:
                await rival.force_release("a")
                await stage.until(lambda: lost)
            finally:
                async with locks.rlock("a"):
                    pytest.fail("reentered a lost lock")


async def test_nesting_a_plain_lock_points_to_rlock(stage, locks, caplog):
    async with locks.lock("a") as lease:
        with pytest.raises(LockError) as refusal:
            async with locks.lock("a", wait=0.1):
                pytest.fail("a plain lock was reentered")
        assert lease.valid
    if stage.face.name == "asyncio":
        assert "rlock" in str(refusal.value)
    else:
        assert refusal.type is LockBusy
        assert "rlock" in logged(caplog)
