"""What is still in Redis after a restart or a failover goes on excluding."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from redlatch import LockLost, testing
from tests.faults.losses import await_sync, command, follow
from tests.faults.scene import Scene
from tests.support.waiting import until

GRACE = 1
LEAVE_BEHIND = """
import sys, redlatch
locks = redlatch.connect(sys.argv[1], grace=1)
locks.lock("fixed", ttl=600, renew=False).acquire()
locks.semaphore("permit", 1, ttl=600, renew=False).acquire()
locks.lock("min_hold", min_hold=600).acquire().release()
locks.rwlock("read", min_hold=600).read.acquire().release()
locks.countdown("gate", 3).count_down()
locks.once("result", lambda: 42, keep=600)
"""


@pytest.fixture
def lossless():
    with testing.server("appendonly yes", "appendfsync always") as node:
        yield node


def assert_all_there(locks):
    assert locks.lock("other").acquire(timeout=20)
    for lock in locks.lock("fixed"), locks.semaphore("permit", 1), locks.lock("min_hold"), locks.lock("read"):
        assert lock.acquire(timeout=GRACE / 2) is None, lock
    assert locks.countdown("gate", 3).count_down() == 1
    assert locks.once("result", lambda: "again", keep=600) == 42


def test_a_restart_that_loses_nothing(lossless, connect):
    subprocess.run([sys.executable, "-c", LEAVE_BEHIND, lossless.url], check=True)
    lossless.restart()
    assert_all_there(connect(lossless.url, grace=GRACE))


def test_a_promotion(server, connect):
    with testing.server() as replica:
        follow(replica, server)
        subprocess.run([sys.executable, "-c", LEAVE_BEHIND, server.url], check=True)
        await_sync(replica, server)
        server.kill()
        command(replica, "REPLICAOF", "NO", "ONE")
        assert_all_there(connect(replica.url, grace=GRACE))


def test_a_live_holder_replaces_a_fixed_lease_that_a_stale_snapshot_brings_back(server, connect):
    locks = connect(server.url, grace=3)
    stale = locks.lock("a", ttl=600, renew=False).acquire()
    command(server, "SAVE")
    stale.release()
    lease = locks.lock("a").acquire()
    server.restart()
    assert connect(server.url, grace=3).lock("a").acquire(timeout=5) is None
    lease.check()
    lease.release()
    assert locks.lock("a").acquire(blocking=False)


def test_a_waiter_that_a_stale_snapshot_brings_back_blocks_nobody(server):
    with Scene(server, grace=GRACE, ttl=600) as scene, ThreadPoolExecutor(1) as pool:
        scene.skip_grace()
        locks = scene.client()
        lease, waiter = locks.lock("a").acquire(), pool.submit(locks.lock("a").acquire)
        until(lambda: locks.status("a").waiters)
        command(server, "SAVE")
        lease.release()
        waiter.result().release()
        server.restart()
        assert pool.submit(locks.lock("a").acquire, timeout=10).result()


def test_a_countdown_that_has_lost_counts_is_gone_for_all(server, connect):
    counter, onlooker = (connect(server.url).countdown("gate", 3) for _ in range(2))
    counter.count_down()
    assert onlooker.remaining() == 2
    command(server, "SAVE")
    counter.count_down()
    server.restart()
    for countdown in counter, onlooker:
        with pytest.raises(LockLost):
            countdown.remaining()


def test_a_holder_whose_record_alone_was_lost_still_excludes_by_its_key(server, connect):
    subprocess.run([sys.executable, "-c", LEAVE_BEHIND, server.url], check=True)
    command(server, "DEL", "lock:~redlatch:0:state")
    locks = connect(server.url, grace=GRACE)
    assert locks.lock("other").acquire(timeout=20)
    assert locks.lock("fixed").acquire(blocking=False) is None
    assert locks.force_release("fixed")
    assert locks.lock("fixed").acquire(blocking=False)
