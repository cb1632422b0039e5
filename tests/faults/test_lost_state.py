"""Every kind of lock keeps one holder through every way of losing a grant."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.faults.losses import LOSSES
from tests.faults.scene import token


@pytest.fixture(params=LOSSES, ids=lambda loss: loss.__name__)
def loss(request):
    with ExitStack() as stack:
        yield request.param(stack)


def test_a_new_client_waits_out_a_holder_that_heard_nothing(loss):
    scene, strike = loss
    paused = scene.hold_and_pause()
    strike()
    scene.assert_outwaited(paused)


def test_a_live_holder_keeps_its_lease_and_waiters_queue_again(loss):
    scene, strike = loss
    leases = scene.hold()
    with ThreadPoolExecutor(len(leases)) as pool, scene:
        waiters = {kind: pool.submit(lock.acquire, timeout=60) for kind, lock in scene.rivals().items()}
        scene.await_queues()
        strike()
        scene.assert_kept(leases)
        scene.await_queues()
        for kind, lease in leases.items():
            assert not waiters[kind].done()
            lease.release()
            assert token(waiters[kind].result(10), kind) > token(lease, kind)
