"""Sending calls to the right server. This is the single server; Sentinel and Cluster build on it."""

from collections.abc import Callable
from typing import Any

from ...._runtime.clock import NEVER
from ...._runtime.reactor import Reactor
from ...._runtime.signal import Signal
from .call import BROKEN, Call, Command, Failure
from .endpoint import Address, Endpoint
from .link import Link


class Node:
    """A server, with at most one connection for requests and one for pushes."""

    def __init__(self, topology: "Topology", endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.vouched = -NEVER
        self._topology = topology
        self._links: list[Link | None] = [None, None]

    def send(self, call: Call) -> None:
        link = self._links[call.pushed]
        if link is not None and not link.closed:
            link.send(call)
            return
        topology = self._topology
        link = Link(topology.reactor, self.endpoint, topology, call.pushed)
        topology.links.add(link)
        self._links[call.pushed] = link
        link.send(call)
        link.open(topology.patience)

    def disconnect(self, reason: str) -> None:
        links, self._links = self._links, [None, None]
        for link in links:
            if link is not None:
                link.close(reason)


class Topology:
    clustered = False
    moves = 0  # how often a slot has been seen to change its node

    def __init__(self, reactor: Reactor, endpoint: Endpoint, patience: float) -> None:
        self.reactor = reactor
        self.endpoint = endpoint
        self.patience = patience
        # Sentinel's count of failovers. A failback to a primary that was never demoted shows in nothing else.
        self.epoch = self.settled_epoch = b""
        self.links: set[Link] = set()
        self.on_push: Callable[[Link, list[bytes]], None] = lambda link, push: None
        self.on_deaf: Callable[[Link], None] = lambda link: None
        self._nodes: dict[Address, Node] = {}
        self._first = self.node(endpoint.address)
        self._closing = False

    def node(self, address: Address) -> Node:
        if address not in self._nodes:
            same = address == self.endpoint.address
            self._nodes[address] = Node(self, self.endpoint if same else self.endpoint.at(address))
        return self._nodes[address]

    def primary(self, slot: int) -> Node | None:
        return self._first

    def home_slot(self, slot: int) -> int:
        """The slot of this slot's node that every client would pick for a record about the node."""
        return slot

    def home_slots(self) -> list[int]:
        """One for each primary."""
        return [0]

    def poll_for(self, grace: float) -> None:
        """Ask the witnesses often enough for leases with this grace."""

    def unconfirmed_for(self, call: Call) -> float:
        """For how long no witnesses have named the node that the call went to."""
        return 0.0

    def send(self, call: Call) -> None:
        self._first.send(call)

    def request(self, *words: Any, slot: int = 0) -> Signal:
        """Await it for the reply or a Failure."""
        signal = Signal()
        self.send(Command(words, signal.set, slot))
        return signal

    def doubt(self, slot: int, since: float) -> None:
        """Send nothing more to the slot's node until it has been named the primary after `since`."""
        node = self.primary(slot)
        if node is not None and node.vouched < since:
            node.vouched = -NEVER

    async def witness(self, slot: int) -> Failure | None:
        """Make sure that from now on no client trusts an earlier primary of the slot."""
        return None

    def on_failure(self, link: Link, call: Call, failure: Failure) -> None:
        demoted = failure.code == "READONLY"
        if demoted and not link.closed:
            # The address may lead to the new primary by now.
            self.node(link.endpoint.address).disconnect("it is a replica")
        if (demoted or failure.code == BROKEN) and not (call.repeated or call.pinned or self._closing):
            call.repeated = True
            call.detours += 1
            self.send(call)
        else:
            call.fail(failure)

    def on_close(self, link: Link) -> None:
        self.links.discard(link)
        if link.pushed:
            self.on_deaf(link)

    @property
    def busy(self) -> bool:
        return any(link.busy for link in self.links)

    def tick(self, active: bool) -> None:
        for link in list(self.links):
            link.check_pulse(self.patience)

    def close(self) -> None:
        """Drop every connection. The next call opens new ones."""
        self._closing = True
        try:
            for link in list(self.links):
                link.close("the client was closed")
        finally:
            self._closing = False
