"""All that the core knows of a store, and all that a store knows of the core.

The core makes a handle for each name that a caller wants, asks for it, and in the end releases it. In between the
store works unprompted: it keeps a waiter's place and a holder's lease alive, and reports through the handle's `Events`.

Both sides run inside one reactor, a step at a time, so neither needs a mutex. Times are on `_runtime.clock`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, NamedTuple, Protocol, TypeVar

from ._runtime.reactor import Reactor
from ._runtime.signal import gather
from .errors import LockError, LockUnavailable
from .records import Mode, Status

Feature = Literal["read", "semaphore", "multi", "countdown", "execute", "once", "party"]
CountdownAction = Literal["peek", "join", "count"]

# The reason for a loss at the time that `Store.limit` set.
TIME_UP = "its time ran out"
# Stands for the run of a countdown that has not been seen to start.
NO_RUN = b"-"


@dataclass(frozen=True, slots=True)
class Failure:
    """Why a call has no answer."""

    message: str
    code: str = ""  # for the store's own use
    lasting: bool = False  # trying again will not help
    reached: bool = True  # the server may have run the call
    kind: type[Exception] = LockUnavailable

    def error(self) -> Exception:
        error = self.kind(self.message)
        vars(error)["_lasting"] = self.lasting
        return error

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        """The reverse of `error`. Of errors that were raised directly, only an outage can get better."""
        lasting = vars(error).get("_lasting", not isinstance(error, LockUnavailable))
        return cls(str(error), lasting=lasting, kind=type(error))


def misuse(message: str, kind: type[Exception] = LockError) -> Failure:
    return Failure(message, lasting=True, kind=kind)


class Share(NamedTuple):
    """How much of a name is asked for. A countdown's waiter has the mode "countdown", and its count as the limit."""

    mode: Mode = "exclusive"
    weight: int = 1
    limit: int = 1


class Load(NamedTuple):
    """How much of a name is taken: whether by an exclusive holder, and the weight of the shared ones."""

    exclusive: bool
    shared: int


class Ask(NamedTuple):
    """The terms on which a name is wanted."""

    share: Share
    ttl: float  # how long it blocks others once its client falls silent
    grace: float | None = None  # None for the client's
    fixed: bool = False  # it is meant to run its term even if its process exits


class Events:
    """What a store reports of one handle, until that is released. It may do so before the core's call has returned."""

    __slots__ = ()

    def queued(self, paused_until: float | None) -> None:
        """Not granted, or not yet. `paused_until` is set while the store grants the name to nobody."""

    def granted(self, holder_id: bytes, token: int, valid_until: float) -> None:
        """No rival can be valid before `valid_until`, which is still ahead. The token is above the name's last."""

    def renewed(self, valid_until: float) -> None:
        """The lease has been unbroken since its grant."""

    def failed(self, failure: Failure) -> None:
        """An ask or a renewal got no answer. The store goes on trying for a holder, and for a waiter that queues."""

    def lost(self, reason: str) -> None:
        """Final. A store reports this or `renewed` within a bounded time of `valid_until`."""

    def ended(self) -> None:
        """After a loss: the name is no longer taken for this handle, and the store has released it."""


NOBODY = Events()


class Handle:
    """A store's own record of one ask. Others only pass it back, and read its name."""

    __slots__ = ()

    name: str


HandleT = TypeVar("HandleT", bound=Handle)

# True: it was held or queued until now, or never reached the server. False: it was already gone.
Released = Callable[[bool | Failure], object]


def all_released(count: int, done: Released) -> Released:
    """Takes the outcomes of `count` releases, and tells `done` the worst."""

    def worst(outcomes: list[bool | Failure]) -> None:
        done(False if False in outcomes else next((each for each in outcomes if each is not True), True))

    return gather(count, worst)


class Store(ABC, Generic[HandleT]):
    """One client's connection to wherever locks are kept.

    The plain methods never block or raise. The coroutines await only a `Signal`, end within a bounded time, and
    raise `Failure.error()`. No method runs users' code.
    """

    @abstractmethod
    async def open(self) -> None:
        """Get ready to inspect."""

    @abstractmethod
    async def prepare(self, name: str) -> None:
        """After `open`, get ready to lock, or refuse a server that cannot keep the promises."""

    @abstractmethod
    def new_handle(self, name: str, ask: Ask, events: Events, queues: bool, under: HandleT | bytes | None) -> HandleT:
        """It has no effect until it is asked for. One that `queues` waits its turn, and any other is tried once.

        `under` is a reader's own write lease, beside which it enters at once, or the run of a countdown.
        """

    @abstractmethod
    def ask(self, handles: Sequence[HandleT], together: bool = False) -> None:
        """Called once for a handle. With `together`, a store may refuse all if it refuses one."""

    @abstractmethod
    def release(self, handles: Sequence[HandleT], done: Released) -> None:
        """End handles in any state, even released ones. After a failure it goes on trying in the background."""

    @abstractmethod
    def confirm(self, handles: Sequence[HandleT]) -> None:
        """These leases have lapsed and a caller is waiting: see that a renewal is on its way."""

    @abstractmethod
    def renew(self, handles: Sequence[HandleT]) -> None:
        """Renew now. The next `renewed` or `failed` must answer this call, and no earlier one."""

    @abstractmethod
    def set_ttl(self, handle: HandleT, ttl: float) -> float:
        """Use this ttl from the next renewal on. Gives `valid_until`, which a shorter ttl brings forward at once."""

    @abstractmethod
    def limit(self, handle: HandleT, ends: float) -> None:
        """Renew the lease no further than `ends`, and report it lost with TIME_UP just before."""

    @abstractmethod
    def keep(self, handle: HandleT, until: float) -> None:
        """Leave the name taken until then, even if the lease is released sooner."""

    @abstractmethod
    def abandon(self, handle: HandleT) -> None:
        """Stop renewing. The name stays taken until the lease is released or expires: its work may still be running."""

    @abstractmethod
    async def status(self, name: str) -> Status: ...

    @abstractmethod
    async def statuses(self, start: str) -> list[Status]:
        """At least the names in use that start so."""

    @abstractmethod
    async def load(self, name: str) -> Load: ...

    @abstractmethod
    async def force_release(self, name: str, token: int | None) -> bool: ...

    @abstractmethod
    def tick(self, active: bool) -> None:
        """Upkeep: several times a second while the client is in use, and then once a second."""

    @property
    @abstractmethod
    def busy(self) -> bool:
        """Whether calls are on their way that `close` would cut off."""

    @abstractmethod
    def close(self) -> None:
        """Drop the connections. The store can be used again."""

    @abstractmethod
    def forget(self) -> None:
        """In a forked child, let go of the parent's sockets without a word."""

    @abstractmethod
    def refusal(self, feature: Feature) -> str | None:
        """Why this store lacks the feature, if it does. The methods below are called only for features that it has."""

    def encode_commands(self, commands: Sequence[Any]) -> Sequence[Sequence[bytes]]:
        """For "execute": check what a user passed. It runs outside the reactor, and raises for a bad argument."""
        raise NotImplementedError

    async def execute(self, handles: Sequence[HandleT], commands: Sequence[Sequence[bytes]]) -> list[Any] | None:
        """For "execute": the commands' results, or None if the server has no record of one of the leases."""
        raise NotImplementedError

    async def countdown(
        self, name: str, action: CountdownAction, call_id: bytes, count: int, run: bytes, ttl: float, keep: float
    ) -> tuple[int, bytes]:
        """For "countdown": what is left to count, and which run this is. Each `call_id` counts only once."""
        raise NotImplementedError

    async def fetch(self, name: str) -> bytes | None:
        """For "once": the result that `publish` left for the name."""
        raise NotImplementedError

    async def publish(self, handle: HandleT, result: bytes, keep: float) -> object | None:
        """For "once": leave a result. None if the server has no record of the lease."""
        raise NotImplementedError

    def reserve(self, handle: HandleT, tokens: int, callers: int) -> None:
        """For "party": have the grant reserve this many tokens in a row, and show the waiter as this many.

        If the handle has been asked for, `queued`, `granted` or `failed` follows soon.
        """
        raise NotImplementedError

    def reserved(self, handle: HandleT) -> int:
        """For "party": how many tokens the grant did reserve. It may be just its own."""
        raise NotImplementedError

    def narrow(self, handle: HandleT, token: int, turn: int) -> None:
        """For "party": the grant now stands for its one member with this token, and the store is to say so soon."""
        raise NotImplementedError

    def take_place_of(self, handle: HandleT, granted: HandleT) -> None:
        """For "party": when it is asked for, queue it where an earlier handle stood before its grant."""
        raise NotImplementedError


@dataclass(frozen=True)
class Settings:
    """The arguments of `connect` that a store is built with."""

    prefix: str
    ttl: float
    grace: float
    replicas: int = 0
    interop: str | None = None
    durable: bool = False


class Location(Protocol):
    """A parsed target. It can be pickled, and its label holds no password."""

    @property
    def label(self) -> str: ...

    def new_store(self, reactor: Reactor, settings: Settings) -> Store[Any]:
        """It does no I/O."""
