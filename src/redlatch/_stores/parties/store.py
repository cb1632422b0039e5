"""Any store, with parties."""

from collections.abc import Sequence
from typing import Any

from ..._port import NOBODY, Ask, CountdownAction, Events, Feature, Handle, Load, Released, Share, Store, all_released
from ..._runtime import clock
from ..._runtime.signal import Signal
from ...records import Status
from .party import ENDED, PASSING, TURN, WAITING, Member, Party
from .showing import for_users, passing

EXCLUSIVE = Share()
SHORTEST_TTL = 0.5  # so that no member's time can run out within a turn
# Unused tokens are lost. So that tokens cannot outrun the clock, a party reserves only twice what the last one needed.
FEWEST_TOKENS, MOST_TOKENS = 4, 1024
SETTLES_WITHIN = 0.3  # a turn, a tick and a round trip, with time to spare


class PartyStore(Store[Handle]):
    """A caller that has a name to itself gets the store's own handle, and pays next to nothing."""

    def __init__(self, store: Store[Handle], order_within: float) -> None:
        self._store = store
        self._order_within = 0.0 if store.refusal("party") else order_within
        self._unsettled: dict[Party, None] = {}
        self._latest: dict[str, Handle | Party] = {}  # to ask for each name, until it is released

    def new_handle(self, name: str, ask: Ask, events: Events, queues: bool, under: Handle | bytes | None) -> Handle:
        if name in self._latest and queues and self._suits_a_party(ask):
            return Member(name, ask, events)
        if type(under) is Member:
            under = self._own(under)
        self._latest[name] = handle = self._store.new_handle(name, ask, events, queues, under)
        return handle

    def _suits_a_party(self, ask: Ask) -> bool:
        return bool(self._order_within) and ask.share == EXCLUSIVE and ask.ttl >= SHORTEST_TTL and not ask.fixed

    def ask(self, handles: Sequence[Handle], together: bool = False) -> None:
        member = handles[0]
        if type(member) is not Member:
            self._store.ask(handles, together)
            return
        latest, tokens = self._latest.get(member.name), FEWEST_TOKENS
        if type(latest) is Party:
            if (
                latest.state is WAITING
                and len(latest.members) < latest.tokens
                and clock.now() < latest.since + self._order_within
                and latest.ask == member.ask
            ):
                latest.admit(member)
                return
            tokens = min(2 * latest.size + 2, MOST_TOKENS)
        self._latest[member.name] = party = Party(self._store, self._unsettled, [member], tokens)
        party.start()

    def release(self, handles: Sequence[Handle], done: Released) -> None:
        latest = self._latest
        plain = []
        for handle in handles:
            if type(handle) is not Member:
                plain.append(handle)
                if latest.get(handle.name) is handle:
                    del latest[handle.name]
        if len(plain) == len(handles):
            self._store.release(handles, done)
            return
        if len(handles) > 1:
            done = all_released(len(handles) - len(plain) + 1, done)
            self._store.release(plain, done)
        # Last first, so that nobody who is leaving too is let in.
        for member in reversed(handles):
            if type(member) is Member:
                self._release_member(member, done)

    def _release_member(self, member: Member, done: Released) -> None:
        if (party := member.party) is None:
            member.events = NOBODY
            done(True)
            return
        party.leave(member, done)
        latest = self._latest.get(member.name)
        if type(latest) is Party and latest.state is ENDED:
            del self._latest[member.name]

    def _own(self, handle: Handle) -> Handle:
        """The store's handle for a holder, which then has it to itself."""
        if type(handle) is not Member or handle.party is None:
            return handle
        handle.party.settle()
        return handle.party.handle

    def confirm(self, handles: Sequence[Handle]) -> None:
        self._store.confirm([self._own(handle) for handle in handles])

    def renew(self, handles: Sequence[Handle]) -> None:
        self._store.renew([self._own(handle) for handle in handles])

    def set_ttl(self, handle: Handle, ttl: float) -> float:
        valid_until = self._store.set_ttl(self._own(handle), ttl)
        return min(valid_until, handle.ends) if type(handle) is Member else valid_until

    def limit(self, handle: Handle, ends: float) -> None:
        if type(handle) is Member:
            handle.ends = ends
            if handle.party is not None and handle.party.state is PASSING:
                return
        self._store.limit(self._own(handle), ends)

    def keep(self, handle: Handle, until: float) -> None:
        self._store.keep(self._own(handle), until)

    def abandon(self, handle: Handle) -> None:
        self._store.abandon(self._own(handle))

    async def execute(self, handles: Sequence[Handle], commands: Sequence[Sequence[bytes]]) -> list[Any] | None:
        member = handles[0]
        if len(handles) > 1 or type(member) is not Member or (party := member.party) is None:
            return await self._store.execute([self._own(handle) for handle in handles], commands)
        # If this never ends well, only a release on the server keeps it from landing in the next member's turn.
        party.writes += 1
        results = await self._store.execute([party.handle], commands)
        party.writes -= 1
        return results

    async def publish(self, handle: Handle, result: bytes, keep: float) -> object | None:
        return await self._store.publish(self._own(handle), result, keep)

    async def _settled_status(self, name: str) -> tuple[Status, bool]:
        """Only a party's own client knows who holds its grant, until its turn is over. False if it left by then."""
        status, deadline = await self._store.status(name), clock.now() + SETTLES_WITHIN
        if (first := passing(status)) is None:
            return status, True
        while (latest := passing(status)) is not None and latest.id == first.id and clock.now() < deadline:
            await Signal(clock.now() + TURN / 5)
            status = await self._store.status(name)
        return status, any(holder.id.partition("/")[0] == first.id for holder in status.holders)

    async def status(self, name: str) -> Status:
        return for_users((await self._settled_status(name))[0])

    async def statuses(self, start: str) -> list[Status]:
        return [for_users(status) for status in await self._store.statuses(start)]

    async def force_release(self, name: str, token: int | None) -> bool:
        status, still_there = await self._settled_status(name)
        if not still_there:
            return token is None
        # If it has not settled, its client is frozen or dead, and any of its tokens may be the holder's.
        if (party := passing(status)) and token in range(party.token, party.token + party.tokens):
            token = party.token
        return await self._store.force_release(name, token)

    def tick(self, active: bool) -> None:
        for party in list(self._unsettled):
            party.mend()
        self._store.tick(active)

    # The rest has nothing to do with parties.

    async def open(self) -> None:
        await self._store.open()

    async def prepare(self, name: str) -> None:
        await self._store.prepare(name)

    async def load(self, name: str) -> Load:
        return await self._store.load(name)

    @property
    def busy(self) -> bool:
        return self._store.busy

    def close(self) -> None:
        self._store.close()

    def forget(self) -> None:
        self._store.forget()

    def refusal(self, feature: Feature) -> str | None:
        return self._store.refusal(feature)

    def encode_commands(self, commands: Sequence[Any]) -> Sequence[Sequence[bytes]]:
        return self._store.encode_commands(commands)

    async def countdown(
        self, name: str, action: CountdownAction, call_id: bytes, count: int, run: bytes, ttl: float, keep: float
    ) -> tuple[int, bytes]:
        return await self._store.countdown(name, action, call_id, count, run, ttl, keep)

    async def fetch(self, name: str) -> bytes | None:
        return await self._store.fetch(name)
