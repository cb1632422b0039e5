"""Which store serves a client."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..._port import Settings
from ..._runtime.reactor import Reactor
from .adapter import RedisStore
from .interop import NO_CLUSTER
from .interop.redis_lock import KEY_START, RedisLockStore
from .interop.redisson import RedissonStore
from .keys import Ids
from .node import NodeStore
from .quorum import Quorum
from .store import Backend, Context
from .transport.targets import Target, parse_targets

SHORTEST_PATIENCE, LONGEST_PATIENCE = 1.0, 2.5

# Microseconds. Nodes whose tokens follow their clocks this coarsely mostly agree on them, which saves a round trip.
QUORUM_TOKEN_STEP = 100_000


def interop_prefix(prefix: str | None, interop: str) -> str:
    """By default, the one with which a name means the same lock to both libraries."""
    if prefix is None:
        return "" if interop == "redisson" else "lock:"
    if interop == "python-redis-lock" and isinstance(prefix, str) and not prefix.startswith(KEY_START):
        raise ValueError(
            f"python-redis-lock's keys start with {KEY_START!r}, so prefix={prefix!r} would not exclude it: "
            "leave the prefix out"
        )
    return prefix


@dataclass(frozen=True)
class RedisLocation:
    targets: tuple[Target, ...]

    @classmethod
    def of(cls, target: object, awaits: bool, interop: str | None) -> "RedisLocation":
        targets = parse_targets(target, awaits)
        if interop and len(targets) > 1:
            raise ValueError(f"interop={interop!r} needs the one Redis that {interop} uses, not several for Redlock")
        if interop and targets[0].seeds:
            raise ValueError(NO_CLUSTER)
        return cls(tuple(targets))

    @property
    def label(self) -> str:
        return ", ".join(target.label for target in self.targets)

    def new_store(self, reactor: Reactor, settings: Settings) -> RedisStore:
        window = min(settings.ttl, settings.grace or settings.ttl)
        patience = min(max(window / 4, SHORTEST_PATIENCE), LONGEST_PATIENCE)
        prefix = settings.prefix
        context = Context(reactor, Ids(prefix), prefix, settings.grace, settings.replicas, patience, settings.durable)
        return RedisStore(build_backend(self.targets, context, settings.interop), context)


def build_backend(targets: Sequence[Target], context: Context, interop: str | None) -> Backend:
    if interop:
        return (RedissonStore if interop == "redisson" else RedisLockStore)(targets[0], context)
    if len(targets) == 1:
        return NodeStore(targets[0], context)
    return Quorum([NodeStore(target, context, QUORUM_TOKEN_STEP) for target in targets], context)
