"""A wait that the caller states lasts through an outage, and no longer."""

import asyncio
import time
from contextlib import ExitStack

import pytest

from redlatch import LockUnavailable, testing
from tests.hazards.steps import LONG, SOON, TTL, join_queue, soon, warm_up
from tests.support.waiting import logged


@pytest.mark.parametrize("connected", [False, True])
async def test_stated_waits_outlast_an_outage_longer_than_the_ttl(client, proxy, rival, caplog, connected):
    locks = client(proxy.url, ttl=TTL / 2)
    if connected:
        await warm_up(locks)
    await rival.countdown("gate", 0).count_down()
    proxy.refuse()
    calls = [
        locks.lock("timeout").acquire(timeout=LONG),
        locks.lock("wait", wait=LONG).acquire(),
        locks.lock("endless").acquire(timeout=-1),
        locks.multi(["a", "b"], wait=LONG).acquire(),
        locks.once("once", lambda: 1, keep=1, wait=LONG),
        locks.countdown("gate", 0).wait(LONG),
        locks.leader("boss").run(lambda lease: "led"),
    ]
    tasks = list(map(asyncio.ensure_future, calls))
    await asyncio.sleep(TTL)
    assert not any(task.done() for task in tasks)
    proxy.heal()
    assert all(await soon(asyncio.gather(*tasks)))
    assert [logged(caplog).count(f"Waiting for {name!r}") for name in ("boss", "endless", "timeout")] == [1, 1, 0]


async def test_a_client_that_never_connected_raises_when_its_wait_runs_out(client, proxy):
    proxy.refuse()
    started = time.monotonic()
    with pytest.raises(LockUnavailable, match=str(proxy.port)):
        await soon(client(proxy.url).lock("job").acquire(timeout=0.3))
    assert time.monotonic() - started >= 0.3


@pytest.mark.parametrize("way", ["stop", "aclose"])
async def test_a_standby_that_never_connected_can_be_ended(client, proxy, way):
    proxy.refuse()
    locks = client(proxy.url)
    leader = locks.leader("boss")
    running = asyncio.ensure_future(leader.run(lambda lease: "led"))
    await asyncio.sleep(0.2)
    await (leader.stop() if way == "stop" else locks.aclose())
    assert await soon(running) is None


@pytest.mark.parametrize("nodes", [1, 3])
async def test_what_cannot_get_better_fails_at_once(client, nodes):
    with ExitStack() as stack:
        servers = [stack.enter_context(testing.server(password="right")) for _ in range(nodes)]
        locks = client([f"redis://:wrong@{server.address}" for server in servers])
        for call in (locks.lock("job").acquire(timeout=LONG), locks.leader("boss").run(lambda lease: "led")):
            with pytest.raises(LockUnavailable):
                await soon(call)


async def test_a_wait_bounds_the_call_on_a_frozen_server(client, server, rival):
    # With so long a window, the connection itself is given up on only after 2.5 s.
    locks = client(server.url, ttl=LONG)
    await warm_up(locks)
    await rival.lock("taken").acquire()
    started = time.monotonic()
    queued = await join_queue(rival, locks.lock("taken"), timeout=0.5)
    server.freeze()
    calls = [locks.lock("a").acquire(timeout=0.5), locks.multi(["b", "c"]).acquire(timeout=0.5)]
    outcomes = await asyncio.gather(queued, *calls, locks.countdown("d", 1).wait(0.5), return_exceptions=True)
    assert time.monotonic() - started < 2
    assert [type(outcome) for outcome in outcomes] == [LockUnavailable] * 4
    server.thaw()
    assert await rival.multi(["a", "b", "c"]).acquire(timeout=SOON)


async def test_a_blocked_event_loop_does_not_turn_busy_into_an_outage(open_on, proxy, locks, rival):
    locks.lock("job").acquire()
    alocks = open_on("asyncio", proxy.url)
    await warm_up(alocks)
    proxy.delay(0.01)
    waiter = await join_queue(rival, alocks.lock("job"), timeout=0.4)
    time.sleep(1)
    assert await waiter is None
