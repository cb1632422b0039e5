"""A user's test suite, run in this order by test_pytest_plugin.py. REDLATCH_URL starts as the developer's Redis."""

import asyncio
import os
import threading

import pytest

import redlatch
from redlatch import testing

DEVELOPERS = os.environ["REDLATCH_URL"]
locks, alocks, pinned = redlatch.connect(), redlatch.asyncio.connect(), redlatch.connect(DEVELOPERS)
locks.status("used on import")
asyncio.run(alocks.status("used on import"))
pinned_lease = pinned.lock("pinned").acquire()
leaked = []


@pytest.fixture(scope="module")
def long_lived(redlatch_session_server):
    with redlatch_session_server.redis() as redis, locks.lock("set-up"):
        assert redis.exists("lock:set-up")
    return os.environ["REDLATCH_URL"]


def test_clients_that_were_already_used_move_to_the_throwaway_server(long_lived, redlatch_server):
    assert os.environ["REDLATCH_URL"] == redlatch_server.url == long_lived != DEVELOPERS
    leaked.extend([locks.lock("a").acquire(blocking=False), asyncio.run(alocks.lock("b").acquire(blocking=False))])
    assert redlatch_server.redis().exists("lock:a", "lock:b") == 2
    assert locks.once("cached", lambda: 1, keep=600) == 1


def test_nothing_is_left_of_the_last_test(redlatch_server):
    assert [lease.valid for lease in leaked] == [False, False]
    assert locks.statuses() == []
    assert locks.once("cached", lambda: 2, keep=600) == 2
    assert pinned_lease.valid


@pytest.mark.parametrize("fault", ["kill", "freeze", "kill"])
def test_an_outage_ends_with_its_test(redlatch_server, fault):
    assert locks.lock("a").acquire(blocking=False)
    getattr(redlatch_server, fault)()


def test_losing_a_blocking_lease(redlatch_server):
    told = threading.Event()
    with pytest.raises(redlatch.LockLost), locks.lock("a", on_lost=lambda lease: told.set()) as lease:
        testing.lose("a")
        assert not lease.valid
    assert told.wait(30)
    with locks.lock("a", wait=10) as later:
        assert later.token > lease.token
    with pytest.raises(redlatch.LockNotOwned):
        testing.lose("a")


@pytest.mark.parametrize("from_thread", [False, True])
def test_losing_an_asyncio_lease_cancels_its_body(redlatch_server, from_thread):
    async def work(entered):
        async with alocks.lock("a"):
            entered.set()
            await asyncio.sleep(600)

    async def main():
        task = asyncio.create_task(work(entered := asyncio.Event()))
        await entered.wait()
        await asyncio.to_thread(testing.lose, "a") if from_thread else testing.lose("a")
        await asyncio.wait_for(task, 30)

    with pytest.raises(redlatch.LockLost):
        asyncio.run(main())


@pytest.fixture(scope="module")
def runner():
    with asyncio.Runner() as shared:
        yield shared


@pytest.mark.parametrize("time", [1, 2])
def test_a_loop_that_outlives_its_tests(redlatch_server, runner, time):
    assert runner.run(alocks.lock("a").acquire(blocking=False))
