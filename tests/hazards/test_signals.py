"""A signal handler runs on the main thread between any two bytecodes."""

import itertools
import signal

import pytest

from redlatch._stores.redis.transport.topology import Topology
from tests.hazards.children import program
from tests.hazards.steps import LONG, all_free, queued, soon

SEED = 1


@pytest.mark.parametrize(
    ("scenario", "threads"),
    [("first_use", 0), ("executing", 0), *itertools.product(["raising", "releasing", "closing"], [0, 3])],
)
async def test_a_handler_at_any_point_of_a_with_statement(python, scenario, threads):
    child = python("-m", "tests.hazards.alarms", scenario, SEED, threads)
    assert await child.finish(50) == ["unharmed"]
    assert "Traceback" not in child.stderr


@pytest.mark.parametrize("scenario", ["raising", "releasing", "closing"])
async def test_a_handler_at_any_point_in_the_memory_store(python, scenario):
    source = "import os, runpy; os.environ['REDLATCH_URL'] = 'memory://'; runpy.run_module(%r, run_name='__main__')"
    child = python("-c", source % "tests.hazards.alarms", scenario, SEED, 3)
    assert await child.finish(50) == ["unharmed"]
    assert "Traceback" not in child.stderr


async def waiting_child(python, rival, handler):
    """It holds "own", and waits for "job" until its handler for SIGTERM does something."""
    source = f"""
        import signal
        locks = connect(ttl={LONG})
        own = locks.lock("own").acquire()
        signal.signal(signal.SIGTERM, lambda *_: ({handler}, say("handled")))
        try:
            with locks.lock("job"):
                say("entered")
        except (redlatch.LockError, SystemExit) as error:
            say(type(error).__name__)
        input()
    """
    lease = await rival.lock("job").acquire()
    child = python("-c", program("blocking", source))
    await queued(rival, "job", 1)
    child.signal(signal.SIGTERM)
    return child, lease


async def test_a_handler_releases_while_its_thread_waits(python, rival):
    child, lease = await waiting_child(python, rival, "own.release()")
    assert await soon(child.line()) == "handled"
    assert not await rival.lock("own").locked()
    await lease.release()
    assert await soon(child.line()) == "entered"


async def test_a_handler_closes_the_client_while_its_thread_waits(python, rival):
    child, lease = await waiting_child(python, rival, "locks.close()")
    assert [await soon(child.line()), await soon(child.line())] == ["handled", "LockUnavailable"]
    await lease.release()
    await all_free(rival)


async def test_a_handler_that_raises_gives_up_the_place_in_the_queue(python, rival):
    child, _ = await waiting_child(python, rival, "sys.exit()")
    assert await soon(child.line()) == "SystemExit"
    await soon(queued(rival, "job", 0))


async def test_ctrl_c_frees_the_lock(spawn, rival):
    child = spawn(f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)

        async def main():
            async with connect(ttl={LONG}).lock("job"):
                say("held")
                await sleep(100)

        try:
            run(main)
        except KeyboardInterrupt:
            say("interrupted")
            input()
    """)
    await child.line()
    child.signal(signal.SIGINT)
    assert await child.line() == "interrupted"
    await all_free(rival)


def test_a_handler_that_cuts_a_refusal_short_loses_nobody_elses_call(server, locks, monkeypatch):
    """The call is refused with NOSCRIPT, and the interrupted thread is the one that reads for all."""
    locks.lock("warm").acquire().release()
    with server.redis() as admin:
        admin.script_flush()
    on_failure, seen = Topology.on_failure, []

    def interrupted(self, link, call, failure):
        seen.append(call)
        if len(seen) == 1:
            raise KeyboardInterrupt
        on_failure(self, link, call, failure)

    monkeypatch.setattr(Topology, "on_failure", interrupted)
    with pytest.raises(KeyboardInterrupt):
        locks.lock("a").acquire()
    assert seen.count(seen[0]) > 1
