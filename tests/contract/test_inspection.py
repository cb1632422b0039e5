"""`status`, `statuses`, `force_release` and listeners."""

import dataclasses
import os
import socket

import pytest

from redlatch import LockError, Status

from .topologies import ONE_QUEUE, only

SEEN_AS = {"read": ("rwlock", "read", 1), "semaphore": ("semaphore", "permit", 2)}


async def test_status_and_statuses_show_the_holders_and_waiters_of_every_kind(stage, locks, rival):
    assert await rival.status("unused") == Status("unused", "free")
    leases = {kind.name: await kind(locks).acquire() for kind in stage.kinds}
    waiters = [stage.spawn(kind.opponent(rival).acquire()) for kind in stage.kinds]
    await stage.together(*map(stage.queued, leases))

    listed = {status.name: status for status in await rival.statuses()}
    assert list(listed) == sorted([*leases, "multi+"])
    for name, lease in leases.items():
        for status in (listed[name], await rival.status(name)):
            [holder], [waiter] = status.holders, status.waiters
            assert status.locked
            assert (status.kind, holder.mode, holder.permits) == SEEN_AS.get(name, ("lock", "exclusive", 1))
            assert (holder.id, holder.token) == (lease.id, lease.token)
            assert (holder.host, holder.pid) == (waiter.host, waiter.pid) == (socket.gethostname(), os.getpid())
            assert 0 < waiter.age < 60
            assert 0 < holder.age < 60
            assert 0 < holder.remaining <= 30
    with pytest.raises(dataclasses.FrozenInstanceError):
        status.name = "changed"

    for lease, waiter in zip(leases.values(), waiters, strict=True):
        await lease.release()
        assert (await stage.result(waiter)).valid


async def test_statuses_takes_a_shell_pattern_and_never_uses_keys(stage):
    def keys_calls():
        return [node.info("commandstats").get("cmdstat_keys") for node in stage.site.primaries.values()]

    # One hash tag spares a Cluster the walk over all of its slots, which the test above takes.
    locks, before = stage.connect(prefix=f"{{{stage.prefix}}}"), keys_calls()
    async with locks.multi(["job:1", "job:2", "job:10", "job\\", "job*", "other"]):
        for pattern, names in {
            "job:*": ["job:1", "job:10", "job:2"],
            "job:?": ["job:1", "job:2"],
            "*[0r]": ["job:10", "other"],
            "job[*]": ["job*"],
            "job\\": ["job\\"],
            "job": [],
        }.items():
            assert [status.name for status in await locks.statuses(pattern)] == names
    assert keys_calls() == before


async def test_force_release_hands_the_name_to_the_next_waiter(stage, locks, rival):
    assert await rival.force_release("a") is False
    lease = await locks.lock("a").acquire()
    [waiter] = await stage.enqueue("a", rival.lock("a").acquire())
    assert await stage.connect().force_release("a", token=lease.token) is True
    successor = await stage.result(waiter)
    assert await rival.force_release("a", token=lease.token) is False
    await successor.release()


async def test_force_release_takes_one_grant_by_token_or_else_all(stage, locks, rival):
    first, *others = [await stage.elsewhere(locks.rwlock("a").read.acquire()) for _ in range(3)]
    assert await rival.force_release("a", token=first.token)
    await stage.until(lambda: not first.valid)
    for lease in others:
        await lease.extend(60)
    assert await rival.force_release("a")
    await stage.until(lambda: not any(lease.valid for lease in others))
    await stage.nothing_left()


async def test_listeners_hear_of_grants_refusals_releases_and_losses(stage, locks, rival):
    events = []
    locks.add_listener(events.append)
    async with locks.rlock("a") as released:
        await stage.sleep(0.05)
    async with rival.lock("b"):
        await locks.lock("b").acquire(timeout=0.05)
    lost = await locks.rwlock("c").read.acquire()
    with pytest.raises(LockError):
        await locks.lock("c").acquire()
    await rival.force_release("c")
    await stage.until(lambda: len(events) == 6)

    assert [(event.type, event.name, event.kind, event.token) for event in events] == [
        ("acquired", "a", "rlock", released.token),
        ("released", "a", "rlock", released.token),
        ("busy", "b", "lock", None),
        ("acquired", "c", "read", lost.token),
        ("failed", "c", "lock", None),
        ("lost", "c", "read", lost.token),
    ]
    assert min(events[1].seconds, events[2].seconds) >= 0.049
    locks.remove_listener(events.append)
    assert await stage.is_free(locks.lock("d"))
    assert len(events) == 6


@only(*ONE_QUEUE)
async def test_a_failing_listener_is_logged_and_harms_nothing(stage, locks, caplog):
    def fail(event):
        raise RuntimeError(f"on {event.type}")

    locks.add_listener(fail)
    async with locks.lock("a") as lease:
        assert lease.valid
    await stage.until(lambda: "on acquired" in caplog.text and "on released" in caplog.text)
    await stage.nothing_left()
