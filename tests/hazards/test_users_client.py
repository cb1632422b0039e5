import asyncio

import redis
import redis.asyncio

from tests.hazards.steps import queued, soon


async def test_a_small_pool_and_a_short_timeout_serve_200_waiters_and_stay_untouched(client, face, server, rival):
    library = redis if face == "blocking" else redis.asyncio
    pool = library.ConnectionPool.from_url(server.url, max_connections=4, socket_timeout=0.5)
    options, made = dict(pool.connection_kwargs), []
    make_connection = pool.make_connection
    pool.make_connection = lambda: made.append(1) or make_connection()
    theirs = library.Redis(connection_pool=pool)
    locks, tokens = client(theirs), []

    async def call():
        async with locks.lock("job") as lease:
            tokens.append(lease.token)

    async with rival.lock("job"):
        callers = asyncio.gather(*(call() for _ in range(200)))
        await queued(rival, "job", 200)
        await asyncio.sleep(3)
    await soon(callers)
    await locks.aclose()

    assert len(tokens) == 200
    assert tokens == sorted(set(tokens))
    assert made == []
    assert (pool.connection_kwargs, pool.max_connections) == (options, 4)
    if face == "blocking":
        assert theirs.ping()
        pool.disconnect()
    else:
        assert await theirs.ping()
        await pool.disconnect()
