"""Asking for what the transaction already keeps."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, transaction
from django.db.transaction import atomic

from redlatch import LockBusy, LockError
from redlatch.contrib.django import _taking, locks
from tests.integrations.apps.django_transactions.support import KINDS, elsewhere, held, rival, touch
from tests.support.waiting import until


@pytest.mark.parametrize("first", ["lock", "rlock", "write", "multi"])
@pytest.mark.parametrize("second", ["lock", "rlock", "write", "multi", "read"])
def test_taking_it_again(first, second):
    with atomic():
        token = touch(KINDS[first]()).token
        for _ in range(2):
            with KINDS[second](wait=0) as lease:
                assert lease.valid and lease.token == token and KINDS[second]().owned()
        assert locks.guarded("a", skip=True)(lambda: "ran")() == "ran"
        assert rival.rwlock("a").read.acquire(blocking=False) is None
    assert not rival.statuses()


def test_only_reentrant_locks_nest():
    with atomic():
        touch(locks.lock("a"))
        with locks.lock("a"):
            assert locks.lock("a").acquire(blocking=False) is None
        with locks.rlock("a"), locks.rlock("a", wait=0), locks.rwlock("a", wait=0).read:
            pass
        assert elsewhere(lambda: locks.lock("a").acquire(blocking=False)) is None
    assert not held()


def test_a_commit_does_not_retime_an_outer_rlock():
    with locks.rlock("a", ttl=600):
        with atomic():
            touch(locks.rlock("a", ttl=1))
        assert rival.status("a").holders[0].remaining > 500


def test_readers_that_go_on_to_write_do_not_deadlock():
    both_have_read = threading.Barrier(2)

    def read_then_write(_):
        with atomic():
            for _ in range(2):
                touch(locks.rwlock("a").read)
            both_have_read.wait(10)
            token = touch(locks.rwlock("a", wait=10).write).token
            assert [holder.token for holder in rival.status("a").holders] == [token]
        connection.close()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(read_then_write, range(2)))
    with atomic():
        touch(locks.rwlock("a").read)
        with locks.rwlock("a").read, pytest.raises(LockError, match="cannot also write"):
            locks.rwlock("a").write.acquire()
    assert not held()


def test_permits_are_used_again_and_only_the_rest_are_taken():
    def permits(count):
        return locks.semaphore("a", 4, permits=count, wait=0)

    def in_use():
        return sum(holder.permits for holder in rival.status("a").holders)

    with atomic():
        touch(permits(2))
        with permits(1), permits(1):
            assert in_use() == 2
        with permits(3):
            assert in_use() == 3
            assert permits(2).acquire() is None
        touch(permits(4))
        assert in_use() == 4
    assert not held()


def test_a_multi_lock_takes_only_what_is_missing():
    with atomic():
        first = touch(locks.multi(["b", "d"]))
        with rival.lock("c"):
            assert locks.multi(["a", "b", "c"], wait=0).acquire() is None
        assert not held("a")
        with locks.multi(["a", "b", "c"], wait=0) as lease, locks.lock("d", wait=0):
            assert lease.tokens == {name: rival.status(name).holders[0].token for name in "abc"}
            assert lease.tokens["b"] == first.tokens["b"]
            with pytest.raises(LockError, match="in parts"):
                lease.execute(("SET", "x", 1))
        with pytest.raises(LockError, match="part of a multi-lock"):
            locks.once("d", lambda: 1, keep=60)
        assert len(rival.statuses()) == 4
    assert not rival.statuses()


def test_a_transaction_does_not_wait_for_ever(monkeypatch):
    monkeypatch.setattr(_taking, "LONGEST_WAIT", 0.05)
    with rival.lock("a"), atomic():
        with pytest.raises(LockBusy, match="different orders"):
            locks.lock("a").acquire()
        assert locks.lock("a", wait=0.1).acquire() is None


def test_min_hold():
    job = locks.guarded("job", skip=True, min_hold=60)(lambda: "ran")
    with atomic():
        assert [job(), job()] == ["ran", None]
        started = time.monotonic()
        touch(locks.lock("a", min_hold=0.1))
        touch(locks.lock("a", min_hold=60))
        assert time.monotonic() - started >= 0.09
        touch(locks.lock("b"))
        touch(locks.lock("b", min_hold=0.1))
        rate = locks.semaphore("rate", 2, min_hold=60, wait=0)
        touch(rate), touch(rate)
        assert rate.acquire() is None
        for _ in range(2):
            touch(locks.semaphore("quick", 1, min_hold=0.05, wait=10))
    assert held("job") and held("a") and held("rate")
    until(lambda: not held("b") and not held("quick"))


def test_once_is_tried_again_and_its_result_outlasts_a_rollback():
    with atomic():
        with pytest.raises(ZeroDivisionError):
            locks.once("a", lambda: 1 / 0, keep=60)
        assert locks.once("a", lambda: 1, keep=60, wait=0) == 1
        transaction.set_rollback(True)
    assert not held() and rival.once("a", lambda: 2, keep=60) == 1
