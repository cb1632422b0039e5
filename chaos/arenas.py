"""The topologies, as the faults see them. Every server has an address of its own."""

import time
from contextlib import suppress

from redis import RedisError
from redis.crc import key_slot

from redlatch import testing

from .history import now
from .workload import SLOW_NAMES

CONFIG = "maxmemory-policy volatile-lru"
WHOLE_WITHIN = 60


def command(server, *words):
    with server.redis(protocol=2, decode_responses=True, socket_timeout=5) as client:
        client.response_callbacks.clear()
        return client.execute_command(*words)


def until(condition, what):
    deadline = now() + WHOLE_WITHIN
    while now() < deadline:
        with suppress(RedisError):
            if condition():
                return
        time.sleep(0.05)
    raise testing.ServerError(f"gave up after {WHOLE_WITHIN} s waiting for {what}")


def follows(replica, primary):
    return command(replica, "ROLE")[:4] == ["slave", primary.host, primary.port, "connected"]


def _hosts(count):
    return [f"127.0.0.{2 + index}" for index in range(count)]


class Arena:
    def __init__(self, deployment):
        self.deployment = deployment
        self.target = deployment.target
        self.hosts = [server.host for server in deployment.servers]

    def victim(self, random):
        """A primary that has locks which are held for long."""
        return random.choice(self.deployment.servers)

    def whole(self):
        """Whether the servers have got over the last fault."""
        return True


class Standalone(Arena):
    def __init__(self):
        super().__init__(testing.server(CONFIG, host=_hosts(1)[0]))


class NoInfo(Arena):
    def __init__(self):
        super().__init__(testing.server(CONFIG, "user app on >secret ~* &* +@all -info", host=_hosts(1)[0]))
        self.target = f"redis://app:secret@{self.deployment.address}"


class Allkeys(Arena):
    def __init__(self):
        # At random, because LRU would hardly ever choose records that are as busy as ours.
        # Valkey's usual backlog for replicas would fill the server by itself.
        config = "maxmemory-policy allkeys-random", "maxmemory 3mb", "repl-backlog-size 64kb"
        super().__init__(testing.server(*config, host=_hosts(1)[0]))


class Redlock(Arena):
    def __init__(self):
        super().__init__(testing.redlock(CONFIG, nodes=3, hosts=_hosts(3)))


class Sentinel(Arena):
    def __init__(self):
        super().__init__(testing.sentinel(CONFIG, hosts=_hosts(5), down_after=0.6))
        self.hosts += [server.host for server in self.deployment.sentinels]

    def victim(self, random):
        return self.deployment.primary()

    def promote(self, old):
        self.deployment.failover()

    def replaced(self, old):
        return self.deployment.primary() is not old

    def whole(self):
        deployment = self.deployment
        primary = deployment.primary()
        for watcher in deployment.sentinels:
            fields = command(watcher, "SENTINEL", "MASTER", deployment.service)
            view = dict(zip(fields[::2], fields[1::2], strict=True))
            if (view["ip"], view["flags"]) != (primary.host, "master"):
                return False
        if command(primary, "ROLE")[0] != "master":
            return False
        (replica,) = (server for server in deployment.servers if server is not primary)
        if command(replica, "ROLE")[0] == "master":
            # What the Sentinels would do some ten seconds later.
            command(replica, "REPLICAOF", primary.host, primary.port)
            command(replica, "CONFIG", "REWRITE")
            command(replica, "CLIENT", "KILL", "TYPE", "normal")
        return follows(replica, primary)


class Cluster(Arena):
    def __init__(self):
        super().__init__(testing.cluster(CONFIG, hosts=_hosts(6), node_timeout=1.5))
        self.slot = 0  # the latest victim's

    def victim(self, random):
        self.slot = key_slot(random.choice(SLOW_NAMES).encode())
        return self.deployment.owner(self.slot)

    def promote(self, old):
        self.deployment.failover(old, force=True)

    def replaced(self, old):
        return self.deployment.owner(self.slot) is not old

    def whole(self):
        servers = self.deployment.servers
        roles = [command(server, "ROLE") for server in servers]
        if sum(role[0] == "slave" and role[3] == "connected" for role in roles) != len(servers) // 2:
            return False
        return all(
            "cluster_state:ok" in command(server, "CLUSTER", "INFO")
            and "fail" not in command(server, "CLUSTER", "NODES")
            for server in servers
        )


ARENAS = {
    "standalone": Standalone,
    "no-info": NoInfo,
    "allkeys": Allkeys,
    "sentinel": Sentinel,
    "cluster": Cluster,
    "redlock": Redlock,
}
