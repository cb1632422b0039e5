import time
from contextlib import ExitStack, suppress

import pytest

from redlatch import LockBusy, LockLost, testing
from tests.deployments.contention import contending
from tests.faults.losses import age, await_sync, command, patient_cluster
from tests.faults.scene import Scene, name_on, slot_of
from tests.support.proxy import Proxy
from tests.support.waiting import until


@pytest.fixture(scope="module")
def cluster():
    """Shared, so each test has names of its own."""
    with patient_cluster(replicas=0, password="p@ss/word") as started:
        yield started


def channels(node, kind):
    return command(node, "PUBSUB", kind, "lock:*")


def test_any_nodes_url_will_do(face, cluster):
    for node in cluster.servers:
        face.assert_hands_over(node.url, "by url")


def test_a_redis_cluster_client_lends_its_settings(face, cluster):
    seed = cluster.servers[2]
    client = face.redis.RedisCluster(host=seed.host, port=seed.port, password=seed.password)
    face.assert_hands_over(client, "by client")


def test_a_clients_address_remap_is_followed(face, cluster):
    with ExitStack() as stack:
        proxies = {node.port: stack.enter_context(Proxy(node)) for node in cluster.servers}
        seed = cluster.servers[0]
        client = face.redis.RedisCluster(
            host=seed.host,
            port=proxies[seed.port].port,
            password=seed.password,
            address_remap=lambda address: (address[0], proxies[address[1]].port),
        )
        for shard, proxy in enumerate(proxies.values()):
            face.assert_hands_over(client, name_on(shard, "remapped"))
            assert any(words[0] == b"EVALSHA" for words in proxy.requests)


def test_names_spread_over_the_shards(cluster, connect):
    locks = connect(cluster.url)
    for number in range(90):
        locks.lock(f"spread:{number}").acquire()
    assert all(len(node.redis().keys("lock:spread:*")) >= 15 for node in cluster.servers)
    assert len(locks.statuses("spread:*")) == 90


def test_any_name_works_and_none_collide(cluster, connect):
    names = ["{", "}", "{}", "{a}", "{a}b", "a{", "}{", "{}{a}", "{{a}}", "a b\n", "é\0", "~redlatch:{@@@@}:state"]
    holder, rival = connect(cluster.url), connect(cluster.url)
    assert all(holder.lock(name).acquire(blocking=False) for name in names)
    assert not any(rival.lock(name).acquire(blocking=False) for name in names)


def test_a_hash_tag_in_the_prefix_keeps_all_locks_in_one_slot(cluster, connect):
    locks = connect(cluster.url, prefix="{app}:")
    locks.multi([f"name {number}" for number in range(20)]).acquire()
    assert sorted(len(node.redis().keys("{app}:name*")) for node in cluster.servers) == [0, 0, 20]


def test_wake_ups_stay_in_the_shard_where_the_server_can_do_that(face, cluster):
    name, owner = name_on(1, "woken"), cluster.servers[1]
    sharded = not command(owner, "INFO", "server")["redis_version"].startswith("6.")
    verb, kind = ("spublish", "SHARDCHANNELS") if sharded else ("publish", "CHANNELS")
    command(owner, "CONFIG", "RESETSTAT")
    holder, rival = (face.connect(cluster.url, ttl=600) for _ in range(2))
    lease = face.do(holder.lock(name).acquire)
    waiter = face.start(rival.lock(name).acquire, timeout=30)
    until(lambda: len(channels(owner, kind)) == 2)
    # Long enough for the waiter to stop polling, after which only a push can wake it.
    time.sleep(0.5)
    face.do(lease.release)
    assert waiter.result(10)
    used = command(owner, "INFO", "commandstats")
    assert {each for each in ("publish", "spublish") if f"cmdstat_{each}" in used} == {verb}


def test_opposite_orders_across_slots_do_not_deadlock(cluster, connect):
    names = [name_on(shard, "order") for shard in range(3)]
    orders = [names, names[::-1], names, names[::-1]]
    with contending([connect(cluster.url).multi(order, wait=20) for order in orders]) as tally:
        tally.await_turns(15)


def test_a_multi_lock_that_times_out_leaves_nothing_on_any_shard(cluster, connect):
    names = sorted(name_on(shard, "partial") for shard in range(3))
    holder = connect(cluster.url)
    holder.lock(names[-1]).acquire()
    with pytest.raises(LockBusy), connect(cluster.url).multi(names, wait=0.3):
        pass
    assert [(status.name, status.waiters) for status in holder.statuses("partial*")] == [(names[-1], ())]


@pytest.mark.parametrize("pause", [0, 0.15])
def test_a_slot_moves_under_contention_with_no_lost_update_and_no_loss(connect, pause):
    with patient_cluster(replicas=0) as cluster:
        name = name_on(0, "moved")
        for shard in range(3):
            connect(cluster.url).lock(name_on(shard, "moved")).acquire().release()
        age(*cluster.servers, grace=4)
        steady = connect(cluster.url, grace=4).rwlock(f"{{lock:{name}}}").read.acquire()
        with contending([connect(cluster.url, grace=4).lock(name, wait=30) for _ in range(4)]) as tally:
            for node in [*cluster.servers[1:], cluster.servers[0]]:
                tally.await_turns(3)
                cluster.move_slot(slot_of(name), node, pause)
                steady.extend(30)
            tally.await_turns(3)
        steady.release()


def test_a_shard_fails_over_under_contention():
    with patient_cluster() as cluster, Scene(cluster, grace=3) as scene:
        scene.skip_grace()
        with contending([scene.client().lock(name_on(0, "lock"), wait=30) for _ in range(4)]) as tally:
            tally.await_turns(3)
            heir = cluster.failover(cluster.servers[0])
            tally.await_turns(3)
        assert cluster.owner(slot_of(name_on(0, "lock"))) is heir


def test_a_crashed_shard_is_replaced_while_the_others_keep_their_locks(face):
    with testing.cluster("cluster-require-full-coverage no", node_timeout=1) as cluster:
        Scene(cluster).skip_grace()
        here, elsewhere = name_on(0, "lock"), name_on(1, "second")
        holder, rival = (face.connect(cluster.url, grace=2, ttl=60) for _ in range(2))
        lease, safe = (face.do(holder.lock(name).acquire) for name in (here, elsewhere))
        waiter = face.start(rival.lock(here).acquire, timeout=60)
        until(lambda: face.do(holder.status, here).waiters)
        await_sync(cluster.servers[3], cluster.servers[0])
        cluster.servers[0].kill()
        until(lambda: command(cluster.servers[3], "ROLE")[0] == b"master", 30)
        # Whether the holder outlasted the election depends on the machine. Either way it is done now.
        with suppress(LockLost):
            face.do(lease.release)
        assert waiter.result(60).token > lease.token
        face.do(safe.release)
