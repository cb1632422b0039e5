"""Threads, connections and memory do not grow with use."""

import asyncio

import pytest

from tests.hazards.children import program
from tests.hazards.steps import queued
from tests.support.waiting import async_until

ROUND = 200


async def test_memory_after_released_refused_and_never_released_leases(spawn, admin):
    child = spawn(f"""
        import gc

        async def objects_after_a_round(number):
            for name in (f"{{number}}:{{each}}" for each in range({ROUND})):
                await (await locks.lock(name).acquire()).release()
                assert await locks.semaphore("full", 1).acquire(blocking=False) is None
                await locks.lock(name, ttl=1, renew=False).acquire()
                await locks.multi([name + "a", name + "b"], ttl=1, renew=False).acquire()
                await shared.acquire()
            while len(await locks.statuses()) > 1:
                await sleep(0.5)
            await sleep(0.4)
            gc.collect()
            return len(gc.get_objects())

        async def main():
            await locks.semaphore("full", 1).acquire()
            before = await objects_after_a_round(0)
            say(await objects_after_a_round(1) - before)

        locks = connect()
        shared = locks.semaphore("pool", 10_000, ttl=1, renew=False)
        run(main)
    """)
    assert int(await child.line()) < ROUND
    await child.finish()
    assert admin.dbsize() <= 3, "more than the state, its index and its canary"
    assert sum(admin.hlen(key) for key in admin.scan_iter(_type="hash")) < ROUND / 10


async def test_threads_and_connections_with_many_leases_and_waiters(python, face, admin, rival):
    waiting = {
        "blocking": "threading.Thread(target=lock.acquire, name='caller', daemon=True).start()",
        "asyncio": "tasks.append(asyncio.create_task(lock.acquire()))",
    }
    source = f"""
        import threading

        async def main():
            locks, tasks = connect(), []
            for number in range(300):
                await locks.lock(f"held:{{number}}").acquire()
            for lock in [locks.lock("job")] * 100:
                {waiting[face]}
            while len((await locks.status("job")).waiters) < 100:
                await sleep(0.05)
            await sleep(0.5)
            say(sum(thread.name not in ("caller", "MainThread") for thread in threading.enumerate()))
            await sleep(100)

        run(main)
    """
    await rival.lock("job").acquire()
    await asyncio.sleep(0.3)
    before = len(admin.client_list())
    child = python("-c", program(face, source))
    assert int(await child.line()) <= 1
    await queued(rival, "job", 100)
    assert len(admin.client_list()) - before <= 2


@pytest.mark.parametrize("ending", ["await locks.aclose()", "pass"], ids=["closed", "dropped"])
@pytest.mark.parametrize("loops", ["run(all_uses)", "for _ in range(20): run(use)"], ids=["one loop", "a loop each"])
async def test_clients_leave_no_sockets_or_threads(spawn, face, admin, ending, loops):
    source = f"""
        import gc, threading

        def resources():
            gc.collect()
            return len(os.listdir("/dev/fd")), threading.active_count()

        async def use():
            locks = connect()
            async with locks.semaphore("job", 1):
                await locks.semaphore("job", 1).acquire(timeout=0.01)
            {ending}

        async def all_uses():
            for _ in range(20):
                await use()

        before = resources()
        {loops}
        deadline = time.monotonic() + 10
        while resources() != before and time.monotonic() < deadline:
            time.sleep(0.1)
        say(resources() == before, resources(), before)
        input()
    """
    child = spawn(source, "-W", "always::ResourceWarning")
    assert (await child.line()).startswith("True")
    await async_until(lambda: len(admin.client_list()) == 1)
    # Like asyncio's own transports, a client that is left open when its loop closes may warn as it is collected.
    assert child.stderr == "" or (face, ending) == ("asyncio", "pass")
