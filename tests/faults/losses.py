"""Ways in which Redis loses a grant. Each sets a scene, and gives it with the function that strikes."""

from types import SimpleNamespace

from redlatch import testing
from tests.faults.scene import GRACE, NAMES, Scene, slot_of
from tests.support.proxy import Proxy
from tests.support.waiting import until

# Long enough for a busy machine to elect a successor while the holders still count as valid.
ELECTION_GRACE = 4


def command(node, *words):
    with node.redis(protocol=2) as client:
        return client.execute_command(*words)


def age(*nodes, grace=1):
    """Uptime is in whole seconds, and may read one too many."""
    until(lambda: all(command(node, "INFO", "server")["uptime_in_seconds"] > grace for node in nodes))


def await_sync(replica, primary):
    offset = command(primary, "INFO", "replication")["master_repl_offset"]

    def synced():
        state = command(replica, "INFO", "replication")
        return state.get("master_link_status") == "up" and state["slave_repl_offset"] >= offset

    until(synced, 20)


def follow(replica, primary):
    command(replica, "REPLICAOF", primary.host, primary.port)
    await_sync(replica, primary)


def starve(replica, primary):
    """From now on the replica misses every write."""
    await_sync(replica, primary)
    command(replica, "CONFIG", "SET", "masterauth", "wrong")
    command(primary, "CLIENT", "KILL", "TYPE", "replica")


def patient_cluster(**options):
    """Forms with quick gossip, and then never takes a busy machine for a dead node."""
    group = testing.cluster(**options)
    for node in group.servers:
        command(node, "CONFIG", "SET", "cluster-node-timeout", 60_000)
    return group


def small_cluster(stack, primaries, replicas, hosts=None):
    """Its nodes: the primaries, and then the replicas, which all follow the first."""
    config = "cluster-enabled yes", "cluster-node-timeout 60000", "cluster-require-full-coverage no"
    hosts = (hosts or ["127.0.0.1"] * 4)[: primaries + replicas]
    nodes = [stack.enter_context(testing.server(*config, f"cluster-announce-ip {host}", host=host)) for host in hosts]
    first, share = nodes[0], 16384 // primaries
    for position, node in enumerate(nodes):
        if position < primaries:
            command(node, "CLUSTER", "ADDSLOTS", *range(position * share, (position + 1) * share))
        for other in nodes[:position]:
            command(node, "CLUSTER", "MEET", other.host, other.port)

    identity = command(first, "CLUSTER", "MYID")
    for replica in nodes[primaries:]:
        until(lambda replica=replica: identity in command(replica, "CLUSTER", "NODES"), 30)
        command(replica, "CLUSTER", "REPLICATE", identity)
        await_sync(replica, first)
    for node in nodes:
        until(lambda node=node: b"cluster_state:ok" in command(node, "CLUSTER", "INFO"), 30)
    until(lambda: command(first, "CLUSTER", "NODES").count(b"slave") == replicas, 30)
    return nodes


def _open(stack, deployment, target=None, **options):
    scene = stack.enter_context(Scene(deployment, target, **options))
    scene.skip_grace()
    return scene


def restart_empty(stack):
    node = stack.enter_context(testing.server())
    return _open(stack, node), node.restart


def restart_from_a_stale_snapshot(stack):
    node = stack.enter_context(testing.server("rdb-del-sync-files no"))
    scene = _open(stack, node)
    command(node, "SAVE")

    def strike():
        node.restart()
        assert until(lambda: command(node, "INFO", "keyspace"))

    return scene, strike


def _wipe(stack, *words):
    node = stack.enter_context(testing.server())
    return _open(stack, node), lambda: command(node, *words)


def flushdb(stack):
    return _wipe(stack, "FLUSHDB")


def flushall(stack):
    return _wipe(stack, "FLUSHALL", "ASYNC")


def swapdb(stack):
    return _wipe(stack, "SWAPDB", 0, 1)


def delete(node, pattern):
    with node.redis() as client:
        # In one step, also in a Cluster, whose scripts may reach any key on their node.
        client.eval("for _, key in ipairs(redis.call('KEYS', ARGV[1])) do redis.call('DEL', key) end", 0, pattern)


def prefix_deleted(stack):
    node = stack.enter_context(testing.server())
    # Old enough that an empty one would pass for unused.
    age(node, grace=GRACE + 1)
    return _open(stack, node), lambda: delete(node, "lock:*")


def stale_snapshot_loaded_into_the_running_server(stack):
    node = stack.enter_context(testing.server("rdb-del-sync-files no"))
    scene = _open(stack, node)
    command(node, "SAVE")
    return scene, lambda: command(node, "DEBUG", "RELOAD", "NOSAVE")


def stale_keys_restored_by_hand(stack):
    node = stack.enter_context(testing.server())
    scene, client = _open(stack, node), stack.enter_context(node.redis())
    dumps = {key: client.dump(key) for key in client.scan_iter()}

    def strike():
        with client.pipeline() as transaction:
            transaction.delete(*client.keys())
            for key, dump in dumps.items():
                transaction.restore(key, 0, dump)
            transaction.execute()

    return scene, strike


def _behind_one_address(stack):
    first, second = (stack.enter_context(testing.server()) for _ in range(2))
    follow(second, first)
    address = stack.enter_context(Proxy(first))
    return _open(stack, SimpleNamespace(servers=[first, second]), address.url), address, first, second


def _hand_over(address, old, new):
    """Connections to the old primary stay open, as they do when a DNS name moves."""
    command(old, "REPLICAOF", new.host, new.port)
    command(new, "REPLICAOF", "NO", "ONE")
    address.point_at(new)


def failover_by_hand_with_the_old_primary_stopped(stack):
    scene, address, first, second = _behind_one_address(stack)
    starve(second, first)

    def strike():
        first.kill()
        command(second, "REPLICAOF", "NO", "ONE")
        address.point_at(second)

    return scene, strike


def failover_by_hand_with_the_old_primary_demoted(stack):
    scene, address, first, second = _behind_one_address(stack)
    starve(second, first)
    return scene, lambda: _hand_over(address, first, second)


def failback_by_hand(stack):
    scene, address, first, second = _behind_one_address(stack)
    await_sync(second, first)
    _hand_over(address, first, second)
    starve(first, second)
    scene.skip_grace()
    return scene, lambda: _hand_over(address, second, first)


def _sentinel(stack, **options):
    group = stack.enter_context(testing.sentinel(down_after=10))
    return _open(stack, group, **options), group, *group.servers


def sentinel_primary_restarts_unnoticed(stack):
    scene, _, first, _ = _sentinel(stack)
    return scene, first.restart


def sentinel_failover_after_a_crash(stack):
    scene, group, first, second = _sentinel(stack, grace=ELECTION_GRACE)
    starve(second, first)

    def strike():
        first.kill()
        group.failover()

    return scene, strike


def sentinel_failover_leaving_two_primaries(stack):
    scene, group, first, second = _sentinel(stack, grace=ELECTION_GRACE)
    starve(second, first)

    def strike():
        group.failover()
        assert command(first, "ROLE")[0] == command(second, "ROLE")[0] == b"master"

    return scene, strike


def sentinel_failback(stack):
    scene, group, first, second = _sentinel(stack, grace=ELECTION_GRACE)
    group.failover()
    follow(first, second)
    starve(first, second)
    scene.skip_grace()
    return scene, group.failover


def sentinel_failback_to_a_primary_that_was_never_demoted(stack):
    scene, group, first, _ = _sentinel(stack, grace=ELECTION_GRACE)
    with first.redis() as client:
        history = client.info("replication")["master_replid"]
    group.failover()
    scene.skip_grace()

    def strike():
        assert group.failover() is first
        assert command(first, "INFO", "replication")["master_replid"] == history

    return scene, strike


def _cluster(stack, replicas, **options):
    group = stack.enter_context(patient_cluster(replicas=replicas))
    return _open(stack, group, **options), group, *group.servers[::3]


def cluster_shard_flushed(stack):
    scene, _, first = _cluster(stack, 0)
    return scene, lambda: command(first, "FLUSHALL")


def cluster_prefix_deleted(stack):
    scene, _, first = _cluster(stack, 0)
    age(first, grace=GRACE + 1)
    return scene, lambda: delete(first, "lock:*")


def cluster_slots_moved_off_a_shard_just_flushed(stack):
    scene, group, first = _cluster(stack, 0, grace=ELECTION_GRACE + 1)
    age(*group.servers, grace=ELECTION_GRACE + 2)

    def strike():
        command(first, "FLUSHALL")
        for name in NAMES.values():
            group.move_slot(slot_of(name), group.servers[2])

    return scene, strike


def cluster_shard_restarts_empty(stack):
    # A restarted node refuses everything for its first two seconds.
    scene, _, first = _cluster(stack, 0, grace=ELECTION_GRACE + 1)
    return scene, first.restart


def cluster_failover_after_a_crash(stack):
    scene, group, first, second = _cluster(stack, 1, grace=ELECTION_GRACE)
    scene.target = group.servers[1].url
    starve(second, first)

    def strike():
        first.kill()
        group.failover(first, force=True)

    return scene, strike


def cluster_failback(stack):
    scene, group, first, second = _cluster(stack, 1, grace=ELECTION_GRACE)
    # Forced, because after an orderly failover Redis 6.2 leaves the old primary paused for 10 s.
    group.failover(first, force=True)
    # A primary votes only for a node that it knows to be a replica.
    heir = command(second, "CLUSTER", "MYID")
    until(lambda: all(command(node, "CLUSTER", "REPLICAS", heir) for node in group.servers[1:3]), 30)
    starve(first, second)
    scene.skip_grace()
    return scene, lambda: group.failover(second, force=True)


def redlock_majority_restarts_empty(stack):
    group = stack.enter_context(testing.redlock(nodes=3))

    def strike():
        for node in group.servers[:2]:
            node.restart()

    return _open(stack, group), strike


def redlock_node_of_a_bare_majority_restarts_empty(stack):
    group = stack.enter_context(testing.redlock(nodes=3))
    spare = stack.enter_context(Proxy(group.servers[2]))
    scene = _open(stack, group, [*group.target[:2], spare.url])
    spare.refuse()

    def strike():
        group.servers[0].restart()
        spare.heal()

    return scene, strike


LOSSES = [
    restart_empty,
    restart_from_a_stale_snapshot,
    flushdb,
    flushall,
    swapdb,
    prefix_deleted,
    stale_snapshot_loaded_into_the_running_server,
    stale_keys_restored_by_hand,
    failover_by_hand_with_the_old_primary_stopped,
    failover_by_hand_with_the_old_primary_demoted,
    failback_by_hand,
    sentinel_primary_restarts_unnoticed,
    sentinel_failover_after_a_crash,
    sentinel_failover_leaving_two_primaries,
    sentinel_failback,
    sentinel_failback_to_a_primary_that_was_never_demoted,
    cluster_shard_flushed,
    cluster_prefix_deleted,
    cluster_slots_moved_off_a_shard_just_flushed,
    cluster_shard_restarts_empty,
    cluster_failover_after_a_crash,
    cluster_failback,
    redlock_majority_restarts_empty,
    redlock_node_of_a_bare_majority_restarts_empty,
]
