"""`lock.release()`, when the task that ran `acquire` has ended."""

import asyncio

import pytest

from redlatch import LockLost, LockNotOwned
from tests.hazards.steps import SOON
from tests.support.waiting import async_until

WRAPPERS = {
    "wait_for": lambda call: asyncio.wait_for(call, SOON),
    "shield": asyncio.shield,
    "create_task": asyncio.create_task,
}


async def in_a_task(function):
    async def call():
        result = function()
        return await result if asyncio.iscoroutine(result) else result

    return await asyncio.create_task(call())


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
async def test_it_belongs_to_the_task_that_made_the_call_and_to_no_other(rival, wrap):
    lock = rival.lock("job")
    lease = await wrap(lock.acquire())
    assert not await in_a_task(lambda: lock.owned())
    with pytest.raises(LockNotOwned):
        await in_a_task(lambda: lock.release())
    assert lease.valid
    assert lock.owned()
    await lock.release()
    assert not await lock.locked()


async def test_callers_of_a_shared_semaphore_each_release_their_own(rival):
    shared = rival.semaphore("pool", 5)

    async def use(pause):
        lease = await asyncio.wait_for(shared.acquire(), SOON)
        await asyncio.sleep(pause)
        assert lease.valid
        await shared.release()
        assert not lease.valid

    await asyncio.gather(*map(use, [0.03, 0.01, 0.04, 0.02]))


async def test_a_late_release_does_not_free_the_next_holder(rival):
    lock = rival.lock("job")
    first = await asyncio.wait_for(lock.acquire(), SOON)
    await rival.force_release("job")
    await async_until(lambda: not first.valid)
    second = await in_a_task(lambda: lock.acquire())
    with pytest.raises(LockLost):
        await lock.release()
    assert second.valid


async def test_a_notebooks_next_cell_releases(locks, rival):
    for lock in (locks.lock("blocking"), rival.lock("asyncio")):
        await in_a_task(lambda lock=lock: lock.acquire())
        await in_a_task(lambda lock=lock: lock.release())
    assert locks.statuses() == []


async def test_a_caller_that_was_refused_cannot_release_what_another_left(rival):
    lock = rival.lock("job")

    async def careless():
        assert await lock.acquire(blocking=False) is None
        await lock.release()

    lease = await in_a_task(lambda: lock.acquire())
    with pytest.raises(LockNotOwned):
        await in_a_task(careless)
    assert lease.valid


async def test_tasks_that_gather_starts_are_still_rivals(rival):
    lock = rival.rlock("job")
    assert sorted(map(bool, await asyncio.gather(lock.acquire(False), lock.acquire(False)))) == [False, True]
