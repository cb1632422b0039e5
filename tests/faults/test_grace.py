"""When Redis makes clients wait, and when it must not."""

import logging

import pytest

from redlatch import LockLost, LockRecovering, testing
from tests.faults.losses import age, await_sync, command, follow
from tests.faults.scene import GRACE, NAMES, Scene, answer, name_on, slot_of
from tests.support.proxy import Proxy
from tests.support.waiting import until


def test_a_server_that_has_just_started_says_why_and_for_how_long(server, connect):
    with pytest.raises(LockRecovering, match=r"s more") as caught:
        connect(server.url, grace=30).lock("a").acquire(blocking=False)
    assert 20 < caught.value.remaining <= 30


def test_a_wait_with_no_limit_outlasts_the_grace_period_and_warns_once(server, connect, caplog):
    with caplog.at_level(logging.WARNING), connect(server.url, grace=GRACE).lock("a"):
        assert caplog.text.count("cannot be granted") == 1


def test_first_use_of_a_server_that_has_long_been_up_does_not_wait(server, connect):
    age(server)
    assert connect(server.url, grace=1).lock("a").acquire(blocking=False)


@pytest.mark.parametrize("past", ["flush", "promotion"])
def test_first_use_waits_if_the_server_shows_that_it_may_have_lost_something(server, connect, past):
    if past == "flush":
        command(server, "FLUSHDB")
    else:
        with testing.server() as primary:
            follow(server, primary)
        command(server, "REPLICAOF", "NO", "ONE")
    age(server)
    with pytest.raises(LockRecovering):
        connect(server.url, grace=1).lock("a").acquire(blocking=False)


def test_a_replica_attaching_disturbs_nobody(server):
    with Scene(server, grace=30) as scene, testing.server() as replica:
        scene.skip_grace()
        leases = scene.hold()
        history = command(server, "INFO", "replication")["master_replid"]
        follow(replica, server)
        assert command(server, "INFO", "replication")["master_replid"] != history
        assert scene.client().lock("other").acquire(blocking=False)
        scene.assert_kept(leases)


def test_flushing_another_database_disturbs_nobody(server):
    with Scene(server, grace=30) as scene:
        scene.skip_grace()
        server.redis(db=1).flushdb()
        assert scene.client().lock("a").acquire(blocking=False)


def test_new_and_moved_cluster_slots_do_not_wait_even_on_a_promoted_node(connect):
    with testing.cluster() as cluster:
        age(*cluster.servers)

        def try_at_once(name):
            connect(cluster.servers[1].url, grace=1).lock(name).acquire(blocking=False).release()

        for shard in range(3):
            try_at_once(name_on(shard, "new"))
        cluster.move_slot(slot_of(name_on(1, "new")), cluster.servers[2])
        try_at_once(name_on(1, "new"))

        await_sync(cluster.servers[3], cluster.servers[0])
        promoted = cluster.failover(cluster.servers[0])
        connect(cluster.url, grace=1).lock(name_on(0, "first after")).acquire(timeout=20).release()
        try_at_once(name_on(0, "new"))
        try_at_once(name_on(0, "newer"))
        cluster.move_slot(slot_of(name_on(2, "new")), promoted)
        try_at_once(name_on(2, "new"))


def test_a_redlock_node_that_restarts_beside_a_healthy_majority_causes_no_pause():
    with testing.redlock(nodes=3) as group, Scene(group, grace=30) as scene:
        scene.skip_grace()
        leases = scene.hold()
        group.servers[0].restart()
        assert scene.client().lock("other").acquire(blocking=False)
        leases["lock"].release()
        assert scene.rivals()["lock"].acquire(timeout=5).token > leases["lock"].token


def test_a_second_restart_within_the_grace_period_starts_it_again(server):
    with Scene(server) as scene:
        scene.skip_grace()
        leases, locks = scene.hold(), scene.client()
        for _ in range(2):
            server.restart()
            until(lambda: all(locks.status(name).holders for name in NAMES.values()))
        scene.assert_kept(leases)


def test_a_holder_that_a_snapshot_brings_back_blocks_nobody(server):
    with Scene(server, ttl=600) as scene:
        scene.skip_grace()
        leases = scene.hold()
        command(server, "SAVE")
        for lease in leases.values():
            lease.release()
        server.restart()
        for lock in scene.rivals().values():
            assert lock.acquire(timeout=20)


def test_a_holder_that_returns_too_late_is_not_put_back_even_during_grace(server):
    with Proxy(server) as proxy, Scene(server, proxy.url) as scene:
        scene.skip_grace()
        lease = scene.hold()["lock"]
        proxy.refuse()
        until(lambda: not lease.valid)
        server.restart()
        proxy.heal()
        with pytest.raises(LockLost):
            lease.check()
        assert not scene.client().status(NAMES["lock"]).holders


def test_tokens_rise_through_restarts_even_with_no_grace(server, locks):
    tokens = []
    for _ in range(3):
        with locks.lock("a") as lease:
            tokens.append(lease.token)
        server.restart()
    assert tokens == sorted(set(tokens))
    assert tokens[-1] < 2**63


def test_with_no_grace_a_restart_does_give_a_second_holder(server):
    with Scene(server, grace=0) as scene:
        paused = scene.hold_and_pause()
        server.restart()
        assert answer(scene.rivals()["lock"]).valid
        assert paused["lock"].valid


def test_the_cover_costs_no_request(server):
    with Proxy(server) as proxy, Scene(server, proxy.url, grace=30) as scene:
        scene.skip_grace()
        lock = scene.client().lock("a")
        lock.acquire().release()
        proxy.requests.clear()
        for _ in range(10):
            lock.acquire().release()
        assert sum(words[0].startswith(b"EVAL") for words in proxy.requests) == 20
        assert {words[0] for words in proxy.requests} <= {b"EVALSHA", b"SUBSCRIBE", b"CLIENT"}
