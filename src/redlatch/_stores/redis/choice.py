"""Which store serves a client."""

from .interop import NO_CLUSTER
from .interop.redis_lock import KEY_START, RedisLockStore
from .interop.redisson import RedissonStore
from .node import NodeStore
from .quorum import Quorum
from .store import Context, Store
from .transport.targets import Target

# Microseconds. Nodes whose tokens follow their clocks this coarsely mostly agree on them, which saves a round trip.
QUORUM_TOKEN_STEP = 100_000


def choose_prefix(prefix: str | None, interop: str | None) -> str:
    """By default, the one with which a name means the same lock to both libraries."""
    if prefix is None:
        return "" if interop == "redisson" else "lock:"
    if interop == "python-redis-lock" and isinstance(prefix, str) and not prefix.startswith(KEY_START):
        raise ValueError(
            f"python-redis-lock's keys start with {KEY_START!r}, so prefix={prefix!r} would not exclude it: "
            "leave the prefix out"
        )
    return prefix


def check_targets(targets: list[Target], interop: str | None) -> None:
    if interop and len(targets) > 1:
        raise ValueError(f"interop={interop!r} needs the one Redis that {interop} uses, not several for Redlock")
    if interop and targets[0].seeds:
        raise ValueError(NO_CLUSTER)


def build_store(targets: list[Target], context: Context, interop: str | None) -> Store:
    check_targets(targets, interop)
    if interop:
        return (RedissonStore if interop == "redisson" else RedisLockStore)(targets[0], context)
    if len(targets) == 1:
        return NodeStore(targets[0], context)
    return Quorum([NodeStore(target, context, QUORUM_TOKEN_STEP) for target in targets], context)
