"""The deployments that the contract holds on, and how a user reaches each."""

import os
import uuid

import redis
import redis.asyncio

import redlatch
from redlatch import testing
from redlatch._stores.memory.store import MemoryLocation
from tests.faults.scene import BACKDATE
from tests.support.kvrocks import kvrocks
from tests.support.waiting import until

GRACE = 2


def _degraded_redlock():
    deployment = testing.redlock()
    deployment.servers[0].freeze()
    deployment.servers[3].kill()
    return deployment


# What REDLATCH_TEST_HOST can put in the place of the stock server.
HOSTS = {
    "": testing.server,
    "kvrocks": kvrocks,
    "no-info": lambda: testing.server("user app on >secret ~* &* +@all -info"),
    "allkeys-lru": lambda: testing.server("maxmemory 200mb", "maxmemory-policy allkeys-lru"),
}
HOST = os.environ.get("REDLATCH_TEST_HOST", "")
STARTERS = {
    "standalone": HOSTS[HOST],
    "redlock": testing.redlock,
    "degraded": _degraded_redlock,
    # Nothing fails over here, however busy the machine is.
    "sentinel": lambda: testing.sentinel(down_after=30),
    "cluster": lambda: testing.cluster(node_timeout=30),
}
REDLOCKS = ("redlock", "degraded")
ONE_PRIMARY = ("standalone", "sentinel", "cluster")
ON_REDIS = tuple(STARTERS)
ONE_QUEUE = (*ONE_PRIMARY, "memory")
EVERYWHERE = (*ON_REDIS, "memory")


def only(*topologies):
    """Runs a test on just these topologies. A module's `TOPOLOGIES` does so for all of its tests."""

    def restrict(test):
        test.topologies = topologies
        return test

    return restrict


class MemorySite:
    """`memory://`, which needs nothing started and cannot be reached from another process."""

    def __init__(self):
        self.location = MemoryLocation(uuid.uuid4().hex)
        self.primaries = {}

    def target(self, face):
        return self.location.label

    def leftovers(self, prefix):
        table = self.location.table(prefix)
        table.statuses("")  # sweeps
        return [*table.rows, *table.results]


class Site:
    """A running deployment, with a plain redis-py client for each live primary."""

    def __init__(self, deployment):
        self.deployment = deployment
        self.primaries = {server: server.redis() for server in deployment.primaries()}
        self.url = deployment.url.replace("://", "://app:secret@") if HOST == "no-info" else deployment.url
        self._aged = False

    def aged(self):
        """Once the servers are older than the grace period, a new prefix is served at once."""
        nodes = self.primaries.values()
        self._aged = self._aged or until(
            lambda: all(node.info("server")["uptime_in_seconds"] > GRACE for node in nodes)
        )
        return self

    def skip_first_pause(self, prefix):
        """For a server that cannot prove a first use."""
        with redlatch.connect(self.url, prefix=prefix, grace=0) as locks, locks.lock("first use"):
            self.primaries[self.deployment].eval(BACKDATE, 1, f"{prefix}~redlatch:0:state")

    def homes(self, key):
        """The clients of the primaries that keep the key."""
        if isinstance(self.deployment, testing.Cluster):
            return [self.primaries[self.deployment.owner(redis.crc.key_slot(key.encode()))]]
        return list(self.primaries.values())

    def target(self, face):
        """A URL or several, or with REDLATCH_TEST_PROTOCOL set, the user's own redis-py clients."""
        deployment = self.deployment
        if not (protocol := int(os.environ.get("REDLATCH_TEST_PROTOCOL") or 0)):
            return self.url if HOST else deployment.target
        library = redis.asyncio if face.name == "asyncio" else redis
        if isinstance(deployment, testing.Cluster):
            return library.RedisCluster.from_url(deployment.url, protocol=protocol)
        if isinstance(deployment, testing.Sentinel):
            sentinels = [(node.host, node.port) for node in deployment.sentinels]
            return library.Sentinel(sentinels, protocol=protocol).master_for(deployment.service)
        clients = [library.Redis(host=node.host, port=node.port, protocol=protocol) for node in deployment.servers]
        return clients if isinstance(deployment, testing.Redlock) else clients[0]

    def close(self):
        for client in self.primaries.values():
            client.close()
        self.deployment.close()
