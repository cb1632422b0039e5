"""The port, on any Redis backend. Renewal, and all else here, is the same for one deployment, Redlock and interop."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from ..._port import Ask, CountdownAction, Events, Failure, Feature, Load, Released, Store
from ..._runtime import clock
from ..._runtime.signal import LOOK_AGAIN, Turns
from ...records import Status
from .commands import encode_commands
from .renewal import FIRST_VISIT, HELD, RETRY, KeptRequest, Terms, Watchdog
from .store import EXCLUSIVE, GATE, PERMIT, READ, Backend, Context, Share

MODES = {"exclusive": EXCLUSIVE, "read": READ, "permit": PERMIT, "countdown": GATE}


class RedisStore(Store[KeptRequest]):
    def __init__(self, backend: Backend, context: Context) -> None:
        self._backend = backend
        self._watchdog = watchdog = Watchdog(backend, context)
        self._executing: dict[KeptRequest, Turns] = {}

        @lru_cache(256)
        def terms(ask: Ask) -> Terms:
            share = Share(MODES[ask.share.mode], ask.share.weight, ask.share.limit)
            return Terms.of(watchdog, share, ask.fixed, context.grace if ask.grace is None else ask.grace, ask.ttl)

        self._terms = terms

    async def open(self) -> None:
        await self._backend.open()

    async def prepare(self, name: str) -> None:
        await self._backend.prepare(name)

    def new_handle(
        self, name: str, ask: Ask, events: Events, queues: bool, under: KeptRequest | bytes | None
    ) -> KeptRequest:
        request = KeptRequest(name, self._terms(ask), events, queues)
        request.under = under
        return request

    def ask(self, handles: Sequence[KeptRequest], together: bool = False) -> None:
        moment = clock.now()
        for request in handles:
            window, request.in_flight = request.terms.window, moment
            self._watchdog.wheel.schedule(request, moment + (FIRST_VISIT if window > 3 * FIRST_VISIT else window / 3))
        self._backend.ask(handles, together)

    def release(self, handles: Sequence[KeptRequest], done: Released) -> None:
        self._watchdog.release(handles, done)

    def confirm(self, handles: Sequence[KeptRequest]) -> None:
        # One whose last renewal failed is retried at its own pace.
        self._watchdog.visit([request for request in handles if request.failure is None])

    def renew(self, handles: Sequence[KeptRequest]) -> None:
        for request in handles:
            request.in_flight, request.stale = None, True
        self._watchdog.visit(handles)

    def set_ttl(self, handle: KeptRequest, ttl: float) -> float:
        handle.set_ttl(ttl)
        return handle.valid_until

    def limit(self, handle: KeptRequest, ends: float) -> None:
        # Redis has the earlier end, and would drop the lease then.
        if ends > handle.ends + RETRY:
            handle.recheck()
        handle.ends = ends

    def keep(self, handle: KeptRequest, until: float) -> None:
        handle.keep_until = max(handle.keep_until, until)

    def abandon(self, handle: KeptRequest) -> None:
        handle.abandon()

    def reserve(self, handle: KeptRequest, tokens: int, callers: int) -> None:
        handle.tokens, handle.callers = tokens, callers
        if handle.place is not None:
            handle.recheck()

    def reserved(self, handle: KeptRequest) -> int:
        return handle.reserved

    def narrow(self, handle: KeptRequest, token: int, turn: int) -> None:
        handle.token, handle.turn, handle.reserved = token, turn, 1
        self.renew((handle,))

    def take_place_of(self, handle: KeptRequest, granted: KeptRequest) -> None:
        # One that never had to wait arrived at about the time that its token tells.
        handle.ticket = granted.ticket or granted.token

    async def status(self, name: str) -> Status:
        return await self._backend.status(name)

    async def statuses(self, start: str) -> list[Status]:
        return await self._backend.statuses(start)

    async def load(self, name: str) -> Load:
        return Load(*await self._backend.load(name))

    async def force_release(self, name: str, token: int | None) -> bool:
        return await self._backend.force_release(name, token)

    def tick(self, active: bool) -> None:
        self._backend.tick(active)

    @property
    def busy(self) -> bool:
        return self._backend.busy

    def close(self) -> None:
        self._backend.close()
        self._watchdog.wheel.rest()

    def forget(self) -> None:
        self._backend.forget()

    def refusal(self, feature: Feature) -> str | None:
        return self._backend.refusal(feature)

    def encode_commands(self, commands: Sequence[Any]) -> Sequence[Sequence[bytes]]:
        return encode_commands(commands)

    async def execute(self, handles: Sequence[KeptRequest], commands: Sequence[Sequence[bytes]]) -> list[Any] | None:
        # Redis remembers only a lease's last batch, to answer a repeat of it, so they go one at a time.
        while (turns := self._executing.get(handles[0])) is not None:
            await turns.wait(clock.now() + LOOK_AGAIN)
        if any(request.state is not HELD for request in handles):
            return None
        turns = Turns()
        try:
            self._executing[handles[0]] = turns
            return await self._backend.execute(handles, commands)
        finally:
            self._executing.pop(handles[0], None)
            turns.wake()

    async def countdown(
        self, name: str, action: CountdownAction, call_id: bytes, count: int, run: bytes, ttl: float, keep: float
    ) -> tuple[int, bytes]:
        reply = await self._backend.countdown(name, action, call_id, count, run, ttl, keep)
        if isinstance(reply, Failure):
            raise reply.error()
        return reply

    async def fetch(self, name: str) -> bytes | None:
        return await self._backend.fetch(name)

    async def publish(self, handle: KeptRequest, result: bytes, keep: float) -> object | None:
        return await self._backend.publish(handle, result, keep)
