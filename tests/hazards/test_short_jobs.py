import asyncio
import time

from tests.hazards.steps import LONG, SOON


async def test_hosts_that_start_a_short_job_one_after_another_run_it_once(client, server):
    runs = []

    async def host(number):
        await asyncio.sleep(0.3 * number)
        async with client(server.url) as locks:
            if lease := await locks.lock("report", min_hold=LONG).acquire(blocking=False):
                await asyncio.sleep(0.01)
                runs.append(number)
                await lease.release()

    async with asyncio.timeout(SOON):
        await asyncio.gather(*map(host, range(3)))
    assert len(runs) == 1


async def test_the_name_comes_free_when_min_hold_has_passed(client, server, rival):
    started = time.monotonic()
    async with client(server.url, ttl=LONG).lock("report", min_hold=2):
        pass
    assert await rival.lock("report").acquire(timeout=SOON)
    assert time.monotonic() - started > 1.99


def test_a_multi_locks_times_count_from_its_last_name(connect, server):
    locks, other = connect(server.url), connect(server.url)
    other.lock("b", ttl=1.5, renew=False).acquire()
    with locks.multi(["a", "b"], min_hold=20, max_hold=20):
        pass
    first, last = (locks.status(name).holders[0].remaining for name in "ab")
    assert abs(first - last) < 0.75
