"""Dangerous runs that the model and the fault harness turned up, on real servers."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import redlatch
from chaos.arenas import command, follows
from redlatch import testing
from tests.support.proxy import Proxy
from tests.support.waiting import until


@pytest.mark.extended
def test_a_deposed_primary_does_not_hand_on_a_lease_that_moved_to_its_successor(connect):
    """With a ttl far below `grace`, the old primary drops the holder while others still take it for the primary."""
    with testing.sentinel() as deployment, ThreadPoolExecutor(8) as pool:
        clients = [connect(deployment.url, grace=12, ttl=0.6) for _ in range(4)]
        leases = [client.lock(f"name:{index}").acquire() for index, client in enumerate(clients)]
        overlaps, deadline = [], [float("inf")]

        def contend(rival):
            while time.monotonic() < deadline[0]:
                for held in leases:
                    with suppress(redlatch.LockError), rival.lock(held.name, wait=0) as lease:
                        if lease.valid and held.valid and lease.valid:
                            overlaps.append((held, lease))
                time.sleep(0.05)

        # Clients ask the Sentinels every two seconds, and these do so at different moments.
        contenders = []
        try:
            for _ in range(8):
                contenders.append(pool.submit(contend, connect(deployment.url, grace=12, ttl=0.6)))
                time.sleep(0.25)
            deployment.failover()
        finally:
            deadline[0] = time.monotonic() + 4
        for contender in contenders:
            contender.result()
        assert not overlaps


def test_tokens_rise_after_a_failback_that_the_server_has_forgotten(connect):
    with testing.server("repl-backlog-ttl 1") as first, testing.server() as second:
        lock = connect(first.url, grace=0.5).lock("name")
        with lock:
            command(second, "REPLICAOF", first.host, first.port)
            until(lambda: follows(second, first))
        command(second, "REPLICAOF", "NO", "ONE")
        with lock as missed:
            pass
        command(first, "REPLICAOF", second.host, second.port)
        until(lambda: follows(first, second))
        command(first, "REPLICAOF", "NO", "ONE")
        # Freeing the backlog clears the trace of the promotion.
        until(lambda: f"master_replid2:{'0' * 40}" in command(first, "INFO", "replication"))
        with lock as lease:
            assert lease.token > missed.token


def test_a_waiter_that_listens_on_a_replica_gets_a_token_of_its_own(connect, server, locks):
    """A failover can leave it there. A push still reaches it, though the primary counts no subscriber."""

    def token(client):
        with client.lock("name", wait=30) as lease:
            return lease.token

    with testing.server() as replica, Proxy(server) as proxy, ThreadPoolExecutor(2) as pool:
        command(replica, "REPLICAOF", server.host, server.port)
        until(lambda: follows(replica, server))
        stray = connect(proxy.url)
        token(stray)
        proxy.point_at(replica)
        with locks.lock("name"):
            first = pool.submit(token, stray)
            until(lambda: command(replica, "PUBSUB", "CHANNELS"))
            second = pool.submit(token, connect(server.url))
            until(lambda: len(locks.status("name").waiters) == 2)
            time.sleep(0.3)  # for the first to tell the primary that it listens
        assert first.result() != second.result()
