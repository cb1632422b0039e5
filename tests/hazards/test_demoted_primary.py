"""One address, and the server behind its open connections has become a replica."""

import asyncio

import pytest

from redlatch import LockUnavailable, testing
from tests.hazards.steps import LONG, join_queue, soon, warm_up
from tests.support.waiting import async_until


@pytest.fixture
def fail_over(server, admin, proxy):
    with testing.server() as successor, successor.redis() as other:

        async def fail_over(move_address=True):
            other.replicaof(server.host, server.port)
            await async_until(lambda: other.info("replication")["master_link_status"] == "up")
            other.replicaof("NO", "ONE")
            admin.replicaof(successor.host, successor.port)
            if move_address:
                proxy.point_at(successor)
            return other

        yield fail_over


async def test_an_acquire_finds_the_new_primary(client, proxy, fail_over):
    locks = client(proxy.url, ttl=LONG)
    await warm_up(locks)
    primary = await fail_over()
    lease = await locks.lock("job").acquire(blocking=False)
    assert primary.get("lock:job") == lease.id.encode()


async def test_a_holder_and_a_waiter_move_over(client, proxy, fail_over):
    locks = client(proxy.url, ttl=LONG, grace=3)
    lease = await locks.lock("job").acquire()
    waiter = await join_queue(locks, locks.lock("job"))
    primary = await fail_over()
    await asyncio.sleep(3)
    assert lease.valid
    assert not waiter.done()
    await lease.release()
    successor = await soon(waiter)
    assert successor.token > lease.token
    assert primary.get("lock:job") == successor.id.encode()


async def test_a_replica_never_says_busy(client, proxy, fail_over, rival):
    locks = client(proxy.url, ttl=LONG)
    await warm_up(locks)
    await rival.lock("job").acquire()
    await fail_over(move_address=False)
    with pytest.raises(LockUnavailable, match=r"replica"):
        await locks.lock("job").acquire(blocking=False)
