"""Work that grows with what dead clients left, or with a call's size, is spread over many short scripts."""

import subprocess
import sys
import time

import pytest

from tests.support.waiting import until

STATE = "lock:~redlatch:0:state"
MANY = 12_000
MOST_COMMANDS = 25_000  # in one script, where a single one for all would need several for each of MANY
COUNT_SUBSCRIBED = """
local fields, count = redis.call('HGETALL', KEYS[1]), 0
for i = 1, #fields, 2 do
  if string.sub(fields[i], 1, 1) == 'r' and select(9, cmsgpack.unpack(fields[i + 1])) == 'p' then count = count + 1 end
end
return count
"""
CHILD = """
import asyncio, sys, redlatch.asyncio
async def main():
    locks = redlatch.asyncio.connect(sys.argv[1], grace=0, ttl=float(sys.argv[2]), order_within=0)
    tasks = [asyncio.create_task(({}).acquire()) for number in range({})]
    await asyncio.sleep(600)
asyncio.run(main())
"""


@pytest.fixture
def admin(server):
    with server.redis() as client:
        yield client


def kill_after(server, lock, ttl, ready):
    with subprocess.Popen([sys.executable, "-c", CHILD.format(lock, MANY), server.url, str(ttl)]) as child:
        try:
            until(ready, 60)
        finally:
            child.kill()


def commands(admin):
    return admin.info("stats")["total_commands_processed"]


def test_a_release_does_not_clear_away_a_whole_dead_queue_and_a_try_still_gets_through(server, admin, locks):
    lease = locks.lock("a").acquire()
    kill_after(server, "locks.lock('a')", 600, lambda: admin.eval(COUNT_SUBSCRIBED, 1, STATE) == MANY)
    until(lambda: len(admin.pubsub_channels()) == 1)
    before = commands(admin)
    lease.release()
    assert commands(admin) - before < MOST_COMMANDS
    assert locks.lock("a").acquire(blocking=False)


def test_what_a_killed_holder_left_goes_with_ordinary_use(server, admin, locks):
    kill_after(server, "locks.lock(f'order:{number}')", 3, lambda: admin.hlen(STATE) > 2 * MANY)
    until(lambda: admin.dbsize() < 10)
    for _ in range(20):
        locks.lock("a").acquire().release()
        time.sleep(0.25)
        if admin.hlen(STATE) < 20:
            break
    assert [field for field in admin.hkeys(STATE) if not field.startswith(b"#")] == []


def test_a_large_multi_lock_is_all_or_none(server, connect, locks):
    names = [f"item:{number:05}" for number in range(3500)]
    blocker = connect(server.url).lock(names[2500]).acquire()
    assert locks.multi(names).acquire(blocking=False) is None
    assert [status.name for status in locks.statuses()] == [blocker.name]
    blocker.release()
    assert len(locks.multi(names).acquire(blocking=False).tokens) == len(names)
