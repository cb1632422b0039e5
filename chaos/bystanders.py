"""Other users of the same Redis, on names of their own. Nothing that they do may weaken the workers' locks."""

import os
import time
from contextlib import suppress

import redis

import redlatch

from .plan import Plan

CACHE_ENTRY, NEARLY_FULL = 1000, 800  # bytes, and entries


def lock_with_another_grace(target, grace: float):
    """Often enough to be the first to notice many a loss. The hash tags put it in the slots of the slow jobs."""
    locks = redlatch.connect(target, grace=grace, ttl=1)
    while True:
        for tag in "abc":
            with suppress(redlatch.LockError):
                if lease := locks.lock(f"{{{tag}}}grace {grace}").acquire(blocking=False):
                    lease.release()
            time.sleep(0.02)


def fill_the_cache(url: str):
    cache = redis.Redis.from_url(url, socket_timeout=1)
    while True:
        with suppress(redis.RedisError):
            cache.mset({os.urandom(8): bytes(CACHE_ENTRY) for _ in range(10 if cache.dbsize() > NEARLY_FULL else 200)})
        time.sleep(0.05)


def bystanders(plan: Plan, arena, worker: int):
    """The functions, with their arguments, that this worker's process also runs."""
    if plan.library != "redlatch" or plan.comparing:
        return []
    if worker == 0:
        filling = [(fill_the_cache, arena.deployment.url)] if plan.topology == "allkeys" else []
        return [(lock_with_another_grace, arena.target, 0), *filling]
    return [(lock_with_another_grace, arena.target, 10_000)] if worker == 1 else []
