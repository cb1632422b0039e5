"""Losses that leave Redis no trace to go by, so that a rival enters early. docs/safety.md states them."""

from redlatch import testing
from tests.faults.losses import age, command
from tests.faults.scene import GRACE, NAMES, Scene, slot_of


def test_swapping_old_records_back_in_is_not_noticed(server):
    with Scene(server.url, grace=30) as scene:
        scene.skip_grace()
        command(server, "SWAPDB", 0, 1)
        scene.skip_grace()
        paused = scene.hold_and_pause()
        command(server, "SWAPDB", 0, 1)
        assert scene.rivals()["lock"].acquire(blocking=False)
        assert paused["lock"].valid


def test_a_flush_whose_statistics_are_reset_looks_like_first_use_but_tokens_still_fence(server):
    with Scene(server.url) as scene:
        age(server, grace=GRACE)
        paused = scene.hold_and_pause()
        command(server, "FLUSHALL")
        command(server, "CONFIG", "RESETSTAT")
        assert scene.rivals()["lock"].acquire(blocking=False).token > paused["lock"].token


def test_a_slot_that_leaves_a_node_just_flushed_looks_new_but_tokens_still_fence():
    with testing.cluster(replicas=0) as cluster, Scene(cluster.url) as scene:
        age(*cluster.servers, grace=GRACE)
        paused = scene.hold_and_pause()
        command(cluster.servers[0], "FLUSHALL")
        cluster.move_slot(slot_of(NAMES["lock"]), cluster.servers[1])
        assert scene.rivals()["lock"].acquire(blocking=False).token > paused["lock"].token
