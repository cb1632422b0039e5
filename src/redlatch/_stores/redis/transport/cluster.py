"""Redis Cluster: slots, redirections, and the nodes as each other's witnesses."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from redis.crc import REDIS_CLUSTER_HASH_SLOTS as SLOTS

from ...._runtime.clock import now
from ...._runtime.reactor import Reactor
from .call import MIGRATING, NOT_LISTENING, Call, Failure, PinnedCommand
from .endpoint import Address
from .link import Link
from .targets import Target
from .topology import Node
from .witnessed import Poll, Witnessed

RETRY_GAP = 0.025
FEWEST_FOR_A_MAJORITY = 3
# Odd, so that its multiples visit every slot, in an order that no resharding follows.
STRIDE = 10_125


@dataclass
class View:
    """One node's CLUSTER SLOTS."""

    primaries: dict[Address, bytes] = field(default_factory=dict)
    ranges: dict[Address, list[range]] = field(default_factory=dict)
    replicas: dict[Address, bytes] = field(default_factory=dict)
    # Only in a primary's view of a Cluster with too few primaries for a majority:
    others: list[Address] = field(default_factory=list)  # every other node, failed ones too
    successors: list[Address] = field(default_factory=list)  # those that could have taken over from it


class Cluster(Witnessed):
    clustered = True

    def __init__(self, reactor: Reactor, target: Target, patience: float, grace: float) -> None:
        super().__init__(reactor, target.endpoint, patience, grace)
        self._seeds = list(target.seeds or [target.endpoint.address])
        self._remap = target.remap or (lambda address: address)
        self._owners: list[Node | None] = [None] * SLOTS
        self._homes: dict[Node | None, int] = {}
        self._view = View()

    def primary(self, slot: int) -> Node | None:
        return self._owners[slot]

    def home_slot(self, slot: int) -> int:
        owner = self._owners[slot]
        if owner not in self._homes:
            slots = (step * STRIDE % SLOTS for step in range(SLOTS))
            self._homes[owner] = next(each for each in slots if self._owners[each] is owner)
        return self._homes[owner]

    def home_slots(self) -> list[int]:
        return [self.home_slot(self._owners.index(owner)) for owner in set(self._owners)]

    def _assign(self, slots: range, node: Node) -> bool:
        owners = [node] * len(slots)
        if self._owners[slots.start : slots.stop] == owners:
            return False
        self._owners[slots.start : slots.stop] = owners
        self._homes.clear()
        self.moves += 1
        return True

    def _address(self, host: str, port: int, asked: Address) -> Address:
        return self._remap((host if host not in ("", "?") else asked[0], port))

    def _witnesses(self) -> list[Address]:
        return list(self._view.primaries) or self._seeds

    def _question(self, address: Address, done: Callable[[Any], None]) -> None:
        def read_slots(reply: Any) -> None:
            view = reply if isinstance(reply, Failure) else self._read_view(reply, address)
            if isinstance(view, View) and address in view.primaries and len(view.primaries) < FEWEST_FOR_A_MAJORITY:
                self.node(address).send(PinnedCommand(("CLUSTER", "NODES"), lambda nodes: read_nodes(view, nodes)))
            else:
                done(view)

        def read_nodes(view: View, reply: Any) -> None:
            if not isinstance(reply, Failure):
                self._read_members(view, reply, address)
            done(reply if isinstance(reply, Failure) and not reply.lasting else view)

        self.node(address).send(PinnedCommand(("CLUSTER", "SLOTS"), read_slots))

    def _read_view(self, reply: list[Any], asked: Address) -> View:
        view = View()
        for first, last, *members in reply:
            primary, *replicas = (self._address((each[0] or b"").decode(), each[1], asked) for each in members)
            view.primaries[primary] = members[0][2]
            view.ranges.setdefault(primary, []).append(range(first, last + 1))
            view.replicas.update(zip(replicas, (each[2] for each in members[1:]), strict=True))
            if primary == asked:
                view.successors = replicas  # all that is known where CLUSTER NODES is denied
        return view

    def _read_members(self, view: View, nodes: bytes, asked: Address) -> None:
        """Unlike CLUSTER SLOTS, CLUSTER NODES still lists a replica that has been cut off."""
        listed = {identity: address for address, identity in (view.primaries | view.replicas).items()}
        replicas, spare = [], []
        for identity, location, flags, follows, *_ in (line.split() for line in nodes.splitlines()):
            if b"myself" in flags or b"handshake" in flags or b"noaddr" in flags:
                continue
            host, _, port = location.partition(b"@")[0].decode().rpartition(":")
            address = listed.get(identity) or self._address(host, int(port), asked)
            view.others.append(address)
            if follows == view.primaries[asked]:
                replicas.append(address)
            elif address not in view.primaries and follows not in view.primaries.values():
                spare.append(address)
        # Of only two nodes, the one that has taken over cannot wait for the other, which in turn needs its word.
        view.successors = replicas + spare if len(view.others) > 1 else replicas

    def _is_named(self, poll: Poll, address: Address, counts_itself: bool) -> bool:
        own: View | None = poll.answers.get(address)
        if own is None or address not in own.primaries:
            return False

        def names_it(other: Address) -> bool:
            return other in poll.answers and own.primaries[address] in poll.answers[other].primaries.values()

        def is_not_running(other: Address) -> bool:
            return other in poll.failures and poll.failures[other].code == NOT_LISTENING

        if len(own.primaries) >= FEWEST_FOR_A_MAJORITY:
            backers = sum(names_it(other) for other in own.primaries if other != address)
            return 2 * (backers + counts_itself) > len(own.primaries)
        # Either a majority of all the nodes names it, or every node that could have taken over is seen not to have.
        if own.others and 2 * (sum(map(names_it, own.others)) + 1) > len(own.others) + 1:
            return True
        return all(names_it(other) or is_not_running(other) for other in own.successors)

    def _tally(self, poll: Poll) -> None:
        before, changed = self._view, False
        for address, view in list(poll.answers.items()):
            self._ask(poll, [*view.primaries, *view.others])
            if len(view.primaries) < FEWEST_FOR_A_MAJORITY:
                self._ask(poll, view.successors)
            node = self.node(address)
            if node.vouched < poll.started and self._is_named(poll, address, counts_itself=True):
                node.vouched = poll.started
                for slots in view.ranges[address]:
                    changed |= self._assign(slots, node)
                self._view = view
        if changed or self._view.primaries != before.primaries:
            witnesses = {*self._view.others, *self._view.successors}.difference(before.primaries)
            for node in set(self._nodes.values()).difference(self._owners):
                if node.endpoint.address not in witnesses.union(self._view.primaries):
                    node.disconnect("it is not a primary")
        if poll.finished and not poll.answers:
            self._ask(poll, [*self._seeds, *self._view.replicas])

    def _excludes_others(self, poll: Poll, node: Node) -> bool:
        # Among primaries, a predecessor counts its own vote, so this node must not.
        return self._is_named(poll, node.endpoint.address, counts_itself=False)

    def _no_majority(self) -> str:
        return "no majority of the Cluster's nodes names a live owner of the lock's slot"

    def on_failure(self, link: Link, call: Call, failure: Failure) -> None:
        if call.pinned or failure.code not in ("MOVED", "ASK", MIGRATING):
            super().on_failure(link, call, failure)
            return
        call.detours += 1
        if call.detours * RETRY_GAP > self.patience:
            call.fail(Failure(f"Cluster slot {call.slot} is still being moved", MIGRATING))
            return
        if failure.code == "MOVED":
            host, _, port = failure.message.rpartition(" ")[2].rpartition(":")
            owner = self.node(self._address(host, int(port), link.endpoint.address))
            self._assign(range(call.slot, call.slot + 1), owner)
            if call.detours < 3:
                self.send(call)
                return
        # A script's keys are seldom all on the importing node, so ASK also waits for the move to end.
        self.reactor.call_at(now() + RETRY_GAP, lambda: self.send(call))
