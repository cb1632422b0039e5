"""The faults, and the seeded schedule of them. Each ends with the network and every process back."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from redis import ResponseError

from redlatch import testing

from .arenas import Arena, command, follows, until
from .network import Network
from .plan import GRACE, SINGLE, TOPOLOGIES, TTL, Plan
from .workers import Workers

REPLICATED = ("sentinel", "cluster")
UNREPLICATED = (*SINGLE, "redlock")
ON_CLIENTS = ("kill-client", "freeze-client", "move-and-roll-back")


@dataclass
class Scene:
    """What one fault acts on."""

    arena: Arena
    workers: Workers
    network: Network | None
    random: Random

    def __post_init__(self):
        self.server = self.arena.victim(self.random)

    def linger(self, shortest=GRACE / 2, longest=1.5 * TTL):
        """By default less than a window, or between that and the ttl, or more than either."""
        time.sleep(self.random.uniform(shortest, longest))

    def split_clients(self):
        """Two sides. Of four workers or more, each side has both faces."""
        addresses = self.workers.addresses
        sides = [addresses[: len(addresses) // 2], addresses[len(addresses) // 2 :]]
        self.random.shuffle(sides)
        return sides


class Kind(NamedTuple):
    inflict: Callable[[Scene], None]
    topologies: tuple[str, ...]
    needs_network: bool


KINDS: dict[str, Kind] = {}


def fault(topologies=TOPOLOGIES, network=False):
    def register(inflict):
        KINDS[inflict.__name__.replace("_", "-")] = Kind(inflict, topologies, network)
        return inflict

    return register


def possible(topology: str, namespace: bool) -> tuple[str, ...]:
    return tuple(
        name for name, kind in KINDS.items() if topology in kind.topologies and (namespace or not kind.needs_network)
    )


def schedule(plan: Plan) -> Iterator[tuple[str, Random]]:
    """Rounds of every kind in shuffled order. It does not depend on the library."""
    random, kinds = Random(plan.seed), []
    while len(kinds) < plan.faults:
        kinds += random.sample(plan.kinds, len(plan.kinds))
    return ((kind, Random(random.random())) for kind in kinds[: plan.faults])


def client_frozen(scene):
    return scene.workers.frozen(scene.random.randrange(len(scene.workers.addresses)))


@fault()
def kill_client(scene):
    scene.workers.kill_one(scene.random)


@fault()
def freeze_client(scene):
    with client_frozen(scene):
        scene.linger()


@fault()
def freeze_server(scene):
    scene.server.freeze()
    scene.linger()
    scene.server.thaw()


@fault(network=True)
def delay_replies(scene):
    with scene.network.delay(scene.arena.hosts, scene.split_clients()[0]):
        scene.linger()


@fault(network=True)
def delay_requests(scene):
    with scene.network.delay(scene.split_clients()[0], [scene.server.host]):
        scene.linger()


@fault(network=True)
def drop_replies(scene):
    with scene.network.lose([scene.server.host], scene.split_clients()[0]):
        scene.linger(0.05, GRACE)


@fault()
def restart_empty(scene):
    _restart_empty(scene.server)


def _restart_empty(server):
    server.kill()
    (server.directory / "dump.rdb").unlink(missing_ok=True)
    server.start()


@fault()
def restart_stale(scene):
    until(lambda: command(scene.server, "SAVE"), "a snapshot")
    scene.linger(0.05)
    scene.server.restart()


@fault()
def flush(scene):
    command(scene.server, scene.random.choice(["FLUSHDB", "FLUSHALL"]))


@fault()
def delete_keys(scene):
    """As a clean-up script does it: a key at a time, and perhaps not to the end."""
    with scene.server.redis() as client:
        keys = client.keys("lock:*")
        scene.random.shuffle(keys)
        for key in keys[:: scene.random.choice([1, 1, 2])]:
            client.delete(key)


@fault()
def load_snapshot(scene):
    """Into the running process."""
    until(lambda: command(scene.server, "SAVE"), "a snapshot")
    scene.linger(0.05)
    with suppress(ResponseError):  # serving a replica may have removed the file
        command(scene.server, "DEBUG", "RELOAD", "NOSAVE")


@fault()
def move_and_roll_back(scene):
    """All workers move to another server, which is left as it is when they move back."""
    for home in 1, 0:
        scene.workers.move(home)
        scene.linger(0.1, TTL)


@fault()
def evict(scene):
    """For a moment nothing fits, so every key that the policy allows goes."""
    _, limit = command(scene.server, "CONFIG", "GET", "maxmemory")
    command(scene.server, "CONFIG", "SET", "maxmemory", 1)
    scene.linger(0.01, 0.05)
    command(scene.server, "CONFIG", "SET", "maxmemory", limit)


@fault(UNREPLICATED)
def failback(scene):
    """By hand, to a replica that missed the latest writes and back. The process and its connections stay."""
    server = scene.server
    with testing.server() as spare:
        command(spare, "REPLICAOF", server.host, server.port)
        until(lambda: follows(spare, server), "the spare to sync")
        command(spare, "REPLICAOF", "NO", "ONE")
        scene.linger(0.05)
        command(server, "REPLICAOF", spare.host, spare.port)
        until(lambda: follows(server, spare), "the old primary to sync")
        command(server, "REPLICAOF", "NO", "ONE")


@fault(REPLICATED)
def failover(scene):
    """Forced while the old primary is up. Each one goes back to the node that the last one left."""
    scene.arena.promote(scene.server)
    scene.linger(TTL + GRACE, 2 * TTL)


@fault(REPLICATED)
def kill_primary(scene):
    scene.server.kill()
    until(lambda: scene.arena.replaced(scene.server), "a replica to take over")
    scene.linger()
    scene.server.start()


@fault((*REPLICATED, "redlock"), network=True)
def partition(scene):
    """A primary and half of the clients on one side. Where it has a replica, that is promoted."""
    arena, server = scene.arena, scene.server
    near, far = scene.split_clients()
    with scene.network.partition([server.host, *near], [*set(arena.hosts) - {server.host}, *far]):
        if hasattr(arena, "promote"):
            arena.promote(server)
        scene.linger(TTL + GRACE, 2 * TTL)


@fault(("cluster",))
def move_slot(scene):
    cluster = scene.arena.deployment
    others = [server for server in cluster.primaries() if server is not scene.server]
    cluster.move_slot(scene.arena.slot, scene.random.choice(others), pause=0.02)


@fault(("cluster",))
def flush_and_move_slot(scene):
    flush(scene)
    move_slot(scene)


@fault(("redlock",))
def bare_majority(scene):
    """Leases are granted by two nodes of three, and one of those restarts empty as the third comes back."""
    absent, forgetful = scene.random.sample(scene.arena.deployment.servers, 2)
    absent.kill()
    scene.linger(TTL, 1.5 * TTL)
    _restart_empty(absent)
    _restart_empty(forgetful)


def inflict(kind: str, scene: Scene, alone: bool):
    """Unless `alone`, a client sleeps through one server fault in three."""
    with ExitStack() as stack:
        if not alone and kind not in ON_CLIENTS and scene.random.random() < 1 / 3:
            stack.enter_context(client_frozen(scene))
            stack.callback(scene.linger, 0, TTL)
        KINDS[kind].inflict(scene)
    until(scene.arena.whole, f"the servers to get over {kind}")
