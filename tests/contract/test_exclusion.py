"""One holder at a time, rising tokens, and who may release."""

import pytest

from redlatch import LockBusy, LockNotOwned

from .topologies import ON_REDIS, only


async def test_a_holder_excludes_others_until_it_releases(stage, locks, rival, kind):
    lock, opponent = kind(locks), kind.opponent(rival)
    assert not await lock.locked()
    assert not lock.owned()

    async with lock as lease:
        assert lease.name == lock.name == kind.name
        assert lease.valid
        assert lock.owned()
        assert await lock.locked()
        assert not opponent.owned()
        assert await opponent.acquire(blocking=False) is None
        assert not await stage.is_free(kind.opponent(locks))
        assert await stage.is_free(kind.opponent(rival, "another name"))

    assert not lease.valid
    assert lease.remaining == 0
    assert not lock.owned()
    async with kind.opponent(rival, wait=0) as next_lease:
        assert lease.token < next_lease.token < 2**63
    await stage.nothing_left()


@only(*ON_REDIS)
async def test_processes_lose_no_update_and_see_rising_tokens(stage, tmp_path):
    processes, workers, rounds = 3, 2, 5
    ledgers = [tmp_path / kind.name for kind in stage.kinds if kind.name != "read"]
    for ledger in ledgers:
        ledger.touch()
    others = [stage.process("increment", tmp_path, rounds) for _ in range(processes)]
    assert [other.stdout.readline() for other in others] == ["ready\n"] * processes
    for other in others:
        print("go", file=other.stdin, flush=True)
    assert [other.wait(60) for other in others] == [0] * processes

    for ledger in ledgers:
        tokens = [int(token) for token in ledger.read_text().split()]
        assert len(tokens) == processes * workers * rounds, ledger.name
        assert tokens == sorted(set(tokens)), ledger.name
    await stage.nothing_left()


async def test_threads_or_tasks_may_share_one_lock_object(stage, locks):
    async def scenario(kind):
        lock, tokens = kind.opponent(locks), []

        async def work():
            for _ in range(3):
                async with lock as lease:
                    before = list(tokens)
                    await stage.sleep(0.001)
                    tokens[:] = [*before, lease.token]

        await stage.together(work(), work(), work())
        assert len(tokens) == 9
        assert tokens == sorted(set(tokens))

    await stage.every_kind(scenario)


async def test_a_lock_releases_only_for_its_owner_and_a_lease_for_anyone(stage, locks, rival):
    async def scenario(kind):
        lock = kind(locks)
        with pytest.raises(LockNotOwned, match="does not hold"):
            await lock.release()

        lease = await lock.acquire()
        with pytest.raises(LockNotOwned, match="does not hold"):
            await stage.elsewhere(lock.release())
        with pytest.raises(LockNotOwned):
            await kind(rival).release()
        assert not await stage.is_free(kind.opponent(rival))
        await lock.release()
        assert not lease.valid

        lease = await lock.acquire()
        await stage.elsewhere(lease.release())
        assert not lock.owned()

        successor = await kind.opponent(rival).acquire(blocking=False)
        for use in (lease.release, lease.check, lambda: lease.extend(5)):
            with pytest.raises(LockNotOwned, match="already been released"):
                await use()
        await successor.release()

    await stage.every_kind(scenario)
    await stage.nothing_left()


async def test_an_exception_comes_out_of_the_block_and_frees_the_lock(stage, locks):
    async def scenario(kind):
        with pytest.raises(ZeroDivisionError):
            async with kind(locks):
                raise ZeroDivisionError

    await stage.every_kind(scenario)
    await stage.nothing_left()


async def test_a_block_may_release_early(stage, locks, rival):
    async with locks.lock("a") as lease:
        await lease.release()
        successor = await rival.lock("a").acquire(blocking=False)
    await successor.release()


async def test_prefixes_keep_locks_apart(stage, locks):
    async with locks.lock("a"):
        assert await stage.is_free(stage.connect(prefix="other" + stage.prefix, grace=0).lock("a"))


@only(*ON_REDIS)
async def test_a_set_nx_client_and_redlatch_exclude_each_other(stage, locks):
    async def scenario(kind):
        key = stage.prefix + kind.name
        homes = stage.site.homes(key)
        assert all(home.set(key, "theirs", nx=True, px=60_000) for home in homes)
        assert (await locks.status(kind.name)).kind == "foreign"
        with pytest.raises(LockBusy):
            async with kind(locks, wait=0):
                pytest.fail("entered beside a foreign holder")

        waiter = stage.spawn(kind(locks).acquire())
        await stage.queued(kind.name)
        assert [home.get(key) for home in homes] == [b"theirs"] * len(homes)
        for home in homes:
            home.delete(key)
        lease = await stage.result(waiter)
        assert sum(not home.set(key, "theirs", nx=True, px=100) for home in homes) > len(homes) / 2
        await lease.release()

    await stage.every_kind(scenario)
    await stage.nothing_left()
