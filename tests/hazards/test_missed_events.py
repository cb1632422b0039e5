"""An exception strikes between the store's news and the core, as a signal handler's can on whichever thread reads."""

import itertools

import pytest

from redlatch import LockLost
from redlatch._core.claim import Claim
from redlatch._stores.parties.party import Party
from tests.hazards.steps import TTL, all_free, join_queue, soon, warm_up
from tests.support.waiting import async_until


@pytest.fixture
def miss(monkeypatch):
    """Makes the next calls of a method raise instead."""

    def arm(method, times=1, of=Claim):
        real, strikes = getattr(of, method), itertools.count(1)

        def strike(*_):
            if next(strikes) == times:
                monkeypatch.setattr(of, method, real)
            raise TimeoutError

        monkeypatch.setattr(of, method, strike)

    return arm


@pytest.fixture
def alocks(open_on, server):
    return open_on("asyncio", server.url, ttl=TTL)


@pytest.mark.parametrize("method", ["granted", "announce"])
@pytest.mark.parametrize("times", [1, 2])
async def test_a_missed_grant_is_not_renewed_for_nobody(alocks, miss, method, times):
    await warm_up(alocks)
    miss(method, times)
    await (await soon(alocks.lock("job").acquire())).release()
    await all_free(alocks)


async def test_a_grant_that_a_party_missed_reaches_its_members(alocks, miss):
    lease = await alocks.lock("job").acquire()
    waiter = await join_queue(alocks, alocks.lock("job"))
    miss("granted", of=Party)
    await lease.release()
    assert await soon(waiter)


@pytest.mark.parametrize("method", ["queued", "announce"])
async def test_a_missed_refusal_does_not_hang_a_try(alocks, locks, miss, method):
    await warm_up(alocks)
    locks.lock("job").acquire()
    miss(method)
    assert await soon(alocks.lock("job").acquire(blocking=False)) is None


async def test_a_missed_loss_is_still_told(alocks, locks, miss):
    told = []
    lease = await alocks.lock("job", on_lost=told.append).acquire()
    miss("lost")
    locks.force_release("job")
    await async_until(lambda: told)
    with pytest.raises(LockLost):
        await lease.release()
