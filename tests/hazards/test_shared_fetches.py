"""Many callers of `once` on one client."""

import asyncio

from redlatch import LockUnavailable
from tests.hazards.steps import queued, soon
from tests.support.waiting import async_until

CALLERS = 20


def fetches(proxy):
    return [request for request in proxy.requests if request[0] == b"GET"]


async def test_callers_of_a_stored_result_share_a_fetch(client, proxy, server, rival):
    await rival.once("rates", lambda: [1], keep=60)
    locks = client(proxy.url)
    await locks.status("connect")
    server.freeze()
    calls = asyncio.gather(*(locks.once("rates", lambda: [2], keep=60) for _ in range(CALLERS)))
    await asyncio.sleep(0.3)
    server.thaw()
    results = await calls
    assert results == [[1]] * CALLERS
    assert results[0] is not results[1]
    assert len(fetches(proxy)) <= 3


async def test_callers_that_waited_for_the_computation_share_a_fetch(client, proxy, rival):
    locks, calls = client(proxy.url), []

    async def compute():
        calls.extend(asyncio.ensure_future(locks.once("rates", lambda: 2, keep=60)) for _ in range(CALLERS))
        await queued(rival, "rates", CALLERS)
        proxy.requests.clear()
        return 1

    await rival.once("rates", compute, keep=60)
    assert await asyncio.gather(*calls) == [1] * CALLERS
    assert len(fetches(proxy)) == 1


async def test_a_caller_does_not_get_a_result_that_was_gone_before_its_call(client, proxy, rival, admin):
    await rival.once("rates", lambda: "old", keep=60)
    locks = client(proxy.url)
    await locks.once("rates", lambda: "unused", keep=60)
    gets = admin.info("commandstats")["cmdstat_get"]["calls"]
    proxy.delay(0.2)
    early = asyncio.ensure_future(locks.once("rates", lambda: "early", keep=60))
    await async_until(lambda: admin.info("commandstats")["cmdstat_get"]["calls"] > gets)
    admin.delete(*admin.keys("*once:rates"))
    late = asyncio.ensure_future(locks.once("rates", lambda: "new", keep=60))
    assert await early == "old"
    proxy.delay(0)
    assert await late == "new"


async def test_callers_share_a_failure(client, proxy):
    locks = client(proxy.url, ttl=1)
    await locks.once("rates", lambda: 1, keep=60)
    proxy.blackhole()
    calls = (locks.once("rates", lambda: 1, keep=60) for _ in range(CALLERS))
    assert {type(each) for each in await soon(asyncio.gather(*calls, return_exceptions=True))} == {LockUnavailable}
