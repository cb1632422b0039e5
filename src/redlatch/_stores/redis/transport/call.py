"""A command on its way, and how it can fail."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import hiredis

from ...._runtime.clock import NEVER
from ....errors import LockError, LockUnavailable

if TYPE_CHECKING:
    from .link import Link

pack_bytes: Callable[[Any], bytes] = hiredis.pack_command


def pack(words: tuple[bytes | str | int, ...]) -> bytes:
    # hiredis crashes the interpreter if a signal handler raises while it turns a number into text.
    return pack_bytes(tuple([b"%d" % word if isinstance(word, int) else word for word in words]))


@dataclass(frozen=True, slots=True)
class Failure:
    """Why a call has no answer."""

    message: str
    code: str = ""  # the first word of an error reply, or one of those below
    lasting: bool = False  # trying again will not help
    reached: bool = True  # Redis may have run the command
    kind: type[Exception] = LockUnavailable

    def error(self) -> Exception:
        return self.kind(self.message)


BROKEN = "broken"
SILENT = "silent"
NOT_LISTENING = "not listening"  # its host refused the connection, so the server is not running
MIGRATING = "TRYAGAIN"
NEW_ERA = "NEWERA"


def misuse(message: str, kind: type[Exception] = LockError) -> Failure:
    return Failure(message, lasting=True, kind=kind)


class Call(ABC):
    """Gets exactly one `answer` or `fail`. It may reach Redis twice, so it must be safe to repeat."""

    __slots__ = ("detours", "link", "payload", "repeated", "slot", "vouched")

    pushed = False  # goes on the connection that subscribes
    pinned = False  # means nothing on another connection, so it is never redirected or repeated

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
    __slots__ = ()

    pinned = True


def checked(reply: Any) -> Any:
    if isinstance(reply, Failure):
        raise reply.error()
    return reply
