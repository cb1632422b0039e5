"""All of the names or none."""

import pytest

from redlatch import LockLost

from .topologies import ON_REDIS, only


async def test_every_name_is_held_once_with_its_own_token(stage, locks, rival):
    async with locks.lock("b") as earlier:
        pass
    async with locks.multi(iter(["c", "a", "b", "a", "c"])) as lease:
        assert sorted(lease.tokens) == ["a", "b", "c"]
        assert (lease.name, lease.token) == ("a", lease.tokens["a"])
        assert lease.tokens["b"] > earlier.token
        for name in "abc":
            assert not await stage.is_free(rival.lock(name))
    async with rival.multi(["c"], wait=0) as later:
        assert later.token > lease.tokens["c"]
    await stage.nothing_left()


async def test_one_taken_name_means_that_none_is_kept(stage, locks, rival):
    async with rival.lock("c"):
        for attempt in ({"blocking": False}, {"timeout": 0.1}):
            assert await locks.multi(["a", "b", "c", "d"]).acquire(**attempt) is None
            assert await stage.is_free(rival.multi(["a", "b", "d"]))
    await stage.nothing_left()


async def test_opposite_orders_neither_deadlock_nor_overlap(stage, locks, rival):
    counts = dict.fromkeys("abc", 0)

    async def work(client, names):
        for _ in range(6):
            async with client.multi(list(names), wait=20):
                before = dict(counts)
                await stage.sleep(0.001)
                counts.update({name: before[name] + 1 for name in names})

    await stage.together(work(locks, "ab"), work(rival, "ba"), work(locks, "cb"), work(rival, "cba"), work(rival, "c"))
    assert counts == {"a": 18, "b": 24, "c": 18}
    await stage.nothing_left()


async def test_a_member_that_lapses_during_the_wait_is_taken_again(stage, locks, rival):
    async with rival.lock("b"):
        [waiter] = await stage.enqueue("b", locks.multi(["a", "b"], ttl=1, renew=False).acquire())
        async with rival.lock("a", wait=15) as meanwhile:
            pass
    assert (await stage.result(waiter)).tokens["a"] > meanwhile.token


async def test_losing_the_last_member_loses_the_lease(stage, locks, rival):
    lost = []
    lease = await locks.multi(["a", "b", "c"], on_lost=lost.append).acquire()
    await rival.force_release("c")
    await stage.until(lambda: lost)
    assert not lease.valid
    with pytest.raises(LockLost):
        await lease.release()
    await stage.nothing_left()


@only(*ON_REDIS)
async def test_free_names_on_one_server_cost_one_request(stage, locks):
    lock, costs = locks.multi(f"{{one slot}}{number}" for number in range(20)), []

    # The first try also connects, and a renewal may fall into any.
    async def costs_one():
        before = stage.scripts_run()
        async with lock:
            costs.append(stage.requests_since(before))
        return costs[-1] == 1

    await stage.until(costs_one)


@only("standalone", "memory")
async def test_ten_thousand_names(stage):
    # Without a grace period the window is the whole ttl, which a busy machine needs for this many.
    locks, rival = stage.connect(grace=0), stage.connect(grace=0)
    async with locks.multi(map(str, range(10_000))) as lease:
        assert len(set(lease.tokens.values())) == 10_000
        assert lease.valid
        assert not await stage.is_free(rival.lock("9999"))
    await stage.nothing_left()
