"""A holder that cannot run: the GIL is held, the loop is blocked, or the process is stopped."""

import asyncio
import signal

import pytest

from tests.hazards.steps import LONG, SOON, TTL
from tests.support.waiting import async_until


def paused_holder(options, pause, then="pass"):
    # A call through PyDLL keeps the GIL.
    return f"""
        import ctypes

        async def main():
            try:
                async with connect({options}).lock("job") as lease:
                    sys.setswitchinterval(10)
                    ctypes.PyDLL(None).usleep({int(pause * 1e6)})
                    valid = lease.valid
                    sys.setswitchinterval(0.005)
                    say(valid)
                    {then}
            except redlatch.LockError as error:
                say(type(error).__name__)
            else:
                say("finished")

        run(main)
    """


@pytest.mark.parametrize("then", ["pass", "await lease.check(); say('confirmed')", "await sleep(0.5)"])
async def test_a_pause_past_the_ttl_is_a_loss_seen_at_once(spawn, then):
    assert await spawn(paused_holder(f"ttl={TTL}", 1.2 * TTL, then)).finish() == ["False", "LockLost"]


@pytest.mark.parametrize(
    ("then", "said"),
    [
        ("pass", []),
        ("await lease.check(); say(lease.valid)", ["True"]),
        ("await sleep(1); say(lease.valid)", ["True"]),
    ],
    ids=["leaves", "checks", "carries on"],
)
async def test_a_pause_past_the_window_but_within_the_ttl_loses_nothing(spawn, rival, then, said):
    child = spawn(paused_holder(f"ttl={LONG}, grace=1", 1.2, then))
    assert await child.finish() == ["False", *said, "finished"]
    assert not await rival.lock("job").locked()


async def test_a_stopped_holder_does_not_put_its_key_back(spawn, rival, admin):
    child = spawn(f"""
        async def main():
            told = []
            try:
                async with connect(ttl={TTL}).lock("job", on_lost=told.append):
                    say("held")
                    while not told:
                        await sleep(0.01)
            except redlatch.LockLost:
                say("lost")
            await sleep(100)

        run(main)
    """)
    await child.line()
    child.signal(signal.SIGSTOP)
    await (await rival.lock("job").acquire(timeout=SOON)).release()
    admin.config_set("notify-keyspace-events", "KA")
    with admin.pubsub() as writes:
        writes.subscribe("__keyspace@0__:lock:job")
        assert writes.get_message(timeout=SOON)["type"] == "subscribe"
        child.signal(signal.SIGCONT)
        assert await child.line() == "lost"
        assert writes.get_message(timeout=TTL / 2) is None


async def test_a_grant_pushed_to_a_stopped_waiter_is_not_trusted_late(spawn, rival):
    lease = await rival.lock("job").acquire()
    child = spawn(f"""
        async def main():
            async with connect(ttl={TTL}).lock("job") as lease:
                say(lease.token)

        run(main)
    """)

    async def waiting():
        return (await rival.status("job")).waiters

    await async_until(waiting, 30)
    await asyncio.sleep(0.2)
    child.signal(signal.SIGSTOP)
    await lease.release()
    lease = await rival.lock("job").acquire(timeout=SOON)
    child.signal(signal.SIGCONT)
    await async_until(waiting)
    assert child.lines == []
    await lease.release()
    assert int(await child.line()) > lease.token
