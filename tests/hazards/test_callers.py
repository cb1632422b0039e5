"""One thread serves many callers, each in a `contextvars` context of its own."""

import asyncio
import gc
import threading
from contextlib import ExitStack
from contextvars import Context, copy_context
from typing import Annotated

import httpx
import pytest
from fastapi import Depends, FastAPI

import redlatch
from redlatch import LockNotOwned
from tests.support.waiting import logged

REENTRANT = {"rlock": lambda locks: locks.rlock("doc"), "write": lambda locks: locks.rwlock("doc").write}


@pytest.fixture(params=REENTRANT)
def reentrant(request):
    return REENTRANT[request.param]


@pytest.mark.parametrize("used_before", [False, True])
def test_two_contexts_on_one_thread_are_rivals(locks, reentrant, used_before):
    if used_before:
        locks.lock("at start-up").acquire()
    first, second = copy_context(), copy_context()
    lease = first.run(reentrant(locks).acquire)
    for _ in range(2):
        assert second.run(reentrant(locks).acquire, False) is None
        assert second.run(locks.rwlock("doc").read.acquire, False) is None
        assert reentrant(locks).acquire(blocking=False) is None
        assert not second.run(reentrant(locks).owned)
        with pytest.raises(LockNotOwned):
            second.run(reentrant(locks).release)
        assert first.run(reentrant(locks).acquire, False).token == lease.token


async def test_two_contexts_in_one_task_are_rivals(locks, reentrant):
    assert copy_context().run(reentrant(locks).acquire)
    assert copy_context().run(reentrant(locks).acquire, False) is None


def test_a_copy_made_while_holding_reenters_and_so_does_the_holder_afterwards(locks, reentrant):
    def reenter():
        lease = reentrant(locks).acquire(blocking=False)
        lease.release()
        return lease.token

    with reentrant(locks) as outer:
        for _ in range(20):
            assert copy_context().run(reenter) == reenter() == outer.token


def test_another_context_is_neither_warned_of_itself_nor_refused_as_a_reader(locks, caplog):
    copy_context().run(locks.lock("a").acquire)
    copy_context().run(locks.rwlock("b").read.acquire)
    for lock in (locks.lock("a"), locks.multi(["a", "c"]), locks.rwlock("b").write):
        assert copy_context().run(lock.acquire, timeout=0.01) is None
    assert logged(caplog) == ""


def test_a_thread_owns_and_releases_through_its_lock_object_in_any_context(locks, reentrant):
    lock = reentrant(locks)
    copy_context().run(lock.acquire)
    assert copy_context().run(lock.owned)
    copy_context().run(lock.release)
    assert not lock.locked()


@pytest.mark.parametrize("way", ["release", "ExitStack"])
def test_each_context_lets_go_of_its_own_lease_on_a_shared_object(locks, way):
    shared, contexts, stacks = locks.semaphore("pool", 2), (Context(), Context()), (ExitStack(), ExitStack())
    if way == "release":
        leases = [context.run(shared.acquire) for context in contexts]
    else:
        leases = [context.run(stack.enter_context, shared) for context, stack in zip(contexts, stacks, strict=True)]
    contexts[0].run(shared.release if way == "release" else stacks[0].close)
    assert [lease.valid for lease in leases] == [False, True]


def test_a_long_lived_context_does_not_grow(locks):
    def objects_after_a_round():
        held = locks.rlock("first").acquire()
        for number in range(300):
            # Hand over hand, released in another context, with a copy that locks in between.
            earlier, held = held, locks.rlock(str(number)).acquire()
            Context().run(earlier.release)
            copy_context().run(locks.rlock("in a copy").acquire).release()
        held.release()
        gc.collect()
        return len(gc.get_objects())

    before = objects_after_a_round()
    assert objects_after_a_round() - before < 100


async def test_requests_that_share_a_pool_thread_in_fastapi_take_turns(locks, reentrant, caplog):
    app, inside, tokens, threads = FastAPI(), [], [], []

    def dependency():
        threads.append(threading.get_ident())
        with reentrant(locks) as lease:
            yield lease

    @app.get("/")
    async def edit(lease: Annotated[redlatch.Lease, Depends(dependency)]):
        inside.append(lease)
        tokens.append(lease.token)
        await asyncio.sleep(0.1)
        alone = inside == [lease]
        inside.remove(lease)
        return alone

    async def get(delay):
        # By then the earlier request's thread is back in the pool.
        await asyncio.sleep(delay)
        return (await client.get("/")).json()

    locks.lock("connect").acquire().release()
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://app") as client:
        assert await asyncio.gather(*(get(0.03 * number) for number in range(4))) == [True] * 4
    assert len(set(threads)) < len(threads)
    assert len(set(tokens)) == 4
    assert locks.statuses() == []
    assert logged(caplog) == ""
