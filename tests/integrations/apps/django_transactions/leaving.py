"""A lock that is left inside a transaction, and one that is lost before the commit."""

import asyncio
from contextlib import suppress
from unittest import mock

import pytest
from django.db import connection, transaction
from django.db.transaction import atomic

import redlatch
from redlatch import LockBusy, LockLost, LockNotOwned, testing
from redlatch.contrib.django import locks
from tests.integrations.apps.django_transactions.support import (
    KINDS,
    committed,
    each_kind,
    elsewhere,
    held,
    rival,
    touch,
    write,
)
from tests.support.waiting import until


@each_kind
def test_held_until_the_commit(make):
    with atomic():
        lease = touch(make())
        write()
        assert held() and not lease.valid and not make().owned()
        with pytest.raises(LockNotOwned):
            lease.release()
        with pytest.raises(LockNotOwned):
            make().release()
    assert committed() and not held()


@each_kind
def test_held_until_the_rollback(make):
    with suppress(KeyError), atomic():
        with suppress(ValueError), make():
            raise ValueError
        was_held = held()
        raise KeyError
    assert was_held and not held()


@each_kind
def test_outside_a_transaction_it_is_an_ordinary_lock(make):
    lock = make(wait=0)
    with lock as lease, atomic():
        assert isinstance(lease, redlatch.Lease) and lease.valid and lock.owned() and lock.locked()
        [holder] = rival.status(lock.name).holders
        assert (lease.name, lease.id, lease.token) == ("a", holder.id, holder.token)
        assert lease.execute(("SET", "x", 1), ("GET", "x"))[1] == b"1"
        assert not elsewhere(lock.owned)
    assert not held()
    lock.acquire()
    make().release()
    with rival.semaphore("a", 1) if make is KINDS["semaphore"] else rival.lock("a"):
        assert lock.acquire() is None and make().acquire(timeout=0.01) is None
        with pytest.raises(LockBusy):
            touch(lock)
    lease = lock.acquire()
    testing.lose("a")
    until(lambda: "lost" in repr(lease))
    with pytest.raises(LockLost):
        lock.release()


def test_bad_arguments_get_the_usual_errors():
    for call, error in [
        (lambda: locks.lock(""), ValueError),
        (lambda: locks.lock("a", timeout=1), TypeError),
        (lambda: locks.lock("a", on_lost=asyncio.sleep), TypeError),
        (lambda: locks.multi("ab"), TypeError),
        (lambda: locks.multi([[]]), TypeError),
        (lambda: locks.semaphore("a", 1, permits=2), ValueError),
        (lambda: locks.lock("a").acquire(5), TypeError),
        (lambda: locks.lock("a").acquire(False, 5), ValueError),
        (lambda: locks.lock("a").acquire(timeout=-5), ValueError),
    ]:
        with pytest.raises(error):
            call()
    assert not held()


def test_every_way_of_leaving_counts():
    early = locks.lock("early")
    early.acquire()
    with atomic():
        early.release()
        locks.lock("lease").acquire().release()
        assert locks.guarded("guarded:{n}")(lambda n: redlatch.current_lease().name)(1) == "guarded:1"
        assert locks.once("once", lambda: 7, keep=60) == 7
        assert [status.name for status in rival.statuses()] == ["early", "guarded:1", "lease", "once"]
    assert not rival.statuses()


def test_a_lease_that_is_not_left_outlasts_the_transaction():
    with atomic():
        touch(locks.lock("a"))
        again, other = locks.lock("a").acquire(), locks.lock("b").acquire()
        locks.lock("debounce", renew=False, ttl=0.05).acquire()
        until(lambda: not held("debounce"))
        write()
    assert committed() and held() and held("b")
    again.release()
    other.release()
    assert not rival.statuses()


@each_kind
@pytest.mark.parametrize("lose", [testing.lose, rival.force_release], ids=["noticed", "unnoticed"])
def test_a_loss_rolls_it_back(make, lose):
    called = []
    with pytest.raises(LockLost), atomic():
        touch(locks.lock("other"))
        touch(make())
        write()
        transaction.on_commit(lambda: called.append(1))
        lose("a")
    assert not committed() and not called and not rival.statuses()
    with atomic(), make():
        write()
    assert committed()


def test_a_loss_that_the_view_catches_still_rolls_it_back():
    told = []
    with pytest.raises(LockLost), atomic():
        first = touch(locks.lock("a", on_lost=told.append))
        with pytest.raises(LockLost), locks.lock("a", on_lost=told.append) as second:
            write()
            testing.lose("a")
        with pytest.raises(LockLost):
            locks.lock("a").acquire()
    assert not committed()
    until(lambda: told == [first, second])


def test_a_loss_during_the_commit_is_reported():
    commit = connection._commit
    with (
        mock.patch.object(connection, "_commit", lambda: (commit(), rival.force_release("a"))),
        pytest.raises(LockLost, match="had committed"),
        atomic(),
        locks.lock("a"),
    ):
        write()
    assert committed()


def test_an_outage_does_not_fail_a_valid_commit(redlatch_server):
    with atomic():
        touch(locks.lock("a"))
        write()
        redlatch_server.kill()
    assert committed()
