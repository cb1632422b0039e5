import asyncio

from tests.hazards.steps import TTL, join_queue, soon


async def test_nobody_notices_a_flush_between_any_two_calls(client, server, admin, caplog):
    locks = client(server.url)

    async def flushed(call):
        admin.script_flush()
        return await soon(call)

    lease = await flushed(locks.lock("job").acquire())
    assert await flushed(locks.lock("job").acquire(blocking=False)) is None
    waiter = await flushed(join_queue(locks, locks.lock("job")))
    await flushed(lease.extend(20))
    assert await flushed(lease.execute(("INCR", "count"))) == [1]
    assert await flushed(locks.lock("job").locked())
    await flushed(lease.release())
    successor = await flushed(waiter)
    assert await flushed(locks.force_release("job", token=successor.token))
    await flushed((await flushed(locks.multi(["a", "b"]).acquire())).release())
    assert await flushed(locks.countdown("gate", 1).count_down()) == 0
    assert [status.name for status in await flushed(locks.statuses())] == ["gate"]
    assert "NOSCRIPT" not in caplog.text


async def test_renewal_and_hand_over_go_on_under_constant_flushing(client, server, admin, rival):
    locks, tokens = client(server.url, ttl=TTL), []

    async def work():
        while flushing:
            async with locks.lock("hot") as lease:
                tokens.append(lease.token)
                await asyncio.sleep(0.005)

    async with locks.lock("job") as held:
        flushing, workers = True, [asyncio.create_task(work()) for _ in range(4)]
        for _ in range(150):
            admin.script_flush()
            await asyncio.sleep(TTL / 100)
        flushing = False
        await soon(asyncio.gather(*workers))
        assert held.valid
    assert len(tokens) > 4
    assert tokens == sorted(set(tokens))
    assert await rival.statuses() == []
