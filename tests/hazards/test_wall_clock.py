import pytest

from tests.hazards.children import program
from tests.hazards.steps import TTL, join_queue, queued, soon

# Before any import, so that `from time import time` gets it too.
SKEW = """
import time
real, real_gettime = time.time, time.clock_gettime
time.time = lambda: real() + {offset}
time.time_ns = lambda: int(time.time() * 1e9)
time.clock_gettime = lambda clock: time.time() if clock == time.CLOCK_REALTIME else real_gettime(clock)
"""


@pytest.mark.parametrize(
    "offset", ["3600", "-3600", "(-3600, 0, 3600)[int(real() * 10) % 3]"], ids=["ahead", "behind", "jumping"]
)
async def test_order_tokens_and_expiry_ignore_a_clients_clock(python, face, rival, offset):
    source = f"""
        async def main():
            async with connect(ttl={TTL}).lock("job", wait=30) as lease:
                for _ in range(15):
                    await sleep({TTL / 10})
                    assert 0 < lease.remaining <= {TTL}
                say(lease.token)
                await sleep(100)

        run(main)
    """
    first = await rival.lock("job").acquire()
    earlier = await join_queue(rival, rival.lock("job"))
    child = python("-c", SKEW.format(offset=offset) + program(face, source))
    await queued(rival, "job", 2)
    later = await join_queue(rival, rival.lock("job"))
    await first.release()
    second = await soon(earlier)
    await second.release()
    token = int(await child.line())
    assert not later.done()
    child.kill()
    assert second.token < token < (await soon(later)).token
