"""Distributed locks on Redis and Valkey: fair, fenced, renewed, and safe through restarts and failovers."""

from . import asyncio
from ._api.base import LockOptions, ReadWriteLock
from ._api.blocking import Client, Countdown, Leader, Lease, Lock, connect, current_lease
from .errors import LockBusy, LockError, LockLost, LockNotOwned, LockRecovering, LockUnavailable
from .records import Event, Holder, Pause, Status, Waiter

__all__ = [
    "Client",
    "Countdown",
    "Event",
    "Holder",
    "Leader",
    "Lease",
    "Lock",
    "LockBusy",
    "LockError",
    "LockLost",
    "LockNotOwned",
    "LockOptions",
    "LockRecovering",
    "LockUnavailable",
    "Pause",
    "ReadWriteLock",
    "Status",
    "Waiter",
    "asyncio",
    "connect",
    "current_lease",
]
