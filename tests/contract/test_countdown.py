"""A gate that opens at zero."""

import pytest

from redlatch import LockError, LockLost

from .topologies import ONE_QUEUE

TOPOLOGIES = ONE_QUEUE


async def test_waiters_block_from_before_the_first_count_until_the_last(stage, locks, rival):
    counter = locks.countdown("a", 3)
    assert await counter.remaining() == 3
    waiters = await stage.enqueue("a", *(client.countdown("a", 3).wait() for client in (locks, rival, rival)))
    assert [await counter.count_down(), await rival.countdown("a", 3).count_down()] == [2, 1]
    status = await rival.status("a")
    assert (status.kind, status.limit, status.left, len(status.waiters)) == ("countdown", 3, 1, 3)
    assert not any(waiter.done() for waiter in waiters)

    assert await counter.count_down() == 0
    assert [await stage.result(waiter) for waiter in waiters] == [True] * 3


async def test_a_wait_that_runs_out_is_false_and_leaves_the_queue(stage, locks):
    gate = locks.countdown("a", 1)
    assert await gate.wait(0) is False
    assert await gate.wait(0.1) is False
    assert (await locks.status("a")).waiters == ()
    assert await gate.remaining() == 1


async def test_concurrent_counts_each_count_once_and_stop_at_zero(stage, locks, rival):
    gates = [locks.countdown("a", 8), rival.countdown("a", 8)]
    assert sorted(await stage.together(*(gate.count_down() for gate in gates * 5))) == [0, 0, *range(8)]


async def test_a_finished_countdown_stays_open(stage, locks, rival):
    await locks.countdown("a", 1).count_down()
    assert await rival.countdown("a", 1).wait(0)
    assert await rival.countdown("a", 1).wait()
    assert await rival.countdown("from zero", 0).wait()


@pytest.mark.parametrize(("count", "lifetime"), [(1, {"keep": 0.2}), (2, {"ttl": 0.2})], ids=["finished", "abandoned"])
async def test_it_is_cleaned_up_after_its_time_and_the_name_starts_afresh(stage, locks, count, lifetime):
    gate = locks.countdown("a", count, **lifetime)
    await gate.count_down()

    async def is_gone():
        return (await locks.status("a")).kind == "free"

    await stage.until(is_gone)
    with pytest.raises(LockLost, match="gone"):
        await gate.wait()
    await stage.nothing_left()
    assert await locks.countdown("a", 5).count_down() == 4


async def test_lost_state_is_an_error_and_not_an_open_gate(stage, locks, rival):
    counter = rival.countdown("a", 2)
    await counter.count_down()
    [waiter] = await stage.enqueue("a", locks.countdown("a", 2).wait())
    assert await rival.force_release("a")
    with pytest.raises(LockLost, match="gone"):
        await stage.result(waiter)

    await rival.countdown("a", 2).count_down()
    with pytest.raises(LockLost, match="gone"):
        await counter.count_down()


async def test_another_count_for_a_running_countdown_is_refused(stage, locks, rival):
    gate = locks.countdown("a", 3)
    await gate.count_down()
    with pytest.raises(LockError, match="count of 3, not 4"):
        await rival.countdown("a", 4).count_down()
    assert await gate.remaining() == 2
