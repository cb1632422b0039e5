"""What the core does after a long time, or at one exact moment. The referee's checks apply here too."""

import functools
import inspect

import pytest

from redlatch import LockLost, LockUnavailable

from .scene import Caller, Scene, locks


def scripted(script):
    """Makes a test of a coroutine that is the first caller. It is given that caller, and a rival client."""

    @functools.wraps(script)
    def test(**parameters):
        scene = Scene()
        scene.client().spawn(functools.partial(script, **parameters), scene.client())
        scene.play()

    given = list(inspect.signature(script).parameters.values())
    test.__signature__ = inspect.Signature(given[2:])
    return test


async def join_a_party(me, lock):
    """Gives a lease that was passed along to the caller."""
    me.client.spawn(Caller.hold, locks.lock(lock.name), 0.02)
    me.client.spawn(Caller.hold, lock, at=me.world.now + 0.01)
    await me.sleep(0.011)
    lease = await me.acquire(lock)
    assert "/" in lease.id
    return lease


@scripted
async def test_the_name_comes_free_when_min_hold_has_passed(me, rival):
    await me.hold(locks.lock("report", ttl=30, min_hold=20))
    assert me.world.now < 0.01
    await rival.spawn(Caller.hold, locks.lock("report")).finished
    assert 20 < me.world.now < 20.05


@scripted
async def test_a_multi_locks_times_count_from_its_last_name(me, rival):
    rival.spawn(Caller.hold, locks.lock("b"), 5)
    await me.sleep(0.1)
    await me.hold(locks.multi(["a", "b"], ttl=20, min_hold=20, max_hold=20))
    for name in "ab":
        assert (await me.status(name)).holders[0].remaining == pytest.approx(20, abs=0.02)


@scripted
async def test_a_multi_lock_that_began_in_a_party_lasts_for_all_of_max_hold(me, rival):
    rival.spawn(Caller.hold, locks.lock("b"), 5)
    me.client.spawn(Caller.hold, locks.lock("a"), 1)
    # It asks while the multi-lock's first try is on its way, so that the name counts as hot.
    me.client.spawn(Caller.hold, locks.lock("a"), at=0.1001)
    await me.sleep(0.1)
    async with me.block(locks.multi(["a", "b"], ttl=10, max_hold=10)) as lease:
        await me.sleep(9.8)
        assert lease.valid


@pytest.mark.parametrize(("ttl", "wait", "expected"), [(30, 5, 5), (5, 30, 30), (30, None, 30)])
@scripted
async def test_an_outage_is_raised_when_the_wait_or_else_the_ttl_runs_out(me, rival, ttl, wait, expected):
    await me.hold(locks.lock("warm"))
    me.client.cut(40, requests_pass=False)
    with pytest.raises(LockUnavailable):
        await me.acquire(locks.lock("job", ttl=ttl, wait=wait))
    assert expected < me.world.now < expected + 0.5


@pytest.mark.parametrize(
    ("after_the_pause", "expected_runs"),
    [("", 1), ("check", 1), ("look check", 1), ("look sleep look", 1), ("look", 2), ("look sleep", 2)],
)
@scripted
async def test_after_a_pause_only_a_leaders_work_that_gave_up_is_repeated(me, rival, after_the_pause, expected_runs):
    runs, seen = [], []

    async def work(lease):
        runs.append(lease)
        if len(runs) > 1:
            return
        me.stall(15)
        for action in after_the_pause.split():
            if action == "look":
                seen.append(lease.valid)
            else:
                await (me.check(lease) if action == "check" else me.sleep(1))

    await locks.leader("boss", ttl=30)._candidacy.run(me, work)
    assert len(runs) == expected_runs
    assert seen == [False, True][: len(seen)]


@scripted
async def test_a_pause_does_not_turn_busy_into_an_outage(me, rival):
    rival.spawn(Caller.hold, locks.lock("job"), 10)
    await me.hold(locks.lock("warm"), 0.1)
    me.world.at(0.5, lambda: me.client.pause(5))
    assert await me.acquire(locks.lock("job", ttl=30, wait=1)) is None


@scripted
async def test_a_member_reads_under_its_own_write_lease_and_keeps_the_next_out(me, rival):
    pair = locks.rwlock("doc")
    writing = await join_a_party(me, pair.write)
    reading = await me.acquire(pair.read)
    follower = me.client.spawn(Caller.hold, pair.write)
    await me.release(writing)
    await me.sleep(1)
    assert not follower.finished.done
    await me.release(reading)


@scripted
async def test_status_and_a_forced_release_know_a_member_by_its_token(me, rival):
    lease = await join_a_party(me, locks.lock("hot"))
    assert [(holder.id, holder.token) for holder in (await me.status("hot")).holders] == [(lease.id, lease.token)]
    assert not await me.force_release("hot", lease.token - 1)
    assert await me.force_release("hot", lease.token)
    with pytest.raises(LockLost):
        await me.release(lease)


@scripted
async def test_max_hold_counts_from_each_members_own_grant(me, rival):
    lock = locks.lock("hot", ttl=20, max_hold=20)
    lease, entered = await join_a_party(me, lock), me.world.now
    await me.sleep(19.8)
    assert lease.valid
    await rival.spawn(Caller.hold, lock).finished
    assert 20 <= me.world.now - entered < 20.05
    with pytest.raises(LockLost, match="max_hold"):
        await me.release(lease)


@scripted
async def test_a_member_cannot_extend_past_max_hold(me, rival):
    lease = await join_a_party(me, locks.lock("hot", max_hold=0.6))
    await me.extend(lease, 60)
    await me.sleep(0.6)
    with pytest.raises(LockLost, match="max_hold"):
        await me.release(lease)


@scripted
async def test_a_party_that_was_paused_past_its_lease_passes_nothing_along(me, rival):
    lock = locks.lock("hot")
    follower = me.client.spawn(Caller.hold, lock, at=0.012)
    lease = await join_a_party(me, lock)
    rival.spawn(Caller.hold, lock, 5)
    me.client.pause(2)
    await me.sleep(0)
    lease._hold.drop()  # as a cancelled caller does, without asking whether the lease is unbroken
    me.referee.leaves(me.referee.attempts[lease._hold])
    await follower.finished
    assert me.world.now > 5
