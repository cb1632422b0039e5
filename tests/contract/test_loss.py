"""A lost lease is told in every way, and for good."""

import asyncio

import pytest

from redlatch import LockLost

from .topologies import HOST, ON_REDIS, only


async def test_a_forced_release_is_told_and_spares_the_next_holder(stage, locks, rival, kind):
    lost = []
    lock = kind(locks, on_lost=lost.append)
    lease = await lock.acquire()
    assert await rival.force_release(kind.name)

    await stage.until(lambda: lost)
    assert not lease.valid
    assert lease.remaining == 0
    assert not lock.owned()
    heir = stage.spawn(kind.opponent(rival).acquire())
    for use in (lease.check, lambda: lease.extend(5), lease.release):
        with pytest.raises(LockLost, match=kind.name):
            await use()
    successor = await stage.result(heir)
    assert successor.token > lease.token
    await successor.release()
    assert [each.id for each in lost] == [lease.id]
    await stage.nothing_left()


async def test_leaving_the_block_after_a_loss_raises(stage, locks, rival):
    async def scenario(kind):
        cancelled = False
        with pytest.raises(LockLost):
            async with kind(locks) as lease:
                try:
                    await rival.force_release(kind.name)
                    await stage.until(lambda: not lease.valid)
                except asyncio.CancelledError:
                    cancelled = True
                    raise
        assert cancelled == (stage.face.name == "asyncio")

    await stage.every_kind(scenario)
    await stage.nothing_left()


async def test_the_bodys_exception_wins_over_the_loss(stage, locks, rival):
    with pytest.raises(ZeroDivisionError):
        async with locks.lock("a") as lease:
            try:
                await rival.force_release("a")
                await stage.until(lambda: not lease.valid)
            finally:
                raise ZeroDivisionError


@only(*ON_REDIS)
async def test_a_release_finds_a_loss_that_nobody_announced(stage, locks):
    async def scenario(kind):
        key = stage.prefix + kind.name
        homes = stage.site.homes(key)
        lease = await kind(locks).acquire()
        for home in homes:
            home.set(key, "theirs")
        with pytest.raises(LockLost):
            await lease.release()
        assert [home.get(key) for home in homes] == [b"theirs"] * len(homes)

    await stage.every_kind(scenario)


@only(*ON_REDIS)
@pytest.mark.skipif(HOST == "no-info", reason="without INFO the key may have been evicted, so it is put back")
async def test_renewal_finds_a_deleted_key_and_does_not_put_it_back(stage, locks):
    async def scenario(kind):
        key, lost = stage.prefix + kind.name, []
        homes = stage.site.homes(key)
        lease = await kind(locks, on_lost=lost.append).acquire()
        for home in homes:
            home.delete(key)
        await stage.until(lambda: lost)
        assert not lease.valid
        assert sum(home.exists(key) for home in homes) < len(homes) / 2

    await stage.every_kind(scenario)


async def test_a_failing_on_lost_harms_no_other_lease(stage, locks, rival, caplog):
    def fail(lease):
        raise RuntimeError("from on_lost")

    async with locks.lock("kept") as kept:
        await locks.lock("a", on_lost=fail).acquire()
        await rival.force_release("a")
        await stage.until(lambda: "from on_lost" in caplog.text)
        await kept.extend(60)
        assert kept.valid
