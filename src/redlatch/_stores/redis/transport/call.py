"""A command on its way, what it knows of its connection, and how it can fail."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import hiredis

from ...._port import Failure as Failure
from ...._port import misuse as misuse
from ...._runtime.clock import NEVER
from .endpoint import Endpoint

# Bytes. On a slow network, a request or reply above this size can hold up those behind it.
LARGE = 65536
# The kinds of link. Large values have their own, so that renewals do not wait behind them.
REQUESTS, PUSHES, LARGE_VALUES = range(3)

pack_bytes: Callable[[Any], bytes] = hiredis.pack_command


def pack(words: tuple[bytes | str | int, ...]) -> bytes:
    # hiredis crashes the interpreter if a signal handler raises while it turns a number into text.
    return pack_bytes(tuple([b"%d" % word if isinstance(word, int) else word for word in words]))


BROKEN = "broken"
HUNG_UP = "hung up"  # the server closed a new connection in place of its first reply
SILENT = "silent"
NOT_LISTENING = "not listening"  # its host refused the connection, so the server is not running
MIGRATING = "TRYAGAIN"
NEW_ERA = "NEWERA"


class Link(ABC):
    """A connection, as a call and its sender see it."""

    endpoint: Endpoint
    kind: int
    closed: bool

    @property
    @abstractmethod
    def busy(self) -> bool: ...

    @abstractmethod
    def send(self, call: "Call") -> None: ...

    @abstractmethod
    def hurry(self) -> None:
        """Enough is queued to keep Redis busy while more is made ready."""


class Call(ABC):
    """Gets exactly one `answer` or `fail`. It may reach Redis twice, so it must be safe to repeat."""

    __slots__ = ("detours", "link", "payload", "repeated", "slot", "vouched")

    pushed = False  # goes on the connection that subscribes
    pinned = False  # means nothing on another connection, so it is never redirected or repeated
    for_node = False  # pinned, but only to its server
    large_reply = False

    def __init__(self, payload: bytes, slot: int) -> None:
        self.payload = payload
        self.slot = slot
        self.link: Link | None = None
        self.detours = 0
        self.repeated = False
        self.vouched = NEVER  # when its node was last known to be the only primary

    @property
    def needs_era(self) -> bool:
        return False

    def packed(self) -> bytes:
        return self.payload

    @abstractmethod
    def answer(self, reply: Any) -> None: ...

    @abstractmethod
    def fail(self, failure: Failure) -> None: ...


class Command(Call):
    """A call that hands its reply, or its Failure, to a callback."""

    __slots__ = ("_done",)

    def __init__(self, words: tuple[Any, ...], done: Callable[[Any], object], slot: int = 0) -> None:
        super().__init__(pack(words), slot)
        self._done = done

    def answer(self, reply: Any) -> None:
        self._done(reply)

    def fail(self, failure: Failure) -> None:
        self._done(failure)


class PinnedCommand(Command):
    """Sent through a node, it is pinned to that server. Sent on a link, it is pinned to that connection."""

    pinned = True


class Fetch(Command):
    __slots__ = ()

    large_reply = True


def checked(reply: Any) -> Any:
    if isinstance(reply, Failure):
        raise reply.error()
    return reply
