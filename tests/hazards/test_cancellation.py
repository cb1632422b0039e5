"""A task is cancelled, or its client closed, after each turn of the event loop."""

import asyncio
import itertools
import selectors

import pytest

import redlatch.asyncio
from redlatch import LockLost, LockUnavailable
from tests.hazards.steps import LONG, all_free, soon, warm_up

KINDS = {
    "lock": lambda locks: locks.lock("job"),
    "rlock": lambda locks: locks.rlock("job"),
    "read": lambda locks: locks.rwlock("job").read,
    "multi": lambda locks: locks.multi(["a", "job", "z"]),
}


class PatientSelector(selectors.DefaultSelector):
    """Gives a reply time to arrive, so that a turn of the loop is a step of the protocol and not an idle spin."""

    def select(self, timeout=None):
        return super().select(0.002 if timeout == 0 else timeout)


def run_in_steps(main):
    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(PatientSelector())) as runner:
        runner.run(main())


async def turns(count):
    for _ in range(count):
        await asyncio.sleep(0)


async def block(lock):
    async with lock:
        await turns(1)


async def release_after(count, lease):
    await turns(count)
    await lease.release()


def connect(server):
    return redlatch.asyncio.connect(server.url, ttl=LONG, grace=0)


@pytest.mark.parametrize("again_after", [None, 1, 2], ids=["once", "twice", "twice, later"])
@pytest.mark.parametrize("contended", [False, True], ids=["free", "contended"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_cancel_at_any_step_comes_out_and_frees_the_lock(server, kind, contended, again_after):
    async def main():
        async with connect(server) as locks, connect(server) as rival:
            await (warm_up(locks) if contended else block(KINDS[kind](locks)))
            for step in itertools.count():
                others = [release_after(6, await rival.lock("job").acquire())] if contended else []
                task, others = asyncio.create_task(block(KINDS[kind](locks))), asyncio.gather(*others)
                await turns(step)
                cancelled = task.cancel()
                if again_after:
                    await turns(again_after)
                    task.cancel()
                await soon(asyncio.wait([task, others]))
                await all_free(rival)
                if not cancelled:
                    break
                assert task.cancelled()
            assert step > 4
            task.result()

    run_in_steps(main)


def test_cancelling_the_first_caller_does_not_strand_those_who_share_its_connecting(server):
    async def main():
        for step in itertools.count():
            async with connect(server) as locks:
                first, second = (asyncio.create_task(block(locks.lock("job"))) for _ in range(2))
                await turns(step)
                cancelled = first.cancel()
                await soon(second)
                await all_free(locks)
            if not cancelled:
                return

    run_in_steps(main)


@pytest.mark.parametrize("used_before", [False, True])
def test_closing_at_any_step_of_an_acquire_leaves_no_lease_that_close_cannot_reach(server, used_before):
    async def main():
        async with connect(server) as rival:
            for step in itertools.count():
                locks = connect(server)
                if used_before:
                    await block(locks.lock("job"))
                task = asyncio.create_task(locks.lock("job").acquire())
                await turns(step)
                finished = task.done()
                await locks.aclose()
                await soon(asyncio.wait([task]))
                assert isinstance(task.exception(), LockUnavailable | LockLost | None)
                await locks.aclose()
                await all_free(rival, 3)
                if finished:
                    return

    run_in_steps(main)


async def test_a_timeout_around_a_wait_gives_up_the_place(open_on, server, rival):
    lease = await rival.lock("job").acquire()
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.2), open_on("asyncio", server.url, ttl=LONG).lock("job"):
            pytest.fail("the body ran")
    await lease.release()
    await all_free(rival)


def test_tasks_cancelled_by_the_end_of_asyncio_run_leave_nothing(server, locks):
    client, tasks = connect(server), []

    async def hold(name):
        async with client.lock(name):
            await asyncio.sleep(LONG)

    async def main():
        tasks.extend(asyncio.create_task(hold(f"job:{number % 5}")) for number in range(20))
        while sum(len(status.waiters) for status in await client.statuses()) < 15:
            await asyncio.sleep(0.01)

    asyncio.run(main())
    assert locks.statuses() == []
    asyncio.run(client.aclose())
