"""`durable=True`: the user says that the server never comes back with older data."""

import pytest

from redlatch import LockRecovering, LockUnavailable, testing
from tests.faults.losses import command
from tests.faults.scene import BACKDATE, Scene, answer
from tests.support.kvrocks import kvrocks

GRACE = 30


def logging_redis():
    return testing.server("appendonly yes", "appendfsync always")


@pytest.fixture(params=[logging_redis, pytest.param(kvrocks, marks=pytest.mark.extended)])
def durable(request, connect):
    with request.param() as node:
        connect(node.url).lock("first use").acquire().release()
        with node.redis() as client:
            client.eval(BACKDATE, 1, "lock:~redlatch:0:state")
        yield node


def test_a_restart_causes_no_pause_and_holders_stay(durable, connect):
    lease = connect(durable.url, grace=GRACE, durable=True).lock("held").acquire(blocking=False)
    durable.restart()
    locks = connect(durable.url, grace=GRACE, durable=True)
    assert answer(locks.lock("free")).token > lease.token
    assert locks.status("held").pause is None and locks.lock("held").acquire(blocking=False) is None
    lease.extend(30)
    lease.release()


def test_missing_records_still_do(durable, connect):
    command(durable, "DEL", "lock:~redlatch:0:state")
    assert isinstance(answer(connect(durable.url, grace=GRACE, durable=True).lock("a")), LockRecovering)


def test_it_opens_nothing_for_a_client_that_does_not_say_so(connect):
    with logging_redis() as node, Scene(node, grace=GRACE) as scene:
        scene.skip_grace()
        node.restart()
        assert answer(connect(node.url, grace=GRACE, durable=True).lock("a")).valid
        assert isinstance(answer(scene.client().lock("b")), LockRecovering)


@pytest.mark.extended
def test_kvrocks_is_refused_without_it(connect):
    with kvrocks() as node, pytest.raises(LockUnavailable, match="durable=True"):
        connect(node.url, grace=1).lock("a").acquire(timeout=60)
