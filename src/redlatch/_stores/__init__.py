"""The stores. Each is imported only when a target names it."""

import re

from .._port import Location

MEMORY_URL = re.compile(r"""\s*(["']?)memory://(.*?)\1\s*""", re.IGNORECASE)


def memory_name(target: object) -> str | None:
    """What follows `memory://`, if the target is such a URL."""
    if isinstance(target, list | tuple) and len(target) == 1:
        [target] = target
    match = MEMORY_URL.fullmatch(target) if isinstance(target, str) else None
    return None if match is None else match[2]


def locate(target: object, awaits: bool, interop: str | None) -> Location:
    """Raises ValueError or TypeError for a bad target. `awaits` is whether the client is an asyncio one."""
    if (name := memory_name(target)) is not None:
        from .memory.store import MemoryLocation

        return MemoryLocation(name)
    from .redis.choice import RedisLocation

    return RedisLocation.of(target, awaits, interop)


def default_prefix(prefix: str | None, interop: str | None) -> str:
    if interop is None:
        return "lock:" if prefix is None else prefix
    from .redis.choice import interop_prefix

    return interop_prefix(prefix, interop)
