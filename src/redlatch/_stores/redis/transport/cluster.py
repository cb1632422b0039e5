"""Redis Cluster: slots, redirections, and the primaries as each other's witnesses."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from redis.crc import REDIS_CLUSTER_HASH_SLOTS as SLOTS

from ...._runtime.clock import now
from ...._runtime.reactor import Reactor
from .call import MIGRATING, Call, Failure, PinnedCommand
from .endpoint import Address
from .link import Link
from .targets import Target
from .topology import Node
from .witnessed import Poll, Witnessed

RETRY_GAP = 0.025


@dataclass
class View:
    """One node's CLUSTER SLOTS."""

    primaries: dict[Address, bytes] = field(default_factory=dict)
    ranges: dict[Address, list[range]] = field(default_factory=dict)
    replicas: set[Address] = field(default_factory=set)


class Cluster(Witnessed):
    clustered = True

    def __init__(self, reactor: Reactor, target: Target, patience: float, grace: float) -> None:
        super().__init__(reactor, target.endpoint, patience, grace)
        self._seeds = list(target.seeds or [target.endpoint.address])
        self._remap = target.remap or (lambda address: address)
        self._owners: list[Node | None] = [None] * SLOTS
        self._view = View()

    def primary(self, slot: int) -> Node | None:
        return self._owners[slot]

    def landmarks(self, slot: int) -> list[int]:
        # Both ends, because resharding seldom changes the two at once.
        owner = self._owners[slot]
        return [self._owners.index(owner), SLOTS - 1 - self._owners[::-1].index(owner)]

    def _address(self, host: str, port: int, asked: Address) -> Address:
        return self._remap((host if host not in ("", "?") else asked[0], port))

    def _witnesses(self) -> list[Address]:
        return list(self._view.primaries) or self._seeds

    def _question(self, address: Address, done: Callable[[Any], None]) -> None:
        def read(reply: Any) -> None:
            done(reply if isinstance(reply, Failure) else self._read_view(reply, address))

        self.node(address).send(PinnedCommand(("CLUSTER", "SLOTS"), read))

    def _read_view(self, reply: list[Any], asked: Address) -> View:
        view = View()
        for first, last, *members in reply:
            primary, *replicas = (self._address((each[0] or b"").decode(), each[1], asked) for each in members)
            view.primaries[primary] = members[0][2]
            view.ranges.setdefault(primary, []).append(range(first, last + 1))
            view.replicas.update(replicas)
        return view

    def _backers(self, poll: Poll, address: Address) -> tuple[int, int]:
        """How many other primaries name this one, and how many primaries it knows, itself included."""
        own: View | None = poll.answers.get(address)
        if own is None or address not in own.primaries:
            return -1, 1
        views = [poll.answers.get(other) for other in own.primaries if other != address]
        identity = own.primaries[address]
        return sum(identity in view.primaries.values() for view in views if view), len(own.primaries)

    def _tally(self, poll: Poll) -> None:
        changed = False
        for address, view in list(poll.answers.items()):
            self._ask(poll, list(view.primaries))
            node = self.node(address)
            if node.vouched >= poll.started:
                continue
            backers, size = self._backers(poll, address)
            if 2 * (backers + 1) > size:
                node.vouched = poll.started
                for slots in view.ranges[address]:
                    changed |= self._owners[slots.start] is not node
                    self._owners[slots.start : slots.stop] = [node] * len(slots)
                changed |= view.primaries != self._view.primaries
                self._view = view
        if changed:
            for node in set(self._nodes.values()).difference(self._owners):
                if node.endpoint.address not in self._view.primaries:
                    node.disconnect("it is not a primary")
        if poll.finished and not poll.answers:
            self._ask(poll, [*self._seeds, *self._view.replicas])

    def _excludes_others(self, poll: Poll, node: Node) -> bool:
        # A predecessor counts its own vote, so this node must not.
        backers, size = self._backers(poll, node.endpoint.address)
        return backers >= min(size // 2 + 1, size - 1)

    def _no_majority(self) -> str:
        return "no majority of the Cluster's primaries names a live owner of the lock's slot"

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
            self._owners[call.slot] = self.node(self._address(host, int(port), link.endpoint.address))
            if call.detours < 3:
                self.send(call)
                return
        # A script's keys are seldom all on the importing node, so ASK also waits for the move to end.
        self.reactor.call_at(now() + RETRY_GAP, lambda: self.send(call))
