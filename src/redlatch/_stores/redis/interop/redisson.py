"""Exclusive locks in the format of Redisson's RLock and RFencedLock. There is no queue: woken waiters race."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ...._port import all_released
from ...._runtime.clock import now
from ...._runtime.signal import Signal, ignore
from ....records import Holder, Status
from ..eras import Eras, no_identity
from ..keys import Keys, origin
from ..keyspaces import Runner, ScriptCall
from ..leases import NEVER_OPENS, trait
from ..releases import Retries
from ..replication import Replication
from ..store import Backend, Context, Released, Request
from ..transport.call import Failure, checked
from ..transport.discovery import discover, presume
from ..transport.targets import Target
from . import refuse_cluster, script
from .channels import Channels, channel_of, companion

LEASE = script("redisson_lease")
INSPECT = script("redisson_inspect")
POLL = 0.05  # when no release would be heard
NO_EXPIRY = -1


class RedissonStore(Backend):
    def __init__(self, target: Target, context: Context) -> None:
        self._target = target
        self._context = context
        self._topology = presume(context.reactor, target, context.patience, context.grace)
        self._runner = Runner(self._topology, Keys(context.prefix, target.endpoint.db, False), context.ids.client)
        self._eras = Eras(self._runner, context)
        self._channels = Channels(self._topology, self._ask)
        self._replication = Replication(context.replicas, context.patience) if context.replicas else None
        self._serials = itertools.count(1)
        self._wanted: set[Request] = set()  # asked for, and not yet released
        self._retries = Retries(self.release)

    def refusal(self, feature: str) -> str:
        what = "a read lock" if feature == "read" else f"{feature}()"
        return f'interop="redisson" shares only exclusive locks: use another client for {what}'

    async def open(self) -> None:
        refuse_cluster(await discover(self._topology, self._target, self._context.grace))

    async def prepare(self, name: str) -> None:
        checked(await self._eras.greet(self._runner.locate(name)[0]))

    def _send(self, action: str, request: Request, life: int, done: Callable[[Any, Any], object]) -> None:
        if self._replication and action != "release":
            done = self._replication.then(done)
        keys = request.key, companion(b"redisson_lock_token", request.key)
        after_a_loss = int(request.grace * 1000), trait(request, self._context.durable)
        arguments = request.id, action, life, channel_of(request.key), *after_a_loss
        request.call = ScriptCall(self._runner, LEASE, request.place, keys, arguments, done, next(self._serials))
        self._topology.send(request.call)

    def _answer(self, request: Request, call: ScriptCall, reply: Any) -> Any:
        """The script's answer, or None if the call has failed or a later one has replaced it."""
        failed = isinstance(reply, Failure)
        request.reached |= not failed or reply.reached or call.repeated
        if request.call is not call:
            if call.detours and request not in self._wanted:
                # Its release may have overtaken it.
                self._release(request, ignore)
            return None
        request.call = None
        if failed:
            request.failed(reply)
        return None if failed else reply[1]

    def ask(self, requests: Sequence[Request], together: bool = False) -> None:
        for request in requests:
            self._ask(request)

    def _ask(self, request: Request) -> None:
        if request.place is None:
            request.place, request.key = self._runner.locate(request.name)
            request.id = request.id or self._context.ids.new()
            self._wanted.add(request)
            self._topology.poll_for(request.grace)
            if request.beat:
                self._channels.join(request)

        def asked(call: ScriptCall, reply: Any) -> None:
            match self._answer(request, call, reply):
                case int(token):
                    request.granted(token, call.sent, call.vouched)
                case [_, recovering] if recovering == NEVER_OPENS:
                    request.failed(no_identity(self._target.label))
                case [left, recovering]:
                    self._on_busy(request, call, left, recovering / 1000)

        self._send("ask", request, request.term, asked)

    def _on_busy(self, request: Request, call: ScriptCall, left_ms: int, recovering: float) -> None:
        retry = POLL
        if not request.beat:
            if not call.detours:
                request.place = None  # a refused try left nothing to release
                self._wanted.discard(request)
        elif self._channels.hears(request) and left_ms != NO_EXPIRY:
            retry = max(left_ms / 1000, recovering)
        request.busy(min(retry, request.beat / 1000), recovering)

    def renew(self, requests: Sequence[Request]) -> None:
        for request in requests:
            self._renew(request)

    def _renew(self, request: Request) -> None:
        def renewed(call: ScriptCall, reply: Any) -> None:
            match self._answer(request, call, reply):
                case int():
                    request.confirmed(call.sent, call.vouched)
                case list():
                    request.revoked("Redis no longer has it")

        self._send("renew", request, request.term, renewed)

    def listen(self, request: Request) -> None:
        self._channels.hears(request)

    def release(self, requests: Sequence[Request], done: Released) -> None:
        each = all_released(len(requests), done)
        for request in requests:
            self._wanted.discard(request)
            self._release(request, each)
            self._channels.leave(request)

    def _release(self, request: Request, done: Released) -> None:
        def released(call: ScriptCall, reply: Any) -> None:
            request.call = None
            if isinstance(reply, Failure):
                self._retries.note_failure(request, reply)
                done(reply)
            else:
                self._retries.note_answer(request)
                # The first of two transmissions may have done it.
                done(isinstance(reply[1], int) or call.repeated)

        self._send("release", request, max(round((request.keep_until - now()) * 1000), 0), released)

    def tick(self, active: bool) -> None:
        self._topology.tick(active)
        self._channels.tidy()
        self._retries.tick()

    @property
    def busy(self) -> bool:
        return self._topology.busy or bool(self._retries.pending)

    def close(self) -> None:
        self._topology.close()
        self._retries.pending.clear()

    def forget(self) -> None:
        for link in self._topology.links:
            link.dispose()

    def _inspect(self, name: str, release: bytes = b"-") -> Signal:
        keyspace, key = self._runner.locate(name)
        return self._runner.run(INSPECT, keyspace, [key], release, channel_of(key))

    async def status(self, name: str) -> Status:
        pause = await self._eras.pause(self._runner.locate(name)[0])
        return replace(_status(name, checked(await self._inspect(name))), pause=pause)

    async def statuses(self, start: str) -> list[Status]:
        keys, cursor, found = self._runner.keys, b"0", {}
        while True:
            scan = "SCAN", cursor, "MATCH", keys.starting_with(start), "COUNT", 1000, "TYPE", "hash"
            cursor, page = checked(await self._topology.request(*scan))
            names = [keys.name(key) for key in page if _is_text(key)]
            for name, answer in [(name, self._inspect(name)) for name in names]:
                if (seen := checked(await answer))[0] in (b"ours", b"java"):
                    found[name] = _status(name, seen)
            if cursor == b"0":
                return list(found.values())

    async def load(self, name: str) -> tuple[bool, int]:
        return _status(name, checked(await self._inspect(name))).locked, 0

    async def force_release(self, name: str, token: int | None) -> bool:
        # By its id, so that a call which arrives twice cannot release the next holder.
        kind, *holder = checked(await self._inspect(name))
        if not holder or (token is not None and (kind != b"ours" or holder[1] != token)):
            return False
        checked(await self._inspect(name, holder[0]))
        return True


def _status(name: str, seen: list[Any]) -> Status:
    if seen[0] != b"ours":
        return Status(name, "free" if seen[0] == b"free" else "foreign")
    _, raw_id, token, age, left = seen
    holder_id = raw_id.decode()
    return Status(name, "lock", (Holder(holder_id, *origin(holder_id), "exclusive", 1, age / 1e6, token, left / 1e3),))


def _is_text(key: bytes) -> bool:
    return key.decode(errors="replace").encode() == key
