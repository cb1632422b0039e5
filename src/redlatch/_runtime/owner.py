"""Who is calling.

The *owner* is the running task, else the greenlet, else the thread. But a pool's thread serves one request after
another, each in a `contextvars` context of its own. So an acquisition also leaves a *mark* in the caller's context,
which only that context and later copies of it can see.
"""

import asyncio
import itertools
import sys
import threading
import weakref
from contextvars import ContextVar
from typing import Any


class ThreadOwner:
    """Unlike a thread's id, it is never reused."""

    __slots__ = ("thread",)

    def __init__(self) -> None:
        self.thread = threading.current_thread()


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.owner = ThreadOwner()


_per_thread = _PerThread()


def current_owner() -> object:
    loop = asyncio._get_running_loop()
    if loop is not None and (task := asyncio.current_task(loop)) is not None:
        # Weakly, or a lease would keep a finished task and its event loop alive. A task has one such reference.
        return weakref.ref(task)
    if (greenlet := sys.modules.get("greenlet")) is not None:
        current = greenlet.getcurrent()
        if current.parent is not None:
            return current
    return _per_thread.owner


def task_of(owner: object) -> asyncio.Task[Any] | None:
    task: asyncio.Task[Any] | None = owner() if isinstance(owner, weakref.ref) else None
    return task


def is_finished_task(owner: object) -> bool:
    return isinstance(owner, weakref.ref) and ((task := owner()) is None or task.done())


def outlives_exit(owner: object) -> bool:
    """Whether the owner is a daemon thread, which goes on running through `atexit`."""
    return isinstance(owner, ThreadOwner) and owner.thread.daemon and owner.thread.is_alive()


class Trail(itertools.count):  # type: ignore[type-arg]
    """Numbers a run of marks, each made in sight of the one before. So a context keeps only its latest."""

    __slots__ = ("__weakref__", "branched_from")

    # The last number in sight on each earlier trail. Weak, so that trails which nothing is held on fall away.
    branched_from: dict["weakref.ref[Trail]", int]


Mark = tuple[Trail, int]

_latest: ContextVar[Mark | None] = ContextVar("redlatch_mark", default=None)


def leave_mark() -> Mark:
    earlier: dict[weakref.ref[Trail], int] = {}
    if (latest := _latest.get()) is not None:
        trail, number = latest
        if next(trail) == number + 1:
            _latest.set(mark := (trail, number + 1))
            return mark
        # Another copy of this context has carried the trail on.
        earlier = {other: last for other, last in trail.branched_from.items() if other() is not None}
        earlier[weakref.ref(trail)] = number
    trail = Trail(1)
    trail.branched_from = earlier
    _latest.set(mark := (trail, 0))
    return mark


def in_sight(mark: Mark) -> bool:
    """Whether the mark was left in the caller's context, or in one that this was copied from afterwards."""
    if (latest := _latest.get()) is None:
        return False
    trail, number = latest
    return mark[1] <= (number if mark[0] is trail else trail.branched_from.get(weakref.ref(mark[0]), -1))
