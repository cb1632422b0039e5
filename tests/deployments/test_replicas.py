import pytest

from redlatch import LockLost, LockUnavailable, testing
from tests.faults.losses import follow
from tests.faults.scene import name_on
from tests.support.waiting import until


@pytest.fixture
def replica(server):
    with testing.server() as node:
        follow(node, server)
        # A new replica counts only from its first acknowledgement.
        with server.redis() as client:
            client.set("probe", 1)
            assert client.wait(1, 10_000) == 1
        yield node


def test_a_grant_is_on_the_replica_when_it_is_returned(face, server, replica):
    locks, copy = face.connect(server.url, replicas=1), replica.redis()
    for number in range(20):
        face.do(locks.lock(f"n{number}").acquire)
        assert copy.exists(f"lock:n{number}")


def test_a_grant_waits_for_a_slow_replica(face, server, replica):
    lock = face.connect(server.url, replicas=1).lock("a")
    replica.freeze()
    grant = face.start(lock.acquire, timeout=30)
    until(lambda: server.redis().exists("lock:a"))
    with pytest.raises(TimeoutError):
        grant.result(0.5)
    replica.thaw()
    assert grant.result(10).valid


def test_a_handed_over_grant_waits_too(face, server, replica):
    holder, rival = (face.connect(server.url, replicas=1, ttl=600) for _ in range(2))
    lease = face.do(holder.lock("a").acquire)
    waiter = face.start(rival.lock("a").acquire, timeout=30)
    until(lambda: len(server.redis().pubsub_channels()) == 2)
    replica.freeze()
    face.do(lease.release)
    with pytest.raises(TimeoutError):
        waiter.result(0.5)
    replica.thaw()
    assert waiter.result(10).token > lease.token


@pytest.mark.parametrize("kind", ["lock", "read", "semaphore", "multi"])
def test_a_shortfall_undoes_the_grant(server, replica, connect, kind):
    locks = connect(server.url, replicas=2, ttl=4)
    lock = {
        "lock": locks.lock("a", ttl=600),
        "read": locks.rwlock("a", ttl=600).read,
        "semaphore": locks.semaphore("a", 2, ttl=600),
        "multi": locks.multi(["a", "b"], ttl=600),
    }[kind]
    with pytest.raises(LockUnavailable, match="only 1 of the 2 replicas"):
        lock.acquire(blocking=False)
    until(lambda: not locks.statuses())


def test_a_lease_whose_renewals_fall_short_is_lost(server, replica, connect):
    lease = connect(server.url, replicas=1, ttl=2).lock("a").acquire()
    replica.kill()
    until(lambda: not lease.valid)
    with pytest.raises(LockLost):
        lease.check()


def test_a_busy_lock_is_busy_whatever_the_replicas_do(server, connect):
    connect(server.url).lock("a").acquire()
    assert connect(server.url, replicas=1).lock("a").acquire(blocking=False) is None


@pytest.mark.parametrize("deploy", [testing.sentinel, testing.cluster])
def test_it_counts_the_replicas_of_the_locks_own_primary(deploy, connect):
    with deploy() as group:
        lock = connect(group.url, replicas=1, ttl=4).lock(name_on(0, "a"))
        lock.acquire(timeout=10).release()
        group.servers[len(group.servers) // 2].kill()
        with pytest.raises(LockUnavailable, match="only 0 of the 1 replicas"):
            lock.acquire(blocking=False)
