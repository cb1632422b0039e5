"""Who is calling: the running task, else the greenlet, else the thread."""

import asyncio
import sys
import threading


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
        return task
    if (greenlet := sys.modules.get("greenlet")) is not None:
        current = greenlet.getcurrent()
        if current.parent is not None:
            return current
    return _per_thread.owner


def is_task(owner: object) -> bool:
    return isinstance(owner, asyncio.Task)


def outlives_exit(owner: object) -> bool:
    """Whether the owner is a daemon thread, which goes on running through `atexit`."""
    return isinstance(owner, ThreadOwner) and owner.thread.daemon and owner.thread.is_alive()
