"""The rows of a flash sale: many callers on one name, with Redis on another host."""

from .commands import Redisson
from .rounds import Row, Target
from .targets import MS, PRL, PY, beside, times, times_the_fastest, under_ms

NETWORK = 0.5 * MS
SHORT_WORST_WAIT = Target("worst wait 0.1x redis-py's", lambda results: results.ratio("worst", PY), "{:.3f}x", most=0.1)
KEEPS_UP = Target("keeps up: every buyer served", lambda results: results.median("served"), "{:.2%}", least=1)


def peers(**job):
    """python-redis-lock has no asyncio face."""
    return beside(PY, **job) if job.get("tasks") else beside(PY, PRL, **job)


def contended(name, work, *targets, delay=NETWORK, seconds=0.8, **job):
    # After each round, redis-py's polling tasks take some five seconds to get through.
    rounds = 2 if job.get("tasks") else 3
    entrants, shows = peers(hot=True, delay=delay, **job), ("rate", "served", "p99", "worst")
    return Row(name, work, entrants, shows, (*targets, SHORT_WORST_WAIT), rounds, seconds)


def uncontended(name, work, factor, delay=NETWORK, **job):
    return Row(name, work, peers(delay=delay, **job), targets=(times_the_fastest(factor),), seconds=0.3)


ROWS = [
    contended("hot-threads", "One name: 32 threads", times_the_fastest(10), threads=32),
    contended("hot-tasks", "One name: 200 tasks", times_the_fastest(40), tasks=200),
    contended("hot-4x16", "One name: 4 processes of 16 threads", times_the_fastest(8), processes=4, threads=16),
    contended("hot-4x50", "One name: 4 processes of 50 tasks", times_the_fastest(25), processes=4, tasks=50),
    contended(
        "hot-work",
        "One name: 4 processes of 16 threads, 0.5 ms of work inside",
        times_the_fastest(2.5),
        processes=4,
        threads=16,
        inside=0.5 * MS,
    ),
    contended(
        "hot-arrivals",
        "One name: 5,000 buyers a second arriving at random over 4 processes",
        KEEPS_UP,
        under_ms("p99 wait", "p99", 50),
        seconds=2,
        workload="arrive",
        arrivals=5000,
        processes=4,
        tasks=100,
    ),
    # These two have nobody to share a round trip with. They should stay at 1.2x and 1.0x, to one decimal.
    contended("hot-processes", "One name: 8 single-threaded processes", times_the_fastest(1.15), processes=8),
    uncontended("lone", "A lone caller on fresh names", 0.95),
    uncontended("lone-unawaited", "A lone caller on fresh names, await_release=False", 1.8, await_release=False),
    contended("loopback-threads", "On loopback: 32 threads on one name", times_the_fastest(3), delay=0, threads=32),
    uncontended("loopback-tasks", "On loopback: 200 tasks on their own names", 8, delay=0, tasks=200),
    Row(
        "loopback-redisson",
        "On loopback: 8 threads on one name, beside Redisson",
        beside(PY, threads=8, hot=True) | {"Redisson's RLock": Redisson("lock", "hot", 8)},
        ("rate", "p99", "worst"),
        (times(2, "Redisson's RLock"), SHORT_WORST_WAIT),
        rounds=1,  # each warms up a JVM
        seconds=2,
        needs=Redisson.NEEDS,
    ),
]
