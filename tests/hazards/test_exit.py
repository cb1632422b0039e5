"""The interpreter exits: promptly, silently, and without leaving its locks to expire."""

import pytest

from tests.hazards.children import program
from tests.hazards.steps import LONG, SOON, queued

DEV = "-X", "dev"

ENDINGS = {
    "holding": """
        async def main():
            await locks.lock("job").acquire()
            await locks.semaphore("pool", 2).acquire()
            await sleep(0.3)

        run(main)
    """,
    "released": """
        async def main():
            async with locks.lock("job"):
                await sleep(0.3)

        run(main)
    """,
    "closed": """
        async def main():
            async with locks:
                await locks.lock("job").acquire()

        run(main)
    """,
    "sys.exit in the block": """
        async def main():
            async with locks.lock("job"):
                sys.exit()

        run(main)
    """,
    "in a suspended generator": """
        async def dependency():
            async with locks.lock("job"):
                yield

        async def main():
            async for _ in block:
                break

        block = dependency()
        run(main)
    """,
    "first use in atexit": """
        async def main():
            async with locks.lock("job"):
                pass
            await locks.lock("kept").acquire()

        atexit.register(run, main)
    """,
}


@pytest.mark.parametrize(("ending", "flags"), [("holding", ()), *((ending, DEV) for ending in ENDINGS)], ids=str)
async def test_the_exit_is_silent_and_frees_the_locks(spawn, rival, admin, ending, flags):
    child = spawn(f"\n        import atexit; locks = connect(ttl={LONG})" + ENDINGS[ending], *flags)
    await child.finish()
    assert child.stderr == ""
    assert admin.info("commandstats").keys() & {"cmdstat_eval", "cmdstat_evalsha"}
    assert await rival.statuses() == []


async def test_locking_in_a_handler_that_was_registered_before_the_import(python, face, rival):
    source = """
        locks = connect()

        async def main():
            async with locks.lock("job") as lease:
                say(lease.valid)

        run(main)
    """
    child = python("-c", "import atexit; atexit.register(lambda: run(main))" + program(face, source))
    assert await child.finish() == ["True", "True"]
    assert child.stderr == ""
    assert await rival.statuses() == []


@pytest.mark.parametrize("fault", ["freeze", "kill"])
async def test_an_exit_during_an_outage_is_prompt(spawn, server, fault):
    child = spawn(f"""
        run(connect(ttl={LONG}).lock("job").acquire)
        say("held")
        input()
    """)
    await child.line()
    getattr(server, fault)()
    child.go_on()
    await child.finish(SOON)
    assert child.stderr == ""
    server.thaw()


async def test_daemon_threads_that_hold_and_wait_do_not_delay_the_exit(python, rival):
    source = f"""
        import threading
        locks = connect(ttl={LONG})

        def work():
            with locks.lock("job"):
                time.sleep(100)

        for _ in range(3):
            threading.Thread(target=work, daemon=True).start()
        input()
    """
    child = python(*DEV, "-c", program("blocking", source))
    await queued(rival, "job", 2)
    child.go_on()
    await child.finish(SOON)
    assert child.stderr == ""
    # The holder's thread ran until the very end, so a release before that would have let a rival in beside it.
    assert await rival.lock("job").locked()
