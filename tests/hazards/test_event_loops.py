"""One asyncio client, and more than one event loop."""

import asyncio
import gc
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import redlatch.asyncio
from redlatch import LockLost
from tests.hazards.steps import LONG, SOON, TTL, join_queue, soon
from tests.support.waiting import until


@pytest.fixture
def alocks(server):
    client = redlatch.asyncio.connect(server.url, grace=0, ttl=LONG)
    yield client
    asyncio.run(client.aclose())


def test_one_run_after_another_reuses_the_connections(alocks, admin):
    async def hand_over():
        lease = await alocks.lock("job").acquire()
        waiter = await join_queue(alocks, alocks.lock("job"))
        await lease.release()
        await (await soon(waiter)).release()

    before = admin.info("stats")["total_connections_received"]
    for _ in range(20):
        asyncio.run(hand_over())
    assert admin.info("stats")["total_connections_received"] - before <= 2


@pytest.mark.parametrize("first_call", ["check", "status"])
def test_a_lease_is_carried_into_the_next_run_and_renewed_there(alocks, locks, first_call):
    async def carry_on():
        await (lease.check() if first_call == "check" else alocks.status("other"))
        await asyncio.sleep(1.5 * TTL)
        assert lease.valid
        await lease.release()

    lease = asyncio.run(alocks.lock("job", ttl=TTL).acquire())
    assert locks.lock("job").locked()
    asyncio.run(carry_on())
    assert not locks.lock("job").locked()


def test_a_lease_that_expired_between_two_runs_is_lost(alocks, locks):
    lease = asyncio.run(alocks.lock("job", ttl=TTL / 2).acquire())
    successor = locks.lock("job").acquire(timeout=SOON)
    assert not lease.valid
    with pytest.raises(LockLost):
        asyncio.run(lease.release())
    successor.release()


@pytest.mark.parametrize(("runs", "turns"), [(1, 40), (40, 1)], ids=["long loops", "short loops"])
def test_loops_in_several_threads_exclude_each_other(alocks, admin, runs, turns):
    shared, count = alocks.lock("job", wait=SOON), [0]

    async def increment():
        for _ in range(turns):
            async with shared:
                seen = count[0]
                await asyncio.sleep(0.001)
                count[0] = seen + 1

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: [asyncio.run(increment()) for _ in range(runs)], range(3)))
    assert count == [120]
    assert len(admin.client_list()) <= 1 + 3 * 2


def test_a_lease_is_released_from_a_loop_in_another_thread(alocks):
    async def main():
        lease = await alocks.lock("job").acquire()
        await asyncio.to_thread(asyncio.run, lease.release())
        assert not await alocks.lock("job").locked()

    asyncio.run(main())


def test_a_loop_that_is_run_in_bursts_keeps_its_lease(alocks):
    with asyncio.Runner() as runner:
        lease = runner.run(alocks.lock("job", ttl=2 * TTL).acquire())
        for _ in range(10):
            time.sleep(TTL / 4)
            runner.run(asyncio.sleep(0.01))
        runner.run(lease.release())
    assert not asyncio.run(alocks.lock("job").locked())


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("keeps_a_lease", [False, True])
def test_loops_that_are_dropped_unclosed_leave_few_connections(alocks, admin, keeps_a_lease):
    async def job(name):
        async with alocks.lock(name, wait=SOON):
            if keeps_a_lease:
                await alocks.lock(name + " kept", renew=False).acquire()

    for number in range(40):
        asyncio.new_event_loop().run_until_complete(job(str(number)))
    gc.collect()
    until(lambda: len(admin.client_list()) < 15)
    asyncio.run(job("afterwards"))
