"""The store for Redisson's format, between Python clients."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import redlatch
import redlatch.asyncio
from redlatch import testing
from tests.support.proxy import Proxy
from tests.support.waiting import until


@pytest.fixture
def new(connect, server):
    return lambda url=server.url, **options: connect(url, interop="redisson", **options)


def test_a_lease_is_renewed_inspected_and_released(new, server):
    locks, raw = new(), server.redis()
    with locks.rlock("job", ttl=1) as lease, locks.rlock("job"):
        time.sleep(1.2)
        lease.extend(100)
        assert raw.ttl("job") > 90
        assert not new().lock("job").acquire(blocking=False)
        (status,) = locks.statuses("j*")
        assert [(holder.id, holder.token) for holder in status.holders] == [(lease.id, lease.token)]
    assert not locks.lock("job").locked()
    assert sorted(key for key in raw.scan_iter() if b"~redlatch" not in key) == [b"redisson_lock_token:{job}"]
    until(lambda: not raw.pubsub_channels())


def test_tasks_exclude_and_wake_each_other(server):
    async def main():
        tokens = []

        async def work(locks):
            for _ in range(10):
                async with locks.lock("job") as lease:
                    seen = len(tokens)
                    await asyncio.sleep(0)
                    tokens.append((seen + 1, lease.token))

        options = {"interop": "redisson", "grace": 0, "ttl": 300}
        one, two = (redlatch.asyncio.connect(server.url, **options) for _ in range(2))
        async with one, two, asyncio.timeout(30):
            await asyncio.gather(*map(work, [one, two] * 4))
        return tokens

    assert asyncio.run(main()) == [(number, number) for number in range(1, 81)]


@pytest.mark.parametrize("ending", ["min_hold", "expiry", "another format", "cut off"])
def test_a_waiter_enters_however_the_name_comes_free(new, server, ending):
    raw = server.redis()
    with Proxy(server) as proxy, ThreadPoolExecutor(1) as pool:
        if ending == "another format":
            raw.set("job", "rival", ex=300)
        else:
            options = {"min_hold": {"min_hold": 0.5}, "expiry": {"ttl": 0.5, "renew": False}}.get(ending, {})
            lease = new(ttl=300).lock("job", **options).acquire()
        waiter = pool.submit(new(proxy.url, ttl=300).lock("job").acquire, timeout=10)
        until(lambda: raw.pubsub_numsub("redisson_lock__channel:{job}")[0][1] or waiter.done())
        if ending == "cut off":
            proxy.cut()
        if ending == "another format":
            raw.delete("job")
        elif ending != "expiry":
            lease.release()
        waiter.result().release()


def test_lost_replies_lose_nothing(new, server):
    with Proxy(server) as proxy:
        lock = new(proxy.url).lock("job", wait=0)
        with lock:
            proxy.drop_next_reply(b"release")
        proxy.drop_next_reply(b"\r\nask\r\n")
        with lock as lease:
            assert lease.token == 2
            proxy.refuse()
        proxy.heal()
        until(lambda: not server.redis().exists("job"))


def test_a_lost_lease_does_not_touch_its_successor(new, server):
    locks = new()
    old = locks.lock("job").acquire()
    assert not locks.force_release("job", token=old.token + 1)
    server.redis().delete("job")
    with new().lock("job"):
        with pytest.raises(redlatch.LockLost):
            old.release()
        assert locks.lock("job").locked()


def test_python_clients_keep_one_holder_through_a_flush(new, server):
    old = new(grace=1).lock("job").acquire()
    server.redis().flushall()
    with new(grace=1).lock("job"):
        assert not old.valid


def test_data_under_a_locks_name_is_never_deleted(new, server):
    locks, raw = new(), server.redis()
    raw.hset("user", "name", "x")
    raw.set("page", "x")
    raw.hset(b"\xff", "name", "x")
    for name in ("user", "page"):
        assert not locks.lock(name).acquire(blocking=False)
        assert not locks.force_release(name)
    assert raw.exists("user", "page") == 2
    assert locks.statuses() == []


def test_replicas_are_waited_for(new):
    with pytest.raises(redlatch.LockUnavailable, match="replicas"):
        new(replicas=1, ttl=2).lock("job").acquire(blocking=False)


def test_other_kinds_are_refused(new, server):
    locks = new()
    with locks.lock("held") as lease:
        for attempt in (
            locks.rwlock("job").read.acquire,
            locks.semaphore("job", 2).acquire,
            locks.multi(["job", "other"]).acquire,
            locks.countdown("job", 1).count_down,
            lambda: locks.once("job", int, keep=1),
            lambda: lease.execute(("SET", "job", 1)),
        ):
            with pytest.raises(redlatch.LockError, match="only exclusive locks"):
                attempt()
    assert not server.redis().exists("job")


@pytest.mark.parametrize("interop", ["redisson", "python-redis-lock"])
def test_sentinel_serves(connect, interop):
    with testing.sentinel() as service, connect(service.url, interop=interop).lock("job"):
        assert service.primary().redis().exists("job", "lock:job") == 1
        assert not connect(service.url, interop=interop).lock("job").acquire(timeout=0.05)


@pytest.mark.parametrize("interop", ["redisson", "python-redis-lock"])
def test_a_cluster_is_refused(connect, interop):
    with testing.server("cluster-enabled yes") as node:
        locks = connect(node.url, interop=interop)
        for _ in range(2):
            with pytest.raises(redlatch.LockError, match="not on a Cluster"):
                locks.lock("job").acquire()
