"""What is particular to `memory://`. The contract suite covers the rest."""

import asyncio
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from operator import methodcaller

import pytest

import redlatch
from redlatch import LockError, LockLost, testing
from redlatch._stores.memory.store import MemoryLocation
from tests.hazards.children import program
from tests.hazards.steps import SOON


async def test_it_never_imports_redis_py(python, face):
    source = """
        async def main():
            async with connect("memory://").lock("job"):
                say([name for name in sys.modules if name.startswith(("redis", "hiredis"))])

        del os.environ["REDLATCH_URL"]
        run(main)
    """
    assert await python("-c", program(face, source)).finish() == ["[]"]


def test_clients_share_it_by_url_and_prefix(connect, redlatch_memory):
    with connect(None).lock("job"):
        assert connect(redlatch_memory).lock("job").locked()
        assert connect(f' "{redlatch_memory}"\n').lock("job").locked()
        assert not connect(redlatch_memory + "-other").lock("job").locked()
        assert not connect(redlatch_memory, prefix="other:").lock("job").locked()


def test_threads_and_event_loops_exclude_each_other(connect, redlatch_memory):
    locks, alocks, tokens = connect(None), redlatch.asyncio.connect(), []

    def blocking():
        for _ in range(100):
            with locks.lock("job", wait=SOON) as lease:
                before = list(tokens)
                time.sleep(0.0001)
                tokens[:] = [*before, lease.token]

    async def awaiting():
        for _ in range(100):
            async with alocks.lock("job", wait=SOON) as lease:
                before = list(tokens)
                await asyncio.sleep(0)
                tokens[:] = [*before, lease.token]

    with ThreadPoolExecutor(4) as pool:
        for job in [pool.submit(work) for work in [blocking, lambda: asyncio.run(awaiting())] * 2]:
            job.result()
    assert len(tokens) == 400
    assert tokens == sorted(set(tokens))


def test_the_lease_of_a_loop_that_ended_expires(connect, redlatch_memory):
    lease = asyncio.run(redlatch.asyncio.connect(ttl=0.2).lock("job").acquire())
    assert connect(None).lock("job").acquire(timeout=SOON)
    assert not lease.valid
    with pytest.raises(LockLost):
        asyncio.run(lease.release())


async def test_a_test_can_lose_a_lease_and_cannot_execute(client, redlatch_memory):
    locks = client(None)
    lease = await locks.lock("job").acquire()
    with pytest.raises(LockError, match="memory:// is not Redis"):
        await lease.execute(("PING",))
    testing.lose("job")
    assert not lease.valid
    assert await locks.statuses() == []


async def test_a_forked_child_refuses_only_what_its_parent_has_used(python):
    source = """
        used, unused = connect("memory://used"), connect("memory://unused")
        used.lock("job").acquire().release()
        if os.fork() == 0:
            say(bool(unused.lock("job").acquire()))
            for locks in (used, connect("memory://used", prefix="other:")):
                try:
                    locks.lock("job").acquire()
                except redlatch.LockError as error:
                    say("use Redis" in str(error))
            sys.exit()
        os.wait()
    """
    assert await python("-c", program("blocking", source)).finish() == ["True"] * 3


def test_a_lock_that_is_sent_to_another_process_refuses(connect, redlatch_memory):
    lock = connect(redlatch_memory).lock("job")
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as pool, pytest.raises(LockError, match="use Redis"):
        pool.submit(methodcaller("locked"), lock).result()


def test_what_expired_goes_without_being_asked_for_again(connect, redlatch_memory):
    locks = connect(None)
    for name in map(str, range(100)):
        locks.once(name, lambda: 1, keep=0.05, min_hold=0.05)
    time.sleep(0.06)
    for _ in range(200):
        locks.lock("other").acquire().release()
    table = MemoryLocation(redlatch_memory.removeprefix("memory://")).table("lock:")
    assert (table.rows, table.results) == ({}, {})
