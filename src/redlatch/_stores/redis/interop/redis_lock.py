"""Our usual store, taking turns with python-redis-lock.

That library's waiters block on a list, and each release wakes the first of them to try `SET NX`.
Our queue hands a name over without ever freeing its key, so each side has to let the other in:

- A release looks for such a waiter. If there is one, it holds our queue back for a moment and frees the key.
- While that library has the name, we block on the list too, and reserve the key when our turn comes.

None of this bears on exclusion, which rests on the key alone.
"""

from collections.abc import Callable, Sequence
from typing import Any

from ...._runtime.clock import now
from ...._runtime.signal import Signal, ignore, start
from ..keys import Keys
from ..node import NodeStore
from ..pushes import PushCommand
from ..store import EXCLUSIVE, Context, Released, Request
from ..transport.call import Failure, checked
from ..transport.targets import Target
from ..transport.topology import Node
from . import refuse_cluster, script

KEY_START = "lock:"
SIGNAL_START = b"lock-signal:"
SIGNAL = script("redis_lock_signal")

THEIR_TURN = 0.01  # plus the round trips that it takes to wake a waiter and for it to ask
RESERVATION_MS = 250
BLOCK = 0.5  # less than any connection's patience
MAX_BLOCKED = 16  # each name takes a connection; beyond these, waiters only poll


class _Blocking(PushCommand):
    __slots__ = ()

    pinned = True  # repeated on a shared connection, it would block that


class RedisLockStore(NodeStore):
    def __init__(self, target: Target, context: Context) -> None:
        super().__init__(target, context)
        self._key_of = Keys(context.prefix, target.endpoint.db, clustered=False).lock
        self._id_prefix = context.ids.id_prefix
        self._reservation = b"reserved." + context.ids.client
        self._waiting: dict[str, dict[Request, None]] = {}
        self._blocked: dict[str, Node] = {}
        self._spare: list[Node] = []
        self._unsignalled: dict[str, float] = {}  # names that will come free with no release, and by when

    def refusal(self, feature: str) -> str | None:
        return "python-redis-lock's waiters get their turn between any two of ours" if feature == "party" else None

    async def prepare(self, name: str) -> None:
        refuse_cluster(self.topology)
        await super().prepare(name)
        # A user who may not touch the list would leave that library's waiters asleep.
        checked(await self._signal(name, "if free"))

    def _list_of(self, name: str) -> bytes:
        return SIGNAL_START + self._key_of(name)[len(KEY_START) :]

    def _signal(self, name: str, when: str, *clear: bytes) -> Signal:
        # In full, because a NOSCRIPT would put it behind the commands that must follow it.
        return self.topology.request("EVAL", SIGNAL.source, 2, self._key_of(name), self._list_of(name), when, *clear)

    def ask(self, requests: Sequence[Request], together: bool = False) -> None:
        super().ask(requests, together)
        for request in requests:
            if request.beat:
                self._waiting.setdefault(request.name, {})[request] = None
                if request.name not in self._blocked:
                    start(self._stand_in_line(request.name), ignore)

    def _waiters(self, name: str) -> list[Request]:
        return [request for request in self._waiting.get(name, ()) if not request.token]

    async def _stand_in_line(self, name: str) -> None:
        key = self._key_of(name)
        holder = await self.topology.request("GET", key)
        theirs = isinstance(holder, bytes) and not holder.startswith(self._id_prefix)
        primary = self.topology.primary(0)
        if not (theirs and primary and self._waiters(name)) or name in self._blocked:
            return
        if len(self._blocked) >= MAX_BLOCKED:
            return
        line = self._spare.pop() if self._spare else None
        if line is None or line.endpoint is not primary.endpoint:
            if line is not None:
                line.disconnect("it is not the primary")
            line = Node(self.topology, primary.endpoint)
        self._blocked[name] = line

        # Redis runs the SET as soon as the BLPOP ends, so no client that has to ask can get there first.
        woken, reserved = Signal(), Signal()
        line.send(_Blocking(("BLPOP", self._list_of(name), BLOCK), 0, _to(woken)))
        line.send(_Blocking(("SET", key, self._reservation, "NX", "PX", RESERVATION_MS), 0, _to(reserved)))
        failed = isinstance(await woken, Failure) | isinstance(await reserved, Failure)
        del self._blocked[name]
        self._spare.append(line)
        if failed:
            self._unsignalled[name] = now() + BLOCK
            return
        # These go out together. If our queue has no use for the turn, the last one passes it on.
        self._signal(name, "never", self._reservation)
        if waiters := self._waiters(name):
            self.ask(waiters[:1])
        self._signal(name, "if free")

    def release(self, requests: Sequence[Request], done: Released) -> None:
        for request in requests:
            waiting = self._waiting.get(request.name, {})
            waiting.pop(request, None)
            if not waiting:
                self._waiting.pop(request.name, None)
                if line := self._blocked.get(request.name):
                    line.disconnect("nobody waits any more")
        start(self._release(requests), done)  # type: ignore[arg-type]

    async def _release(self, requests: Sequence[Request]) -> bool | Failure:
        yielding = await self._yield_to_waiters(requests)
        released = Signal()
        super().release(requests, released.set)
        outcome: bool | Failure = await released
        if isinstance(outcome, Failure):
            self._unsignalled.update((request.name, now() + request.term / 1000) for request in requests)
            return outcome
        signals = []
        for request in requests:
            if request in yielding:
                signals.append(self._signal(request.name, "if free", request.id))
            else:
                signals.append(self._signal(request.name, "if free", self._reservation))
                if request.keep_until > now():
                    self._unsignalled[request.name] = request.keep_until + BLOCK
        for request, signal in zip(requests, signals, strict=True):
            if isinstance(await signal, Failure):
                self._unsignalled[request.name] = now() + request.term / 1000
        return outcome

    async def _yield_to_waiters(self, requests: Sequence[Request]) -> set[Request]:
        """A signal that is gone by the next command was taken by a blocked waiter."""
        started, probes = now(), {}
        for request in requests:
            if request.token and request.share.mode == EXCLUSIVE and request.keep_until < started:
                self._signal(request.name, "always")
                probes[request] = self.topology.request("LPOP", self._list_of(request.name))
        yielding = {request for request, left in probes.items() if await left is None}
        for request in yielding:
            request.keep_until = now() + THEIR_TURN + 3 * min(now() - started, 0.1)
        return yielding

    async def force_release(self, name: str, token: int | str | None) -> bool:
        refuse_cluster(self.topology)
        released = await super().force_release(name, token)
        checked(await self._signal(name, "if free"))
        return released

    def tick(self, active: bool) -> None:
        super().tick(active)
        due, self._unsignalled = self._unsignalled, {}
        for name, until in due.items():
            start(self._signal_once_free(name, until), ignore)

    async def _signal_once_free(self, name: str, until: float) -> None:
        last_chance = now() > until
        if await self._signal(name, "if free", self._reservation) != 1 and not last_chance:
            self._unsignalled.setdefault(name, until)


def _to(signal: Signal) -> Callable[[object, Any], None]:
    return lambda link, reply: signal.set(reply)
