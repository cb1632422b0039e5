"""Drop-ins for redis-py's locks. docs/migration.md lists how they differ."""

from ._faces import AsyncLock, Lock

__all__ = ["AsyncLock", "Lock"]
