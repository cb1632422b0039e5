"""How often a full cache evicts the locks' records, and so pauses grants: `python -m benchmarks.eviction`."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import redlatch
from redlatch import testing

POLICIES = ("allkeys-lru", "allkeys-lfu", "allkeys-random")
GAPS = (0.1, 3, 30)  # seconds between one client's locks
SECONDS = 300
LIFETIME = 10  # the cache is written over in this many seconds
ENTRY, MEMORY = 1000, 10_000_000


def fill(server, until):
    with server.redis() as cache:
        while time.monotonic() < until:
            entries = int(cache.dbsize() / LIFETIME / 10) if cache.info("stats")["evicted_keys"] else 1000
            cache.mset({os.urandom(8): bytes(ENTRY) for _ in range(entries)})
            time.sleep(0.1)


def count_pauses(server, gap, until):
    """Each client has records of its own, as if it were the server's only user of locks."""
    tries = pauses = 0
    with redlatch.connect(server.url, prefix=f"every {gap} s:", grace=0.05) as locks:
        lock = locks.lock("a")
        lock.acquire().release()
        while time.monotonic() + gap < until:
            time.sleep(gap)
            tries += 1
            try:
                lock.acquire(blocking=False).release()
            except redlatch.LockRecovering:
                pauses += 1
    return f"{pauses} of {tries}"


def measure(policy):
    with testing.server(f"maxmemory {MEMORY}", f"maxmemory-policy {policy}") as server, ThreadPoolExecutor(8) as pool:
        until = time.monotonic() + SECONDS
        pool.submit(fill, server, until)
        return [policy, *pool.map(lambda gap: count_pauses(server, gap, until), GAPS)]


if __name__ == "__main__":
    print("Policy", *(f"a lock every {gap} s" for gap in GAPS), sep=" | ")
    with ThreadPoolExecutor(len(POLICIES)) as runs:
        for row in runs.map(measure, POLICIES):
            print(*row, sep=" | ")
