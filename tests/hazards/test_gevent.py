import pytest

PATCH = "from gevent import monkey; monkey.patch_all()\n"
IMPORT = "import redlatch\n"
CONNECT = "locks = redlatch.connect(ttl=1)\n"
WORK = """
import gevent
shared, inside, counts = locks.rlock("job"), [], []

def work():
    for _ in range(3):
        with shared, shared:
            inside.append(None)
            gevent.sleep(0.001)
            counts.append(len(inside))
            inside.pop()

gevent.joinall([gevent.spawn(work) for _ in range(20)], raise_error=True)
with shared as lease:
    impatient = gevent.spawn(gevent.with_timeout, 0.2, shared.acquire, timeout_value="gave up")
    killed = gevent.spawn(shared.acquire)
    gevent.sleep(0.3)
    killed.kill()
    gevent.sleep(1.2)
    assert impatient.get() == "gave up" and not locks.status("job").waiters
    print(len(counts), max(counts), lease.valid)
"""


@pytest.mark.parametrize(
    "start",
    [PATCH + IMPORT + CONNECT, IMPORT + PATCH + CONNECT, IMPORT + CONNECT + PATCH],
    ids=["before import", "after import", "after connect"],
)
async def test_greenlets_that_share_an_rlock_exclude_each_other(python, start):
    child = python("-c", start + WORK)
    assert await child.finish() == ["60 1 True"]
    assert "Traceback" not in child.stderr
