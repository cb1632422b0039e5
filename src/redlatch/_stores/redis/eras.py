"""The client's part in noticing lost state. The rules themselves are in lua/era.lua."""

from dataclasses import dataclass
from typing import Any

from ..._runtime.signal import start
from .scripts import ERA, RENEW
from .shelves import Runner, ScriptCall, Shelf
from .transport.call import Failure

JUST_NOW = -1


@dataclass(frozen=True)
class Sighting:
    """A node has had this signature, and so has lost nothing, since this time on its own clock."""

    signature: bytes = b""
    since: int = JUST_NOW
    identity: bytes = b""


class Eras:
    def __init__(self, runner: Runner, grace: float) -> None:
        self._runner = runner
        self._topology = runner.topology
        self._grace = round(grace * 1000)
        self._greeted = False
        # A script sees one slot, so in a Cluster it is the clients that carry a node's era between slots.
        self._sightings: dict[object, Sighting] = {}
        self._held_up: dict[Shelf, list[ScriptCall]] = {}
        runner.on_new_era = self._hold_up

    async def greet(self, shelf: Shelf) -> Sighting | Failure:
        sighting = await self._settle(shelf, expected=False)
        self._greeted |= isinstance(sighting, Sighting)
        return sighting

    def _hold_up(self, call: ScriptCall) -> None:
        calls = self._held_up.setdefault(call.shelf, [])
        calls.append(call)
        if len(calls) == 1:
            steps = self._settle(call.shelf, expected=call.script is RENEW)
            start(steps, lambda outcome: self._let_go(call.shelf, outcome))

    def _let_go(self, shelf: Shelf, outcome: object) -> None:
        for call in self._held_up.pop(shelf):
            if isinstance(outcome, Failure):
                call.done(call, outcome)
            else:
                call.resend()

    async def _settle(self, shelf: Shelf, expected: bool) -> Sighting | Failure:
        topology = self._topology
        expected |= self._greeted and not topology.clustered
        hint = self._sightings.get(topology.primary(shelf.slot), Sighting())
        seen = await self._look(shelf, hint, expected)
        if isinstance(seen, Failure) or seen.since != JUST_NOW:
            return seen

        landmarks = [self._runner.shelf(slot) for slot in topology.landmarks(shelf.slot)]
        for landmark in landmarks:
            there = await self._look(landmark, Sighting(), False)
            if isinstance(there, Sighting) and there.signature == seen.signature and there.since != JUST_NOW:
                seen = there
                break
        else:
            if failure := await topology.witness(shelf.slot):
                return failure

        seen = await self._look(shelf, seen, expected)
        if isinstance(seen, Failure):
            return seen
        if seen.since == JUST_NOW:
            return Failure("Redis changed again while it was recovering")
        if topology.clustered:
            self._sightings[topology.primary(shelf.slot)] = seen
        for landmark in landmarks:
            await self._look(landmark, seen, False)
        return seen

    async def _look(self, shelf: Shelf, hint: Sighting, expected: bool) -> Sighting | Failure:
        topology = self._topology
        epoch = topology.epoch
        facts = hint.signature, hint.since, int(expected), int(topology.clustered), epoch
        reply: Any = await self._runner.run(ERA, shelf, (), self._grace, *facts)
        if isinstance(reply, Failure):
            return reply
        seen = Sighting(*reply)
        if seen.since != JUST_NOW:
            topology.settled_epoch = epoch
        return seen
