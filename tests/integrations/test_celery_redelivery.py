"""`no_overlap` with `acks_late`: a message that arrives again runs if its first run died, and only then."""

import os
import signal

import pytest

from tests.integrations.celery_site import PATIENCE, outcome, running_worker
from tests.support.waiting import until

pytestmark = pytest.mark.extended


@pytest.fixture
def worker():
    with running_worker(grace=1) as started:
        yield started


def send_with_next_step(worker, job, **options):
    return worker.app.send_task("late", [job], link=worker.app.signature("record", [job]), **options)


def test_on_default_settings():
    with running_worker(grace=10) as worker:
        result = worker.send("late_on_defaults", "job")
        os.kill(worker.started("job"), signal.SIGKILL)
        worker.started("job")
        worker.finish("job")
        assert outcome(result) == "ran"
        assert not worker.locks.statuses()


def test_killed_twice_with_no_retries_left(worker):
    result = worker.send("late_with_retry_after", "job")
    for _ in range(2):
        os.kill(worker.started("job"), signal.SIGKILL)
    worker.started("job")
    worker.finish("job")
    assert outcome(result) == "ran"
    assert not worker.locks.statuses()


def test_a_killed_worker_and_a_broker_that_does_not_flag_the_message(worker):
    result = send_with_next_step(worker, "job")
    worker.started("job")
    # A worker that starts before the dead one's lock lapses.
    dead = worker.process
    worker.start()
    until(lambda: len(worker.app.control.ping(timeout=0.2)) == 2, PATIENCE)
    os.killpg(dead.pid, signal.SIGKILL)
    send_with_next_step(worker, "job", task_id=result.id)
    until(lambda: result.state == "RETRY", PATIENCE)
    worker.started("job")
    worker.finish("job")
    assert outcome(result) == "ran"
    assert until(lambda: worker.redis.lrange("results:job", 0, -1), PATIENCE) == [b"'ran'"]


def test_a_second_delivery_of_a_live_run_is_dropped_without_a_result(worker):
    result = send_with_next_step(worker, "job")
    worker.started("job")
    send_with_next_step(worker, "job", task_id=result.id)
    until(lambda: result.state == "RETRY", PATIENCE)
    until(lambda: messages(worker) == 1, PATIENCE)
    assert not result.ready()
    worker.finish("job")
    assert outcome(result) == "ran"
    until(lambda: messages(worker) == 0, PATIENCE)
    assert worker.redis.lrange("results:job", 0, -1) == [b"'ran'"]
    assert not worker.redis.exists("started:job")


def messages(worker):
    """Queued, or fetched and not yet acknowledged."""
    return sum(worker.redis.pipeline().llen("celery").hlen("unacked").execute())
