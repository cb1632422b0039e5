"""Who may enter a name: the rule for every store that decides it in Python. Redis has it in lua/include/machine.lua.

Waiters are considered in order of arrival, and none passes one that is not admitted. The one exception is a reader
under its own write lease, since the queue is waiting for that writer.
"""

from .._port import Failure, Load, Share, misuse
from ..errors import LockLost
from ..records import Kind, Mode

# Asks can share a name only if their kinds are the same.
KINDS: dict[Mode, Kind] = {"exclusive": "lock", "read": "lock", "permit": "semaphore", "countdown": "countdown"}


def admits(share: Share, load: Load, under_the_writer: bool = False) -> bool:
    """Whether the share fits beside the holders. Each ask is judged by its own limit."""
    if load.exclusive:
        return share.mode == "read" and under_the_writer
    return share.mode == "read" or load.shared + share.weight <= share.limit


def clash(name: str, kind: str) -> Failure:
    return misuse(f"{name!r} is in use as a {kind}; one name cannot be two kinds of lock at once")


def countdown_gone(name: str) -> Failure:
    return misuse(f"the countdown {name!r} is gone: it expired, was released, or its store lost it", LockLost)


def countdown_differs(name: str, started_with: int, count: int) -> Failure:
    return misuse(f"the countdown {name!r} was started with a count of {started_with}, not {count}")
