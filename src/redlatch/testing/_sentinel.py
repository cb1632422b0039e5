"""A primary and its replicas, watched by three Sentinels."""

import secrets
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from urllib.parse import quote

from redis import RedisError

from ._deployment import Deployment, addresses, launch
from ._replication import await_replicas, check_replicas
from ._server import Server, quoted, start_all, userinfo
from ._wait import until

_SERVICE = "redlatch"
_SENTINELS = 3
_QUORUM = 2


class Sentinel(Deployment):
    """A Sentinel deployment, as `sentinel()` returns it. `servers[0]` starts as the primary."""

    def __init__(self, servers: list[Server], sentinels: list[Server]) -> None:
        self.servers = servers
        self.sentinels = sentinels
        self.service = _SERVICE

    @property
    def url(self) -> str:
        seeds = ",".join(node.address for node in self.sentinels)
        url = f"redis+sentinel://{userinfo(self.servers[0].password)}{seeds}/{self.service}/0"
        if password := self.sentinels[0].password:
            url += f"?sentinel_password={quote(password, safe='')}"
        return url

    @property
    def target(self) -> str:
        return self.url

    def primary(self) -> Server:
        """The node that most of the live Sentinels name. It may be dead, until they notice."""

        def elected() -> Server | None:
            votes = self._votes()
            return next((node for node in votes if votes.count(node) > len(votes) / 2), None)

        return until(elected, "the Sentinels to agree on a primary")

    def primaries(self) -> list[Server]:
        primary = self.primary()
        return [primary] if primary.live else []

    def failover(self) -> Server:
        """Promote a replica, and return it once every live Sentinel names it.

        As in production, the old primary takes writes until the Sentinels demote it, some 10 s later.
        """
        old = self.primary()

        def replaced() -> Server | None:
            votes = self._votes()
            if set(votes) == {old}:
                # Refused while one is under way, so this only repeats an attempt that was aborted.
                leader = next(node for node in self.sentinels if node.live)
                if self._named_by(leader) is old:
                    leader._call("SENTINEL", "FAILOVER", self.service)
                return None
            return votes[0] if len(set(votes)) == 1 else None

        return until(replaced, "the Sentinels to promote a replica")

    def close(self) -> None:
        for node in self.sentinels:
            node.close()
        super().close()

    def _votes(self) -> list[Server]:
        votes = []
        for node in self.sentinels:
            if node.live:
                with suppress(RedisError):
                    votes.append(self._named_by(node))
        return votes

    def _named_by(self, watcher: Server) -> Server:
        host, port = watcher._call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self.service)
        return {(node.host, node.port): node for node in self.servers}[host, int(port)]

    def _ready(self) -> bool:
        for watcher in self.sentinels:
            for reply in watcher._call("SENTINEL", "REPLICAS", self.service):
                replica = dict(zip(reply[::2], reply[1::2], strict=True))
                if replica["flags"] != "slave" or replica["master-link-status"] != "ok":
                    return False
        return True


def sentinel(
    *config: str,
    replicas: int = 1,
    password: str | None = None,
    sentinel_password: str | None = None,
    hosts: Sequence[str] | None = None,
    down_after: float = 1.0,
) -> Sentinel:
    """Start a primary, its replicas and three Sentinels, which fail over after `down_after` s of silence.

    `config` goes to the data nodes. `hosts` gives each process its own loopback address, in the order
    primary, replicas, Sentinels.
    """
    check_replicas(replicas)
    ips = addresses(hosts, 1 + replicas + _SENTINELS)

    def build(stack: ExitStack) -> Sentinel:
        servers = [stack.enter_context(Server(ip, password)) for ip in ips[:-_SENTINELS]]
        sentinels = [stack.enter_context(Server(ip, sentinel_password)) for ip in ips[-_SENTINELS:]]
        _start_data_nodes(servers, config)
        _start_sentinels(sentinels, servers, down_after)
        deployment = Sentinel(servers, sentinels)
        until(deployment._ready, "the Sentinels to reach the replicas")
        return deployment

    return launch(build)


def _start_data_nodes(servers: list[Server], config: Sequence[str]) -> None:
    primary, *replicas = servers
    primary._configure(f"replica-announce-ip {primary.host}", *config)
    primary.start()
    for node in replicas:
        follow = f"replicaof {primary.host} {primary.port}"
        node._configure(f"replica-announce-ip {node.host}", follow, *config)
    start_all(replicas)
    await_replicas(primary, replicas)


def _start_sentinels(sentinels: list[Server], servers: list[Server], down_after: float) -> None:
    primary, *replicas = servers
    shared = [
        f"sentinel monitor {_SERVICE} {primary.host} {primary.port} {_QUORUM}",
        f"sentinel down-after-milliseconds {_SERVICE} {round(down_after * 1000)}",
        f"sentinel failover-timeout {_SERVICE} 3000",
        *(f"sentinel known-replica {_SERVICE} {node.host} {node.port}" for node in replicas),
    ]
    if primary.password:
        shared.append(f"sentinel auth-pass {_SERVICE} {quoted(primary.password)}")
    # Introducing them to each other saves the seconds that discovery takes.
    ids = {node: secrets.token_hex(20) for node in sentinels}
    for node in sentinels:
        peers = [
            f"sentinel known-sentinel {_SERVICE} {peer.host} {peer.port} {ids[peer]}"
            for peer in sentinels
            if peer is not node
        ]
        node._flags = ["--sentinel"]
        node._configure(f"sentinel myid {ids[node]}", f"sentinel announce-ip {node.host}", *shared, *peers)
    start_all(sentinels)
