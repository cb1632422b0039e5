"""`grace` as one lock's option, and `durable` as a client's."""

import pytest

import redlatch
from redlatch import LockRecovering, testing
from redlatch._core.acquiring import _recovering
from redlatch._runtime import clock
from tests.hazards.steps import LONG, SOON
from tests.support.waiting import async_until


async def test_a_long_grace_rides_out_an_outage_that_ends_the_clients_other_leases(client, proxy):
    locks = client(proxy.url, ttl=LONG, grace=0.5)
    patient, lost = await locks.lock("export", grace=2.5).acquire(), []
    await locks.lock("checkout", on_lost=lost.append).acquire()
    proxy.refuse()
    await async_until(lambda: lost)
    proxy.heal()
    await patient.check()


async def test_each_lock_waits_its_own_grace_after_a_flush(client, server, admin):
    locks = client(server.url, grace=0.3)
    await (await locks.lock("warm").acquire()).release()
    admin.flushall()
    assert await locks.lock("checkout").acquire(timeout=SOON)
    with pytest.raises(LockRecovering) as refusal:
        await locks.lock("export", grace=LONG).acquire(blocking=False)
    assert refusal.value.remaining > LONG / 2
    assert "grace=0" not in str(refusal.value)


@pytest.mark.parametrize("left", [-1, 0, 0.04])
def test_the_end_of_a_pause_is_never_zero_seconds_away(left):
    assert "for 0.1 s more" in str(_recovering("job", clock.now() + left))


@pytest.mark.parametrize("way", ["argument", "environment", None])
def test_only_a_durable_client_is_served_at_once_after_a_restart_that_lost_nothing(connect, monkeypatch, way):
    monkeypatch.setenv("REDLATCH_DURABLE", "Yes" if way == "environment" else "0")
    options = {"durable": True} if way == "argument" else {}
    with testing.server("appendonly yes", "appendfsync always") as server:
        with connect(server.url, grace=1, **options) as locks:
            locks.lock("job").acquire().release()
        server.restart()
        lock = connect(server.url, grace=1, **options).lock("job")
        if way:
            lock.acquire(blocking=False).release()
        else:
            with pytest.raises(LockRecovering):
                lock.acquire(blocking=False)


def test_bad_values_are_refused(locks, monkeypatch):
    with pytest.raises(ValueError, match="grace must be"):
        locks.lock("job", grace=-1)
    with pytest.raises(TypeError, match="durable must be"):
        redlatch.asyncio.connect(durable="no")
    monkeypatch.setenv("REDLATCH_DURABLE", "maybe")
    with pytest.raises(ValueError, match=r"REDLATCH_DURABLE.*'maybe'"):
        locks.lock("job").acquire()


async def test_a_long_grace_brings_a_ttl_to_match_unless_one_is_given(client, server):
    locks = client(server.url, ttl=1)
    assert (await locks.lock("export", grace=2.5).acquire()).remaining > 1
    assert (await locks.lock("short", grace=2.5, ttl=1).acquire()).remaining < 1
    assert (await locks.lock("fixed", grace=2.5, renew=False).acquire()).remaining < 1
