"""Callers of one client share script calls, and must not share each other's luck."""

import asyncio

import redlatch
from redlatch import testing
from redlatch._stores.redis.scripts import APPLY
from tests.support.proxy import Proxy
from tests.support.waiting import async_until


def run(url, scenario):
    async def main():
        async with redlatch.asyncio.connect(url, grace=0) as locks:
            await scenario(locks)

    asyncio.run(main())


def test_an_ask_and_its_own_release_in_one_call(server, locks, caplog):
    locks.lock("busy").acquire()

    async def scenario(alocks):
        held = await alocks.lock("held").acquire()
        server.redis().client_kill_filter(_type="normal")
        await asyncio.sleep(0.05)
        # While the connection is being opened again, all of these join one call.
        steps = [held.release(), *(alocks.lock(name).acquire(blocking=False) for name in ("busy", "free"))]
        release, cancelled, bystander = map(asyncio.create_task, steps)
        await asyncio.sleep(0)
        cancelled.cancel()
        await release
        assert (await bystander).valid

    run(server.url, scenario)
    assert not caplog.records


def test_releases_that_meet_a_new_replication_id_are_no_loss(server):
    def replication_id():
        return server.redis().info("replication")["master_replid"]

    async def scenario(locks):
        leases, before = [await locks.lock(name).acquire() for name in "abc"], replication_id()
        with testing.server(f"replicaof {server.host} {server.port}"):
            await async_until(lambda: replication_id() != before)
            assert await asyncio.gather(*(lease.release() for lease in leases)) == [None] * 3

    run(server.url, scenario)


def test_a_forbidden_name_fails_only_its_own_caller(server):
    rules = "on >secret ~lock:~redlatch:* ~lock:ours:* allchannels +@all"
    server.redis().execute_command("ACL", "SETUSER", "app", *rules.split())

    async def scenario(locks):
        await (await locks.lock("ours:0").acquire()).release()
        tries = (locks.lock(name).acquire() for name in ("ours:1", "ours:2", "theirs", "ours:3"))
        outcomes = await asyncio.gather(*tries, return_exceptions=True)
        assert [isinstance(outcome, redlatch.LockUnavailable) for outcome in outcomes] == [False, False, True, False]

    run(server.url.replace("//", "//app:secret@"), scenario)


def test_a_resent_renewal_does_not_forestall_the_release_that_follows_it(server):
    admin = server.redis()

    def misses():
        return admin.info("errorstats")["errorstat_NOSCRIPT"]["count"]

    async def scenario(locks):
        lease = await locks.lock("a").acquire()
        admin.script_flush()
        proxy.delay(0.1)
        earlier = len(proxy.requests)
        extending = asyncio.create_task(lease.extend(20))
        # The renewal misses its script and is sent again in full. Then the release misses its own.
        await async_until(lambda: any(words[0] == b"EVAL" for words in proxy.requests[earlier:]))
        missed, releasing = misses(), asyncio.create_task(lease.release())
        await async_until(lambda: misses() > missed)
        admin.script_load(APPLY.source)  # as any other client would
        await releasing
        await asyncio.gather(extending, return_exceptions=True)
        assert not (await locks.status("a")).locked

    with Proxy(server) as proxy:
        run(proxy.url, scenario)
