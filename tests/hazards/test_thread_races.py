"""Many threads share one client's sockets, and are switched between almost any two bytecodes."""

from tests.hazards.children import program
from tests.hazards.steps import LONG


async def test_no_wake_up_is_lost_and_no_place_is_left(python):
    source = f"""
        import random
        from concurrent.futures import ThreadPoolExecutor
        sys.setswitchinterval(1e-6)
        locks, holders = connect(ttl={LONG}), {{}}

        def work(seed):
            chance, entered = random.Random(seed), 0
            for _ in range(80):
                name = chance.choice("ab")
                if lease := locks.lock(name).acquire(timeout=chance.choice([0, 0.001, 0.005, -1])):
                    assert holders.setdefault(name, lease) is lease
                    time.sleep(0)
                    del holders[name]
                    lease.release()
                    entered += 1
            return entered

        with ThreadPoolExecutor(12) as pool:
            say(min(pool.map(work, range(12))))
        say(locks.statuses())
    """
    # A heartbeat would find a missed grant only after a third of the ttl.
    fewest_entries, left = await python("-c", program("blocking", source)).finish(LONG / 4)
    assert int(fewest_entries) > 10
    assert left == "[]"
