"""`no_overlap`, on a real prefork worker where the worker matters."""

import os
import signal
import uuid
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from celery import Celery
from celery.exceptions import SoftTimeLimitExceeded, WorkerLostError

import redlatch
from redlatch.contrib.celery import no_overlap
from tests.integrations.celery_site import PATIENCE, outcome, running_worker
from tests.support.waiting import until


@pytest.fixture(scope="module")
def worker():
    with running_worker() as started:
        yield started


def test_the_same_arguments_skip_and_others_run(worker):
    first = worker.send("skips", "same")
    worker.started("same")
    assert outcome(worker.send("skips", options=None, job="same")) is None
    worker.finish("other")
    assert outcome(worker.send("skips", "other")) == "ran"
    worker.finish("same")
    assert outcome(first) == "ran"
    worker.finish("same")
    assert outcome(worker.send("skips", "same")) == "ran"
    assert worker.redis.llen("started:same") == 1


def test_a_busy_task_retries_until_it_runs_or_gives_up(worker):
    with worker.locks.lock("account:7") as lease:
        charge = worker.send("celery_tasks.charge", 7, cents=250)
        until(lambda: charge.state == "RETRY", PATIENCE)
        assert isinstance(outcome(worker.send("gives_up", "account:7")), redlatch.LockBusy)
        assert not charge.ready()
    assert outcome(charge)["token"] > lease.token
    assert outcome(worker.send("celery_tasks.refresh_feed", 3)) == "refreshed 3"


def test_a_tasks_own_retry_is_not_skipped(worker):
    result = worker.send("retries_itself", "again")
    until(lambda: worker.locks.status("again").waiters, PATIENCE)
    worker.finish("again")
    assert outcome(result) == "ran again"


def test_a_soft_time_limit_releases_the_lock(worker):
    result = worker.app.send_task("retries", ["slow"], soft_time_limit=1)
    worker.started("slow")
    assert isinstance(outcome(result), SoftTimeLimitExceeded)
    assert not worker.locks.status("slow").locked


def test_a_killed_childs_lock_passes_to_the_next_run(worker):
    first = worker.send("retries", "killed")
    child = worker.started("killed")
    assert [holder.pid for holder in worker.locks.status("killed").holders] == [child]
    second = worker.send("retries", "killed")
    until(lambda: second.state == "RETRY", PATIENCE)
    os.kill(child, signal.SIGKILL)
    assert worker.started("killed") != child
    worker.finish("killed")
    assert outcome(second) == "ran"
    assert isinstance(outcome(first), WorkerLostError)


def test_the_redelivery_of_a_killed_run_runs_and_a_duplicate_is_skipped(worker):
    result = worker.send("late", "redelivered")
    child = worker.started("redelivered")
    assert outcome(worker.send("late", "redelivered")) is None
    os.kill(child, signal.SIGKILL)
    worker.finish("redelivered")
    assert outcome(result) == "ran"
    assert not worker.locks.statuses("*deliver*")


@pytest.fixture
def app():
    with Celery(broker="memory://", set_as_current=False) as made:
        yield made


def test_the_name_depends_on_the_arguments_and_not_on_how_they_are_passed(app, locks):
    @app.task(bind=True, shared=False)
    @no_overlap(locks)
    def name(self, first, second=2, *rest, **more):
        return redlatch.current_lease().name

    assert name(1) == name(1, 2) == name(second=2, first=1) == name.apply([1]).get() == name.run(1)
    assert name({"a": 1, 2: (3,)}, x=1, y=2) == name({"2": [3], "a": 1}, y=2, x=1)
    firsts = [1, "1", "secret", None, b"1", Decimal(1), uuid.UUID(int=1), datetime(2020, 1, 1, tzinfo=UTC)]
    names = {name(1, 3), name(1, 2, 3), name(1, x=1), *map(name, firsts)}
    assert len(names) == 3 + len(firsts)
    assert "secret" not in name("secret")
    with pytest.raises(TypeError, match="give it a template"):
        name(object())
    with pytest.raises(TypeError, match="first"):
        name.delay()


def test_a_result_of_none_or_a_busy_inner_lock_is_not_a_skip(app, locks):
    @app.task(shared=False)
    @no_overlap(locks, retry_after=timedelta(seconds=1))
    def work():
        with locks.lock("inner", wait=0):
            pass

    assert work() is None
    with locks.lock("inner"), pytest.raises(redlatch.LockBusy, match="inner"):
        work()


def test_an_outage_is_not_a_skip(app, locks, server):
    @app.task(shared=False)
    @no_overlap(locks)
    def task():
        return "ran"

    server.kill()
    assert isinstance(task.apply().result, redlatch.LockUnavailable)


def test_misuse_is_refused_when_decorating(app, locks):
    def work(order_id): ...

    async def coroutine(): ...

    for decorate, error, message in [
        (lambda: no_overlap(work), TypeError, "takes a client"),
        (lambda: no_overlap(redlatch.asyncio.connect()), TypeError, "takes a client"),
        (lambda: no_overlap(locks)(app.task(shared=False)(work)), TypeError, "beneath"),
        (lambda: no_overlap(locks)(coroutine), TypeError, "async"),
        (lambda: no_overlap(locks, "{order}")(work), ValueError, "order_id"),
        (lambda: no_overlap(locks, timeout=5)(work), TypeError, "ttl="),
        (lambda: no_overlap(locks, retry_after=True), TypeError, "retry_after"),
        (lambda: no_overlap(locks, retry_after=-1), ValueError, "retry_after"),
    ]:
        with pytest.raises(error, match=message):
            decorate()
