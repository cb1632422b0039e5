"""What the workers do. It is written once, as coroutines that never suspend on the blocking face."""

import inspect
import itertools
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple

from .checker import EXCLUSIVE, PERMIT, READ
from .history import Journal, Observer, now
from .plan import GRACE, LOWERED_TTL, PEERS, TTL, Plan

# The hash tags put these on different shards, and python-redis-lock's two keys for a name in one slot.
SLOW_NAMES = ("{a}job", "{b}job", "{c}job")
HOT_NAME = "{a}stock"
PERMITS = 3
LOOK_EVERY = 0.02
QUICK_THREADS, QUICK_TASKS = 2, 24
HOT_THREADS, HOT_TASKS = 8, 16
WAVE = 0.25

# The fenced store. A token of 0 stands for a library that has none, and always passes.
STAMP = """
local fence, value = unpack(redis.call('HMGET', KEYS[1], 'fence', 'value'))
if tonumber(fence or 0) > tonumber(ARGV[1]) then return false end
redis.call('HSET', KEYS[1], 'fence', ARGV[1])
return tonumber(value or 0)
"""
WRITE = """
if redis.call('HGET', KEYS[1], 'fence') ~= ARGV[1] then return false end
redis.call('HSET', KEYS[1], 'value', ARGV[2])
return 1
"""


class Job(NamedTuple):
    kind: str
    names: tuple[str, ...]
    seconds: float
    updates: bool
    weight: int = 1
    ttl: float = TTL
    await_release: bool = True

    @property
    def mode(self):
        return {"read": READ, "semaphore": PERMIT}.get(self.kind, EXCLUSIVE)

    def lock(self, locks):
        name, options = self.names[0], {"ttl": self.ttl, "await_release": self.await_release}
        match self.kind:
            case "read" | "write":
                return getattr(locks.rwlock(name, **options), self.kind)
            case "semaphore":
                return locks.semaphore(name, PERMITS, permits=self.weight, **options)
            case "multi":
                return locks.multi(self.names, **options)
        return getattr(locks, self.kind)(name, **options)


def roles(plan: Plan, awaits: bool, changing: bool) -> list[Callable[[Random], Job]]:
    """When a fault strikes, slow jobs are in mid-lease, quick ones in mid-request, and hot ones in mid-hand-over."""

    plain = plan.comparing or plan.library in PEERS
    # A ttl below `grace` makes a deposed primary drop its holders while it is still believed.
    ttls = [LOWERED_TTL] if changing else [TTL] if plain else [TTL, 0.6 * GRACE]

    def slow(kinds, *names):
        def choose(random):
            kind = random.choice(kinds)
            seconds = random.uniform(0.1, 1.5) * TTL
            wanted = names if kind == "multi" else names[:1]
            # A multi-lock starts again if one name lapses while it waits for the next. With the shorter ttl, an
            # overloaded machine makes that happen so often that the caller looks stuck.
            ttl = ttls[0] if kind == "multi" else random.choice(ttls)
            return Job(kind, wanted, seconds, True, _weight(kind, random), ttl)

        return choose

    if plain:
        return [slow(["lock"], name) for name in SLOW_NAMES]

    counted = [] if plan.topology == "redlock" else ["semaphore"]

    def quick(random):
        kind = random.choice(["lock", "lock", "rlock", "read", "write", "multi", "once-only", *counted])
        if kind == "once-only":
            # Few slots, for each one that is ever used keeps two records.
            return Job("lock", (f"order:{{{random.randrange(32)}}}:{random.getrandbits(64)}",), 0, False, 1, ttls[0])
        stem = "pool" if kind == "semaphore" else "item"
        names = tuple(f"{stem}:{index}" for index in random.sample(range(24), 2 if kind == "multi" else 1))
        return Job(kind, names, random.choice([0, 0, 0.002]), random.random() < 0.05, _weight(kind, random), ttls[0])

    def hot(random):
        kind = random.choice(["lock", "lock", "rlock", "write"])
        # The rare long hold keeps the callers behind it waiting through a renewal, or past their timeouts.
        seconds = random.uniform(0.1, 0.4) if random.random() < 0.001 else random.choice([0, 0, 0, 0.001])
        return Job(kind, (HOT_NAME,), seconds, random.random() < 0.1, 1, ttls[0], await_release=random.random() < 0.7)

    first, second, third = SLOW_NAMES
    return [
        slow(["lock", "rlock", "multi"], first, second),
        slow(["read", "read", "write"], second),
        slow(counted or ["lock"], third),
        *[quick] * (QUICK_TASKS if awaits else QUICK_THREADS),
        *[hot] * (HOT_TASKS if awaits else HOT_THREADS),
    ]


def _weight(kind, random):
    return random.randint(1, 2) if kind == "semaphore" else 1


async def _result(value):
    return await value if inspect.isawaitable(value) else value


@dataclass
class Worker:
    """One process. Each of its threads or tasks runs `act`."""

    name: str
    journal: Journal
    board: Any  # shared with the harness
    index: int
    homes: list[Any]  # a client for the deployment, and one for the server that the workers move to
    errors: type[Exception] | tuple[type[Exception], ...]  # what an outage or a loss raises
    store: Any
    sleep: Callable[[float], Any]

    async def act(self, number: int, role, random: Random):
        actor, at_work = f"{self.name}.{number}", self.board.at_work[self.index]
        self.journal.write("actor", self.name, actor, "begun", now())
        try:
            for serial in itertools.count():
                last, job = self.board.stopping, role(random)
                at_work[number] = True
                if not self.board.moving:
                    await self._do(job, actor, f"{actor}.{serial}", random, patient=last)
                at_work[number] = False
                if last:
                    break
                await _result(self.sleep(self._rest(job, random)))
        except Exception:
            self.journal.write("actor", self.name, actor, traceback.format_exc(), now())
        else:
            self.journal.write("actor", self.name, actor, "finished", now())

    def _rest(self, job, random):
        # The hot name's callers come in waves. Else each would ask alone, as it left the name a moment ago.
        return WAVE - now() % WAVE if HOT_NAME in job.names else random.uniform(0, self.board.rest)

    async def _do(self, job, actor, grant, random, patient):
        lock = job.lock(self.homes[self.board.home])
        timeout = -1 if patient or random.random() < 0.9 else random.choice([0, 0.01, 0.2])
        began = now()
        while True:
            asked = now()
            try:
                lease = await _result(lock.acquire(timeout=timeout))
                break
            except self.errors:
                await _result(self.sleep(LOOK_EVERY))
        if lease is None:
            return
        if (got := now()) - began > TTL:
            self.journal.write("wait", actor, began, got)
        await self._hold(job, lock, lease, grant, asked)
        with suppress(self.errors):
            await _result(lease.release())

    async def _hold(self, job, lock, lease, grant, asked):
        tokens, spans = lease.tokens, []

        def record(start, end):
            spans.append(start)
            for name, token in tokens.items():
                self.journal.write("span", name, grant, job.mode, job.weight, PERMITS, token, asked, start, end)

        observer, name, ends = Observer(lease, record), job.names[0], now() + job.seconds
        observer.look()
        token, read = tokens[name] or 0, None
        if job.updates and job.mode == EXCLUSIVE and (token or observer.look()):
            read = await _result(self.store.eval(STAMP, 1, name, token))
        if job.kind == "rlock":
            with suppress(self.errors):
                await _result((await _result(lock.acquire())).release())
        while (left := ends - now()) > 0 and not (self.board.stopping or self.board.moving):
            await _result(self.sleep(min(left, LOOK_EVERY)))
            if not observer.look() and not await self._revives(lease):
                break
        # With a token the write goes ahead even if the lease is lost: that is what the fence is for.
        writes = read is not None and (token or observer.look())
        if writes and await _result(self.store.eval(WRITE, 1, name, token, read + 1)):
            self.journal.write("update", name, grant, read, now())
        observer.finish()
        if spans:
            self.board.acquisitions[self.index] += 1

    async def _revives(self, lease):
        try:
            await _result(lease.check())
        except self.errors:
            return False
        return True
