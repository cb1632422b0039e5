"""Beside the real Java library."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from redlatch import testing
from tests.interop.contention import contending
from tests.interop.redisson_driver import redisson
from tests.interop.workers import running
from tests.support.waiting import until

pytestmark = pytest.mark.extended

PROMPT = 5  # a waiter that was not woken would sleep for 20 s or more


@pytest.fixture(scope="module")
def server():
    with testing.server() as started:
        yield started


@pytest.fixture(scope="module")
def java(server):
    with redisson(server.url) as driver:
        yield driver


@pytest.fixture
def locks(connect, server):
    return connect(server.url, interop="redisson", ttl=90)


def subscribers(server, name):
    channel = f"redisson_lock__channel:{name}" if "{" in name else f"redisson_lock__channel:{{{name}}}"
    return server.redis().pubsub_numsub(channel)[0][1]


@pytest.mark.parametrize(("kind", "name"), [("lock", "plain"), ("fenced", "stock:{42}"), ("fenced", "é ü")])
def test_each_excludes_and_wakes_the_other(server, java, locks, kind, name):
    with locks.lock(name):
        assert java("locked", kind, name) and not java("try", kind, name)
        java.order("lock", kind, name)
        until(lambda: subscribers(server, name))
        released = time.monotonic()
    java.answer()
    assert time.monotonic() - released < PROMPT
    assert not locks.lock(name).acquire(blocking=False)
    assert [(each.name, each.kind) for each in locks.statuses()] == [(name, "foreign")]

    until(lambda: not subscribers(server, name))
    with ThreadPoolExecutor(1) as pool:
        waiter = pool.submit(locks.lock(name).acquire, timeout=PROMPT)
        until(lambda: subscribers(server, name))
        java("unlock", kind, name)
        waiter.result().release()


@pytest.mark.parametrize("name", ["tokens", "tokens:{1}"])
def test_tokens_are_one_sequence(java, locks, name):
    first = java("lock", "fenced", name)
    java("unlock", "fenced", name)
    with locks.lock(name) as lease:
        assert lease.token == first + 1 == java("token", "fenced", name)
    assert java("lock", "fenced", name) == first + 2
    java("unlock", "fenced", name)


def test_each_can_release_the_other_by_force(java, locks):
    lease = locks.lock("forced").acquire()
    assert java("force", "lock", "forced")
    until(lambda: not lease.valid, PROMPT)
    java("lock", "lock", "forced")
    assert locks.force_release("forced")
    assert not java("locked", "lock", "forced")


def test_a_prefix_is_part_of_javas_name(connect, server, java):
    with connect(server.url, interop="redisson", prefix="app:").lock("job"):
        assert not java("try", "lock", "app:job")


@pytest.mark.parametrize("kind", ["lock", "fenced"])
def test_no_increment_is_lost(server, java, monkeypatch, kind):
    monkeypatch.setenv("REDLATCH_GRACE", "0")
    raw = server.redis()
    raw.mset({"counter": 0, "warm-up": 0})
    java("count", kind, "job", "warm-up", 5)
    with running(["redlatch"] * 2, server.url, "", "redisson", 250):
        until(lambda: int(raw.get("counter")))
        values = [value for value, _ in java("count", kind, "job", "counter", 500)]
    assert int(raw.get("counter")) == 1000
    assert values[-1] - values[0] >= 500, "Python had no turn between Java's"
    assert "errorstat_WRONGTYPE" not in raw.info("errorstats")


def test_our_contention_does_not_starve_java(server, java, locks):
    server.redis().set("counter", 0)
    with contending(*[lambda: locks.lock("hot")] * 3) as turns:
        until(lambda: len(turns) > 6)
        for _ in range(20):
            java("count", "lock", "hot", "counter", 1)
        assert len(turns) < 20 * 50
