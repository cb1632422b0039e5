"""Everything that is measured, by group."""

import operator
from dataclasses import replace
from functools import partial

from . import hot
from .commands import Redisson, cli, crowded, python
from .job import Job
from .rounds import Row, Target
from .targets import MS, PRL, PY, at_most, beside, pings, times, under_ms

POTTERY, REDLOCK = "pottery", "redlock-py"
PORTALOCKER, SEMAPHORE, MITHRIL = "portalocker", "py-redis-semaphore", "mithril-locks"
HOT = {"processes": 8, "hot": True}
FACES = (("", "", 0), ("-async", ", asyncio", 1))


def headline(name, work, entrants, *targets, shows=(), seconds=0.5, rounds=5):
    delay = entrants["redlatch"].delay
    return Row(name, work, entrants | pings(delay), ("rate", *shows), targets, rounds, seconds)


def held(name, work, tasks):
    targets = (
        at_most("one watchdog: threads added", "threads", 1, "{:.0f}"),
        at_most("none lost", "lost", 0, "{:,.0f}"),
        at_most("under 15% of a core", "core", 0.15, "{:.1%}"),
        at_most("under 1 KB each", "memory", 1000, "{:,.0f} B"),
    )
    # Ten seconds is three renewals, and longer than any lease stays valid without one.
    entrants = beside(workload="hold", size=100_000, tasks=tasks)
    return Row(name, work, entrants, ("core", "memory", "threads", "lost"), targets, rounds=1, seconds=10, fixed=True)


def outsider(name, work, **job):
    entrants = beside(PY, hot=True, outsider=True, delay=hot.NETWORK, **job)
    targets = (under_ms("its worst wait", "outsider", 250),)
    return Row(name, work, entrants, ("rate", "outsider"), targets, rounds=2, seconds=0.8)


HEADLINE = [
    headline("thread", "One thread, fresh names", beside(PY, PRL, f"{PRL}, renewed", POTTERY), times(2, PY)),
    headline("thread-unpolled", "The same, without polling for quick replies", beside(PY, polls=False)),
    headline("threads", "32 threads, own names", beside(PY, PRL, threads=32), times(2, PY)),
    headline("task", "asyncio, one task", beside(PY, tasks=1), times(2, PY)),
    headline("task-unpolled", "The same, without polling for quick replies", beside(PY, tasks=1, polls=False)),
    headline(
        "turns",
        "8 processes, one name, 1 ms inside and 1 ms outside",
        beside(PY, PRL, inside=MS, outside=MS, **HOT),
        Target("lock busy 85% of the time", lambda results: results.median("busy"), "{:.1%}", least=0.85),
        Target("p99 wait 0.5x the best peer's", lambda results: max(results.peer_ratios("p99")), most=0.5),
        shows=("busy", "p99", "worst"),
        seconds=1.5,
        rounds=3,
    ),
    headline("redlock", "Redlock, 5 nodes", beside(REDLOCK, POTTERY, topology="redlock"), times(2, REDLOCK)),
    headline(
        "redlock-2ms",
        "Redlock, 5 nodes, 2 ms added to each round trip",
        beside(REDLOCK, topology="redlock", delay=2 * MS) | {"redlatch, one node": Job(delay=2 * MS)},
        Target("within 1.6x of one node", lambda results: 1 / results.ratio("rate", "redlatch, one node"), most=1.6),
        rounds=3,
    ),
    held("held", "100,000 locks held", tasks=0),
    Row(
        "waiting",
        "10,000 waiting tasks",
        beside(workload="wait", tasks=10_000, monitor=True)
        | {"redis-py, 100 tasks": Job(PY, "wait", tasks=100, monitor=True)},
        ("chatter", "connections"),
        (
            at_most("at most 3 connections", "connections", 3, "{:.0f}"),
            # A heartbeat of its own for each waiter would be 0.3.
            at_most("batched heartbeats: under 0.03 requests/s per waiter", "chatter", 0.03, "{:.4f}"),
        ),
        rounds=1,
        seconds=20 / 3,  # two heartbeats
        fixed=True,
    ),
]

# Name, work, job, blocking peers, asyncio peers.
KINDS = [
    ("lock", "lock", {}, (PY, PORTALOCKER, SEMAPHORE, MITHRIL), (PY, POTTERY, SEMAPHORE, MITHRIL)),
    ("rlock", "rlock", {"kind": "rlock"}, (), ()),
    ("read", "read lock", {"kind": "read"}, (PORTALOCKER,), ()),
    ("write", "write lock", {"kind": "write"}, (PORTALOCKER,), ()),
    ("semaphore", "semaphore", {"kind": "semaphore"}, (SEMAPHORE,), (SEMAPHORE,)),
    ("multi", "multi, 3 names", {"kind": "multi", "size": 3}, (PY,), (PY,)),
    ("multi-10000", "multi, 10,000 names", {"kind": "multi", "size": 10_000}, (), ()),
    ("countdown", "countdown, started and finished", {"kind": "countdown"}, (), ()),
    ("guarded", "guarded call", {"kind": "guarded"}, (), ()),
    ("leader", "leader, elected and done", {"kind": "leader"}, (), ()),
    ("once", "once, computed", {"kind": "once"}, (), ()),
    ("once-stored", "once, already stored", {"kind": "once", "names": 1}, (), ()),
]
TOPOLOGIES = [
    ("sentinel", "Sentinel", {"topology": "sentinel"}, (PY,), (PY,)),
    ("cluster", "Cluster, slots used before", {"topology": "cluster", "names": 500}, (PY,), (PY,)),
    ("cluster-cold", "Cluster, each slot's first use", {"topology": "cluster", "cold": True}, (PY,), (PY,)),
    ("quorum", "Redlock, 5 nodes", {"topology": "redlock"}, (REDLOCK, POTTERY), (POTTERY,)),
]


def on_both_faces(table):
    return [
        Row(name + suffix, work + face, beside(*peers[tasks], tasks=tasks, **job))
        for name, work, job, *peers in table
        for suffix, face, tasks in FACES
    ]


def delayed(row):
    """The row with only its first peer, a millisecond away."""
    entrants = {label: replace(job, delay=MS) for label, job in list(row.entrants.items())[:2]}
    limit = pings(MS) if row.name == "lock" else {}
    return replace(row, name=f"{row.name}-1ms", entrants=entrants | limit, seconds=row.seconds / 2)


def growth(name, work, field, sizes, **job):
    entrants = {f"{size:,} {name}": Job(**{"tasks": 1, field: size} | job) for size in sizes}
    return Row(name, work, entrants, ("rate", "cpu"))


LOADS = [
    ("thread", "One thread", (PY, PRL), {}),
    ("tasks", "200 tasks, own names", (PY,), {"tasks": 200}),
    ("hot", "8 processes, one name", (PY, PRL), HOT),
]
IMPORT_REDIS = {"import redis": python("import redis")}
program = partial(Row, shows=("time",), rounds=5)
java = partial(Row, seconds=3, needs=Redisson.NEEDS)

# By name: a title, and the rows.
GROUPS = {
    "hot": ("A hot name, with 0.5 ms added to each round trip unless on loopback", hot.ROWS),
    "outsider": (
        "Another process asks for a hot name now and then, with 0.5 ms added to each round trip",
        [
            outsider("outsider-threads", "Beside 32 threads", threads=32),
            outsider("outsider-tasks", "Beside 200 tasks", tasks=200),
        ],
    ),
    "delay": (
        "Each kind, uncontended, with 1 ms added to each round trip",
        [delayed(row) for row in on_both_faces([*KINDS, TOPOLOGIES[-1]])],
    ),
    "headline": ("Beside the peers, on loopback", HEADLINE),
    "kinds": ("Each kind, uncontended, on loopback", on_both_faces(KINDS)),
    "topologies": ("Each topology, uncontended, on loopback", on_both_faces(TOPOLOGIES)),
    "scale": (
        "Small beside large",
        [
            growth("waiters", "Queue, then hand over", "tasks", (10_000, 100), hot=True, drain=True),
            growth("readers", "One more reader", "size", (1000, 10), workload="join", kind="read"),
            growth("permits", "One more permit", "size", (1000, 10), workload="join", kind="semaphore"),
            held("held-async", "100,000 locks held, asyncio", tasks=1),
        ],
    ),
    "server": (
        "What an acquisition and its release cost Redis",
        [
            Row(f"cpu-{name}", work, beside(*peers, **job), ("cpu", "shard"), seconds=0.4)
            for name, work, peers, job in LOADS
        ]
        + [
            Row(f"requests-{name}", work, beside(*peers, monitor=True, **job), ("requests",), rounds=1)
            for name, work, peers, job in LOADS
        ],
    ),
    "cli": (
        "Whole programs, from start to exit",
        [
            program("import", "Import", {"import redlatch": python("import redlatch")} | IMPORT_REDIS),
            program(
                "run",
                "Run a command under a lock",
                {"redlatch run NAME -- true": cli("run job -- true")} | IMPORT_REDIS,
                targets=(
                    Target(
                        "under 100 ms more than import redis",
                        lambda results: results.paired("time", "import redis", operator.sub) / MS,
                        "{:+.0f} ms",
                        most=100,
                    ),
                ),
            ),
            program("release", "Force a release", {"redlatch release": cli("release --yes job", holding="job")}),
            program("doctor", "Check a server", {"redlatch doctor": cli("doctor")}, rounds=3),
            program(
                "status",
                "100,000 locks among a million other keys",
                {
                    f"redlatch {words}": cli(words, topology="crowded")
                    for words in ("status", "status --json", "status job:77*", "status job:77")
                },
                rounds=1,
                scene=crowded,
            ),
        ],
    ),
    "redisson": (
        "Beside Redisson",
        [
            java(
                "redisson-thread",
                "One thread, fresh names",
                beside() | {"RLock": Redisson("lock", "fresh", 1)} | pings(),
                targets=(times(1, "RLock"),),
            ),
            java(
                "redisson-fair",
                "8 threads, one name",
                beside(threads=8, hot=True) | {"fair lock": Redisson("fair", "hot", 8)} | pings(),
                targets=(times(2, "fair lock"),),
            ),
        ],
    ),
}
