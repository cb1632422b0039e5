"""The same names as `redlatch`, with I/O awaited."""

from ._api.aio import Client, Countdown, Leader, Lease, Lock, connect, current_lease
from ._api.base import ReadWriteLock

__all__ = ["Client", "Countdown", "Leader", "Lease", "Lock", "ReadWriteLock", "connect", "current_lease"]
