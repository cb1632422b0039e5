"""A Cluster of three shards."""

import itertools
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from redis import RedisError

from ._cluster_nodes import SLOTS, Member, view
from ._deployment import Deployment, addresses, launch
from ._errors import ServerError
from ._replication import await_replicas, check_replicas
from ._server import Server, start_all
from ._wait import until

_SHARDS = 3
# Redis silently abandons a manual failover after this many seconds.
_FAILOVER_TIMEOUT = 5.0


class Cluster(Deployment):
    """A Cluster, as `cluster()` returns it. The first three `servers` start as the primaries."""

    def __init__(self, servers: list[Server]) -> None:
        self.servers = servers
        self._ids: dict[Server, str] = {node: node._call("CLUSTER", "MYID") for node in servers}

    @property
    def url(self) -> str:
        return self.servers[0].url

    @property
    def target(self) -> str:
        return self.url

    def primaries(self) -> list[Server]:
        return [node for node, seen in self._views().items() if seen[self._ids[node]].follows is None]

    def owner(self, slot: int) -> Server:
        """The primary that serves `slot`. It may be dead, until its replica takes over."""
        if slot not in range(SLOTS):
            raise ValueError(f"slot must be from 0 to {SLOTS - 1}, not {slot!r}")

        def newest_claim() -> Member | None:
            claims = [each for seen in self._views().values() for each in seen.values() if each.owns(slot)]
            return max(claims, key=lambda claim: claim.epoch, default=None)

        name = until(newest_claim, f"slot {slot} to have an owner").id
        return next(node for node in self.servers if self._ids[node] == name)

    def failover(self, primary: Server, force: bool = False) -> Server:
        """Promote a replica of `primary`, and return it once the live nodes know.

        `force` does without the primary's consent, which a dead or cut-off one cannot give.
        """
        views = self._views()
        heirs = [node for node, seen in views.items() if seen[self._ids[node]].follows == self._ids[primary]]
        if not heirs:
            raise ServerError(f"{primary!r} has no live replica")
        heir, next_request = heirs[0], 0.0

        def promoted() -> bool:
            nonlocal next_request
            if heir._call("ROLE")[0] != "master":
                if time.monotonic() >= next_request:
                    heir._call("CLUSTER", "FAILOVER", *(["FORCE"] if force else []))
                    next_request = time.monotonic() + _FAILOVER_TIMEOUT
                return False
            views = self._views(without=primary if force else None)
            return all(seen[self._ids[heir]].follows is None for seen in views.values())

        until(promoted, f"{heir!r} to take over")
        if not force:
            until(lambda: primary._call("ROLE")[3:4] == ["connected"], f"{primary!r} to follow")
        return heir

    def move_slot(self, slot: int, to: Server, pause: float = 0.0) -> None:
        """Migrate `slot` to the primary `to`, a key at a time, sleeping `pause` seconds after each."""
        source, primaries = self.owner(slot), self.primaries()
        if to not in primaries:
            raise ValueError(f"{to!r} is not a live primary of this Cluster")
        if source is to:
            return
        to._call("CLUSTER", "SETSLOT", slot, "IMPORTING", self._ids[source])
        source._call("CLUSTER", "SETSLOT", slot, "MIGRATING", self._ids[to])
        _migrate_keys(slot, source, to, pause)
        # The new owner goes first, or the two would redirect to each other.
        for node in dict.fromkeys([to, source, *primaries]):
            node._call("CLUSTER", "SETSLOT", slot, "NODE", self._ids[to])
        until(
            lambda: all(seen[self._ids[to]].owns(slot) for seen in self._views().values()),
            f"every node to learn that slot {slot} has moved",
        )

    def _views(self, without: Server | None = None) -> dict[Server, dict[str, Member]]:
        views = {}
        for node in self.servers:
            if node.live and node is not without:
                with suppress(RedisError):
                    views[node] = view(node)
        return views

    def _form(self) -> None:
        primaries = self.servers[:_SHARDS]
        follows = dict(zip(self.servers[_SHARDS:], itertools.cycle(primaries)))
        for index, node in enumerate(primaries):
            node._call("CLUSTER", "ADDSLOTS", *range(SLOTS * index // _SHARDS, SLOTS * (index + 1) // _SHARDS))
        # Distinct epochs leave no collisions to settle, which could undo an early slot move.
        for epoch, node in enumerate(self.servers, 1):
            node._call("CLUSTER", "SET-CONFIG-EPOCH", epoch)
        for replica, primary in follows.items():
            replica._call("CLUSTER", "MEET", primary.host, primary.port)
        for replica, primary in follows.items():
            self._follow(replica, primary)
        # Every pair meets, with roles already set, so that little is left to gossip.
        for node, peer in itertools.combinations(self.servers, 2):
            node._call("CLUSTER", "MEET", peer.host, peer.port)
        for primary in primaries:
            await_replicas(primary, [node for node in follows if follows[node] is primary])
        roles = {name: self._ids[follows[node]] if node in follows else None for node, name in self._ids.items()}
        for node in self.servers:
            _await_formed(node, roles)

    def _follow(self, replica: Server, primary: Server) -> None:
        until(lambda: replica._call("CLUSTER", "REPLICATE", self._ids[primary]), f"{replica!r} to join")


def cluster(
    *config: str,
    replicas: int = 1,
    node_timeout: float = 2.0,
    password: str | None = None,
    hosts: Sequence[str] | None = None,
) -> Cluster:
    """Start three primaries with `replicas` each. Redis keeps a new primary closed for about 2 s.

    `hosts` gives each process its own loopback address, in the order of `Cluster.servers`: the primaries,
    then a replica of each, and so on.
    """
    check_replicas(replicas)
    ips = addresses(hosts, _SHARDS * (1 + replicas))

    def build(stack: ExitStack) -> Cluster:
        servers = [stack.enter_context(Server(ip, password)) for ip in ips]
        for node in servers:
            node._configure(
                "cluster-enabled yes",
                f"cluster-node-timeout {round(node_timeout * 1000)}",
                f"cluster-announce-ip {node.host}",
                f"replica-announce-ip {node.host}",
                "cluster-allow-replica-migration no",
                "cluster-replica-validity-factor 0",
                # CLUSTER SLOTS hides a replica until something has been replicated to it.
                "repl-ping-replica-period 1",
                *config,
            )
        start_all(servers)
        deployment = Cluster(servers)
        deployment._form()
        return deployment

    return launch(build)


def _await_formed(node: Server, roles: dict[str, str | None]) -> None:
    def formed() -> bool:
        known = {name: member.follows for name, member in view(node).items()}
        return known == roles and "cluster_state:ok" in node._call("CLUSTER", "INFO")

    until(formed, f"{node!r} to see the whole Cluster")


def _migrate_keys(slot: int, source: Server, to: Server, pause: float) -> None:
    # Not `_call`, which decodes: a key may be any bytes.
    with source.redis(protocol=2, socket_timeout=10) as client:
        run = client.execute_command
        auth = ["AUTH", to.password] if to.password else []
        while keys := run("CLUSTER", "GETKEYSINSLOT", slot, 1):
            run("MIGRATE", to.host, to.port, "", 0, 5000, *auth, "KEYS", *keys)
            time.sleep(pause)
