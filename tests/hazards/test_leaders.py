"""A leader that is paused, or is stopped from elsewhere."""

import asyncio
import threading

import pytest

import redlatch.asyncio
from tests.hazards.steps import LONG, SOON
from tests.support.waiting import until


@pytest.mark.parametrize(
    ("after_the_pause", "runs"),
    [("lease.valid or await lease.check()", 1), ("if not lease.valid: return 'cut short'", 2)],
)
async def test_after_a_pause_only_work_that_gave_up_is_repeated(spawn, after_the_pause, runs):
    # A call through PyDLL keeps the GIL.
    child = spawn(f"""
        import ctypes
        runs = []

        async def work(lease):
            runs.append(lease)
            if len(runs) == 1:
                sys.setswitchinterval(10)
                ctypes.PyDLL(None).usleep(600_000)
                {after_the_pause}
            return "finished"

        async def main():
            say(await connect(ttl={LONG}, grace=0.5).leader("boss").run(work), len(runs))

        run(main)
    """)
    assert await child.finish() == [f"finished {runs}"]


@pytest.mark.parametrize("role", ["leading", "standing by"])
@pytest.mark.parametrize("way", ["stop", "aclose"])
def test_an_asyncio_leader_is_ended_from_another_loop(server, locks, role, way):
    alocks, ended, leases = redlatch.asyncio.connect(server.url, grace=0, ttl=LONG), [], []
    leader = alocks.leader("boss")

    async def work(lease):
        leases.append(lease)
        await asyncio.sleep(LONG)

    if role == "standing by":
        locks.lock("boss").acquire()
    thread = threading.Thread(target=lambda: ended.append(asyncio.run(leader.run(work))), daemon=True)
    thread.start()
    until(lambda: leases or locks.status("boss").waiters)
    asyncio.run(leader.stop() if way == "stop" else alocks.aclose())
    assert not any(lease.valid for lease in leases)
    thread.join(SOON)
    assert ended == [None]
    assert len(leases) == (role == "leading")
    asyncio.run(alocks.aclose())
