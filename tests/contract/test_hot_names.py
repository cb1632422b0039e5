"""Waiters of one client pass the lock along in the process. To each of them, nothing else may differ."""

import time

import pytest

from redlatch import LockBusy, LockLost

from .topologies import ONE_PRIMARY, only

CROWD = 8


@pytest.fixture
def crowd(stage):
    """A client whose waiters form parties however slowly a busy machine starts them."""
    return stage.connect(order_within=1)


async def behind_a_holder(stage, crowd, *coroutines):
    """Queues them behind a lease of the same client, which it gives."""
    lease = await crowd.lock("hot").acquire()
    return lease, await stage.enqueue("hot", *coroutines)


@pytest.mark.parametrize("make", ["lock", "rlock", "write"])
async def test_each_has_its_own_lease_and_a_higher_token(stage, locks, rival, make):
    inside, leases = [], []

    async def buy(client):
        lock = client.rwlock("hot").write if make == "write" else getattr(client, make)("hot")
        for _ in range(15):
            async with lock as lease:
                inside.append(lease)
                await stage.sleep(0)
                assert inside == [lease] and lease.valid and not (leases and leases[-1].valid)
                leases.append(inside.pop())

    await stage.together(*(buy(client) for client in (locks, rival) for _ in range(CROWD)))
    tokens = [lease.token for lease in leases]
    assert tokens == sorted(set(tokens))
    assert len({lease.id for lease in leases}) == len(leases) == 2 * 15 * CROWD
    assert any("/" in lease.id for lease in leases), "nothing was passed along"
    await stage.nothing_left()


async def test_the_order_is_by_arrival_beyond_order_within(stage, locks, rival):
    served = []

    async def buy(client, number):
        await stage.sleep(0.02)
        async with client.lock("hot"):
            served.append(number)

    clients = [locks, locks, rival, locks, rival, rival, locks]
    lease, jobs = await behind_a_holder(stage, locks, *(buy(client, number) for number, client in enumerate(clients)))
    await lease.release()
    for job in jobs:
        await stage.result(job)
    assert served == sorted(served) or stage.is_redlock


async def test_order_within_0_passes_nothing_along(stage):
    exact, ids = stage.connect(order_within=0), []

    async def buy():
        async with exact.lock("hot") as lease:
            ids.append(lease.id)

    lease, jobs = await behind_a_holder(stage, exact, *(buy() for _ in range(4)))
    await lease.release()
    for job in jobs:
        await stage.result(job)
    assert len(ids) == 4 and "/" not in "".join(ids)


async def third_of_a_party_holds(stage, crowd, **options):
    """Its lease, and the job of the fourth."""

    async def pass_through():
        await (await crowd.lock("hot", **options).acquire()).release()

    def stay():
        return crowd.lock("hot", **options).acquire()

    lease, (*_, third, fourth) = await behind_a_holder(stage, crowd, pass_through(), pass_through(), stay(), stay())
    await lease.release()
    return await stage.result(third), fourth


async def test_status_shows_the_member_that_holds_and_those_that_wait(stage, crowd, rival):
    lease, fourth = await third_of_a_party_holds(stage, crowd)
    status = await rival.status("hot")
    assert [(holder.id, holder.token) for holder in status.holders] == [(lease.id, lease.token)]
    assert len(status.waiters) == 1 or stage.is_redlock
    await lease.release()
    assert (await stage.result(fourth)).token > lease.token


@pytest.mark.parametrize("by_token", [False, True])
async def test_a_forced_release_takes_the_name_from_that_member_alone(stage, crowd, rival, by_token):
    lease, fourth = await third_of_a_party_holds(stage, crowd)
    for other in (lease.token - 1, lease.token + 1) if by_token else ():
        assert not await rival.force_release("hot", token=other)
    assert await rival.force_release("hot", token=lease.token if by_token else None)
    successor = await stage.result(fourth)
    await stage.until(lambda: not lease.valid)
    with pytest.raises(LockLost):
        await lease.release()
    assert successor.token > lease.token
    await successor.release()


async def test_those_sent_back_after_a_long_hold_keep_their_place(stage, crowd, rival):
    lease, fourth = await third_of_a_party_holds(stage, crowd)
    outsider = stage.spawn(rival.lock("hot").acquire())
    await stage.queued("hot", 2)
    await lease.release()
    first, second = (
        (fourth, outsider) if not stage.is_redlock or await either(stage, fourth, outsider) else (outsider, fourth)
    )
    await (await stage.result(first)).release()
    await (await stage.result(second)).release()


async def either(stage, first, second):
    await stage.until(lambda: first.done() or second.done())
    return first.done()


@only("standalone")
async def test_max_hold_counts_from_each_members_own_grant(stage, crowd):
    lease, fourth = await third_of_a_party_holds(stage, crowd, max_hold=2)
    await stage.until(lambda: not lease.valid, timeout=4)
    with pytest.raises(LockLost, match="max_hold"):
        await lease.release()
    successor = await stage.result(fourth)
    await stage.sleep(1)
    await successor.release()


async def test_min_hold_keeps_the_next_member_out(stage, crowd):
    async def buy():
        async with crowd.lock("hot", min_hold=0.3):
            return time.monotonic()

    lease, jobs = await behind_a_holder(stage, crowd, buy(), buy())
    await lease.release()
    first, second = [await stage.result(job) for job in jobs]
    assert second - first > 0.2


@only(*ONE_PRIMARY)
async def test_members_can_execute(stage, crowd):
    key = f"{{{stage.prefix}hot}}count"

    async def count():
        async with crowd.lock("hot") as lease:
            [seen] = await lease.execute(("GET", key))
            await lease.execute(("SET", key, int(seen or 0) + 1))

    lease, jobs = await behind_a_holder(stage, crowd, *(count() for _ in range(CROWD)))
    await lease.release()
    for job in jobs:
        await stage.result(job)
    async with crowd.lock("hot") as lease:
        assert await lease.execute(("GET", key), ("DEL", key)) == [b"%d" % CROWD, 1]


async def test_members_that_give_up_leave_the_others_their_place(stage, crowd, rival):
    async def hasty():
        with pytest.raises(LockBusy):
            async with crowd.lock("hot", wait=0.3):
                pass

    lease = await crowd.lock("hot").acquire()
    jobs = [stage.spawn(job) for job in (hasty(), crowd.lock("hot").acquire(), hasty())]
    for job in jobs[::2]:
        await stage.result(job)
    await stage.queued("hot", 1)
    await lease.release()
    await (await stage.result(jobs[1])).release()
    await stage.nothing_left()


async def test_a_release_that_is_not_awaited_still_arrives(stage, rival):
    locks = stage.connect()
    for _ in range(20):
        async with locks.lock("hot", await_release=False) as lease:
            pass
        assert not lease.valid
    await locks.aclose()
    assert await stage.is_free(rival.lock("hot"))
