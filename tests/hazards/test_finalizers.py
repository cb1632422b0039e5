"""The garbage collector leaves a `with` block, on whichever thread happens to allocate."""

from tests.hazards.children import program
from tests.hazards.steps import LONG, all_free


async def test_abandoned_generators_release_from_inside_other_calls(python, rival):
    source = f"""
        import gc, random
        locks, chance = connect(ttl={LONG}), random.Random(1)

        def rows(name):
            with locks.lock(name):
                yield

        for number in range(100):
            cycle = [rows(str(number))]
            next(cycle[0])
            cycle.append(cycle)
            del cycle
            gc.set_threshold(chance.randrange(1, 40))
            with locks.lock("other"):
                pass
        gc.collect()
        say("collected")
        input()
    """
    child = python("-c", program("blocking", source))
    assert await child.line() == "collected"
    await all_free(rival)
    assert child.stderr == ""
