"""Evidence from outside a slot's records of when they were lost: the script cache, and a Cluster's nodes."""

from dataclasses import dataclass
from typing import Any

from ..._runtime.signal import Signal, ignore
from .keyspaces import Keyspace, Runner
from .scripts import NODE, Script
from .transport.call import Command, Failure

JUST_NOW = -1
MOST_SURVEYS = 5


class Unanswered(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


def answered(reply: Any) -> Any:
    if isinstance(reply, Failure):
        raise Unanswered(reply)
    return reply


@dataclass(frozen=True)
class Origin:
    """The server with this signature has had all that was granted in a slot since this time on its clock."""

    signature: bytes
    since: int
    primaries: bytes = b""  # the signatures of those from which the slot may have come
    used: bool = False  # the slot has had records on this node


@dataclass(frozen=True)
class NodeLook:
    """What node.lua found. Times are the node's, in milliseconds."""

    signature: bytes
    time: int
    since: int
    provable: int
    used: int
    imports: int  # it may have taken slots over from other nodes


class Dating:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._topology = runner.topology
        # Scripts outlive DEL, eviction and flushes. So this one, which does nothing, shows that there were records.
        self._marker = Script(b"-- redlatch %b" % runner.keys.family)
        self._surveyed: tuple[int, list[NodeLook]] | None = None

    async def marked(self, keyspace: Keyspace) -> bool:
        reply = await self._topology.request(*self._marker.by_digest, 1, keyspace.state, slot=keyspace.slot)
        if isinstance(reply, Failure) and reply.code == "NOSCRIPT":
            return False
        answered(reply)
        return True

    def mark(self, keyspace: Keyspace) -> None:
        """Note that the slot has records. It is sent ahead of anything that could be granted."""
        if self._topology.clustered:
            home = self._home(keyspace.slot)
            self._topology.send(Command(("HSET", self._record(home), keyspace.slot, ""), ignore, home))
        self._topology.send(Command((*self._marker.in_full, 1, keyspace.state), ignore, keyspace.slot))

    async def origin(self, keyspace: Keyspace, writes: bool = True) -> Origin:
        """In a Cluster. A slot that was moved here may have lost its records just before, on any other node."""
        own = await self._date_node(self._home(keyspace.slot), keyspace.slot, writes)
        if own.since == JUST_NOW or not own.imports:
            return Origin(own.signature, own.since, used=bool(own.used))
        try:
            nodes = await self._survey(writes)
        except Unanswered:
            return Origin(own.signature, JUST_NOW, used=bool(own.used))
        dates = [own.since, *(node.since for node in nodes)]
        primaries = b" ".join(node.signature for node in nodes)
        return Origin(own.signature, JUST_NOW if JUST_NOW in dates else max(dates), primaries, bool(own.used))

    async def _survey(self, writes: bool) -> list[NodeLook]:
        """All the primaries. What they lose from now on cannot matter here until we learn of another move."""
        for _ in range(MOST_SURVEYS):
            moves = self._topology.moves
            if self._surveyed is not None and self._surveyed[0] == moves:
                return self._surveyed[1]
            nodes = [await self._date_node(home, 0, writes) for home in self._topology.home_slots()]
            if any(node.since == JUST_NOW for node in nodes):
                return nodes
            self._surveyed = moves, nodes
        raise Unanswered(Failure("the Cluster's slots keep moving"))

    async def _date_node(self, home: int, slot: int, writes: bool) -> NodeLook:
        """`home` is the slot of the node's own record."""
        runner, only_slot = self._runner, self._runner.keys.only_slot
        if only_slot is not None and self._topology.primary(home) is not self._topology.primary(only_slot):
            # The prefix's hash tag keeps all of our keys off that node.
            look = NodeLook(*answered(await runner.evaluate(NODE, home, (), slot, b"", 0)))
            return NodeLook(look.signature, look.time, look.provable, look.provable, 0, look.imports)

        def ask(signature: bytes, date: int) -> Signal:
            keys = self._record(home), runner.keys.own(home, b"node-canary")
            return runner.evaluate(NODE, home, keys, slot, signature, date)

        look = NodeLook(*answered(await ask(b"", 0)))
        if look.since != JUST_NOW:
            return look
        date = look.provable
        if date != JUST_NOW and await self.marked(runner.passing_keyspace(home)):
            date = JUST_NOW
        if not writes:
            return NodeLook(look.signature, look.time, date, date, look.used, look.imports)
        if date == JUST_NOW:
            answered(await self._topology.witness(home))
        return NodeLook(*answered(await ask(look.signature, date)))

    def _home(self, slot: int) -> int:
        only_slot = self._runner.keys.only_slot
        return self._topology.home_slot(slot) if only_slot is None else only_slot

    def _record(self, home: int) -> bytes:
        return self._runner.keys.own(home, b"node")
