"""Clients, locks and guarded functions are copied as their settings, for process pools and the like."""

import copy
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor
from operator import methodcaller

import cloudpickle
import pytest

import redlatch
from redlatch import LockBusy

COPIES = {"pickle": lambda thing: pickle.loads(pickle.dumps(thing)), "deepcopy": copy.deepcopy}


@pytest.fixture(params=COPIES)
def copy_of(request):
    return COPIES[request.param]


@pytest.mark.parametrize("source", ["url", "redis-py client", "environment", "memory"])
@pytest.mark.parametrize("used", [False, True])
def test_a_copy_has_the_settings_and_is_a_rival(connect, server, monkeypatch, copy_of, source, used):
    monkeypatch.setenv("REDLATCH_URL", server.url)
    target = {"url": server.url, "redis-py client": server.redis(), "memory": f"memory://{server.port}"}.get(source)
    locks = connect(target, prefix="app:", ttl=50)
    locks.add_listener(lambda event: None)
    lock = locks.rlock("job", wait=0)
    if used:
        lock.acquire()
    locks_copy, lock_copy, pair = copy_of((locks, lock, locks.rwlock("job", wait=0)))
    with locks_copy, lock:
        assert 40 < locks_copy.status("job").holders[0].remaining <= 50
        assert not lock_copy.owned()
        assert [lock_copy.acquire(), pair.read.acquire()] == [None, None]


async def test_an_asyncio_lock_is_copied_while_it_is_held(rival, copy_of):
    lock = rival.semaphore("pool", 3, permits=2)
    async with lock:
        locks_copy, lock_copy = copy_of((rival, lock))
        async with locks_copy:
            assert await lock_copy.acquire(blocking=False) is None


def test_a_guarded_closure_is_sent_by_value(locks):
    @locks.guarded("invoice:{number}", wait=0)
    def send(number):
        return redlatch.current_lease().name

    assert send(1) == "invoice:1"
    sent = pickle.loads(cloudpickle.dumps(send))
    assert sent(2) == "invoice:2"
    with locks.lock("invoice:3"), pytest.raises(LockBusy):
        sent(3)


def test_a_lock_and_a_countdown_work_in_a_spawned_process(locks):
    lock, gate = locks.lock("job"), locks.countdown("gate", 2)
    with lock, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(methodcaller("acquire", False), lock).result() is None
        assert [gate.count_down(), pool.submit(methodcaller("count_down"), gate).result()] == [1, 0]


def test_a_lease_refuses(locks, copy_of):
    with locks.lock("job") as lease, pytest.raises(TypeError, match="pass on its token"):
        copy_of(lease)
