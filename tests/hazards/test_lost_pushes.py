"""The release comes while the waiter is not listening."""

import asyncio
import time

import pytest

from tests.hazards.steps import LONG, SOON, join_queue, soon, warm_up
from tests.support.waiting import async_until


def subscribers(admin):
    return admin.client_list("pubsub")


async def test_a_release_between_the_first_try_and_the_subscription(client, proxy, rival, admin):
    locks = client(proxy.url, ttl=LONG)
    lease = await rival.lock("job", ttl=LONG, renew=False).acquire()
    await locks.lock("job").acquire(blocking=False)
    await asyncio.sleep(0.3)
    listening = len(subscribers(admin))
    proxy.delay(0.8)
    waiter = await join_queue(rival, locks.lock("job"))
    await lease.release()
    assert len(subscribers(admin)) == listening, "the waiter had subscribed already"
    proxy.delay(0)
    assert await soon(waiter)


@pytest.mark.parametrize("pause", [0, 0.3])
async def test_the_subscriber_is_cut_off(client, proxy, rival, pause):
    locks = client(proxy.url, ttl=LONG)
    await warm_up(locks)
    lease = await rival.lock("job", ttl=LONG).acquire()
    waiter = await join_queue(rival, locks.lock("job"))
    proxy.cut_subscribers()
    await asyncio.sleep(pause)
    await lease.release()
    assert await soon(waiter)


async def test_a_heartbeat_finds_a_push_that_vanished_and_the_subscriber_is_replaced(client, proxy, rival):
    locks = client(proxy.url, ttl=LONG, grace=1)
    await warm_up(locks)
    lease = await rival.lock("job", ttl=LONG).acquire()
    waiter = await join_queue(rival, locks.lock("job"))
    proxy.mute_subscribers()
    proxy.requests.clear()
    started = time.monotonic()
    await lease.release()
    assert await waiter
    assert time.monotonic() - started < SOON
    await async_until(lambda: any(request[0] == b"SUBSCRIBE" for request in proxy.requests))
