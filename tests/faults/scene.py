"""Holders of every kind, their rivals, and what must be true of the two after a fault."""

import asyncio
import itertools
from contextlib import ExitStack, suppress
from functools import cache

import pytest
from redis.crc import key_slot

import redlatch
import redlatch.asyncio
from redlatch import LockLost, LockRecovering, LockUnavailable
from tests.support.waiting import until

GRACE = 2


def slot_of(name):
    return key_slot(f"lock:{name}".encode())


@cache
def name_on(shard, label):
    """A name that a new test Cluster keeps on its first, second or third primary."""
    names = (f"{label}-{number}" for number in itertools.count())
    return next(name for name in names if slot_of(name) * 3 // 16384 == shard)


NAMES = {kind: name_on(0, kind) for kind in ("lock", "rlock", "write", "read", "semaphore", "multi")}
HELD = {
    "lock": lambda locks, name: locks.lock(name),
    "rlock": lambda locks, name: locks.rlock(name),
    "write": lambda locks, name: locks.rwlock(name).write,
    "read": lambda locks, name: locks.rwlock(name).read,
    "semaphore": lambda locks, name: locks.semaphore(name, 2, permits=2),
    "multi": lambda locks, name: locks.multi([name, name_on(1, "second")]),
}
RIVAL = HELD | {
    "write": HELD["read"],
    "read": HELD["write"],
    "semaphore": lambda locks, name: locks.semaphore(name, 2),
    "multi": HELD["lock"],
}


def token(lease, kind):
    return lease.tokens[NAMES[kind]]


def attempt(lock):
    """A lease, None, or the LockUnavailable that the try raised."""
    try:
        return lock.acquire(blocking=False)
    except LockUnavailable as error:
        return error


def answer(lock):
    """The first result that is not an outage."""

    def answered():
        result = attempt(lock)
        return type(result) is not LockUnavailable and [result]

    return until(answered, 30)[0]


# Dates the last loss of every slot and Cluster node to 1970. Nothing else about the records changes.
BACKDATE = """
local field = string.find(KEYS[1], 'node$') and '#since' or '#checked'
local packed = redis.call('HGET', KEYS[1], field)
if not packed then return end
local values = {cmsgpack.unpack(packed)}
values[2] = 1
if field == '#checked' then values[3] = 1 end
redis.call('HSET', KEYS[1], field, cmsgpack.pack(unpack(values, 1, 9)))
"""


def backdate(node):
    with node.redis() as client:
        databases = [int(name[2:]) for name in client.info("keyspace")] if client.role()[0] == b"master" else []
    for database in databases:
        with node.redis(db=database) as client:
            for key in [*client.keys("*~redlatch:*:state"), *client.keys("*~redlatch:*:node")]:
                client.eval(BACKDATE, 1, key)


class Scene(ExitStack):
    """Clients of one deployment, or of another address for it, which are closed on exit."""

    def __init__(self, deployment, target=None, grace=GRACE, ttl=30):
        super().__init__()
        self._servers = deployment.servers
        target = target or deployment.target
        self.target = target
        self.options = {"grace": grace, "ttl": ttl}
        self.kinds = [kind for kind in HELD if isinstance(target, str) or kind != "semaphore"]

    def client(self):
        return self.enter_context(redlatch.connect(self.target, **self.options))

    def skip_grace(self):
        """Let new servers grant at once. Nothing is held yet, so there is nobody to wait for."""
        for url in [self.target] if isinstance(self.target, str) else self.target:
            with redlatch.connect(url, grace=0) as locks:
                for name in [*NAMES.values(), name_on(1, "second")]:
                    answer(locks.lock(name)).release()
        for node in self._servers:
            if node.live:
                backdate(node)

    def hold(self):
        locks = self.client()
        return {kind: HELD[kind](locks, NAMES[kind]).acquire(timeout=20) for kind in self.kinds}

    def hold_and_pause(self):
        """Leases whose event loop then stands still: they believe what they last heard, and put nothing back."""
        self._runner = self.enter_context(asyncio.Runner())
        locks = redlatch.asyncio.connect(self.target, **self.options)
        self.callback(lambda: self._runner.run(locks.aclose()))

        async def hold():
            return {kind: await HELD[kind](locks, NAMES[kind]).acquire(timeout=20) for kind in self.kinds}

        return self._runner.run(hold())

    def rivals(self):
        """The locks of a client that knows nothing of the past."""
        locks = self.client()
        return {kind: RIVAL[kind](locks, NAMES[kind]) for kind in self.kinds}

    def assert_outwaited(self, paused):
        """Rivals are put off, and enter with higher tokens once the paused leases are over for good."""
        rivals, put_off = self.rivals(), set()

        def all_entered():
            for kind, lock in list(rivals.items()):
                result = attempt(lock)
                if result is None or isinstance(result, LockRecovering):
                    put_off.add(kind)
                elif isinstance(result, redlatch.Lease):
                    assert not paused[kind].valid, f"two holders of the {kind}"
                    assert token(result, kind) > token(paused[kind], kind)
                    del rivals[kind]
            return not rivals

        until(all_entered, 40)
        assert put_off == set(self.kinds)
        for lease in paused.values():
            with pytest.raises(LockLost):
                self._runner.run(lease.check())

    def assert_kept(self, leases):
        """Rivals stay out through the grace period and after it, and Redis knows the same tokens."""
        locks = self.client()

        def holders(kind):
            return [holder.token for holder in locks.status(NAMES[kind]).holders]

        for kind, lock in self.rivals().items():

            def busy(kind=kind, lock=lock):
                result = attempt(lock)
                assert not isinstance(result, redlatch.Lease), f"a rival got the {kind}"
                return result is None

            until(busy, 30)
            leases[kind].check()
            # Not at once: while a Redlock node is slow to answer, a waiter with one vote is listed as a holder.
            until(lambda kind=kind: holders(kind) == [token(leases[kind], kind)])

    def await_queues(self):
        locks = self.client()

        def queued():
            with suppress(LockUnavailable):
                return all(locks.status(NAMES[kind]).waiters for kind in self.kinds)

        until(queued, 20)
