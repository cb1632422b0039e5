"""Leader election."""

import os

import pytest


class Terms:
    """Work that lasts for as long as its lease, and a record of who had which."""

    def __init__(self, stage):
        self.stage = stage
        self.begun = []
        self.ended = []

    def work_of(self, candidate):
        async def work(lease):
            self.begun.append((candidate, lease))
            try:
                await self.stage.until(lambda: not lease.valid, timeout=60)
            finally:
                self.ended.append(candidate)

        return work

    async def number(self, count):
        await self.stage.until(lambda: len(self.begun) >= count)
        assert len(self.begun) == count
        return self.begun[-1]


async def test_one_leads_and_a_deposed_leader_stands_by_to_lead_again(stage, locks, rival):
    terms, first, second = Terms(stage), locks.leader("a"), rival.leader("a")
    assert await second.current() is None
    first_run = stage.spawn(first.run(terms.work_of("first")))
    _, lease = await terms.number(1)
    [second_run] = await stage.enqueue("a", second.run(terms.work_of("second")))
    leading = await second.current()
    assert (leading.id, leading.pid) == (lease.id, os.getpid())

    await rival.force_release("a", token=leading.token)
    assert (await terms.number(2))[0] == "second"
    await stage.until(lambda: terms.ended == ["first"])
    await stage.queued("a")

    await second.stop()
    assert await stage.result(second_run) is None
    assert (await terms.number(3))[0] == "first"
    await first.stop()
    assert await stage.result(first_run) is None
    tokens = [lease.token for _, lease in terms.begun]
    assert tokens == sorted(set(tokens))
    await stage.nothing_left()


async def test_a_leader_is_told_before_its_successor_starts(stage, locks, rival):
    terms, first = Terms(stage), locks.leader("a", max_hold=1)
    run = stage.spawn(first.run(terms.work_of("first")))
    _, lease = await terms.number(1)

    async def succeed(_):
        return lease.valid

    assert await rival.leader("a").run(succeed) is False
    await first.stop()
    assert await stage.result(run) is None


async def test_stopping_a_standby_ends_its_run_without_work(stage, locks, rival):
    terms, standby = Terms(stage), rival.leader("a")
    async with locks.lock("a"):
        [run] = await stage.enqueue("a", standby.run(terms.work_of("standby")))
        await standby.stop()
        assert await stage.result(run) is None
    assert await standby.run(terms.work_of("standby")) is None
    assert terms.begun == []
    await stage.nothing_left()


async def test_work_that_ends_gives_its_result_or_error_and_resigns(stage, locks):
    async def finish(lease):
        return lease.name

    async def fail(lease):
        raise ZeroDivisionError

    assert await locks.leader("a").run(finish) == "a"
    with pytest.raises(ZeroDivisionError):
        await locks.leader("a").run(fail)
    await stage.nothing_left()


async def test_closing_the_client_ends_a_leader_and_a_standby_but_not_a_later_run(stage, locks):
    terms, leader = Terms(stage), locks.leader("a")
    leading = stage.spawn(leader.run(terms.work_of("first")))
    await terms.number(1)
    [standing_by] = await stage.enqueue("a", locks.leader("a").run(terms.work_of("second")))
    await locks.aclose()
    assert [await stage.result(leading), await stage.result(standing_by)] == [None, None]
    assert terms.ended == ["first"]
    await stage.nothing_left()
    assert await leader.run(lambda lease: "led again") == "led again"
