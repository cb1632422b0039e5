"""Telling the redelivery of a killed Celery task from a duplicate.

The broker's flag cannot: not every transport sets it, and Redis also sets it on a message that was fetched but never
started. So each delivery holds a lock, its mark, which is named after its message and long outlasts a killed worker.
A delivery that finds the mark taken is not the first.
"""

import logging
import time
from contextlib import suppress
from typing import Any, NoReturn, Self

from celery.exceptions import Ignore, Reject, Retry

from .. import Client, Lease, LockLost, LockRecovering

# It only has to outlast the task's own lock.
MARK_TTL = 24 * 3600.0
LOOK_AGAIN_AFTER = 2.0
# A worker that is shutting down may requeue its messages shortly before it ends their runs.
PROOF_OF_LIFE = 5.0
HEADER = "redlatch_first_look"

log = logging.getLogger("redlatch")


class Delivery:
    """One arrival of the message that a task is handling. Only a message that is acknowledged late is marked."""

    def __init__(self, locks: Client, task: Any, label: str) -> None:
        self._locks, self._task, self._label = locks, task, label
        self._lease: Lease | None = None
        self._mark = None
        if task and task.acks_late and not (task.request.called_directly or task.request.is_eager):
            name = f"delivery:{label}:{task.request.id}:{task.request.retries}"
            self._mark = locks.rlock(name, ttl=MARK_TTL, wait=0)

    def __enter__(self) -> Self:
        while self._mark is not None:
            try:
                self._lease = self._mark.acquire()
                break
            except LockRecovering as recovering:
                log.warning("%s", recovering)
                time.sleep(recovering.remaining)
        return self

    def __exit__(self, *_: object) -> None:
        if self._lease is not None:
            with suppress(LockLost):
                self._lease.release()

    def take_over(self) -> None:
        """This delivery has the task's lock, so an earlier one no longer counts."""
        if self._mark is not None and self._lease is None:
            self._locks.force_release(self._mark.name)
            self.__enter__()

    def give_way_to_earlier(self) -> None:
        """The task's lock is busy. If an earlier delivery may have it, raise what tells Celery to put this one off."""
        if self._mark is None or self._lease is not None:
            return
        holders = self._locks.status(self._mark.name).holders
        if not holders:
            self._put_off("")
        [earlier] = holders
        # Only Redis's clock is compared, with itself.
        seen, age_when_seen = (self._task.request.headers or {}).get(HEADER, "").partition(" at ")[::2]
        if seen != earlier.id:
            self._put_off(f"{earlier.id} at {earlier.age}")
        age_when_renewed = earlier.age - (MARK_TTL - earlier.remaining)
        if age_when_renewed < float(age_when_seen) + PROOF_OF_LIFE:
            self._put_off(f"{seen} at {age_when_seen}")
        log.info("Skipped %s: an earlier delivery of its message is still running", self._label)
        # The result under this task id, and the rest of a chain, are that run's.
        raise Ignore

    def _put_off(self, first_look: str) -> NoReturn:
        """Not `task.retry`, which would count against `max_retries`. Waiting here would use up a time limit."""
        task = self._task
        headers = {**(task.request.headers or {}), HEADER: first_look}
        again = task.signature_from_request(countdown=LOOK_AGAIN_AFTER, headers=headers)
        try:
            again.apply_async()
        except Exception as error:
            raise Reject(error, requeue=True) from error
        raise Retry(f"an earlier delivery of {self._label} may still have its lock", sig=again)
