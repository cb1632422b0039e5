"""Redis ran the request, and the reply never came."""

import asyncio

import pytest

from tests.hazards.steps import LONG, TTL, all_free, join_queue, scripts, soon, warm_up

KINDS = {
    "lock": lambda locks: locks.lock("job"),
    "read": lambda locks: locks.rwlock("job").read,
    "permit": lambda locks: locks.semaphore("job", 3),
    "multi": lambda locks: locks.multi(["job", "other"]),
}


def resent(proxy):
    sent = scripts(proxy)
    return any(sent.count(request) > 1 for request in sent)


@pytest.mark.parametrize("kind", KINDS)
async def test_an_acquire_and_its_release_each_count_once(client, proxy, rival, kind):
    locks = client(proxy.url, ttl=LONG)
    lock = KINDS[kind](locks)
    await (await lock.acquire()).release()

    proxy.drop_next_reply(b"lock:job")
    lease = await lock.acquire(blocking=False)
    assert resent(proxy)
    status = await rival.status("job")
    assert [holder.token for holder in status.holders] == [lease.token]
    assert not status.waiters

    proxy.requests.clear()
    proxy.drop_next_reply(b"lock:job")
    await lease.release()
    assert resent(proxy)
    assert await rival.statuses() == []


async def test_a_waiter_is_queued_once(client, proxy, rival):
    locks = client(proxy.url, ttl=LONG)
    await warm_up(locks)
    lease = await rival.lock("job").acquire()
    proxy.drop_next_reply(b"lock:job")
    waiter = await join_queue(rival, locks.lock("job"))
    await lease.release()
    await (await soon(waiter)).release()
    await all_free(rival)


async def test_a_renewal_is_no_false_loss(client, proxy):
    locks = client(proxy.url, ttl=2 * TTL)
    await warm_up(locks)
    async with locks.lock("job") as lease:
        proxy.drop_next_reply(b"lock:job")
        await asyncio.sleep(2.5 * TTL)
        assert resent(proxy)
        assert lease.valid


async def test_a_repeated_release_leaves_the_next_holder_alone(client, proxy, rival):
    locks = client(proxy.url, ttl=LONG)
    await warm_up(locks)
    lease = await locks.lock("job").acquire()
    second = await join_queue(rival, rival.lock("job"))
    third = await join_queue(rival, rival.lock("job"))
    proxy.drop_next_reply(b"lock:job")
    await lease.release()
    successor = await soon(second)
    assert [holder.token for holder in (await rival.status("job")).holders] == [successor.token]
    await successor.release()
    assert await soon(third)


async def test_a_write_under_the_lease_and_a_count_are_applied_once(client, proxy, admin):
    locks = client(proxy.url, ttl=LONG)
    async with locks.lock("job") as lease:
        await lease.execute(("INCR", "sold"))
        proxy.drop_next_reply(b"INCR")
        assert await lease.execute(("INCR", "sold")) == [2]
    assert admin.get("sold") == b"2"

    countdown = locks.countdown("gate", 5)
    await countdown.count_down()
    proxy.drop_next_reply(b"lock:gate")
    assert await countdown.count_down() == 3
