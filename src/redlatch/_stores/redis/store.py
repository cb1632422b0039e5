"""What renewal needs of Redis: requests, and a backend that answers them. adapter.py makes a store of that."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..._port import CountdownAction as CountdownAction
from ..._port import Released as Released
from ..._runtime.reactor import Reactor
from ...errors import LockError
from ...records import Status
from .keys import Ids
from .transport.call import Failure

EXCLUSIVE, READ, PERMIT, GATE = b"x", b"s", b"p", b"g"


@dataclass(frozen=True, slots=True)
class Share:
    """How much of a name is asked for."""

    mode: bytes = EXCLUSIVE
    weight: int = 1
    limit: int = 1
    text: bytes = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", b"%b %d %d" % (self.mode, self.weight, self.limit))


@dataclass(frozen=True)
class Context:
    """What every store of one client is built with."""

    reactor: Reactor
    ids: Ids
    prefix: str
    grace: float
    replicas: int
    patience: float  # how long a server may be silent before its connection is dropped
    durable: bool = False  # the user says that the server never comes back with older data


class Request(ABC):
    """One wish for one name. A store reads its fields and reports through its methods.

    Only the latest call on a request is answered. `sent` is a moment before Redis saw that call, and
    `vouched` one at which the answering server was still the only primary.
    """

    __slots__ = (
        "beat",
        "call",
        "callers",
        "era",
        "fixed",
        "grace",
        "id",
        "keep_until",
        "key",
        "name",
        "place",
        "reached",
        "reserved",
        "share",
        "term",
        "ticket",
        "token",
        "tokens",
        "turn",
        "under",
        "valid_until",
    )

    def __init__(self, name: str, share: Share, term: int, beat: int, grace: float) -> None:
        self.name = name
        self.share = share
        self.term = term  # milliseconds of life that the next call asks for
        self.beat = beat  # milliseconds between a waiter's heartbeats; 0 if it will not wait
        self.grace = grace  # seconds that it waits after lost state, and may go unconfirmed once held
        self.fixed = False  # it may outlive its process, so that nobody could put it back after a loss
        self.under: Request | bytes | None = None  # a reader's own write lease, or a countdown's run
        self.token = 0
        self.valid_until = 0.0
        self.keep_until = 0.0  # a release leaves the name taken until then
        # Of a party: the tokens that it asks for and has, its members, and how many have had their turn.
        self.tokens = self.reserved = self.callers = 1
        self.turn = 0
        # The rest is the store's.
        self.id = self.key = b""
        self.era = b"0"
        self.ticket = 0
        self.reached = False
        self.place: Any = None
        self.call: Any = None

    @abstractmethod
    def granted(self, token: int, sent: float, vouched: float) -> None: ...

    @abstractmethod
    def busy(self, retry: float, recovering: float) -> None:
        """Ask again after `retry` seconds. Nothing is granted for `recovering` seconds."""

    @abstractmethod
    def confirmed(self, sent: float, vouched: float) -> None: ...

    @abstractmethod
    def revoked(self, reason: str) -> None: ...

    @abstractmethod
    def failed(self, failure: Failure) -> None: ...

    @abstractmethod
    def recheck(self) -> None:
        """Something may have changed unseen: ask or renew now."""


class Backend(ABC):
    """One deployment, Redlock, or another library's format. Each call is one attempt, but for a release.

    The plain methods never block or raise. The coroutines raise LockUnavailable.
    """

    @abstractmethod
    async def open(self) -> None:
        """Get ready to inspect."""

    @abstractmethod
    async def prepare(self, name: str) -> None:
        """After `open`, get ready to lock, or refuse a server that cannot keep the promises."""

    @abstractmethod
    def ask(self, requests: Sequence[Request], together: bool = False) -> None:
        """Acquire or go on waiting. `together` takes all or none where they share a server."""

    @abstractmethod
    def renew(self, requests: Sequence[Request]) -> None: ...

    @abstractmethod
    def release(self, requests: Sequence[Request], done: Released) -> None:
        """End requests, held or not, for good. After a failure it goes on trying in the background."""

    @abstractmethod
    def listen(self, request: Request) -> None:
        """See that a holder hears of a forced release."""

    @abstractmethod
    def tick(self, active: bool) -> None:
        """Upkeep, several times a second."""

    @property
    @abstractmethod
    def busy(self) -> bool: ...

    @abstractmethod
    def close(self) -> None:
        """Drop the connections. The store can be used again."""

    @abstractmethod
    def forget(self) -> None:
        """In a forked child, let go of the parent's sockets without a word."""

    @abstractmethod
    async def status(self, name: str) -> Status: ...

    @abstractmethod
    async def statuses(self, start: str) -> list[Status]:
        """At least the names in use that start so."""

    @abstractmethod
    async def load(self, name: str) -> tuple[bool, int]:
        """Whether the name is held exclusively, and the weight of its shared holders."""

    @abstractmethod
    async def force_release(self, name: str, token: int | None) -> bool: ...

    def refusal(self, feature: str) -> str | None:
        """Why this store lacks "read", "semaphore", "multi", "countdown", "execute", "once" or "party"."""
        return None

    async def execute(self, requests: Sequence[Request], commands: Sequence[Sequence[Any]]) -> list[Any] | None:
        """The commands' results, or None unless every request holds its name."""
        raise LockError(self.refusal("execute"))

    async def countdown(
        self,
        name: str,
        action: CountdownAction,
        call_id: bytes,
        count: int,
        run: bytes,
        ttl: float,
        keep: float,
    ) -> tuple[int, bytes] | Failure:
        """What is left to count, and which run of the countdown this is ("-" for none)."""
        raise LockError(self.refusal("countdown"))

    async def fetch(self, name: str) -> bytes | None:
        """The result that `publish` left for the name."""
        raise LockError(self.refusal("once"))

    async def publish(self, request: Request, result: bytes, keep: float) -> object | None:
        """Leave a result. None if the request does not hold its name."""
        raise LockError(self.refusal("once"))
