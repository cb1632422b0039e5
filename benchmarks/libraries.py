"""An adapter per library. Given a job, it returns `make`: `with make(name)` is one use of a new lock object."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple
from urllib.parse import urlsplit

import redis
import redis.asyncio

from . import delay

TTL = 30
PERMITS = 2000
PINGS = "two PINGs"


class Call:
    """Lets a recipe, which is a call, be timed by the loop that times `with`."""

    __slots__ = ("argument", "function")

    def __init__(self, function, argument):
        self.function, self.argument = function, argument

    def __enter__(self):
        self.function(self.argument)

    def __exit__(self, *_):
        pass

    async def __aenter__(self):
        await self.function(self.argument)

    async def __aexit__(self, *_):
        pass


def members(name, job):
    return [f"{name}:{index}" for index in range(job.size)]


def redlatch_client(job):
    import redlatch
    from redlatch._runtime import eagerness

    if not job.polls:
        eagerness.Eagerness.asked = lambda self: False
    face = redlatch.asyncio if job.tasks else redlatch
    target = job.urls if job.topology == "redlock" else job.urls[0]
    return face.connect(target, **({"prefix": f"{job.tag}:"} if job.cold else {}))


def _redlatch(job):
    locks = redlatch_client(job)

    def blocking(name=None):
        return 1

    async def awaited(name=None):
        return 1

    work = awaited if job.tasks else blocking
    return {
        "lock": locks.lock if job.await_release else partial(locks.lock, await_release=False),
        "rlock": locks.rlock,
        "read": lambda name: locks.rwlock(name).read,
        "write": lambda name: locks.rwlock(name).write,
        "semaphore": lambda name: locks.semaphore(name, PERMITS),
        "multi": lambda name: locks.multi(members(name, job)),
        "countdown": partial(Call, lambda name: locks.countdown(name, 1).count_down()),
        "guarded": partial(Call, locks.guarded("{name}")(work)),
        "leader": partial(Call, lambda name: locks.leader(name).run(work)),
        "once": partial(Call, lambda name: locks.once(name, work, keep=600)),
    }[job.kind]


def _clients(job):
    face = redis.asyncio if job.tasks else redis
    if job.topology == "sentinel":
        url = urlsplit(job.urls[0])
        seeds = [(host, int(port)) for host, port in (seed.split(":") for seed in url.netloc.split(","))]
        return [face.Sentinel(seeds).master_for(url.path.split("/")[1])]
    client = face.RedisCluster if job.topology == "cluster" else face.Redis
    # The default pool refuses a 101st connection, and each task needs one.
    return [client.from_url(url, max_connections=1000) for url in job.urls]


def _redis_py(job):
    make = partial(_clients(job)[0].lock, timeout=TTL)

    @contextlib.contextmanager
    def blocking(name):
        with contextlib.ExitStack() as stack:
            yield [stack.enter_context(make(member)) for member in members(name, job)]

    @contextlib.asynccontextmanager
    async def awaited(name):
        async with contextlib.AsyncExitStack() as stack:
            yield [await stack.enter_async_context(make(member)) for member in members(name, job)]

    return {"lock": make, "multi": awaited if job.tasks else blocking}[job.kind]


def _python_redis_lock(job, **options):
    import redis_lock

    return partial(redis_lock.Lock, _clients(job)[0], expire=TTL, **options)


def _pottery(job):
    import pottery

    lock, masters = pottery.AIORedlock if job.tasks else pottery.Redlock, _clients(job)
    return lambda name: lock(key=name, masters=masters, auto_release_time=TTL)


def _redlock_py(job):
    import redlock

    manager = redlock.Redlock(_clients(job))

    class Use:
        def __init__(self, name):
            self.name = name

        def __enter__(self):
            self.lock = manager.lock(self.name, TTL * 1000)

        def __exit__(self, *_):
            manager.unlock(self.lock)

    return Use


def _portalocker(job):
    import portalocker

    flags = portalocker.LockFlags.SHARED if job.kind == "read" else portalocker.LockFlags.EXCLUSIVE
    return partial(portalocker.RedisLock, connection=_clients(job)[0], flags=flags)


def _py_redis_semaphore(job):
    from redis_semaphore import Mutex, Semaphore, SemaphoreConfig

    client = _clients(job)[0]
    return {
        "lock": partial(Mutex, client),
        "semaphore": lambda name: Semaphore(client, SemaphoreConfig(name=name, limit=PERMITS)),
    }[job.kind]


def _mithril(job):
    import structlog
    from mithril import Lock, aio, backends
    from mithril.backends.aio import AsyncRedisBackend

    # Left alone, it prints two lines per use, which would slow it.
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("warning"), cache_logger_on_first_use=True)
    lock, backend = (aio.AsyncLock, AsyncRedisBackend) if job.tasks else (Lock, backends.RedisBackend)
    return partial(lock, backend=backend(_clients(job)[0]), ttl=TTL)


def _pings(job):
    link = delay.connect(urlsplit(job.urls[0]).port)

    class Ping:
        def __enter__(self, *_):
            link.send(delay.PING)
            link.recv(64)

        __exit__ = __enter__

    ping = Ping()
    return lambda name: ping


class Library(NamedTuple):
    adapter: Callable
    module: str
    distribution: str
    pins_redis_py: bool = False


LIBRARIES = {
    "redlatch": Library(_redlatch, "redlatch", "redlatch"),
    "redis-py": Library(_redis_py, "redis", "redis"),
    "python-redis-lock": Library(_python_redis_lock, "redis_lock", "python-redis-lock"),
    "python-redis-lock, renewed": Library(
        partial(_python_redis_lock, auto_renewal=True), "redis_lock", "python-redis-lock"
    ),
    "pottery": Library(_pottery, "pottery", "pottery"),
    "redlock-py": Library(_redlock_py, "redlock", "redlock-py"),
    "portalocker": Library(_portalocker, "portalocker", "portalocker"),
    "py-redis-semaphore": Library(_py_redis_semaphore, "redis_semaphore", "py-redis-semaphore"),
    "mithril-locks": Library(_mithril, "mithril", "mithril-locks", pins_redis_py=True),
    PINGS: Library(_pings, "redis", "redis"),
}
