"""The decorator."""

import inspect
from types import SimpleNamespace

import pytest

from redlatch import LockBusy, LockError, LockLost, LockUnavailable

from .topologies import only


async def test_the_name_comes_from_the_arguments_and_the_function_reaches_its_lease(stage, locks, rival):
    @locks.guarded("invoice:{order.id}:{copy}")
    async def invoice(order, copy=1):
        """Sends one."""
        lease = stage.face.current_lease()
        assert not await stage.is_free(rival.lock(lease.name))
        return lease.name

    assert await invoice(SimpleNamespace(id=7)) == "invoice:7:1"
    assert await invoice(copy="{order}", order=SimpleNamespace(id=8)) == "invoice:8:{order}"
    assert (invoice.__name__, invoice.__doc__) == ("invoice", "Sends one.")
    assert str(inspect.signature(invoice)) == "(order, copy=1)"
    with pytest.raises(LockError, match="only inside"):
        stage.face.current_lease()
    await stage.nothing_left()


async def test_a_busy_name_is_waited_for_refused_or_skipped(stage, locks, rival):
    calls = []

    async def job(number):
        calls.append(number)
        return "ran"

    async with rival.lock("job:1"):
        with pytest.raises(LockBusy):
            await locks.guarded("job:{number}", wait=0.05)(job)(1)
        skipping = locks.guarded("job:{number}", skip=True)(job)
        assert [await skipping(1), await skipping(2)] == [None, "ran"]
        [waiter] = await stage.enqueue("job:1", locks.guarded("job:{number}")(job)(1))
        assert calls == [2]
    assert await stage.result(waiter) == "ran"


async def test_skip_does_not_swallow_the_functions_own_lock_busy(stage, locks):
    @locks.guarded("a", skip=True)
    async def job():
        raise LockBusy("an inner lock")

    with pytest.raises(LockBusy, match="an inner lock"):
        await job()
    await stage.nothing_left()


async def test_nested_functions_each_see_their_own_lease(stage, locks):
    @locks.guarded("inner")
    async def inner():
        return stage.face.current_lease().name

    @locks.guarded("outer")
    async def outer():
        return await inner(), stage.face.current_lease().name

    assert await outer() == ("inner", "outer")


async def test_a_call_whose_lease_was_lost_raises(stage, locks, rival):
    @locks.guarded("a", skip=True)
    async def job():
        await rival.force_release("a")
        await stage.until(lambda: not stage.face.current_lease().valid)

    with pytest.raises(LockLost):
        await job()


async def _ran():
    return "ran"


@only("standalone")
async def test_skip_waits_out_a_grace_period(stage, server, caplog):
    with server.redis() as admin:
        admin.flushall()
    async with stage.face.connect(server.url, grace=1) as locks:
        assert await locks.guarded("a", skip=True)(_ran)() == "ran"
    assert "cannot be granted" in caplog.text


@only("standalone")
async def test_skip_does_not_hide_an_outage(stage, server):
    server.kill()
    async with stage.face.connect(server.url) as locks:
        with pytest.raises(LockUnavailable, match=server.address):
            await locks.guarded("a", skip=True)(_ran)()
