"""Finding all the servers of a deployment, and having each one probed."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Literal

import redis

from .._stores.redis.transport.targets import parse_targets
from .probe import SPARE_NAME, Ask, Node, cause, probe, session

Address = tuple[str, int]


@dataclass
class Watcher:
    """What one Sentinel said."""

    label: str
    error: str = ""
    primary: Address | None = None
    replicas: list[Address] = field(default_factory=list)
    peers: int = 0


@dataclass
class Deployment:
    topology: Literal["single", "sentinel", "cluster", "redlock", "proxy"]
    title: str
    nodes: list[Node]
    watchers: list[Watcher] = field(default_factory=list)
    slots_served: int = 0

    @property
    def answering(self) -> list[Node]:
        return [node for node in self.nodes if not node.error]

    @property
    def primaries(self) -> list[Node]:
        return [node for node in self.answering if node.primary]


def survey(target: object, prefix: str) -> Deployment:
    first, *others = targets = parse_targets(target, awaits=False)
    # Side by side, so that silent servers cost one timeout in all.
    with ThreadPoolExecutor(16) as pool:
        if others:
            nodes = list(pool.map(lambda each: probe(each.endpoint, prefix), targets))
            return Deployment("redlock", f"Redlock on {len(nodes)} servers", nodes)
        if first.sentinels:
            return _sentinel(first, prefix, pool)
        try:
            with session(first.endpoint) as ask:
                layout = _layout(ask)
        except (redis.RedisError, OSError) as error:
            return Deployment("single", f"Redis at {first.label}", [Node(first.label, True, cause(error))])
        if isinstance(layout, list):
            return _cluster(first, layout, prefix, pool)
        if layout is None:
            return Deployment("proxy", f"A proxy at {first.label}", [Node(first.label, True, spare_name=SPARE_NAME)])
        return Deployment("single", f"One server at {first.label}", [probe(first.endpoint, prefix)])


def _layout(ask: Ask) -> object:
    """None from a proxy that hangs up on the commands that it does not know."""
    ask("PING")
    try:
        return ask("CLUSTER", "SLOTS")
    except redis.ConnectionError:
        ask("PING")
        return None


def _sentinel(target: Any, prefix: str, pool: ThreadPoolExecutor) -> Deployment:
    watchers = list(pool.map(lambda endpoint: _watcher(endpoint, target.service), target.sentinels))
    nodes: list[Node] = []
    for primary, _ in Counter(each.primary for each in watchers if each.primary).most_common(1):
        addresses = [primary, *next(each.replicas for each in watchers if each.primary == primary)]
        nodes += pool.map(lambda at, primary=primary: probe(target.endpoint.at(at), prefix, at == primary), addresses)
    return Deployment("sentinel", target.label, nodes, watchers)


def _watcher(endpoint: Any, service: str) -> Watcher:
    try:
        with session(endpoint) as ask:
            replies = [ask("SENTINEL", what, service) for what in ("SENTINELS", "GET-MASTER-ADDR-BY-NAME", "REPLICAS")]
    except (redis.RedisError, OSError) as error:
        return Watcher(endpoint.label, cause(error))
    if refusal := next((reply for reply in replies[:2] if isinstance(reply, Exception)), None):
        return Watcher(endpoint.label, cause(refusal))
    peers, (host, port), listing = replies
    # Locks do not need the list of replicas, so a user may well be denied it.
    replicas = [] if isinstance(listing, Exception) else [dict(zip(r[::2], r[1::2], strict=True)) for r in listing]
    return Watcher(endpoint.label, "", (host, int(port)), [(r["ip"], int(r["port"])) for r in replicas], len(peers))


def _cluster(target: Any, layout: list[Any], prefix: str, pool: ThreadPoolExecutor) -> Deployment:
    slots: dict[Address, list[range]] = {}
    for first, last, *members in layout:
        for position, (host, port, *_) in enumerate(members):
            address = (host if host not in (None, "", "?") else target.endpoint.address[0]), port
            served = slots.setdefault(target.remap(address) if target.remap else address, [])
            if position == 0:
                served.append(range(first, last + 1))
    nodes = list(pool.map(lambda at: probe(target.endpoint.at(at), prefix, bool(slots[at]), slots[at]), slots))
    title = f"Cluster of {sum(node.primary for node in nodes)} primaries, through {target.label}"
    return Deployment("cluster", title, nodes, slots_served=sum(len(r) for ranges in slots.values() for r in ranges))
