import asyncio

from tests.hazards.children import program
from tests.hazards.steps import SOON, TTL, queued


async def test_a_childs_lock_is_renewed(spawn, rival):
    child = spawn(f"""
        locks = connect(ttl={TTL})

        async def use():
            async with locks.lock("before"):
                await sleep(0.2)

        async def hold():
            async with locks.lock("job") as lease:
                say("held")
                await sleep({3 * TTL})
                say(lease.valid)

        run(use)
        if os.fork() == 0:
            run(hold)
        else:
            sys.exit(os.wait()[1] != 0)
    """)
    assert await child.line() == "held"
    assert await rival.lock("job").acquire(timeout=SOON)
    assert await child.finish() == ["True"]


async def test_a_child_that_leaves_the_block_does_not_release(spawn, face, rival):
    # An event loop cannot be shut down in a forked child, so there it exits the hard way.
    child = spawn(f"""
        locks = connect(ttl={TTL})

        async def main():
            async with locks.lock("job") as lease:
                if pid := os.fork():
                    while not os.waitpid(pid, os.WNOHANG)[0]:
                        await sleep(0.01)
                    say(lease.token)
                    await sleep({2 * TTL})
                    say(lease.valid)
                else:
                    say("child", lease.valid)
            if not pid:
                {"sys.exit" if face == "blocking" else "os._exit"}(0)

        run(main)
    """)
    assert await child.line() == "child False"
    token = int(await child.line())
    assert [holder.token for holder in (await rival.status("job")).holders] == [token]
    assert await child.finish() == ["True"]
    assert "Traceback" not in child.stderr


async def test_a_child_can_neither_reenter_nor_release(python):
    source = """
        lock = connect().rlock("job")
        with lock as lease:
            if os.fork() == 0:
                say(lock.owned(), lock.acquire(blocking=False))
                for misuse in (lease.release, lock.release, lease.check):
                    try:
                        misuse()
                    except redlatch.LockError as error:
                        say(type(error).__name__)
                sys.exit()
            os.wait()
            say(lease.execute(("ECHO", "held")))
    """
    child = python("-c", program("blocking", source))
    assert await child.finish() == ["False None", *["LockNotOwned"] * 3, "[b'held']"]


async def test_a_child_does_not_keep_a_dead_parents_lease_alive(spawn, rival):
    parent = spawn(f"""
        locks = connect(ttl={TTL})

        async def work():
            async with locks.lock("other"):
                say("working")
                await sleep(100)

        run(locks.lock("job").acquire)
        if os.fork() == 0:
            run(work)
        time.sleep(100)
    """)
    assert await parent.line() == "working"
    parent.kill()
    assert await rival.lock("job").acquire(timeout=SOON)
    await asyncio.sleep(TTL)
    assert await rival.lock("other").locked()


async def test_a_child_does_not_keep_a_dead_parents_place_in_the_queue(python, rival):
    source = """
        import threading
        threading.Thread(target=connect(ttl=100).lock("job").acquire).start()
        input()
        time.sleep(0.5)
        if os.fork() == 0:
            say("forked")
        time.sleep(100)
    """
    lease = await rival.lock("job").acquire()
    parent = python("-c", program("blocking", source))
    await queued(rival, "job", 1)
    parent.go_on()
    await parent.line()
    parent.kill()
    await asyncio.sleep(0.2)
    await lease.release()
    assert await rival.lock("job").acquire(timeout=SOON)


async def test_forking_while_other_threads_are_in_the_client(python):
    source = """
        import threading
        locks = connect()

        def churn():
            while True:
                with locks.lock("hot"):
                    pass

        with locks.lock("first"):
            for _ in range(3):
                threading.Thread(target=churn, daemon=True).start()
        for number in range(15):
            if os.fork() == 0:
                with locks.lock("hot", wait=20):
                    say(number)
                os._exit(0)
            os.wait()
    """
    assert await python("-c", program("blocking", source)).finish() == [str(number) for number in range(15)]
