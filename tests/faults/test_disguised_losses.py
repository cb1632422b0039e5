"""Losses that leave the server looking unused or unbroken. Something else has to give them away."""

import time

import pytest

from redlatch import LockRecovering, testing
from tests.faults.losses import age, command, delete
from tests.faults.scene import GRACE, NAMES, Scene, attempt, name_on, slot_of
from tests.support.proxy import Proxy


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
        with cluster.servers[0].redis() as admin:
            for name in NAMES.values():
                keys = admin.execute_command("CLUSTER", "GETKEYSINSLOT", slot_of(name), 10)
                admin.delete(*keys)
        assert scene.client().lock(name_on(0, "neighbour")).acquire(blocking=False)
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
