"""How long a lease lasts: renewal, fixed leases, extend, min_hold, max_hold, and a holder's death."""

import time

import pytest

from redlatch import LockLost

from .topologies import GRACE, ON_REDIS, only

TTL = 1.5


async def test_a_live_holder_is_renewed_and_its_waiter_stays_queued(stage, locks, rival):
    async def scenario(kind):
        async with kind(locks, ttl=TTL) as lease:
            token = lease.token
            [waiter] = await stage.enqueue(kind.name, kind.opponent(rival, ttl=TTL).acquire())
            await stage.sleep(TTL * 1.3)
            await lease.check()
            assert lease.token == token
            assert lease.remaining <= TTL
            assert not waiter.done()
        assert (await stage.result(waiter)).token > token

    await stage.every_kind(scenario)


@pytest.mark.parametrize("limit", [{"ttl": 1, "renew": False}, {"max_hold": 1}], ids=["fixed", "max_hold"])
async def test_a_limited_lease_ends_and_is_invalid_before_the_rival_enters(stage, locks, rival, limit):
    async def scenario(kind):
        lost, started = [], time.monotonic()
        lease = await kind(locks, on_lost=lost.append, **limit).acquire()
        async with kind.opponent(rival, wait=15):
            assert not lease.valid
            assert time.monotonic() - started > 0.95
            await stage.until(lambda: lost)
            for use in (lease.check, lambda: lease.extend(5), lease.release):
                with pytest.raises(LockLost):
                    await use()

    await stage.every_kind(scenario)


async def test_extend_resets_the_time_left(stage, locks, rival):
    async def scenario(kind):
        async def left_in_redis():
            return (await rival.status(kind.name)).holders[0].remaining

        async with kind(locks, ttl=100, renew=False) as lease:
            assert 0 < lease.remaining <= GRACE, "validity is bounded by the grace period"
            await lease.extend(1000)
            await stage.until(lambda: _between(900, left_in_redis(), 1000))
            await lease.extend(50)
            await stage.until(lambda: _between(30, left_in_redis(), 50))

    await stage.every_kind(scenario)


async def _between(low, value, high):
    return low < await value <= high


async def test_an_extended_fixed_lease_outlives_its_first_ttl(stage, locks, rival):
    async with locks.lock("a", ttl=1, renew=False) as lease:
        await lease.extend(60)
        assert await rival.lock("a").acquire(timeout=1.2) is None
        await lease.check()


async def test_extend_cannot_pass_max_hold(stage, locks, rival):
    async with locks.lock("a", max_hold=50) as lease:
        await lease.extend(1000)
        assert (await rival.status("a")).holders[0].remaining <= 51


async def test_min_hold_keeps_the_name_taken_without_delaying_the_holder(stage, locks, rival):
    async def scenario(kind):
        async with kind(locks, "long " + kind.name, min_hold=300) as lease:
            pass
        assert not lease.valid
        assert not await stage.is_free(kind.opponent(rival, lease.name))

        started = time.monotonic()
        async with kind(locks, min_hold=0.4):
            pass
        async with kind.opponent(rival, wait=15):
            assert time.monotonic() - started > 0.39

    await stage.every_kind(scenario)


@only(*ON_REDIS)
async def test_whatever_a_killed_process_held_passes_on(stage, locks):
    victim = stage.process("hold_everything")
    assert victim.stdout.readline() == "ready\n"
    names = [kind.name for kind in stage.kinds] + ["leader", "once"]
    holders = [status.holders[0] for status in await stage.together(*map(locks.status, names))]
    assert {holder.pid for holder in holders} == {victim.pid}

    async def lead(lease):
        return lease

    heirs = [stage.spawn(kind.opponent(locks).acquire()) for kind in stage.kinds]
    heirs.append(stage.spawn(locks.leader("leader").run(lead)))
    computing = stage.spawn(locks.once("once", lambda: "mine", keep=60))
    await stage.together(*map(stage.queued, names))
    assert not any(job.done() for job in [*heirs, computing])

    victim.kill()
    for heir, holder in zip(heirs, holders, strict=False):
        assert (await stage.result(heir)).token > holder.token
    assert await stage.result(computing) == "mine"


async def test_a_lock_or_a_leader_may_have_a_grace_of_its_own(stage, locks, rival):
    async def window_and_graces(lease):
        return lease.remaining, (await rival.status(lease.name)).graces

    async def scenario(kind):
        async with kind(locks, grace=GRACE / 2) as lease:
            seen.append(await window_and_graces(lease))

    seen = [await locks.leader("boss", grace=GRACE / 2).run(window_and_graces)]
    await stage.every_kind(scenario)
    assert all(window <= GRACE / 2 and graces == (GRACE / 2,) for window, graces in seen)
    async with locks.lock("usual"):
        assert (await rival.status("usual")).graces == (GRACE,)
