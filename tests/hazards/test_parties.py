"""What can go wrong while waiters of one client share a place in the queue, or do not wait for a release."""

import asyncio
import logging

import pytest

from redlatch import LockLost, LockUnavailable
from tests.hazards.steps import LONG, soon, warm_up
from tests.support.waiting import async_until


async def gather_party(locks, observer, size, job):
    lease = await locks.lock("hot").acquire()
    jobs = [asyncio.create_task(job(number)) for number in range(size)]

    async def queued():
        return len((await observer.status("hot")).waiters) == size

    await async_until(queued)
    return lease, jobs


async def test_a_crowd_costs_few_requests(open_on, proxy, rival):
    locks = open_on("asyncio", proxy.url, ttl=LONG)

    async def buy(_):
        async with locks.lock("hot"):
            pass

    lease, jobs = await gather_party(locks, rival, 300, buy)
    proxy.requests.clear()
    await lease.release()
    await soon(asyncio.gather(*jobs))
    assert len(proxy.requests) < 50


async def test_cancelled_members_leave_nothing_behind(open_on, server, rival):
    locks = open_on("asyncio", server.url, order_within=1)

    async def buy(number):
        async with locks.lock("hot"):
            if number == 1:
                jobs[2].cancel()  # before its turn
                asyncio.get_running_loop().call_soon(jobs[3].cancel)  # after its grant, and before it runs

    lease, jobs = await gather_party(locks, rival, 4, buy)
    jobs[0].cancel()
    await lease.release()
    outcomes = await soon(asyncio.gather(*jobs, return_exceptions=True))
    assert [isinstance(outcome, asyncio.CancelledError) for outcome in outcomes] == [True, False, True, True]
    assert await soon(rival.lock("hot").acquire())


async def test_a_member_that_times_out_in_an_outage_is_not_told_that_it_was_busy(client, server, rival):
    locks = client(server.url, order_within=1)
    lease, jobs = await gather_party(
        locks, rival, 3, lambda number: locks.lock("hot").acquire(timeout=1 if number else 30)
    )
    server.freeze()
    for job in jobs[1:]:
        with pytest.raises(LockUnavailable):
            await job
    server.thaw()
    await lease.release()
    assert await soon(jobs[0])


async def test_a_write_that_may_be_on_its_way_is_fenced_off_from_the_next_member(open_on, proxy, rival):
    locks = open_on("asyncio", proxy.url, order_within=1)
    lease, jobs = await gather_party(locks, rival, 2, lambda _: locks.lock("hot").acquire())
    await lease.release()
    first = await soon(jobs[0])
    writing = asyncio.create_task(first.execute(("SET", "n", 1)))
    await asyncio.sleep(0)
    writing.cancel()
    await first.release()
    assert not (await soon(jobs[1])).id.startswith(first.id)


async def test_a_killed_process_blocks_others_for_one_ttl_in_all(python, rival):
    child = python(
        "-c",
        """
import asyncio, redlatch.asyncio
async def main():
    locks = redlatch.asyncio.connect(ttl=1)
    tasks = [asyncio.create_task(locks.lock("hot").acquire()) for _ in range(100)]
    await asyncio.sleep(60)
asyncio.run(main())
""",
    )

    async def crowded():
        return len((await rival.status("hot")).waiters) == 99

    await async_until(crowded)
    child.close()
    assert await rival.lock("hot").acquire(timeout=3)


async def test_a_release_that_is_not_awaited_returns_while_the_server_is_silent(client, proxy, rival):
    locks = client(proxy.url, ttl=LONG)
    await warm_up(locks)
    lease = await locks.lock("a", await_release=False).acquire()
    proxy.blackhole()
    await asyncio.wait_for(lease.release(), 0.5)
    assert await rival.lock("a").locked()
    proxy.heal()
    assert await soon(rival.lock("a").acquire())


async def test_a_loss_found_that_late_goes_to_the_log_and_listeners(client, server, admin, caplog):
    locks, events = client(server.url, ttl=LONG), []
    locks.add_listener(events.append)
    lease = await locks.lock("a", await_release=False).acquire()
    admin.delete("lock:a")
    with caplog.at_level(logging.WARNING):
        await lease.release()
        await async_until(lambda: "'a' was lost" in caplog.text and events[-1].type == "lost")
    with pytest.raises(LockLost):
        await lease.release()


@pytest.mark.parametrize("face", ["redlatch", "redlatch.asyncio"])
async def test_exit_delivers_a_release_that_needs_a_second_try(python, admin, rival, face):
    child = python(
        "-c",
        f"""
import asyncio, inspect, os, redis, {face}
async def result(value):
    return await value if inspect.isawaitable(value) else value
async def main():
    lease = await result({face}.connect(ttl=600).lock("a", await_release=False).acquire())
    redis.from_url(os.environ["REDLATCH_URL"]).script_flush()
    await result(lease.release())
asyncio.run(main())
""",
    )
    await async_until(lambda: child.process.poll() == 0)
    assert not await rival.lock("a").locked()
