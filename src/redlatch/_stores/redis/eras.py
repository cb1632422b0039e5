"""The client's part in noticing lost state: lua/era.lua gives the verdict, and this module the date."""

from dataclasses import dataclass, replace

from ..._runtime.clock import now
from ..._runtime.signal import start
from ...records import Pause
from .dating import JUST_NOW, Dating, Origin, Unanswered, answered
from .keyspaces import NO_ERA, Keyspace, Runner, ScriptCall
from .marks import Marks
from .scripts import ERA, REINDEX
from .sharding import Sharding
from .store import Context
from .transport.call import Failure

# The verdicts of era.lua
UNBROKEN = b"unbroken"
MISSING = b"missing"
CHANGED = b"changed"  # the records are from another process, or from before a promotion
RELOADED = b"reloaded"
ROLLED_BACK = b"rolled back"  # they lack a token that we were given
MISDATED = b"misdated"  # we heard from other records after these claim to have taken over
ADOPTED = b"adopted"  # they are unbroken, and were last checked by an earlier release

MOST_LOOKS = 5
NO_ORIGIN = Origin(b"", JUST_NOW, 0)
REASONS = {
    MISSING: "Redis has just started, or the locks' records were flushed, deleted or evicted",
    CHANGED: "Redis has restarted or failed over",
    RELOADED: "Redis has loaded a snapshot or swapped its databases",
    ROLLED_BACK: "Redis has gone back to older records",
    MISDATED: "another server has taken this one's place, or its clock has stepped",
    ADOPTED: "Redis has just started, failed over or been flushed",
}


def no_identity(label: str) -> Failure:
    return Failure(
        f"Redis at {label} shows nothing by which a restart or failover could be noticed. If it never comes back "
        "with older data, as Kvrocks and MemoryDB do not, say so with durable=True, REDLATCH_DURABLE=1 or --durable",
        lasting=True,
    )


@dataclass(frozen=True)
class Look:
    """What era.lua found. Times are the server's, in milliseconds."""

    received: float
    verdict: bytes
    signature: bytes
    time: int
    era: bytes
    cause: bytes  # the verdict that began the era
    lost: int  # when records last went missing
    changed: int  # when that, or a change of server, last happened
    provable: int  # a date for this loss that is safe unless we know better, or JUST_NOW
    indexed: int
    identity: bytes  # empty if nothing tells this server from another

    def local(self, date: int) -> float:
        """A date on our own clock, erring on the late side."""
        return self.received - (self.time - date) / 1000


class Eras:
    def __init__(self, runner: Runner, context: Context) -> None:
        self._runner = runner
        self._topology = runner.topology
        self._grace = round(context.grace * 1000)
        self._durable = context.durable
        self._id_prefix = context.ids.id_prefix
        self._marks = Marks(runner, context.grace)
        self._dating = Dating(runner, self._marks)
        self.sharding = Sharding(runner)
        self._held_up: dict[Keyspace, list[ScriptCall]] = {}
        runner.on_new_era = self._hold_up

    async def greet(self, keyspace: Keyspace) -> Look | Failure:
        return await self._settle(keyspace, expects_records=True)

    async def pause(self, keyspace: Keyspace) -> Pause | None:
        """What a request would meet now. This writes nothing."""
        try:
            await self.sharding.check()
            look = await self._look(keyspace, writes=False)
            verdict, date = look.cause, look.lost if self._durable else look.changed
            survived = look.verdict in (CHANGED, RELOADED)
            if look.verdict != UNBROKEN and not (self._durable and survived):
                verdict, date = look.verdict, (await self._origin(keyspace, look, writes=False)).since
        except Unanswered as unanswered:
            if unanswered.failure.lasting or unanswered.failure.code == "READONLY":
                return Pause(unanswered.failure.message, None)
            raise unanswered.failure.error() from None
        if self._grace and not (look.identity or self._durable):
            return Pause(no_identity(self._topology.endpoint.label).message, None)
        remaining = self._grace - (0 if date == JUST_NOW else max(look.time - date, 0))
        return Pause(REASONS[verdict], remaining / 1000) if remaining > 0 else None

    def _hold_up(self, call: ScriptCall) -> None:
        keyspace = call.keyspace
        calls = self._held_up.setdefault(keyspace, [])
        calls.append(call)
        if len(calls) == 1:
            steps = self._settle(keyspace, expects_records=keyspace.era != NO_ERA or not self._topology.clustered)
            start(steps, lambda outcome: self._let_go(keyspace, outcome))

    def _let_go(self, keyspace: Keyspace, outcome: object) -> None:
        for call in self._held_up.pop(keyspace):
            if isinstance(outcome, Failure):
                call.done(call, outcome)
            else:
                call.resend()

    async def _settle(self, keyspace: Keyspace, expects_records: bool) -> Look | Failure:
        try:
            await self.sharding.check()
            # Most slots that a client meets for the first time are new, and saying so spares a request.
            look = await self._look(keyspace) if expects_records else await self._begin(keyspace)
            for _ in range(MOST_LOOKS):
                if look.verdict == UNBROKEN and not _heard_later(keyspace, look, look.changed):
                    await self._take_up(keyspace, look)
                    return look
                look = await self._date(keyspace, look)
        except Unanswered as unanswered:
            return unanswered.failure
        return Failure("Redis changed again while it was recovering")

    async def _begin(self, keyspace: Keyspace) -> Look:
        origin = await self._dating.origin(keyspace)
        if origin.used:
            return await self._look(keyspace)
        return await self._look(keyspace, MISSING, NO_ERA, origin)

    async def _date(self, keyspace: Keyspace, look: Look) -> Look:
        verdict = MISDATED if look.verdict == UNBROKEN else look.verdict
        origin = await self._origin(keyspace, look)
        if origin.since == JUST_NOW:
            answered(await self._topology.witness(keyspace.slot))
        return await self._look(keyspace, verdict, look.era, origin)

    async def _origin(self, keyspace: Keyspace, look: Look, writes: bool = True) -> Origin:
        """Since when this server has had all that was granted in the slot, going by a look that found a loss."""
        if look.verdict not in (MISSING, CHANGED, ADOPTED):
            return Origin(look.signature, JUST_NOW, look.time)
        if self._topology.clustered:
            origin = await self._dating.origin(keyspace, writes)
            since = look.provable if look.verdict == ADOPTED else origin.since
            doubtful = origin.used and look.verdict != CHANGED
        else:
            origin, since = Origin(look.signature, look.provable, look.time), look.provable
            doubtful = since != JUST_NOW and await self._dating.marked(keyspace)
        if doubtful or (since != JUST_NOW and _heard_later(keyspace, look, since)):
            since = JUST_NOW
        return replace(origin, since=since)

    async def _look(
        self,
        keyspace: Keyspace,
        verdict: bytes = b"",
        era: bytes = b"",
        origin: Origin = NO_ORIGIN,
        writes: bool = True,
    ) -> Look:
        """With an earlier look's verdict and era, and their origin, this starts the new era."""
        dated = verdict, origin.signature, era, origin.since, origin.time, origin.primaries
        topology = self._topology
        epoch = topology.epoch
        facts = int(not writes), self._grace, epoch, int(topology.clustered), *dated
        reply = answered(await self._runner.run(ERA, keyspace, (), *facts))
        look = Look(now(), *reply)
        if writes and look.verdict == UNBROKEN:
            topology.settled_epoch = epoch
        return look

    async def _take_up(self, keyspace: Keyspace, look: Look) -> None:
        whole = look.indexed
        while not whole:
            whole = answered(await self._runner.run(REINDEX, keyspace, (), self._id_prefix))
        self._marks.leave(keyspace)
        keyspace.enter(look.era, self._runner.client_time(look.local(look.changed)))


def _heard_later(keyspace: Keyspace, look: Look, date: int) -> bool:
    """Whether records other than these were still in use after the date. Then the server has been swapped."""
    others = keyspace.era != look.era or look.verdict not in (UNBROKEN, ADOPTED)
    return others and look.local(date) < keyspace.heard
