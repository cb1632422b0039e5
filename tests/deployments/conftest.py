import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import redis
import redis.asyncio

import redlatch
import redlatch.asyncio


class Blocking:
    """`start` calls a method of either face in the background, and `do` waits for its result."""

    redis = redis

    def __init__(self, stack):
        self._stack = stack
        self._pool = stack.enter_context(ThreadPoolExecutor(16))

    def connect(self, target, **options):
        return self._stack.enter_context(redlatch.connect(target, **{"grace": 0} | options))

    def start(self, method, *args, **kwargs):
        return self._pool.submit(method, *args, **kwargs)

    def do(self, method, *args, **kwargs):
        return self.start(method, *args, **kwargs).result(60)

    def assert_hands_over(self, target, name="a", **options):
        """Uses both of a client's connections: the one for requests, and the one for pushes."""
        first, second = (self.connect(target, **options) for _ in range(2))
        lease = self.do(first.lock(name).acquire, timeout=20)
        waiter = self.start(second.lock(name).acquire, timeout=20)
        while not self.do(first.status, name).waiters:
            assert not waiter.done(), waiter.result()
        self.do(lease.release)
        assert waiter.result(5).token > lease.token
        self.do(waiter.result().release)


class Asyncio(Blocking):
    redis = redis.asyncio

    def __init__(self, stack):
        self._stack = stack
        self._loop = asyncio.new_event_loop()
        thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        thread.start()
        stack.callback(self._loop.close)
        stack.callback(thread.join)
        stack.callback(self._loop.call_soon_threadsafe, self._loop.stop)

    def connect(self, target, **options):
        locks = redlatch.asyncio.connect(target, **{"grace": 0} | options)
        self._stack.callback(self.do, locks.aclose)
        return locks

    def start(self, method, *args, **kwargs):
        async def call():
            return await method(*args, **kwargs)

        return asyncio.run_coroutine_threadsafe(call(), self._loop)


@pytest.fixture(params=[Blocking, Asyncio], ids=["blocking", "asyncio"])
def face(request):
    with ExitStack() as stack:
        yield request.param(stack)


@pytest.fixture
def asyncio_face():
    with ExitStack() as stack:
        yield Asyncio(stack)
