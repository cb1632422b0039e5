"""From what the servers said to findings. No I/O."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from redis.crc import REDIS_CLUSTER_HASH_SLOTS as SLOTS

from .._stores.redis.transport.cluster import FEWEST_FOR_A_MAJORITY
from ..records import Pause
from .deployment import Deployment
from .findings import FAIR, FENCED, NEVER_STUCK, NO_SILENT_LOSS, ONE_HOLDER, Finding, Level
from .probe import Node

EXCLUSION = (ONE_HOLDER, NO_SILENT_LOSS)
OLDEST_VERSION = (6, 0)
DEFAULT_TTL = 30.0
SLOW_SHARE = 0.01  # of a lease's window
CLOSE_CLOCKS = 1.0
CHECK_ADDRESS = "Check the address, the password, TLS (rediss://) and any firewall."


def examine(deployment: Deployment, grace: float, replicas: int) -> Iterator[Finding]:
    if deployment.topology == "sentinel":
        yield from _sentinels(deployment)
    if deployment.topology == "cluster" and deployment.slots_served < SLOTS:
        detail = f"Only {deployment.slots_served:,} of {SLOTS:,} slots have an owner."
        yield Finding("slots", "failure", detail, "Run redis-cli --cluster fix.")
    yield from _reachable(deployment)
    primaries, answering = deployment.primaries, deployment.answering
    if not primaries:
        return
    if deployment.topology == "proxy":
        detail = "It passes on too few commands to show the servers behind it, and waiters poll."
        yield Finding("proxy", "warning", detail, "Run doctor on those servers too.", (FAIR,))
        yield _grace(grace)
        return
    yield _round_trip(primaries, grace)
    yield from per_node(answering, _version)
    yield from per_node(primaries, _permissions)
    yield from per_node(answering, _eviction)
    yield from per_node(primaries, _writes)
    yield from per_node(primaries, lambda node: _replication(node, deployment.topology, replicas))
    if deployment.topology == "cluster":
        yield from _witnesses(deployment)
    if deployment.topology == "redlock":
        yield from _independence(deployment)
    yield from _clocks(answering, grace)
    yield _grace(grace)


def per_node(nodes: list[Node], check: Callable[[Node], Iterable[Finding]]) -> Iterator[Finding]:
    """Say each thing once, and name the servers unless it is true of all."""
    found: dict[Finding, list[str]] = {}
    for node in nodes:
        for finding in check(node):
            found.setdefault(finding, []).append(node.label)
    for finding, labels in found.items():
        yield (
            finding if len(labels) == len(nodes) else replace(finding, detail=f"{', '.join(labels)}: {finding.detail}")
        )


def _sentinels(deployment: Deployment) -> Iterator[Finding]:
    watchers = deployment.watchers
    heard = [watcher for watcher in watchers if not watcher.error]
    for watcher in watchers:
        if watcher.error:
            remedy = "Check its address, the service's name and sentinel_password in the URL."
            yield Finding("sentinels", "warning" if heard else "failure", f"{watcher.label}: {watcher.error}.", remedy)
    if len({watcher.primary for watcher in heard}) > 1:
        yield Finding("sentinels", "warning", "They name different primaries.", "Look again once the failover is over.")
    elif heard and (count := max(watcher.peers for watcher in heard) + 1) < 3:
        detail = f"Only {count} in all: locks stop when one is down."
        yield Finding("sentinels", "warning", detail, "Run three Sentinels, on three hosts.")
    elif heard:
        yield Finding("sentinels", "ok", f"{len(heard)} of {count} were heard, and name one primary.")


def _reachable(deployment: Deployment) -> Iterator[Finding]:
    nodes = deployment.nodes
    majority = deployment.topology == "redlock" and 2 * len(deployment.answering) > len(nodes)
    for node in nodes:
        if node.error:
            level: Level = "failure" if node.primary and not majority else "warning"
            yield Finding("reachable", level, f"{node.label}: {node.error}.", CHECK_ADDRESS)
    if nodes and deployment.answering == nodes:
        yield Finding("reachable", "ok", "It answers." if len(nodes) == 1 else f"All {len(nodes)} servers answer.")


def _round_trip(nodes: list[Node], grace: float) -> Finding:
    slowest, window = max(nodes, key=lambda node: node.round_trip), grace or DEFAULT_TTL
    detail = f"{slowest.round_trip * 1000:.2f} ms" + (f" at worst, to {slowest.label}" if nodes[1:] else "")
    if slowest.round_trip < window * SLOW_SHARE:
        return Finding("round trip", "ok", f"{detail}.")
    remedy = "Move Redis closer, or raise grace and ttl on every client."
    return Finding("round trip", "warning", f"{detail}, and a renewal has under {window:g} s.", remedy)


def _version(node: Node) -> Iterator[Finding]:
    if version := node.info.get("valkey_version"):
        yield Finding("version", "ok", f"Valkey {version}.")
    elif not (version := node.info.get("redis_version")):
        detail = "INFO is hidden, so version, eviction and replication are unchecked."
        yield Finding("version", "warning", detail, "Give this user +info.")
    elif kvrocks := node.info.get("kvrocks_version"):
        yield Finding("version", "ok", f"Kvrocks {kvrocks}.")
    elif tuple(int(part) for part in version.split(".")[:2]) < OLDEST_VERSION:
        yield Finding("version", "failure", f"Redis {version} is too old.", "Upgrade to Redis 6.0 or later, or Valkey.")
    else:
        yield Finding("version", "ok", f"Redis {version}.")


def _permissions(node: Node) -> Iterator[Finding]:
    def rules(commands: list[str]) -> str:
        return " ".join(f"+{command.lower()}" for command in commands)

    if node.denied:
        remedy = f"Give this user the keys ~<prefix>* and {rules(node.denied)}."
        yield Finding("permissions", "failure", "Commands or keys that locks need are denied.", remedy)
    if node.blind:
        detail = "Scripts cannot read INFO, so a first use waits for grace, and a failback by hand may go unnoticed."
        yield Finding("permissions", "warning", detail, "Give this user +info, if your provider allows it.")
    if not node.sees_encodings:
        detail = "OBJECT ENCODING is denied, so a snapshot loaded into the running server may go unnoticed."
        yield Finding("permissions", "warning", detail, "Give this user +object|encoding, if the server has it.")
    if node.denied_pushes:
        remedy = f"Give this user the channels &<prefix>* and {rules(node.denied_pushes)}."
        yield Finding("permissions", "warning", "Pub/sub is denied, so waiters poll.", remedy, (FAIR,))
    if not node.counts_listeners:
        detail = "PUBSUB is denied, so a dead waiter can delay the next by up to ttl."
        yield Finding("permissions", "warning", detail, "Give this user +pubsub.")
    elif node.sees_encodings and not (node.denied or node.blind or node.denied_pushes):
        yield Finding("permissions", "ok", "Scripts, keys, channels and INFO are allowed.")


def _eviction(node: Node) -> Iterator[Finding]:
    policy = node.info.get("maxmemory_policy")
    if policy is None:
        return
    if node.info.get("maxmemory") == "0":
        yield Finding("eviction", "ok", "No memory limit, so nothing is evicted.")
    elif policy == "noeviction" or policy.startswith("volatile-"):
        yield Finding("eviction", "ok", f"{policy} spares the records of who holds what.")
    else:
        detail = f"maxmemory-policy {policy} can evict the locks' records. Grants then pause for grace."
        remedy = "If that happens often, choose noeviction or a volatile-* policy, or give locks their own server."
        yield Finding("eviction", "warning", detail, remedy)


def _writes(node: Node) -> Iterator[Finding]:
    if node.write_refusal and node.info.get("role") != "slave":
        remedy = "Free memory, mend persistence, or bring back the replicas, as that says."
        yield Finding("writes", "failure", f"Redis refuses writes: {node.write_refusal}.", remedy)


def _replication(node: Node, topology: str, wanted: int) -> Iterator[Finding]:
    if node.info.get("role") == "slave":
        primary = f"{node.info.get('master_host')}:{node.info.get('master_port')}"
        yield Finding("replication", "failure", f"It is a replica of {primary}.", "Use the primary's address.")
        return
    if "role" not in node.info:
        return
    online = sum(name.startswith("slave") and "state=online" in value for name, value in node.info.items())
    detail = f"{online or 'No'} replica{'' if online == 1 else 's'} online"
    if wanted and not node.may_wait:
        yield Finding(
            "replication", "failure", "WAIT is denied, and the replicas setting needs it.", "Give this user +wait."
        )
    elif online < wanted:
        remedy = "Add replicas, or lower the replicas setting."
        yield Finding("replication", "failure", f"{detail}, and a grant needs {wanted}.", remedy)
    elif not online and topology in ("sentinel", "cluster"):
        yield Finding("replication", "warning", f"{detail}, so nothing can take over.", "Add a replica.")
    elif online and topology in ("single", "redlock"):
        yield Finding("replication", "ok", f"{detail}. Stop or demote the primary before promoting one.")
    else:
        yield Finding("replication", "ok", f"{detail}.")


def _witnesses(deployment: Deployment) -> Iterator[Finding]:
    primaries = sum(node.primary for node in deployment.nodes)
    if primaries >= FEWEST_FOR_A_MAJORITY:
        return
    if primaries == len(deployment.nodes):
        detail = "Too few primaries for a majority, and no replica: each counts as one plain address."
        yield Finding("witnesses", "ok", f"{detail} Stop a primary before anything takes its place.")
    elif not all(node.lists_nodes for node in deployment.primaries):
        detail = "CLUSTER NODES is denied. Once a primary has written off its replicas, it counts as one plain address."
        yield Finding("witnesses", "warning", detail, "Give this user +cluster|nodes.")
    elif len(deployment.nodes) < FEWEST_FOR_A_MAJORITY:
        detail = "The replica is the only witness, so locks stop while it is silent or out of reach."
        yield Finding("witnesses", "warning", detail, "Add a second replica.")
    else:
        yield Finding("witnesses", "ok", "Too few primaries for a majority, so the replicas are witnesses too.")


def _independence(deployment: Deployment) -> Iterator[Finding]:
    def sharing(trait: Callable[[Node], str | None]) -> list[str]:
        groups: dict[str | None, list[str]] = {}
        for node in deployment.answering:
            groups.setdefault(trait(node), []).append(node.label)
        return [", ".join(labels) for value, labels in groups.items() if value and labels[1:]]

    count = len(deployment.nodes)
    if twins := sharing(lambda node: node.info.get("run_id")):
        yield Finding("independence", "failure", f"{twins[0]} are one server.", "List each server once.")
    elif neighbours := sharing(lambda node: node.label.rpartition(":")[0] or "this host"):
        detail = f"{'; '.join(neighbours)} share a host, and would fail together."
        yield Finding("independence", "warning", detail, "Put each server on its own host.")
    else:
        yield Finding("independence", "ok", "Each server has its own process and address.")
    if count % 2 == 0:
        detail = f"{count} servers survive no more failures than {count - 1}."
        yield Finding("quorum", "warning", detail, "Use an odd number: three or five.")


def _clocks(nodes: list[Node], grace: float) -> Iterator[Finding]:
    offsets = {node.label: node.clock_offset for node in nodes if node.clock_offset is not None}
    if len(offsets) < 2:
        return
    behind, *_, ahead = sorted(offsets, key=offsets.__getitem__)
    spread = offsets[ahead] - offsets[behind]
    detail, remedy = (
        f"{ahead} is {spread:.1f} s ahead of {behind}",
        "Run NTP on every server, slewing and not stepping.",
    )
    if grace and spread >= grace / 2:
        yield Finding("clocks", "failure", f"{detail}, which is more than half of grace.", remedy, (*EXCLUSION, FENCED))
    elif spread >= min(CLOSE_CLOCKS, grace / 4 or CLOSE_CLOCKS):
        yield Finding("clocks", "warning", f"{detail}.", remedy)
    else:
        yield Finding("clocks", "ok", f"They agree within {max(spread * 1000, 1):.0f} ms.")


def _grace(grace: float) -> Finding:
    if grace:
        return Finding("grace", "ok", f"After a loss of state, grants pause for {grace:g} s.")
    detail = "With grace=0, a restart, failover or flush can give a lock a second holder."
    return Finding("grace", "warning", detail, "Keep grace=0 for throwaway servers.", (*EXCLUSION, FENCED))


def grants(pause: Pause | None) -> Finding:
    if pause is None:
        return Finding("grants", "ok", "A free lock would be granted now.")
    if pause.remaining is None:
        return Finding("grants", "failure", f"No lock can be taken: {pause.reason}.")
    detail = f"Paused for {math.ceil(pause.remaining)} s more: {pause.reason}."
    return Finding(
        "grants", "warning", detail, "Wait. The pause starts, at the latest, with the next request.", (NEVER_STUCK,)
    )
