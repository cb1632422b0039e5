"""A name's record, its requests' records and the index can come to disagree. That must neither last nor let two in."""

import time

import pytest

from redlatch import testing
from tests.faults.losses import command
from tests.support.waiting import until

STATE, INDEX = "lock:~redlatch:0:state", "lock:~redlatch:0:index"


@pytest.fixture
def admin(server):
    with server.redis() as client:
        yield client


def test_a_snapshot_loaded_into_the_primary_reaches_its_replica(connect):
    with testing.sentinel() as deployment:
        primary, locks = deployment.primary(), connect(deployment.url, grace=0)
        (replica,) = (server for server in deployment.servers if server is not primary)
        before = locks.semaphore("pool", 3).acquire()
        until(lambda: command(primary, "SAVE"))
        before.release()
        after = [locks.semaphore("pool", 3).acquire(), locks.lock("a").acquire()]
        command(primary, "DEBUG", "RELOAD", "NOSAVE")
        assert locks.lock("b").acquire().token > after[-1].token

        def contents(server):
            with server.redis() as client:
                return client.hgetall(STATE), client.zrange(INDEX, 0, -1)

        until(lambda: contents(replica) == contents(primary))


def test_a_place_in_the_queue_with_no_record_blocks_nobody(server, connect, locks, admin):
    lease = locks.lock("a").acquire()
    admin.zadd(INDEX, {f"6:lock:aQ{1:016}nobody": 0})
    rival = connect(server.url, grace=0).lock("a")
    assert rival.acquire(timeout=0.1) is None
    lease.release()
    assert rival.acquire(timeout=2)
    assert admin.zrange(INDEX, 0, -1) == [b""]


def test_a_holder_with_no_record_blocks_only_until_its_key_expires(server, connect, locks, admin):
    lease = locks.lock("a", ttl=1, renew=False).acquire()
    admin.hdel(STATE, f"r{lease.id}")
    assert connect(server.url, grace=0).lock("a").acquire(timeout=5)
    assert not lease.valid


def test_clearing_away_an_earlier_holders_record_does_not_free_the_name(server, connect, locks, admin):
    with locks.lock("a", ttl=0.3) as earlier:
        record = admin.hget(STATE, f"r{earlier.id}")
    lease = locks.lock("a").acquire()
    admin.hset(STATE, f"r{earlier.id}", record)

    def swept():
        time.sleep(0.25)
        locks.lock("b").acquire().release()
        return not admin.hexists(STATE, f"r{earlier.id}")

    until(swept)
    assert [holder.id for holder in locks.status("a").holders] == [lease.id]
