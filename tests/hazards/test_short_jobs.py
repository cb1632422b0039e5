import asyncio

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
