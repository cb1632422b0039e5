"""Compute once."""

import pytest

from redlatch import LockBusy, LockLost

from .topologies import only


async def test_one_of_many_callers_computes_and_all_get_its_result(stage, locks, rival):
    calls = []

    async def compute():
        calls.append(True)
        await stage.queued("a", 5)
        return {"token": len(calls)}

    results = await stage.together(*(client.once("a", compute, keep=60) for client in [locks, rival] * 3))
    assert results == [{"token": 1}] * 6
    assert await stage.connect().once("a", compute, keep=60) == {"token": 1}
    assert len(calls) == 1


async def test_results_come_back_as_json_or_bytes(stage, locks, rival):
    plain = [None, False, 0, "", b"", b"j\x00\xff", "bżółć", 2**70, {"a": [1.5]}]
    for key, (given, expected) in enumerate([*zip(plain, plain, strict=True), ((1, {2: 3}), [1, {"2": 3}])]):
        computed = await locks.once(str(key), lambda given=given: given, keep=60)
        stored = await rival.once(str(key), lambda: "computed again", keep=60)
        assert repr(computed) == repr(stored) == repr(expected)


async def test_the_next_caller_takes_over_from_one_that_raises(stage, locks, rival):
    heirs = []

    async def fail():
        heirs.extend(await stage.enqueue("a", rival.once("a", lambda: "second", keep=60)))
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        await locks.once("a", fail, keep=60)
    assert await stage.result(heirs[0]) == "second"


async def test_a_caller_that_lost_its_lease_does_not_overwrite_the_result(stage, locks, rival):
    async def overtaken():
        await stage.elsewhere(overtake())
        return "stale"

    async def overtake():
        await rival.force_release("a")
        return await rival.once("a", lambda: "fresh", keep=60)

    with pytest.raises(LockLost):
        await locks.once("a", overtaken, keep=60)
    assert await locks.once("a", lambda: "fresh", keep=60) == "fresh"


async def test_the_result_lasts_for_keep_and_then_leaves_nothing(stage, locks):
    assert await locks.once("a", lambda: 1, keep=0.2) == 1
    await stage.nothing_left()
    assert await locks.once("a", lambda: 2, keep=60) == 2


async def test_wait_limits_the_wait_for_another_caller(stage, locks, rival):
    async def compute():
        with pytest.raises(LockBusy):
            await rival.once("a", lambda: "second", keep=60, wait=0.05)
        return "first"

    assert await locks.once("a", compute, keep=60) == "first"


@only("standalone", "memory")
async def test_a_result_that_needs_pickle_or_is_too_large_is_refused(stage, locks):
    with pytest.raises(TypeError, match="bytes or what JSON can hold"):
        await locks.once("a", object, keep=60)
    with pytest.raises(ValueError, match="at most 16 MiB"):
        await locks.once("a", lambda: bytes(17 * 2**20), keep=60)
    await stage.nothing_left()
