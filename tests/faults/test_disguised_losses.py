"""Losses that leave the server looking unused or unbroken. Something else has to give them away."""

import time

import pytest

import redlatch
from redlatch import LockRecovering, testing
from redlatch._port import Failure
from redlatch._runtime.signal import Signal
from redlatch._stores.redis.marks import Marks
from tests.faults.losses import age, command, delete
from tests.faults.scene import GRACE, NAMES, Scene, attempt, backdate, name_on, slot_of
from tests.support.proxy import Proxy
from tests.support.waiting import until


def test_old_records_swapped_back_in(server):
    with Scene(server) as scene:
        scene.skip_grace()
        command(server, "SWAPDB", 0, 1)
        scene.skip_grace()
        paused = scene.hold_and_pause()
        command(server, "SWAPDB", 0, 1)
        scene.assert_outwaited(paused)


@pytest.mark.parametrize("cover", [("CONFIG", "RESETSTAT"), ("SCRIPT", "FLUSH")], ids=" ".join)
def test_a_loss_with_one_of_its_traces_wiped(server, cover):
    if cover[0] == "SCRIPT" and command(server, "INFO", "server")["redis_version"].startswith("6."):
        cover = "FLUSHDB", "ASYNC"  # its statistics do not tell SCRIPT FLUSH from SCRIPT LOAD
    with Scene(server) as scene:
        age(server, grace=GRACE + 1)
        paused = scene.hold_and_pause()
        command(server, "FLUSHALL") if cover[0] == "CONFIG" else delete(server, "lock:*")
        command(server, *cover)
        scene.assert_outwaited(paused)


def test_a_client_that_was_just_served_notices_an_older_server_behind_the_address(server, connect):
    with testing.server() as other, Proxy(server) as address:
        age(server, other, grace=GRACE + 1)
        paused_holder = connect(server.url, grace=GRACE).lock("a").acquire()
        rival = connect(address.url, grace=GRACE).lock("a")
        assert rival.acquire(blocking=False) is None
        # Someone new takes the other server for unused, which nothing there contradicts.
        connect(other.url, grace=GRACE).lock("b").acquire(blocking=False).release()
        address.point_at(other)
        address.cut()
        assert isinstance(attempt(rival), LockRecovering) and paused_holder.valid


def test_a_client_that_has_seen_later_tokens_notices_records_put_back_in_place(server, connect):
    with Scene(server) as scene, server.redis() as admin:
        scene.skip_grace()
        state = admin.hgetall("lock:~redlatch:0:state")
        locks = scene.client()
        locks.lock("a").acquire()
        admin.delete("lock:a", "lock:~redlatch:0:state")
        admin.hset("lock:~redlatch:0:state", mapping=state)
        assert isinstance(attempt(locks.lock("b")), LockRecovering)


def test_a_slot_whose_records_alone_were_deleted_pauses_and_its_neighbours_do_not():
    with testing.cluster(replicas=0) as cluster, Scene(cluster) as scene:
        age(*cluster.servers, grace=GRACE + 1)
        paused = scene.hold_and_pause()
        delete_slots_of_held_names(cluster.servers[0])
        assert scene.client().lock(name_on(0, "neighbour")).acquire(blocking=False)
        scene.assert_outwaited(paused)


def delete_slots_of_held_names(node):
    with node.redis() as admin:
        for name in NAMES.values():
            admin.delete(*admin.execute_command("CLUSTER", "GETKEYSINSLOT", slot_of(name), 10))


@pytest.mark.parametrize("earlier", ["the node's record moved", "the node's record evicted", "the slot then moves"])
def test_a_slot_whose_records_are_deleted_is_known_to_have_had_them(earlier):
    grace = 4
    with testing.cluster(replicas=0) as cluster, Scene(cluster, grace=grace) as scene:
        scene.kinds, first = ["lock"], cluster.servers[0]
        age(*cluster.servers, grace=grace + 1)
        scene.skip_grace()
        if earlier == "the node's record moved":
            cluster.move_slot(0, cluster.servers[1])
        elif earlier == "the node's record evicted":
            delete(first, "*:node")
        # Someone dates the node's new record, and its pause passes.
        with redlatch.connect(cluster.url, grace=0) as locks, locks.lock(name_on(0, "dates the node")):
            backdate(first)
        paused = scene.hold_and_pause()
        until(
            lambda: any(
                command(first, "HEXISTS", key, slot_of(NAMES["lock"])) for key in command(first, "KEYS", "*:node")
            )
        )
        delete_slots_of_held_names(first)
        if earlier == "the slot then moves":
            cluster.move_slot(slot_of(NAMES["lock"]), cluster.servers[2])
        scene.assert_outwaited(paused)


@pytest.mark.parametrize("setting", ["user old on >pw ~* &* +@all -object", "hash-max-ziplist-value 512"])
def test_a_loaded_snapshot_shows_whoever_comes_first_and_however_redis_is_tuned(connect, setting):
    with testing.server(setting, "rdb-del-sync-files no") as node, Scene(node) as scene:
        scene.skip_grace()
        command(node, "SAVE")
        paused = scene.hold_and_pause()
        command(node, "DEBUG", "RELOAD", "NOSAVE")
        if setting.startswith("user"):
            assert connect(f"redis://old:pw@{node.address}").lock("other").acquire()
        scene.assert_outwaited(paused)


def test_a_date_that_arrives_late_does_not_hide_a_later_loss(server, connect, monkeypatch):
    find_marker, struck = Marks.find_marker, []

    def stall(marks, keyspace):
        """The first client has found the server unused, and is held up while another uses it and loses that."""
        if struck:
            return find_marker(marks, keyspace)
        struck.append(True)
        struck.append(scene.hold_and_pause())
        delete(server, "lock:*")
        time.sleep(1.1)
        (answer := Signal()).set(Failure("no marker", "NOSCRIPT"))
        return answer

    with Scene(server, grace=2 * GRACE) as scene:
        age(server, grace=2 * GRACE + 1)
        monkeypatch.setattr(Marks, "find_marker", stall)
        assert connect(server.url).lock("other").acquire()
        scene.assert_outwaited(struck[1])


def test_a_stale_slot_that_leaves_a_node_just_after_it_loaded_a_snapshot():
    with testing.cluster("rdb-del-sync-files no", replicas=0) as cluster, Scene(cluster, grace=4) as scene:
        scene.kinds = ["lock"]
        scene.skip_grace()
        command(cluster.servers[0], "SAVE")
        paused = scene.hold_and_pause()
        command(cluster.servers[0], "DEBUG", "RELOAD", "NOSAVE")
        cluster.move_slot(slot_of(NAMES["lock"]), cluster.servers[2])
        scene.assert_outwaited(paused)


def test_a_stale_slot_that_leaves_a_node_just_restarted():
    grace = 6  # a restarted node refuses everything for its first two seconds
    with testing.cluster("rdb-del-sync-files no", replicas=0) as cluster, Scene(cluster, grace=grace) as scene:
        scene.kinds = ["lock"]
        scene.skip_grace()
        source, target = cluster.servers[0], cluster.servers[2]
        command(source, "SAVE")
        paused = scene.hold_and_pause()
        source.restart()
        time.sleep(2.2)
        cluster.move_slot(slot_of(NAMES["lock"]), target)
        scene.assert_outwaited(paused)


def test_a_client_that_is_already_connected_notices_a_loaded_snapshot(server, connect):
    holder, rival = connect(server.url, grace=2), connect(server.url, grace=2)
    rival.lock("warm").acquire().release()
    command(server, "SAVE")
    lease = holder.lock("a").acquire()
    command(server, "DEBUG", "RELOAD", "NOSAVE")
    assert not (rival.lock("a").acquire(timeout=3) and lease.valid)
