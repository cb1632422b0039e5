"""Its waiters here have no timeout, so only a signal can wake them."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor

import pytest
import redis_lock

import redlatch
from tests.interop.contention import changes_of_side, contending
from tests.support.proxy import Proxy
from tests.support.waiting import until

INTEROP = "python-redis-lock"


@pytest.fixture
def locks(connect, server):
    return connect(server.url, interop=INTEROP)


@pytest.fixture
def raw(server):
    return server.redis(socket_timeout=30)


def blocked(raw):
    return raw.info("clients")["blocked_clients"]


def their_waiter(raw):
    entered, before = Future(), blocked(raw)
    lock = redis_lock.Lock(raw, "job")
    threading.Thread(target=lambda: entered.set_result(lock.acquire() and lock), daemon=True).start()
    until(lambda: blocked(raw) > before)
    return entered


@pytest.mark.parametrize(
    "make",
    [
        lambda locks: locks.lock("job"),
        lambda locks: locks.lock("job", min_hold=0.5),
        lambda locks: locks.rwlock("job").read,
        lambda locks: locks.semaphore("job", 2),
        lambda locks: locks.multi(["another", "job"]),
    ],
)
def test_our_release_wakes_its_waiter(locks, raw, make):
    with make(locks):
        waiter = their_waiter(raw)
        assert not waiter.done()
    theirs = waiter.result(10)
    assert not locks.lock("job").acquire(blocking=False)
    theirs.release()
    assert locks.lock("job").acquire(timeout=10)


def test_a_forced_release_wakes_its_waiter(locks, raw):
    redis_lock.Lock(raw, "job").acquire()
    waiter = their_waiter(raw)
    assert locks.force_release("job")
    assert waiter.result(10)


def test_a_release_during_an_outage_wakes_its_waiter_afterwards(connect, server, raw):
    with Proxy(server) as proxy:
        with connect(proxy.url, interop=INTEROP).lock("job"):
            waiter = their_waiter(raw)
            proxy.refuse()
        proxy.heal()
        assert waiter.result(10)


def test_a_waiter_of_ours_that_gives_up_keeps_no_signal(locks, raw):
    holder = redis_lock.Lock(raw, "job")
    holder.acquire()
    assert locks.lock("job").acquire(timeout=0.1) is None
    until(lambda: not blocked(raw))
    waiter = their_waiter(raw)
    holder.release()
    assert waiter.result(10)


@pytest.mark.parametrize(("ours", "theirs"), [(3, 1), (1, 3), (2, 2)])
def test_neither_side_starves_the_other(locks, raw, ours, theirs):
    makers = [lambda: locks.lock("job")] * ours + [lambda: redis_lock.Lock(raw, "job")] * theirs
    with contending(*makers) as turns:
        until(lambda: changes_of_side(turns) >= 20, timeout=20)
    assert len(turns) < 20 * changes_of_side(turns)


def test_its_release_goes_to_our_waiter_before_it_can_ask_again(locks, raw):
    def we_win():
        theirs = redis_lock.Lock(raw, "job")
        theirs.acquire()
        waiter = pool.submit(locks.lock("job").acquire, timeout=15)
        until(lambda: blocked(raw))
        theirs.release()
        if barged := theirs.acquire(blocking=False):
            theirs.release()
        waiter.result().release()
        return not barged

    # Not always: twice a second our waiter has to take its place in that library's line again.
    with ThreadPoolExecutor(1) as pool:
        assert sum(we_win() for _ in range(8)) >= 4


def test_our_queue_lets_its_waiter_in(locks, raw):
    with contending(*[lambda: locks.lock("job")] * 3) as turns:
        until(lambda: len(turns) > 6)
        with redis_lock.Lock(raw, "job"):
            assert locks.status("job").kind == "foreign"


def test_settings_that_would_not_exclude_it_are_refused():
    with pytest.raises(ValueError, match="would not exclude"):
        redlatch.connect("redis://127.0.0.1:1", prefix="app:", interop=INTEROP)
    with pytest.raises(ValueError, match="Redlock"):
        redlatch.connect([f"redis://127.0.0.1:{port}" for port in (1, 2, 3)], interop=INTEROP)
