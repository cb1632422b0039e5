"""Many readers or one writer."""

import pytest

from redlatch import LockError


async def test_readers_share_and_each_has_its_own_lease(stage, locks, rival):
    readers = await stage.together(*(client.rwlock("a").read.acquire() for client in (locks, locks, rival)))
    assert len({lease.id for lease in readers}) == 3
    for lease in readers:
        assert lease.valid
        assert not await stage.is_free(rival.rwlock("a").write)
        assert not await stage.is_free(rival.lock("a"))
        await lease.release()
    async with rival.rwlock("a", wait=0).write as writer:
        assert writer.token > max(lease.token for lease in readers)


async def test_a_writer_or_a_plain_lock_keeps_readers_out(stage, locks, rival):
    for exclusive in (locks.rwlock("a").write, locks.lock("a")):
        async with exclusive:
            assert not await stage.is_free(rival.rwlock("a").read)


async def test_later_readers_wait_behind_a_writer_and_then_enter_together(stage, locks, rival):
    shared = rival.rwlock("a")
    async with locks.rwlock("a").read as first:
        writer, *readers = await stage.enqueue(
            "a", shared.write.acquire(), shared.read.acquire(), shared.read.acquire()
        )
        assert not await stage.is_free(shared.read)
        async with locks.rwlock("a", wait=0).read as again:
            assert again.token == first.token, "a reader that reenters does not queue"
        assert not any(job.done() for job in (writer, *readers))

    writing = await stage.result(writer)
    assert not any(reader.done() for reader in readers)
    await writing.release()
    leases = [await stage.result(reader) for reader in readers]
    assert all(lease.valid and lease.token > writing.token for lease in leases)


async def test_a_writer_gets_in_although_readers_keep_overlapping(stage, locks, rival):
    inside, done = [], []

    async def read():
        while not done:
            async with locks.rwlock("a").read:
                inside.append(True)
                await stage.sleep(0.02)
                inside.pop()

    readers = [stage.spawn(read()) for _ in range(4)]
    await stage.until(lambda: len(inside) > 1)
    try:
        async with rival.rwlock("a", wait=10).write:
            assert not inside
    finally:
        done.append(True)
    for reader in readers:
        await stage.result(reader)


async def test_the_write_side_is_reentrant(stage, locks):
    async with locks.rwlock("a").write as outer, locks.rwlock("a", wait=0).write as inner:
        assert inner.token == outer.token
    await stage.nothing_left()


async def test_a_writer_downgrades_past_the_queue_with_no_gap(stage, locks, rival):
    both = locks.rwlock("a")
    await both.write.acquire()
    [writer] = await stage.enqueue("a", rival.rwlock("a").write.acquire())
    reading = await both.read.acquire(blocking=False)
    await both.write.release()

    await reading.extend(60)
    assert both.read.owned()
    assert not both.write.owned()
    assert [holder.mode for holder in (await locks.status("a")).holders] == ["read"]
    assert not writer.done()
    await reading.release()
    assert (await stage.result(writer)).token > reading.token


async def test_a_downgrade_lets_waiting_readers_in(stage, locks, rival):
    both = locks.rwlock("a")
    await both.write.acquire()
    [reader] = await stage.enqueue("a", rival.rwlock("a").read.acquire())
    async with both.read:
        await both.write.release()
        assert (await stage.result(reader)).valid


async def test_an_upgrade_is_refused_at_once(stage, locks):
    async with locks.rwlock("a").read as lease:
        for exclusive in (locks.rwlock("a").write, locks.lock("a"), locks.multi(["a", "b"])):
            with pytest.raises(LockError, match=r"reader .* cannot also write"):
                await exclusive.acquire()
        assert lease.valid
    await stage.nothing_left()


async def test_one_reader_lapses_beside_a_live_one(stage, locks, rival):
    async with locks.rwlock("a").read as live:
        await rival.rwlock("a", ttl=0.7, renew=False).read.acquire()

        async def only_the_live_one_is_left():
            return [holder.id for holder in (await locks.status("a")).holders] == [live.id]

        await stage.until(only_the_live_one_is_left)
        assert not await stage.is_free(rival.lock("a"))
    async with locks.lock("a", wait=10) as writer:
        assert writer.token > live.token
