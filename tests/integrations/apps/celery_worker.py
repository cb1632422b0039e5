"""The example's Celery app, with tasks that say when they start and finish when told."""

import os
import time

from celery_tasks import app, locks
from redis import Redis

from redlatch.contrib.celery import no_overlap


def report_and_wait(job):
    with Redis.from_url(os.environ["REDLATCH_URL"]) as redis:
        redis.rpush(f"started:{job}", os.getpid())
        while not redis.lpop(f"finish:{job}"):
            time.sleep(0.01)
    return "ran"


@app.task(name="skips")
@no_overlap(locks)
def skips(job, options=None):
    return report_and_wait(job)


@app.task(name="retries", max_retries=None)
@no_overlap(locks, "{job}", retry_after=0.1, ttl=3)
def retries(job):
    return report_and_wait(job)


@app.task(name="gives_up", max_retries=2)
@no_overlap(locks, "{job}", retry_after=0.05)
def gives_up(job):
    return "ran"


@app.task(name="retries_itself", bind=True)
@no_overlap(locks, "{job}")
def retries_itself(self, job):
    if self.request.retries:
        return "ran again"
    try:
        raise self.retry(countdown=0)
    finally:
        report_and_wait(job)


LATE = {"acks_late": True, "reject_on_worker_lost": True, "max_retries": 0}


@app.task(name="late", **LATE)
@no_overlap(locks, "{job}", ttl=1.5)
def late(job):
    return report_and_wait(job)


@app.task(name="late_with_retry_after", **LATE)
@no_overlap(locks, "{job}", retry_after=0.05, ttl=1.5)
def late_with_retry_after(job):
    return report_and_wait(job)


@app.task(name="late_on_defaults", **LATE)
@no_overlap(locks)
def late_on_defaults(job):
    return report_and_wait(job)


@app.task(name="record")
def record(result, job):
    with Redis.from_url(os.environ["REDLATCH_URL"]) as redis:
        redis.rpush(f"results:{job}", repr(result))
