import pytest

LIBRARIES = {
    "gevent": "from gevent import monkey, sleep, spawn, with_timeout; monkey.patch_all(); join = lambda g: g.get()\n",
    "eventlet": "from eventlet import monkey_patch, sleep, spawn, with_timeout; monkey_patch()\n"
    "join = lambda g: g.wait()\n",
}
IMPORT = "import redlatch\n"
CONNECT = "locks = redlatch.connect(ttl=1)\n"
WORK = """
shared, inside, counts = locks.rlock("job"), [], []

def work():
    for _ in range(3):
        with shared, shared:
            inside.append(None)
            sleep(0.001)
            counts.append(len(inside))
            inside.pop()

for worker in [spawn(work) for _ in range(20)]:
    join(worker)
with shared as lease:
    impatient = spawn(with_timeout, 0.2, shared.acquire, timeout_value="gave up")
    killed = spawn(shared.acquire)
    sleep(0.3)
    killed.kill()
    sleep(1.2)
    assert join(impatient) == "gave up" and not locks.status("job").waiters
    print(len(counts), max(counts), lease.valid)
"""


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("position", range(3), ids=["before import", "after import", "after connect"])
async def test_greenlets_that_share_an_rlock_exclude_each_other(python, library, position):
    lines = [IMPORT, CONNECT, WORK]
    lines.insert(position, LIBRARIES[library])
    child = python("-c", "".join(lines))
    assert await child.finish() == ["60 1 True"]
    assert "Traceback" not in child.stderr
