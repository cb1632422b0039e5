"""A Celery task that does not overlap itself."""

import functools
import hashlib
import inspect
import json
import logging
from collections.abc import Callable
from datetime import timedelta
from typing import Any, ParamSpec, TypeVar, Unpack

from celery import Task, current_task
from kombu.utils.json import dumps

from .. import Client, LockBusy, LockOptions
from ._deliveries import Delivery

__all__ = ["no_overlap"]

P = ParamSpec("P")
T = TypeVar("T")

# Celery sends a retry while the attempt that asked for it still holds the lock.
OWN_RETRY_WAIT = 5.0

log = logging.getLogger("redlatch")


def no_overlap(
    locks: Client,
    template: str | None = None,
    *,
    retry_after: float | timedelta | None = None,
    **options: Unpack[LockOptions],
) -> Callable[[Callable[P, T]], Callable[P, T | None]]:
    """Run a task's function under a lock. It goes beneath `@app.task`.

    template: the lock's name, as for `guarded`. By default, the function's name and a digest of its arguments.
    retry_after: when the lock is busy, retry this much later, within the task's `max_retries`. By default, skip.

    With `acks_late`, the redelivery of a killed task is put off until the dead run's lock has lapsed.
    """
    if not isinstance(locks, Client):
        raise TypeError("no_overlap() takes a client from redlatch.connect(), as in @no_overlap(locks)")
    countdown = None if retry_after is None else _seconds(retry_after)

    def decorate(function: Callable[P, T]) -> Callable[P, T | None]:
        if isinstance(function, Task):
            raise TypeError("put @no_overlap beneath @app.task, or the worker would run the task without it")
        # Bad options, templates and functions are refused on import, not in the worker.
        locks.guarded("task" if template is None else template, **options)(function)
        signature = inspect.signature(function)
        label = f"{function.__module__}.{function.__qualname__}"

        @functools.wraps(function)
        def run(*args: P.args, **kwargs: P.kwargs) -> T | None:
            name = template or f"task:{label}:{_digest(signature.bind(*args, **kwargs))}"
            chosen = options.copy()
            if countdown is None and current_task and current_task.request.retries:
                chosen.setdefault("wait", OWN_RETRY_WAIT)

            @functools.wraps(function)
            def attempt(*args: Any, **kwargs: Any) -> tuple[T]:
                delivery.take_over()
                # Boxed, to tell a result of None from a skip.
                return (function(*args, **kwargs),)

            with Delivery(locks, current_task, label) as delivery:
                if ran := locks.guarded(name, skip=True, **chosen)(attempt)(*args, **kwargs):
                    return ran[0]
                delivery.give_way_to_earlier()
            if countdown is None:
                log.info("Skipped %s: another run has its lock", label)
                return None
            busy = LockBusy(f"another run of {label} has its lock")
            raise current_task.retry(exc=busy, countdown=countdown) if current_task else busy

        # Celery checks the arguments of `delay` against this, and does not follow `__wrapped__`.
        run.__signature__ = signature  # type: ignore[attr-defined]
        return run

    return decorate


def _seconds(retry_after: float | timedelta) -> float:
    seconds = retry_after.total_seconds() if isinstance(retry_after, timedelta) else retry_after
    if isinstance(seconds, bool) or not isinstance(seconds, int | float):
        raise TypeError(f"retry_after must be seconds or a timedelta, not {retry_after!r}")
    if not 0 < seconds < float("inf"):
        raise ValueError(f"retry_after must be more than 0 seconds, not {retry_after!r}")
    return seconds


def _digest(call: inspect.BoundArguments) -> str:
    """The same however the arguments were passed, and before and after a trip through the broker."""
    call.apply_defaults()
    arguments = {name: value for name, value in call.arguments.items() if not isinstance(value, Task)}
    try:
        as_received = json.loads(dumps(arguments))
    except (TypeError, ValueError) as error:
        raise TypeError(f"no_overlap() cannot name a lock from these arguments; give it a template: {error}") from None
    return hashlib.sha256(json.dumps(as_received, sort_keys=True).encode()).hexdigest()[:32]
