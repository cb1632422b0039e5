"""Old and new workers that increment a counter which only their lock protects.

As a program: workers.py <kind> <url> <prefix> <interop or ""> <turns>. It starts on a line of input.
"""

import subprocess
import sys
import time
import uuid
from contextlib import ExitStack, contextmanager

import redis

import redlatch

NAME = "job"
COMPARE_AND_DELETE = "if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end"


@contextmanager
def set_nx_px(client):
    token = uuid.uuid4().hex
    while not client.set(f"lock:{NAME}", token, nx=True, px=60_000):
        time.sleep(0.002)
    yield
    assert client.eval(COMPARE_AND_DELETE, 1, f"lock:{NAME}", token) == 1


@contextmanager
def setnx_watch(client):
    key, token = f"lock:{NAME}", uuid.uuid4().hex.encode()
    while not client.setnx(key, token):
        time.sleep(0.002)
    yield
    with client.pipeline() as pipe:
        pipe.watch(key)
        assert pipe.get(key) == token
        pipe.multi()
        pipe.delete(key).execute()


def old_lock(kind, url):
    """A function that makes the lock."""
    client = redis.Redis.from_url(url, socket_timeout=60)
    if kind == "django-redis":
        from django_redis.cache import RedisCache

        cache = RedisCache(url, {})
        return lambda: cache.lock(NAME, timeout=60, sleep=0.002)
    if kind == "python-redis-lock":
        import redis_lock

        return lambda: redis_lock.Lock(client, NAME)
    return {
        "set-nx-px": lambda: set_nx_px(client),
        "setnx-watch": lambda: setnx_watch(client),
        "redis-py": lambda: client.lock(NAME, timeout=60, sleep=0.002),
    }[kind]


def new_lock(kind, url, prefix, interop):
    if kind == "drop-in":
        from redlatch.compat import Lock

        client = redis.Redis.from_url(url)
        return lambda: client.lock(NAME, timeout=60, lock_class=Lock)
    locks = redlatch.connect(url, prefix=prefix, interop=interop or None)
    return lambda: locks.lock(NAME)


@contextmanager
def running(kinds, url, prefix, interop, turns):
    """Processes that all start counting as the block is entered, and must have succeeded when it is left."""
    with ExitStack() as stack:
        processes = []
        for kind in kinds:
            command = [sys.executable, __file__, kind, url, prefix, interop, str(turns)]
            processes.append(stack.enter_context(subprocess.Popen(command, stdin=-1, stdout=-1, bufsize=0)))
            stack.callback(processes[-1].kill)
        assert all(process.stdout.readline() for process in processes)
        for process in processes:
            process.stdin.write(b"go\n")
        yield
        assert [process.wait(60) for process in processes] == [0] * len(kinds)


def main(kind, url, prefix, interop, turns):
    if kind == "django-redis":
        from django.conf import settings

        settings.configure()
    lock = new_lock(kind, url, prefix, interop) if kind in ("redlatch", "drop-in") else old_lock(kind, url)
    client = redis.Redis.from_url(url)
    print("ready", flush=True)
    input()
    for _ in range(int(turns)):
        with lock():
            value = int(client.get("counter"))
            time.sleep(0.001)
            client.set("counter", value + 1)
        time.sleep(0.002)


if __name__ == "__main__":
    main(*sys.argv[1:])
