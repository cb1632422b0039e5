"""The timed work, as one process does it. Each workload sets up, then does its timed part `with seat.timed()`."""

import asyncio
import itertools
import os
import random
import resource
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from time import monotonic as now

from .libraries import LIBRARIES, redlatch_client

OUTSIDERS_PAUSE = 0.01
# Few enough of a Cluster's 16,384 slots that hardly any comes up twice.
COLD_NAMES = 2000
BATCH = 200
WARMING_RIVALS = 3
# A buyer who is still not inside this long after the last arrival was not kept up with.
CLOSING_TIME = 0.1


class Counter:
    """A number in a file, which loses updates unless the lock excludes. Its system calls let other threads run."""

    def __init__(self, descriptor):
        self._descriptor = descriptor

    def read(self):
        return int.from_bytes(os.pread(self._descriptor, 8, 0))

    def write(self, number):
        os.pwrite(self._descriptor, number.to_bytes(8), 0)


# A visit is (asked, entered, left, the counter's number, the token). It is a plain tuple, because it is made while the
# clock runs. Of the libraries here, only redlatch has tokens.


def _blocking_visit(job, lock, counter, asked):
    with lock as lease:
        entered, number = now(), counter.read()
        if job.inside:
            time.sleep(job.inside)
        counter.write(number + 1)
        return asked, entered, now(), number, lease.token if job.library == "redlatch" else None


async def _awaited_visit(job, lock, counter, asked):
    async with lock as lease:
        entered, number = now(), counter.read()
        await asyncio.sleep(job.inside)
        counter.write(number + 1)
        return asked, entered, now(), number, lease.token if job.library == "redlatch" else None


def _blocking_uses(job, make, counter, visits, end, names):
    uses, hot, outside = 0, job.hot, job.outside
    for name in names:
        asked = now()
        if uses and asked >= end:
            break
        if hot:
            visits.append(_blocking_visit(job, make(name), counter, asked))
        else:
            with make(name):
                pass
        uses += 1
        if outside:
            time.sleep(outside)
    return uses


async def _awaited_uses(job, make, counter, visits, end, names):
    uses, hot, outside = 0, job.hot, job.outside
    for name in names:
        asked = now()
        if uses and asked >= end:
            break
        if hot:
            visits.append(await _awaited_visit(job, make(name), counter, asked))
        else:
            async with make(name):
                pass
        uses += 1
        if outside:
            await asyncio.sleep(outside)
    return uses


async def _together(coroutines):
    return await asyncio.gather(*coroutines)


def cycle(job, seat):
    """Acquire and release until the time is up."""
    if seat.index == job.processes:
        job = replace(job, threads=1, tasks=min(job.tasks, 1), outside=OUTSIDERS_PAUSE)
    make, loop, pool = LIBRARIES[job.library].adapter(job), asyncio.Runner(), ThreadPoolExecutor(job.threads)
    users, shared = job.tasks or job.threads, job.hot or job.workload == "join"
    fresh = map(f"{job.tag}:{seat.index}:%d".__mod__, itertools.count())
    known = list(itertools.islice(fresh, job.names))

    def run(end, streams):
        visits = []
        arguments = job, make, seat.counter, visits, end
        if job.tasks:
            counts = loop.run(_together(_awaited_uses(*arguments, names) for names in streams))
        else:
            counts = list(pool.map(lambda names: _blocking_uses(*arguments, names), streams))
        return {"uses": sum(counts), "finished": now(), "visits": visits}

    def streams(count):
        names = itertools.repeat(job.tag) if shared else itertools.cycle(known) if known else fresh
        return [itertools.islice(names, COLD_NAMES) if job.cold else names] * count

    # A task each, since a reader that asks again would only re-enter.
    standing = loop.run(_together(make(job.tag).acquire() for _ in range(job.size))) if job.workload == "join" else []
    run(float("inf"), [known])
    if job.hot:
        # A crowd of pollers takes seconds to get through one name, so most open their connections on their own.
        run(0, [fresh] * min(users, BATCH))
    run(now() + job.warmup, streams(min(users, WARMING_RIVALS if job.hot else BATCH)))
    with seat.timed() as end:
        tally = run(end, streams(users))
    loop.run(_together(lease.release() for lease in standing))
    return tally


def arrive(job, seat):
    """Buyers come at random times, however many are still waiting. Each waits from the time when it was due.

    Like a web server, a process attends to at most `tasks` at once. The others' waits run on meanwhile.
    """
    make, loop, visits = LIBRARIES[job.library].adapter(job), asyncio.Runner(), []
    chance, count = random.Random(seat.index), round(job.arrivals * job.seconds / job.processes)
    offsets = sorted(chance.uniform(0, job.seconds) for _ in range(count))

    async def attend(arrivals, closing):
        while now() < closing and (due := next(arrivals, None)):
            if due > now():
                await asyncio.sleep(due - now())
            visits.append(await _awaited_visit(job, make(job.tag), seat.counter, due))

    own_names = [f"{job.tag}:{seat.index}:{index}" for index in range(job.tasks)]
    for names in own_names, [job.tag] * WARMING_RIVALS:
        loop.run(_together(_awaited_visit(job, make(name), seat.counter, 0) for name in names))
    with seat.timed() as end:
        arrivals, closing = iter([end - job.seconds + offset for offset in offsets]), end + CLOSING_TIME
        loop.run(_together(attend(arrivals, closing) for _ in range(job.tasks)))
        finished = now()
    return {
        "uses": len(visits),
        "finished": finished,
        "visits": visits,
        "buyers": count,
        "served": sum(entered < closing for _, entered, *_ in visits),
        # They would have waited longer still.
        "unserved waits": [finished - due for due in arrivals],
    }


async def take_many(locks, prefix, count):
    leases = []
    for first in range(0, count, BATCH):
        batch = range(first, min(first + BATCH, count))
        leases += await _together(locks.lock(f"{prefix}:{index}").acquire() for index in batch)
    return leases


def _peak_memory():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def hold(job, seat):
    """Keep `size` locks, and do nothing else."""
    locks, loop = redlatch_client(job), asyncio.Runner()

    def take(prefix, count):
        if job.tasks:
            return loop.run(take_many(locks, prefix, count))
        return [locks.lock(f"{prefix}:{index}").acquire() for index in range(count)]

    take(f"{job.tag}:first", 1)
    memory = _peak_memory()
    leases = take(job.tag, job.size)
    with seat.timed() as end:
        began, cpu = now(), time.process_time()
        loop.run(asyncio.sleep(end - now()))
        figures = {
            "core": (time.process_time() - cpu) / (now() - began),
            "memory": (_peak_memory() - memory) / job.size,
            "threads": threading.active_count() - 1,
            "lost": sum(not lease.valid for lease in leases),
        }
    if job.tasks:
        loop.run(locks.aclose())
    else:
        locks.close()
    return figures


def wait(job, seat):
    """Keep `tasks` waiters behind one holder."""
    make = LIBRARIES[job.library].adapter(job)

    async def queue():
        async with make(job.tag):
            pass

    async def main():
        async with make(job.tag):
            waiters = [asyncio.create_task(queue()) for _ in range(job.tasks)]
            await asyncio.sleep(job.warmup)
            if job.library == "redlatch":
                async with redlatch_client(job) as onlooker:
                    while len((await onlooker.status(job.tag)).waiters) < job.tasks:
                        await asyncio.sleep(0.2)
            with seat.timed() as end:
                await asyncio.sleep(end - now())
            if any(waiter.done() for waiter in waiters):
                raise AssertionError("a waiter stopped waiting while the lock was held")
        await _together(waiters)

    asyncio.run(main())
    return {}


WORKLOADS = {"cycle": cycle, "join": cycle, "arrive": arrive, "hold": hold, "wait": wait}
