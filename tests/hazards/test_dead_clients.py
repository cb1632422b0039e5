"""Holders and waiters are killed."""

import asyncio
import signal
import time

import pytest

from tests.hazards.children import program
from tests.hazards.steps import LONG, SOON, TTL, join_queue, queued, soon


def twenty_waiters(ttl):
    """Each has a client, and so connections, of its own."""
    source = f"""
        async def main():
            await asyncio.gather(*(connect(ttl={ttl}).lock("job").acquire() for _ in range(20)))

        run(main)
    """
    return "-c", program("asyncio", source)


def holder(lock):
    return f"""
        async def main():
            async with connect(ttl={TTL}).{lock}:
                say("held")
                await sleep(100)

        run(main)
    """


@pytest.mark.parametrize(("death", "ttl"), [(signal.SIGKILL, LONG), (signal.SIGSTOP, 2 * TTL)], ids=["killed", "mute"])
async def test_twenty_dead_waiters_cost_at_most_one_ttl(client, python, server, rival, death, ttl):
    lease = await rival.lock("job").acquire()
    child = python(*twenty_waiters(ttl))
    await queued(rival, "job", 20)
    live = await join_queue(rival, client(server.url, ttl=ttl).lock("job"))
    await asyncio.sleep(0.5)
    child.signal(death)
    if death == signal.SIGKILL:
        child.kill()
    await lease.release()
    assert await soon(live)


async def test_a_dead_holder_frees_the_lock_at_its_ttl(client, spawn, server, rival):
    child = spawn(holder('lock("job")'))
    await child.line()
    waiter = await join_queue(rival, client(server.url, ttl=LONG).lock("job"))
    child.kill()
    assert await soon(waiter)


async def test_a_dead_holder_and_a_dead_first_waiter(client, python, server, rival):
    children = [python("-c", program("asyncio", holder('lock("job")')))]
    await children[0].line()
    children.append(python("-c", program("asyncio", holder('lock("job")'))))
    await queued(rival, "job", 1)
    waiter = await join_queue(rival, client(server.url, ttl=TTL).lock("job"))
    for child in children:
        child.kill()
    assert await soon(waiter)


async def test_exactly_one_permit_returns(client, spawn, server):
    pool = client(server.url, ttl=TTL).semaphore("pool", 3)
    live = [await pool.acquire(), await pool.acquire()]
    child = spawn(holder('semaphore("pool", 3)'))
    await child.line()
    assert await pool.acquire(blocking=False) is None
    child.kill()
    live.append(await pool.acquire(timeout=SOON))
    assert await pool.acquire(timeout=1.5 * TTL) is None
    assert [lease.valid for lease in live] == [True] * 3


async def test_a_dead_reader_lapses_beside_a_live_one(client, spawn, server, rival):
    reader = await client(server.url, ttl=LONG).rwlock("doc").read.acquire()
    child = spawn(holder('rwlock("doc").read'))
    await child.line()
    assert len((await rival.status("doc")).holders) == 2
    writer = await join_queue(rival, rival.rwlock("doc").write)
    child.kill()
    deadline = time.monotonic() + SOON
    while [each.token for each in (await rival.status("doc")).holders] != [reader.token]:
        assert time.monotonic() < deadline
        await reader.extend(LONG)
        await asyncio.sleep(0.05)
    assert not writer.done()
    await reader.release()
    assert await soon(writer)
