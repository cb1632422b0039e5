"""One `async def` test drives either face.

On the asyncio face it is an ordinary coroutine, and jobs are tasks. On the blocking face its awaits block
instead of suspending, no event loop runs, and jobs are threads. So a lock's owner is what it is for users.
"""

import asyncio
import functools
import inspect
import threading
import time
from concurrent.futures import Future
from contextlib import contextmanager

import redlatch

PATIENCE = 30


class AsyncioFace:
    name = "asyncio"
    connect = staticmethod(redlatch.asyncio.connect)
    current_lease = staticmethod(redlatch.asyncio.current_lease)
    run = staticmethod(asyncio.run)
    sleep = staticmethod(asyncio.sleep)

    @staticmethod
    def spawn(coroutine):
        job = asyncio.create_task(coroutine)
        # A failed test abandons its jobs, whose errors would be logged in the middle of some later test.
        job.add_done_callback(lambda _: job.cancelled() or job.exception())
        return job

    @staticmethod
    async def result(job):
        return await asyncio.wait_for(job, PATIENCE)


class BlockingFace:
    name = "blocking"

    @staticmethod
    def connect(*args, **options):
        return Awaitable(redlatch.connect(*args, **options))

    @staticmethod
    def current_lease():
        return Awaitable(redlatch.current_lease())

    @staticmethod
    def run(coroutine):
        try:
            coroutine.send(None)
        except StopIteration as stop:
            return stop.value
        raise AssertionError("a test of the blocking face suspended")

    @staticmethod
    async def sleep(seconds):
        time.sleep(seconds)

    @classmethod
    def spawn(cls, coroutine):
        job = Future()

        def work():
            try:
                job.set_result(cls.run(coroutine))
            except BaseException as error:
                job.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        return job

    @staticmethod
    async def result(job):
        return job.result(PATIENCE)


FACES = {face.name: face for face in (BlockingFace, AsyncioFace)}


class Awaitable:
    """A blocking object, called as its asyncio twin is."""

    def __init__(self, wrapped):
        self._wrapped = wrapped
        self._twin = getattr(redlatch.asyncio, type(wrapped).__name__)
        self._blocks = threading.local()

    def __getattr__(self, name):
        value = getattr(self._wrapped, "close" if name == "aclose" else name)
        if not callable(value):
            return _outward(value)
        if name == "guarded":
            return _decorator_factory(value)
        if inspect.iscoroutinefunction(getattr(self._twin, name)):
            return _as_async(value)
        return lambda *args, **kwargs: _outward(value(*args, **kwargs))

    def __repr__(self):
        return repr(self._wrapped)

    @contextmanager
    def _real_with_statement(self):
        with self._wrapped as entered:
            yield _outward(entered)

    async def __aenter__(self):
        block = self._real_with_statement()
        entered = block.__enter__()
        vars(self._blocks).setdefault("open", []).append(block)
        return entered

    async def __aexit__(self, *exc_info):
        return self._blocks.open.pop().__exit__(*exc_info)


def _outward(value):
    return Awaitable(value) if type(value).__name__ in redlatch.asyncio.__all__ else value


def _inward(value):
    if not inspect.iscoroutinefunction(value):
        return value

    @functools.wraps(value)
    def plain(*args, **kwargs):
        return BlockingFace.run(value(*map(_outward, args), **kwargs))

    return plain


def _as_async(function):
    @functools.wraps(function)
    async def call(*args, **kwargs):
        return _outward(function(*map(_inward, args), **kwargs))

    return call


def _decorator_factory(guarded):
    def factory(*args, **options):
        decorate = guarded(*args, **options)
        return lambda function: _as_async(decorate(_inward(function)))

    return factory
