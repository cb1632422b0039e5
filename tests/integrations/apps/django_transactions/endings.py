"""Each way in which a transaction ends, and who else takes part."""

import asyncio
import gc
import inspect
import io
import itertools
import sys
import unittest
from contextlib import ExitStack, nullcontext, suppress
from contextvars import copy_context

import django.test
import pytest
from asgiref.sync import async_to_sync
from django.db import IntegrityError, connection, connections, transaction
from django.db.transaction import atomic

from redlatch import LockError, LockLost, LockNotOwned, testing
from redlatch.contrib.django import alocks, locks
from tests.integrations.apps.django_transactions.support import (
    committed,
    elsewhere,
    held,
    rival,
    sql,
    touch,
    write,
)
from tests.support.waiting import until


def test_savepoints_do_not_end_it():
    with atomic():
        with atomic(), locks.lock("a"):
            write()
        with suppress(KeyError), atomic(), locks.lock("b"):
            raise KeyError
        assert held("a") and held("b")
    assert committed() and not rival.statuses()


def test_it_waits_for_every_database():
    with atomic("other"):
        with atomic(), locks.lock("a"):
            write()
            transaction.on_commit(lambda: touch(locks.lock("a", wait=0)))
        assert committed() and held()
    assert not held()
    with pytest.raises(LockLost), atomic("other"):
        with atomic(), locks.lock("a"):
            write("other")
        testing.lose("a")
    assert not committed("other")


def test_on_commit_callbacks_find_it_free():
    seen = []
    with atomic():
        transaction.on_commit(lambda: seen.extend([held(), touch(locks.lock("a", wait=0)).token, held()]))
        token = touch(locks.lock("a")).token
    assert seen[::2] == [False, False] and seen[1] > token


def test_a_commit_that_fails():
    with pytest.raises(IntegrityError), atomic(), locks.lock("a"):
        sql("INSERT INTO sales VALUES (1, 99)")
    assert not committed() and not held()


class TimeLimit(Exception):
    pass


def interrupted(work, call):
    """Whether a signal handler's exception came, as the integration began its nth call."""
    calls = itertools.count()

    def handler(frame, event, _):
        ours = frame.f_globals["__name__"].startswith("redlatch.contrib")
        # The last thing that `atomic` calls cannot guard its own first step, nor can a generator that is collected.
        exempt = frame.f_code.co_name == "_set_autocommit" or frame.f_code.co_flags & inspect.CO_GENERATOR
        if event == "call" and ours and not exempt and next(calls) == call:
            raise TimeLimit

    sys.setprofile(handler)
    try:
        work()
    except TimeLimit:
        return True
    finally:
        sys.setprofile(None)
    return False


@pytest.mark.parametrize("around", [nullcontext, atomic])
def test_an_exception_from_a_signal_handler_strands_nothing(around):
    def work():
        with around():
            touch(locks.lock("a"))
            touch(locks.multi(["a", "b"]))

    for call in itertools.count():
        if not interrupted(work, call):
            break
        assert not held("a") and not held("b"), call
    assert call > 20


def test_a_connection_that_is_closed():
    with atomic():
        with locks.lock("a"):
            write()
        connection.close()
        assert not held()
        touch(locks.lock("a"))
        assert not held()
    assert not committed()


def test_a_connection_that_the_server_ends():
    if connection.vendor != "postgresql":
        pytest.skip("SQLite has no server")
    with pytest.raises(django.db.Error), atomic(), locks.lock("a"):
        write()
        sql(f"SELECT pg_terminate_backend({sql('SELECT pg_backend_pid()')[0][0]}, 5000)", "other")
    assert not committed() and not held()


def test_a_thread_that_ends_inside_its_transaction():
    def abandon():
        transaction.set_autocommit(False)
        touch(locks.lock("a"))
        return held()

    def collected():
        gc.collect()
        return not held()

    assert elsewhere(abandon)
    until(collected)


@pytest.mark.parametrize(
    "end", [transaction.commit, transaction.rollback, lambda: transaction.set_autocommit(True), connections.close_all]
)
def test_without_autocommit(end):
    transaction.set_autocommit(False)
    touch(locks.lock("a"))
    assert held()
    end()
    assert not held()


def test_a_loss_without_autocommit():
    transaction.set_autocommit(False)
    with locks.lock("a"):
        write()
    testing.lose("a")
    with pytest.raises(LockLost):
        transaction.commit()
    transaction.commit()
    assert not committed()


def test_a_lease_that_another_thread_releases():
    with atomic():
        elsewhere(locks.lock("a").acquire().release)
        assert held()
        touch(locks.lock("a", wait=0))
    assert not held()


def test_a_block_that_another_thread_leaves_releases_its_own_lease():
    shared = locks.semaphore("a", 2)

    def body():
        with shared as lease:
            yield lease

    blocks = body(), body()
    first, second = map(next, blocks)
    elsewhere(blocks[0].close)
    assert not first.valid and second.valid
    blocks[1].close()
    assert not held()


def test_an_exit_stack():
    lock = locks.rlock("a")
    with atomic():
        with ExitStack() as outer:
            first = outer.enter_context(lock)
            with ExitStack() as inner:
                second = inner.enter_context(lock)
            inspect.getmembers(lock)
            assert first.valid and not second.valid
        assert held() and not first.valid
    assert not held()


def test_requests_that_share_a_thread_are_rivals():
    with atomic():
        touch(locks.lock("a"))
        one, other = copy_context(), copy_context()
        lease = one.run(locks.rlock("a").acquire)
        assert one.run(locks.rlock("a").owned) and not other.run(locks.rlock("a").owned)
        assert other.run(locks.rlock("a", wait=0).acquire) is None
        with pytest.raises(LockNotOwned):
            other.run(locks.rlock("a").release)
        lease.release()
    assert not held()


def test_a_lock_that_two_threads_transactions_keep_is_lent_to_neither():
    def release_and_take(lease):
        with atomic():
            lease.release()
            again = locks.lock("a").acquire(blocking=False)
        connection.close()
        return again

    with atomic():
        lease = locks.lock("a").acquire()
        assert elsewhere(lambda: release_and_take(lease)) is None
    assert not held()


def test_alocks_refuses_a_transaction():
    shared = alocks.lock("a")

    async def block():
        async with shared as lease:
            await asyncio.sleep(0.01)
            return lease.valid

    async def several():
        return await asyncio.gather(block(), block(), block())

    for function in (block, shared.acquire, alocks.guarded("a")(block)):
        with atomic(), pytest.raises(LockError, match="outside async_to_sync"):
            async_to_sync(function)()
    assert async_to_sync(several)() == [True] * 3
    assert not held()


def test_the_transaction_of_a_testcase_does_not_count():
    class Case(django.test.TestCase):
        def test_bare(self):
            touch(locks.lock("a"))
            assert not held()

        def test_commit(self):
            with atomic():
                with atomic(), locks.lock("a"):
                    write()
                assert held()
            assert not held() and sql("SELECT id FROM sales")

        def test_rollback(self):
            with suppress(KeyError), atomic(), locks.lock("a"):
                raise KeyError
            assert not held()

        def test_loss(self):
            with pytest.raises(LockLost), atomic():
                with locks.lock("a"):
                    write()
                testing.lose("a")
            assert not sql("SELECT id FROM sales")

        async def test_async(self):
            async with alocks.lock("a") as lease:
                assert lease.valid

    report = io.StringIO()
    result = unittest.TextTestRunner(report).run(unittest.defaultTestLoader.loadTestsFromTestCase(Case))
    assert result.wasSuccessful() and result.testsRun == 5, report.getvalue()
