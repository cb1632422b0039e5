"""Other libraries' locks behind redlatch's interface, used with all the care that they allow.

A holder renews at a third of the ttl, counts its time from when the renewal was sent, allows for drift,
and stops at the first refusal. So a pause or a slow reply alone never counts against a peer.
"""

import pottery
import redis
import redis_lock
from redis.exceptions import RedisClusterException

from .history import now
from .plan import TTL

ERRORS = (redis.RedisError, RedisClusterException, redis_lock.NotAcquired, pottery.PrimitiveError)
REFUSALS = (redis.exceptions.LockError, redis_lock.NotAcquired, pottery.ExtendUnlockedLock)
# Longer than python-redis-lock's BLPOP.
SOCKET_TIMEOUT = TTL + 0.5


class Client:
    def __init__(self, library, topology, deployment):
        self._library = library
        options = {"socket_timeout": SOCKET_TIMEOUT, "socket_connect_timeout": SOCKET_TIMEOUT}
        if topology == "sentinel":
            watchers = [(server.host, server.port) for server in deployment.sentinels]
            self._nodes = [redis.Sentinel(watchers, **options).master_for(deployment.service)]
        elif topology == "cluster":
            self._nodes = [redis.RedisCluster.from_url(deployment.url, **options)]
        else:
            self._nodes = [redis.Redis.from_url(server.url, **options) for server in deployment.servers]

    def lock(self, name, ttl, await_release):
        assert ttl == TTL and await_release
        return Lock(self._library, self._nodes, name)


class Lock:
    """Serves for one acquisition, and is its own lease."""

    def __init__(self, library, nodes, name):
        self.tokens = {name: None}
        self._library, self._nodes, self._name = library, nodes, name
        self._confirmed = self._refused = None

    def acquire(self, timeout):
        if self._library == "redis-py":
            lock = self._nodes[0].lock(self._name, timeout=TTL)
            self._renew = lock.reacquire
        elif self._library == "python-redis-lock":
            lock = redis_lock.Lock(self._nodes[0], self._name, expire=TTL, strict=False)
            self._renew = lock.extend
        else:
            lock = pottery.Redlock(key=self._name, masters=self._nodes, auto_release_time=TTL, num_extensions=1000)
            self._renew = lock.extend
        self.release = lock.release
        return self if lock.acquire(blocking=timeout < 0) else None

    @property
    def remaining(self):
        # None of them says when its successful attempt was sent, so the lease starts with a renewal.
        if not self._refused and (self._confirmed is None or now() - self._confirmed > TTL / 3):
            sent = now()
            try:
                self._renew()
                self._confirmed = sent
            except ERRORS as error:
                self._refused = isinstance(error, REFUSALS)
        if self._refused or self._confirmed is None:
            return 0.0
        return max(self._confirmed + TTL * 0.99 - 0.002 - now(), 0.0)

    def check(self):
        if not self.remaining:
            raise redis.exceptions.LockNotOwnedError("the lease has lapsed")
