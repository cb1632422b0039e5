"""Everything that is measured, by group."""

import operator
from dataclasses import replace
from functools import partial

from .commands import Redisson, cli, crowded, python
from .job import Job
from .libraries import PINGS
from .rounds import Row, Target

PY, PRL, POTTERY, REDLOCK = "redis-py", "python-redis-lock", "pottery", "redlock-py"
PORTALOCKER, SEMAPHORE, MITHRIL = "portalocker", "py-redis-semaphore", "mithril-locks"
MS = 0.001
HOT = {"processes": 8, "hot": True}
FACES = (("", "", 0), ("-async", ", asyncio", 1))


def beside(*peers, **job):
    return {library: Job(library, **job) for library in ("redlatch", *peers)}


def pings(delay=0):
    return {PINGS: Job(PINGS, delay=delay)}


def times(factor, peer):
    return Target(f"{factor}x {peer}", lambda results: results.ratio("rate", peer), least=factor)


def at_most(text, metric, most, form):
    return Target(text, lambda results: results.median(metric), form, most=most)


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


TWICE_THE_BEST = Target("2x the best peer", lambda results: min(results.peer_ratios("rate")), least=2)
GETS_A_TURN = Target(
    "another process waits under 250 ms", lambda results: results.median("outsider") / MS, "{:,.0f} ms", most=250
)
one_process = partial(headline, shows=("worst", "outsider"), seconds=1, rounds=3)

HEADLINE = [
    headline("thread", "One thread, fresh names", beside(PY, PRL, f"{PRL}, renewed", POTTERY), times(2, PY)),
    headline("threads", "32 threads, own names", beside(PY, PRL, threads=32), times(2, PY)),
    headline("task", "asyncio, one task", beside(PY, tasks=1), times(2, PY)),
    headline("tasks", "asyncio, 200 tasks, own names", beside(PY, tasks=200), times(8, PY)),
    headline(
        "hot",
        "8 processes, one name",
        beside(PY, PRL, **HOT),
        TWICE_THE_BEST,
        Target("worst wait 0.1x redis-py's", lambda results: results.ratio("worst", PY), "{:.3f}x", most=0.1),
        shows=("p99", "worst"),
        seconds=1.5,
        rounds=3,
    ),
    headline(
        "hot-work",
        "8 processes, one name, 1 ms inside and 1 ms outside",
        beside(PY, PRL, inside=MS, outside=MS, **HOT),
        Target("lock busy 85% of the time", lambda results: results.median("busy"), "{:.1%}", least=0.85),
        Target("p99 wait 0.5x the best peer's", lambda results: max(results.peer_ratios("p99")), most=0.5),
        shows=("busy", "p99", "worst"),
        seconds=1.5,
        rounds=3,
    ),
    one_process(
        "hot-tasks",
        "200 tasks, one name",
        beside(PY, tasks=200, hot=True, outsider=True),
        TWICE_THE_BEST,
        GETS_A_TURN,
    ),
    one_process(
        "hot-threads",
        "32 threads, one name",
        beside(PY, PRL, threads=32, hot=True, outsider=True),
        TWICE_THE_BEST,
        GETS_A_TURN,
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
HOT_ROW = Row("hot", "8 processes, one name", beside(PRL, **HOT), seconds=1)
IMPORT_REDIS = {"import redis": python("import redis")}
program = partial(Row, shows=("time",), rounds=5)
java = partial(Row, seconds=3)

# By name: a title, and the rows.
GROUPS = {
    "headline": ("Beside the peers", HEADLINE),
    "kinds": ("Each kind, uncontended", on_both_faces(KINDS)),
    "topologies": ("Each topology, uncontended", on_both_faces(TOPOLOGIES)),
    "delay": (
        "With 1 ms added to each round trip",
        [delayed(row) for row in [*on_both_faces([*KINDS, TOPOLOGIES[-1]]), HOT_ROW]],
    ),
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
                "redisson-hot",
                "8 threads, one name",
                beside(threads=8, hot=True)
                | {"fair lock": Redisson("fair", "hot", 8), "RLock": Redisson("lock", "hot", 8)}
                | pings(),
                targets=(times(2, "fair lock"),),
            ),
        ],
    ),
}
