"""The parts of the public classes that do no I/O, and so are the same on both faces."""

import fnmatch
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Generic, NoReturn, TypedDict, TypeVar, Unpack

from .._core.countdown import Gate
from .._core.engine import Engine
from .._core.hold import RELEASED, TAKEN, Hold, describe, holds_of
from .._core.options import Duration, Spec, lock_name, lock_names, refuse_unknown, seconds, whole
from .._core.recipes import Candidacy
from .._port import Ask, Handle, Share, Store
from .._runtime.owner import current_owner, in_sight, is_finished_task, leave_mark, task_of
from .._runtime.signal import Steps
from .._stores.admission import admits
from ..errors import LockBusy, LockNotOwned
from ..records import Event, Status
from .blocks import always, entering
from .wiring import Wiring

LockT = TypeVar("LockT")
CountdownT = TypeVar("CountdownT")
LeaderT = TypeVar("LeaderT")

# Lost leases that a lock object remembers, to answer a late release with LockLost.
REMEMBERED = 64


class LeaderOptions(TypedDict, total=False):
    ttl: Duration | None
    grace: Duration | None
    max_hold: Duration | None
    on_lost: Callable[[Any], object] | None


class LockOptions(LeaderOptions, total=False):
    wait: Duration | None
    renew: bool
    await_release: bool
    min_hold: Duration | None


class BaseLease:
    __slots__ = ("_hold",)

    def __init__(self, hold: Hold) -> None:
        self._hold = hold

    @property
    def name(self) -> str:
        """The lock's name. For a multi-lock, the first in sorted order."""
        return self._hold.names[0]

    @property
    def token(self) -> int:
        """The fencing token: above that of every earlier grant of `name`."""
        return self._hold.claims[0].token

    @property
    def id(self) -> str:
        """Unique to the grant: its `Holder.id`, and for an exclusive lock the value of the lock's key."""
        return self._hold.claims[0].id.decode()

    @property
    def tokens(self) -> dict[str, int]:
        """The token of each name."""
        return {claim.name: claim.token for claim in self._hold.claims}

    @property
    def valid(self) -> bool:
        """Whether no rival can have the lock at this moment. Local: it costs no request."""
        return self._hold.look() > 0

    @property
    def remaining(self) -> float:
        """For how many seconds `valid` stays true if Redis is never heard from again."""
        return self._hold.look()

    def __repr__(self) -> str:
        hold = self._hold
        state = "lost" if hold.lost else "held" if hold.phase is TAKEN else "released"
        return f"<Lease {hold.label} token={self.token} {state}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Lease cannot be pickled or copied, for only its own process renews it: pass on its token")


class BaseLock:
    __slots__ = ("__weakref__", "_holds", "_last_owner", "_names", "_spec", "_wiring")

    def __init__(self, wiring: Wiring, names: tuple[str, ...], spec: Spec) -> None:
        self._wiring = wiring
        self._names = names
        self._spec = spec
        self._holds: dict[Hold, None] = {}
        self._last_owner: object = None

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._wiring, self._names, self._spec), getattr(self, "__dict__", None)

    @property
    def name(self) -> str:
        """For a multi-lock, the first name in sorted order."""
        return self._names[0]

    def owned(self) -> bool:
        """Whether the calling thread or task has a valid lease on this lock. It costs no request."""
        hold = self._own_hold()
        return hold is not None and hold.look() > 0

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._spec.kind} {describe(self._names)}>"

    def _block_hold(self) -> Hold:
        hold, entering.hold = entering.hold, None
        # What an interrupted `with` statement left, or another lock's, is not for this block.
        if not (hold and hold.names is self._names and hold.spec is self._spec and hold.exit and hold.exit()):
            hold = Hold(self._names, self._spec)
            hold.exit = always
        return hold

    def _begin(self, engine: Engine, hold: Hold, lease: object) -> None:
        kind = self._spec.kind
        if kind == "read" or kind == "semaphore":
            engine.require("read" if kind == "read" else "semaphore")
        hold.engine = engine
        hold.owner = self._last_owner = current_owner()
        hold.mark = leave_mark()
        if self._spec.on_lost is not None:
            hold.lease = lease

    def _remember(self, hold: Hold) -> None:
        """For `release()`, and for an exit that no `with` statement makes."""
        holds = self._holds
        if len(holds) >= REMEMBERED:
            for old in list(holds):
                if old.phase is RELEASED or (old.lost and not old.in_block):
                    holds.pop(old, None)
        holds[hold] = None

    def _remembered(self) -> list[Hold]:
        return [hold for hold in list(self._holds) if hold.phase is TAKEN]

    def _listed(self, owner: object) -> list[Hold]:
        """The owner's holds on this lock, whichever object they were taken through."""
        mode = self._spec.ask.share.mode
        holds = (hold for engine in self._wiring.own_engines() for hold in holds_of(engine, owner, self._names[0]))
        return [hold for hold in holds if hold.spec.ask.share.mode == mode and hold.names == self._names]

    def _callers_holds(self) -> list[Hold]:
        return [hold for hold in self._listed(current_owner()) if in_sight(hold.mark)]

    def _own_hold(self) -> Hold | None:
        """The caller's latest. Else one taken through this object, in another context or by a task run for the call."""
        if not (own := self._callers_holds()):
            owner = current_owner()
            here = self._remembered() + [hold for hold in self._listed(owner) if hold.names is self._names]
            own = (
                [hold for hold in here if hold.owner is owner and in_sight(hold.mark)]
                or [hold for hold in here if hold.started_by is owner and is_finished_task(hold.owner)]
                or [hold for hold in here if hold.owner is owner]
            )
        return own[-1] if own else None

    def _orphan(self) -> Hold | None:
        """What a finished task left behind, as a notebook's cell does, unless others use this object too."""
        holds = self._remembered()
        if holds and is_finished_task(self._last_owner) and all(hold.owner is self._last_owner for hold in holds):
            starter = task_of(holds[-1].started_by)
            return holds[-1] if starter is None or starter.done() else None
        return None

    def _hold_to_release(self) -> Hold:
        hold = self._own_hold() or self._orphan()
        if hold is None:
            raise LockNotOwned(
                f"this thread or task does not hold {describe(self._names)}; "
                "to release from elsewhere, call release() on the lease"
            )
        self._holds.pop(hold, None)
        return hold

    def _hold_to_leave(self) -> Hold:
        entering.hold = None
        blocks, owner = [hold for hold in list(self._holds) if hold.exit is always], current_owner()
        own = [hold for hold in blocks if hold.owner is owner and in_sight(hold.mark)] or blocks
        if not own:
            return self._hold_to_release()
        if own is blocks and len({(hold.owner, hold.mark[0]) for hold in blocks}) > 1:
            raise LockNotOwned(f"{self!r} was entered by several others: use a lock object per ExitStack")
        self._holds.pop(own[-1], None)
        return own[-1]

    def _busy(self) -> LockBusy:
        return LockBusy(f"{describe(self._names)} was held by someone else for the whole wait of {self._spec.wait:g} s")

    async def _is_locked(self, store: Store[Handle]) -> bool:
        share = self._spec.ask.share
        for name in self._names:
            load = await store.load(name)
            if load.shared if share.mode == "read" else not admits(share, load):
                return True
        return False


class ReadWriteLock(Generic[LockT]):
    """Many readers or one writer, in order of arrival. A writer may also read; a reader may not write."""

    __slots__ = ("read", "write")

    def __init__(self, read: LockT, write: LockT) -> None:
        self.read = read
        self.write = write


class BaseCountdown:
    def __init__(self, wiring: Wiring, gate: Gate) -> None:
        self._wiring = wiring
        self._gate = gate

    def __repr__(self) -> str:
        return f"<Countdown {self._gate.name!r} from {self._gate.spec.ask.share.limit}>"


class BaseFace:
    """What the recipes get of a client."""

    def __init__(self, wiring: Wiring, lock_class: Any) -> None:
        self._wiring = wiring
        self._lock_class = lock_class

    @property
    def closings(self) -> int:
        return self._wiring.closings


class BaseLeader:
    def __init__(self, wiring: Wiring, lock_class: Any, candidacy: Candidacy) -> None:
        self._wiring = wiring
        self._lock_class = lock_class
        self._candidacy = candidacy

    def __repr__(self) -> str:
        return f"<Leader {self._candidacy.name!r}>"


class BaseClient(Generic[LockT, CountdownT, LeaderT]):
    _lock_class: ClassVar[Any]
    _countdown_class: ClassVar[Any]
    _leader_class: ClassVar[Any]

    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        exclusive = Ask(Share(), wiring.ttl)
        self._plain, self._multi = Spec("lock", exclusive), Spec("multi", exclusive)
        self._reentrant, self._write = Spec("rlock", exclusive, True), Spec("write", exclusive, True)
        self._read = Spec("read", Ask(Share("read"), wiring.ttl), True)

    def _new(self, names: tuple[str, ...], spec: Spec, options: Mapping[str, Any]) -> LockT:
        lock: LockT = self._lock_class(self._wiring, names, self._with(spec, options) if options else spec)
        return lock

    def _with(self, spec: Spec, options: Mapping[str, Any]) -> Spec:
        return spec.with_options(options)

    def lock(self, name: str, **options: Unpack[LockOptions]) -> LockT:
        """An exclusive lock. Like `threading.Lock`, it is not reentrant, and threads and tasks may share it.

        ttl: how long a dead holder blocks others. By default the client's, or `grace` if that is given and longer.
        grace: the longest outage that it survives, and its wait after lost state. The client's by default.
        wait: how long `with` and `acquire` wait, also through an outage. By default, no limit while the store is up.
        renew: False makes a fixed lease, which ends after `ttl`.
        min_hold: the name stays taken this long after the grant, even if it is released sooner.
        max_hold: the lease is lost this long after the grant.
        on_lost: called with the lease if it is lost.
        await_release: False returns from a release as soon as it is sent.
        """
        return self._new((lock_name(name),), self._plain, options)

    def rlock(self, name: str, **options: Unpack[LockOptions]) -> LockT:
        """An exclusive lock that the same task or thread, in the same `contextvars` context, may take again."""
        return self._new((lock_name(name),), self._reentrant, options)

    def rwlock(self, name: str, **options: Unpack[LockOptions]) -> ReadWriteLock[LockT]:
        """A pair of reentrant locks, `.read` and `.write`. `lock(name)` counts as a writer."""
        names = (lock_name(name),)
        return ReadWriteLock(self._new(names, self._read, options), self._new(names, self._write, options))

    def semaphore(self, name: str, limit: int, *, permits: int = 1, **options: Unpack[LockOptions]) -> LockT:
        """A lock that takes `permits` of `limit`. Each request is admitted by the limit that it names."""
        share = Share("permit", whole("permits", permits, most=whole("limit", limit)), limit)
        return self._new((lock_name(name),), Spec("semaphore", Ask(share, self._wiring.ttl)), options)

    def multi(self, names: Iterable[str], **options: Unpack[LockOptions]) -> LockT:
        """An exclusive lock on all of the names or none. It cannot deadlock with another."""
        return self._new(lock_names(names), self._multi, options)

    def countdown(
        self, name: str, count: int, *, ttl: Duration = 24 * 3600, keep: Duration = 3600, **unknown: None
    ) -> CountdownT:
        """A gate that opens after `count` calls of `count_down`, and stays open for `keep`.

        Unfinished, it lasts for `ttl` after the last count, or for as long as someone waits.
        """
        refuse_unknown(unknown)
        spec = Spec("countdown", Ask(Share("countdown", 0, whole("count", count, 0)), self._wiring.ttl))
        gate = Gate(lock_name(name), spec, seconds("ttl", ttl), seconds("keep", keep))
        countdown: CountdownT = self._countdown_class(self._wiring, gate)
        return countdown

    def leader(self, name: str, **options: Unpack[LeaderOptions]) -> LeaderT:
        """A candidate in the election for `name`."""
        refuse_unknown(options.keys() - LeaderOptions.__annotations__.keys())
        candidacy = Candidacy(lock_name(name), self._with(self._plain, options))
        leader: LeaderT = self._leader_class(self._wiring, self._lock_class, candidacy)
        return leader

    def add_listener(self, listener: Callable[[Event], object]) -> None:
        """Have `listener` called with each Event. If it raises, that is logged and the lock is unharmed."""
        if not callable(listener):
            raise TypeError(f"a listener is a function that takes an Event, not {listener!r}")
        self._wiring.listeners.append(listener)

    def remove_listener(self, listener: Callable[[Event], object]) -> None:
        """Undo `add_listener`."""
        if listener not in self._wiring.listeners:
            raise ValueError(f"{listener!r} is not a listener of this client")
        self._wiring.listeners.remove(listener)

    def _guard_spec(self, template: str, skip: bool, options: Mapping[str, Any]) -> Spec:
        if callable(template):
            raise TypeError('guarded() needs a name, as in @locks.guarded("invoice:{order_id}")')
        spec = self._with(self._plain, options)
        return replace(spec, wait=0.0) if skip and options.get("wait") is None else spec

    def __repr__(self) -> str:
        where = self._wiring.location.label if self._wiring.location else "from the environment"
        return f"<redlatch client {where} prefix={self._wiring.prefix!r}>"


def listing(pattern: str) -> Callable[[Store[Handle]], Steps[list[Status]]]:
    matches = re.compile(fnmatch.translate(lock_name(pattern))).match

    async def question(store: Store[Handle]) -> list[Status]:
        statuses = await store.statuses(re.split(r"[*?\[]", pattern)[0])
        return sorted((status for status in statuses if matches(status.name)), key=lambda status: status.name)

    return question


def forcing(name: str, token: int | None) -> Callable[[Store[Handle]], Steps[bool]]:
    arguments = lock_name(name), None if token is None else whole("token", token, most=2**63 - 1)
    return lambda store: store.force_release(*arguments)
