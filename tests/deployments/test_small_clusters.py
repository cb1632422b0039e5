"""With fewer than three primaries, they cannot be each other's majority. The replicas are witnesses too."""

import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from redlatch import LockUnavailable
from redlatch.diagnostics import diagnose
from redlatch.testing import _binary
from tests.faults.losses import command, small_cluster
from tests.faults.scene import NAMES, Scene, attempt
from tests.support.waiting import until

GRACE = 1.5
NAME = NAMES["lock"]


@pytest.fixture
def form():
    """Gives a scene, the primaries, and the replicas of the first, which has NAME."""
    with ExitStack() as stack:

        def start(primaries, replicas):
            nodes = small_cluster(stack, primaries, replicas)
            scene = stack.enter_context(Scene(SimpleNamespace(servers=nodes), nodes[0].url, grace=GRACE))
            scene.skip_grace()
            return scene, nodes[:primaries], nodes[primaries:]

        yield start


@pytest.mark.parametrize(("primaries", "replicas"), [(1, 1), (2, 1)])
def test_a_primary_whose_successor_has_gone_silent_needs_a_majority(form, primaries, replicas):
    scene, _, (replica,) = form(primaries, replicas)
    lease = scene.client().lock(NAME).acquire()
    replica.freeze()
    if primaries == 2:
        time.sleep(2 * GRACE)
        assert lease.valid
    else:
        until(lambda: not lease.valid, 2 * GRACE)
        assert replica.address in str(attempt(scene.client().lock("other")))


def test_a_replica_that_has_been_written_off_is_still_asked(form):
    if _binary.major_version(_binary.find()) < 7:
        pytest.skip("its lone primary never writes a replica off")
    scene, (primary,), (replica,) = form(1, 1)
    command(primary, "CONFIG", "SET", "cluster-node-timeout", 200)
    replica.freeze()
    until(lambda: b"fail" in command(primary, "CLUSTER", "NODES") and len(command(primary, "CLUSTER", "SLOTS")[0]) == 3)
    assert type(attempt(scene.client().lock(NAME))) is LockUnavailable


@pytest.mark.parametrize(("primaries", "replicas", "victim"), [(2, 0, 1), (2, 1, 1), (1, 1, 1), (1, 2, 2)])
def test_a_healthy_primary_keeps_its_leases_when_another_node_is_killed(form, primaries, replicas, victim):
    scene, owners, followers = form(primaries, replicas)
    lease = scene.client().lock(NAME).acquire()
    [*owners, *followers][victim].kill()
    time.sleep(2 * GRACE)
    assert lease.valid
    lease.release()
    assert scene.client().lock(NAME).acquire(timeout=5)


def test_the_only_replica_serves_alone_once_it_has_taken_over_from_a_silent_primary(form):
    scene, (primary,), (heir,) = form(1, 1)
    scene.options["grace"], scene.kinds = 4, ["lock"]
    paused = scene.hold_and_pause()
    primary.freeze()
    command(heir, "CLUSTER", "FAILOVER", "TAKEOVER")
    scene.target = heir.url
    scene.assert_outwaited(paused)


def test_doctor_says_when_nothing_can_witness(form):
    _, (primary,), _ = form(1, 0)
    [finding] = [each for each in diagnose(primary.url).findings if each.check == "witnesses"]
    assert "one plain address" in finding.detail
