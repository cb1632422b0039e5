"""A loss cancels the body, without swallowing or leaking a cancellation."""

import asyncio
from contextlib import AsyncExitStack, suppress

import pytest

from redlatch import LockLost
from tests.hazards.steps import LONG, SOON, soon


@pytest.fixture
def alocks(open_on, server):
    return open_on("asyncio", server.url, ttl=LONG)


@pytest.fixture
def lose(locks):
    """Takes names away, and waits to be cancelled for it."""

    async def lose(*names):
        await asyncio.sleep(0.3)
        for name in names:
            assert locks.force_release(name)
        await asyncio.sleep(SOON)
        pytest.fail("the body was not cancelled")

    return lose


async def ends_in_lock_lost(block):
    async def outcome():
        with pytest.raises(LockLost):
            await block()
        await asyncio.sleep(0.01)
        return asyncio.current_task().cancelling()

    task = asyncio.create_task(outcome())
    await asyncio.wait([task])
    assert not task.cancelled(), "the cancellation leaked out of the block"
    assert task.result() == 0


async def test_the_body_is_cancelled(alocks, lose):
    async def block():
        async with alocks.lock("job"):
            await lose("job")

    await ends_in_lock_lost(block)


async def test_a_body_that_swallows_the_cancellation(alocks, lose):
    async def block():
        async with alocks.lock("job"):
            with suppress(asyncio.CancelledError):
                await lose("job")

    await ends_in_lock_lost(block)


async def test_a_body_that_releases_as_it_cleans_up(alocks, lose):
    async def block():
        async with alocks.lock("job") as lease:
            try:
                await lose("job")
            finally:
                with suppress(LockLost):
                    await lease.release()

    await ends_in_lock_lost(block)


@pytest.mark.parametrize("lost", [["outer"], ["inner"], ["outer", "inner"]], ids="+".join)
async def test_nested_blocks(alocks, lose, lost):
    async def block():
        async with alocks.lock("outer"), alocks.rlock("inner"), alocks.rlock("inner"):
            await lose(*lost)

    await ends_in_lock_lost(block)
    assert await alocks.statuses() == []


async def test_an_exit_stack(alocks, lose):
    async def block():
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(alocks.lock("job"))
            await lose("job")

    await ends_in_lock_lost(block)


async def test_timeouts_and_task_groups_around_and_inside_do_not_claim_the_loss(alocks, lose):
    async def block():
        async with asyncio.timeout(LONG), alocks.lock("job"), asyncio.timeout(LONG), asyncio.TaskGroup() as group:
            group.create_task(lose("job"))

    await ends_in_lock_lost(block)


@pytest.mark.parametrize("loss_first", [False, True])
async def test_a_cancellation_from_outside_in_the_same_turn_wins(alocks, loss_first):
    inside = asyncio.Event()

    async def block():
        async with alocks.lock("job"):
            inside.set()
            await asyncio.sleep(SOON)

    async def cancel():
        task.cancel()

    task = asyncio.create_task(block())
    await inside.wait()
    await asyncio.gather(*((alocks.aclose(), cancel()) if loss_first else (cancel(), alocks.aclose())))
    await asyncio.wait([task])
    assert task.cancelled()
    assert task.cancelling() == 1


async def test_a_timeout_that_expires_during_the_clean_up_wins(alocks, lose):
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(None) as timeout, alocks.lock("job"):
            try:
                await lose("job")
            finally:
                timeout.reschedule(0)
                await asyncio.sleep(SOON)


async def test_a_lock_taken_while_cleaning_up_after_a_cancellation(alocks, lose):
    async def block():
        asyncio.current_task().cancel()
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(LONG)
        with pytest.raises(LockLost):
            async with alocks.lock("job"):
                await lose("job")
        return asyncio.current_task().cancelling()

    assert await asyncio.create_task(block()) == 1


async def test_a_lease_from_acquire_cancels_nothing(alocks, rival):
    told = asyncio.Event()
    lease = await alocks.lock("job", on_lost=lambda lease: told.set()).acquire()
    await rival.force_release("job")
    await soon(told.wait())
    with pytest.raises(LockLost):
        await lease.check()
