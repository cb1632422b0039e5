"""A server that says nothing."""

import asyncio

import pytest

from redlatch import LockError, LockLost, LockUnavailable
from tests.hazards.steps import LONG, SOON, TTL, all_free, join_queue, soon, warm_up
from tests.support.waiting import async_until


async def test_the_holder_is_told_before_the_rival_enters(client, proxy, rival):
    told = []
    lease = await client(proxy.url, ttl=2 * TTL).lock("job", on_lost=told.append).acquire()
    waiter = await join_queue(rival, rival.lock("job"))
    proxy.blackhole()
    proxy.requests.clear()
    await async_until(lambda: any(lease.id.encode() in b" ".join(request) for request in proxy.requests))
    assert await soon(waiter)
    assert not lease.valid
    assert len(told) == 1
    with pytest.raises(LockLost):
        await soon(lease.release())


async def test_a_renewal_that_arrives_late_does_not_retake_the_lock(client, proxy, rival):
    lease = await client(proxy.url, ttl=TTL).lock("job").acquire()
    proxy.blackhole()
    await (await rival.lock("job").acquire(timeout=SOON)).release()
    proxy.heal()
    for _ in range(10):
        assert not lease.valid
        assert not await rival.lock("job").locked()
        await asyncio.sleep(0.03)


async def test_no_call_hangs(client, server):
    locks = client(server.url, ttl=TTL)
    await warm_up(locks)
    leases = [await locks.lock(f"held:{number}").acquire() for number in range(3)]
    waiter = await join_queue(locks, locks.lock("held:0"))
    server.freeze()
    calls = {
        "waiting": waiter,
        "first use": client(server.url, ttl=TTL).lock("a").acquire(),
        "try": locks.lock("b").acquire(blocking=False),
        "limited wait": locks.lock("c").acquire(timeout=0.1),
        "endless wait": locks.lock("d").acquire(),
        "read": locks.rwlock("e").read.acquire(),
        "permit": locks.semaphore("f", 2).acquire(),
        "multi": locks.multi(["g", "h"]).acquire(),
        "locked": locks.lock("i").locked(),
        "status": locks.status("j"),
        "statuses": locks.statuses(),
        "force": locks.force_release("k"),
        "count": locks.countdown("l", 2).count_down(),
        "countdown": locks.countdown("m", 2).wait(),
        "once": locks.once("n", lambda: 1, keep=1),
        "extend": leases[1].extend(TTL),
        "execute": leases[2].execute(("PING",)),
    }
    tasks = {name: asyncio.ensure_future(call) for name, call in calls.items()}
    await asyncio.wait(tasks.values(), timeout=2 * SOON)
    assert [name for name, task in tasks.items() if not task.done()] == []
    for name, task in tasks.items():
        expected = LockError if name in ("extend", "execute") else LockUnavailable
        assert isinstance(task.exception(), expected), name
    with pytest.raises(LockLost):
        await soon(leases[0].check())
    server.thaw()


async def test_release_and_close_do_not_hang(client, server):
    locks = client(server.url, ttl=LONG)
    first, second = await locks.lock("a").acquire(), await locks.lock("b").acquire()
    server.freeze()
    await soon(asyncio.gather(first.release(), locks.aclose(), return_exceptions=True))
    assert not first.valid
    assert not second.valid
    server.thaw()


async def test_what_a_silent_server_granted_late_is_not_kept(client, server, rival):
    locks = client(server.url, ttl=2 * TTL)
    await warm_up(locks)
    server.freeze()
    with pytest.raises(LockUnavailable):
        await locks.lock("job").acquire(blocking=False)
    server.thaw()
    await all_free(rival)
