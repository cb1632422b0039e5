"""The blocking face dressed as the asyncio one, so that a test is written once."""

import asyncio
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import redlatch

WAITS = {"acquire", "release", "locked", "check", "extend", "execute", "status", "statuses", "force_release"}
WAITS |= {"count_down", "wait", "once", "run", "stop"}
DRESSED = (redlatch.Client, redlatch.Lock, redlatch.Lease, redlatch.ReadWriteLock, redlatch.Countdown, redlatch.Leader)

_threads = weakref.WeakKeyDictionary()


async def in_thread(function, *args, **kwargs):
    """Each task has a thread of its own, so the task's calls have one owner."""
    task = asyncio.current_task()
    if task not in _threads:
        _threads[task] = thread = ThreadPoolExecutor(1, "caller")
        task.add_done_callback(lambda _: thread.shutdown(wait=False))
    return _dress(await asyncio.wrap_future(_threads[task].submit(function, *args, **kwargs)))


def _dress(value):
    return Threaded(value) if isinstance(value, DRESSED) else value


class Threaded:
    def __init__(self, target):
        self._target = target
        self._exits = {}

    def __getattr__(self, name):
        value = getattr(self._target, "close" if name == "aclose" else name)
        if name in WAITS or name == "aclose":
            return partial(in_thread, value)
        if callable(value):
            return lambda *args, **kwargs: _dress(value(*args, **kwargs))
        return _dress(value)

    async def __aenter__(self):
        exits = self._exits.setdefault(asyncio.current_task(), [])

        @contextmanager
        def with_statement():
            with self._target as lease:
                yield lease

        def enter():
            block = with_statement()
            lease = block.__enter__()
            exits.append(block.__exit__)
            return lease

        return await in_thread(enter)

    async def __aexit__(self, *exc_info):
        return await in_thread(self._exits[asyncio.current_task()].pop(), *exc_info)
