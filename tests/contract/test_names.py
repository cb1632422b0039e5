"""Any name works, one name is one kind at a time, and a released name leaves nothing."""

import itertools

import pytest

from redlatch import LockError

from .topologies import ON_REDIS, ONE_QUEUE, REDLOCKS, only

ODD_NAMES = [
    *[
        "a",
        "A",
        " a",
        "a ",
        "a\n",
        "a\r\nPING",
        "\0",
        "a\0",
        "a\0b",
        "\x1b[31m",
        "%s%d",
        "*",
        "[",
        "\\",
        "'\"",
        "#token",
    ],
    *["{", "}", "{}", "{a}", "}{", "{}{a}", "{{a}}", "a{b}c"],
    *["\u00e9", "e\u0301", "锁", "🔒", "\ud83d\udd12", "\ud800", "\udcff", "\udcc3\udca9", "?", "\ufffd"],
    *["~redlatch:", "~redlatch:0:state", "~redlatch:0:index", "~redlatch:name:~redlatch:", "~redlatch:{@@@@}:state"],
    *["aH", "aQ", "1:a", "🔒" * 1024],
]


async def test_odd_names_are_distinct_locks(stage, locks, rival):
    leases = [await locks.lock(name).acquire(blocking=False) for name in ODD_NAMES]
    assert [lease and lease.name for lease in leases] == ODD_NAMES
    assert [await rival.lock(name).acquire(blocking=False) for name in ODD_NAMES] == [None] * len(ODD_NAMES)
    listed = {status.name: status.holders[0].token for status in await rival.statuses()}
    assert listed == {lease.name: lease.token for lease in leases}
    for lease in leases:
        await lease.release()
    await stage.nothing_left()


async def test_odd_names_are_handed_over(stage, locks, rival):
    async def hand_over(name):
        async with locks.rwlock(name).read:
            [waiter] = await stage.enqueue(name, rival.lock(name).acquire())
        await (await stage.result(waiter)).release()

    await stage.together(*map(hand_over, ["a b\n", "\0", "}{a}", "\ud800", "~redlatch:0:state"]))
    await stage.nothing_left()


@only(*ONE_QUEUE)
async def test_one_name_cannot_be_two_kinds_at_once(stage, locks, rival):
    uses = {
        "lock": lambda client: client.lock("a").acquire(),
        "semaphore": lambda client: client.semaphore("a", 2).acquire(),
        "countdown": lambda client: client.countdown("a", 2).count_down(),
    }
    for first, second in itertools.permutations(uses, 2):
        await uses[first](locks)
        with pytest.raises(LockError, match=f"in use as a {first}") as clash:
            await uses[second](rival)
        assert clash.type is LockError
        if second == "lock":
            for other in (rival.rwlock("a").read, rival.multi(["0", "a"])):
                with pytest.raises(LockError, match=f"in use as a {first}"):
                    await other.acquire()
        status = await rival.status("a")
        assert (status.kind, status.waiters) == (first, ())
        await rival.force_release("a")
        await locks.aclose()
    await stage.nothing_left()


@only(*REDLOCKS)
async def test_redlock_refuses_what_a_majority_cannot_keep_and_says_why(stage, locks):
    gate = locks.countdown("a", 1)
    async with locks.lock("held") as lease:
        for use, reason in [
            (locks.semaphore("a", 2).acquire, "semaphore's limit: different majorities"),
            (gate.count_down, "countdown: each node"),
            (gate.wait, "countdown: each node"),
            (gate.remaining, "countdown: each node"),
            (lambda: lease.execute(("SET", stage.prefix + "data", 1)), "on one server"),
        ]:
            with pytest.raises(LockError, match=reason) as refusal:
                await use()
            assert refusal.type is LockError
    await stage.nothing_left()


@only(*ON_REDIS)
async def test_only_a_few_records_remain_and_they_do_not_grow(stage, locks):
    async def use(numbers):
        for number, kind in zip(numbers, itertools.cycle(stage.kinds)):
            async with kind(locks, f"{{one slot}}{number}"):
                pass
        await stage.nothing_left()
        return [
            (key.rpartition(b":")[2], node.zcard(key) if key.endswith(b"index") else node.hlen(key))
            for node in stage.site.primaries.values()
            for key in sorted(node.keys(stage.prefix + "*"))
        ]

    after_few, after_many = await use(range(12)), await use(range(12, 72))
    assert set(after_many) == set(after_few)
    records = {b"state", b"index", b"canary"} | ({b"node", b"node-canary"} if stage.topology == "cluster" else set())
    assert {record for record, _ in after_many} == records
    assert len(after_many) <= len(records) * len(stage.site.primaries)


@only("cluster")
async def test_names_spread_over_the_shards(stage, locks):
    async with locks.multi(map(str, range(60))):
        assert all(node.keys(stage.prefix + "[0-9]*") for node in stage.site.primaries.values())
