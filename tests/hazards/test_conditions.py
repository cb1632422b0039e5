"""`threading.Condition` on a lock."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from redlatch import LockLost
from tests.hazards.steps import SOON
from tests.support.waiting import until


@pytest.mark.parametrize("way", ["condition", "lock"])
def test_waiting_lets_go_at_every_depth_and_takes_it_all_back(locks, way):
    lock = locks.rlock("queue")
    condition, tokens = threading.Condition(lock), []
    block = condition if way == "condition" else lock

    def produce():
        with condition as lease:
            tokens.append(lease.token)
            condition.notify()

    with ThreadPoolExecutor(1) as thread, block as outer:
        with block as inner:
            before, producing = outer.token, thread.submit(produce)
            assert condition.wait_for(lambda: tokens, SOON)
            assert before < tokens[0] < inner.token == outer.token
        assert outer.valid
        assert lock.locked()
    producing.result()
    assert locks.statuses() == []


@pytest.mark.parametrize("kind", ["lock", "rlock"])
def test_only_the_holder_may_wait_or_notify(locks, connect, server, kind):
    condition = threading.Condition(getattr(locks, kind)("queue"))
    with connect(server.url).lock("queue"), pytest.raises(RuntimeError, match="un-acquired"):
        condition.notify()
    with condition:
        assert condition.wait(0.01) is False


def test_a_lost_lease_is_not_quietly_taken_again(locks):
    condition = threading.Condition(locks.rlock("queue"))
    with pytest.raises(LockLost), condition as lease:
        locks.force_release("queue")
        until(lambda: not lease.valid)
        condition.wait(0.01)
        pytest.fail("the wait hid the loss")
