"""Evidence from outside a slot's records of when they were lost: the script cache, and a Cluster's nodes."""

from dataclasses import dataclass, replace
from typing import Any

from ..._runtime.signal import Signal
from .keyspaces import Keyspace, Runner
from .marks import Marks
from .scripts import NODE
from .transport.call import Failure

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
    time: int  # when that was so
    primaries: bytes = b""  # "signature:since" of each from which the slot may have come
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
    def __init__(self, runner: Runner, marks: Marks) -> None:
        self._runner = runner
        self._topology = runner.topology
        self._marks = marks
        self._surveyed: tuple[int, list[NodeLook]] | None = None

    async def marked(self, keyspace: Keyspace) -> bool:
        reply = await self._marks.find_marker(keyspace)
        if isinstance(reply, Failure) and reply.code == "NOSCRIPT":
            return False
        answered(reply)
        return True

    async def origin(self, keyspace: Keyspace, writes: bool = True) -> Origin:
        """In a Cluster. A slot that was moved here may have lost its records just before, on any other node."""
        own = await self._date_node(self._marks.home(keyspace.slot), keyspace.slot, writes)
        origin = Origin(own.signature, own.since, own.time, used=bool(own.used))
        if own.since == JUST_NOW or not own.imports:
            return origin
        try:
            nodes = await self._survey(writes)
            used = origin.used or await self._used_elsewhere(keyspace.slot)
        except Unanswered:
            return replace(origin, since=JUST_NOW)
        dates = [own.since, *(node.since for node in nodes)]
        primaries = b" ".join(b"%b:%d" % (node.signature, node.since) for node in nodes)
        return replace(origin, since=JUST_NOW if JUST_NOW in dates else max(dates), primaries=primaries, used=used)

    async def _used_elsewhere(self, slot: int) -> bool:
        homes = self._topology.home_slots() if self._runner.keys.only_slot is None else []
        answers = [self._topology.request("HEXISTS", self._marks.node_record(home), slot, slot=home) for home in homes]
        return sum([answered(await answer) for answer in answers]) > 0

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
            keys = self._marks.node_record(home), runner.keys.own(home, b"node-canary")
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
