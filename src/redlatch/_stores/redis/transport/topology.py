"""Sending calls to the right server. This is the single server; Sentinel and Cluster build on it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ...._runtime.clock import NEVER
from ...._runtime.reactor import Reactor
from ...._runtime.signal import Signal, ignore
from .call import BROKEN, HUNG_UP, LARGE, LARGE_VALUES, PUSHES, REQUESTS, Call, Command, Failure, Fetch, PinnedCommand
from .endpoint import Address, Endpoint
from .link import Link, SocketLink


class Node:
    """A server, with at most one connection of each kind."""

    def __init__(self, topology: "Topology", endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.vouched = -NEVER
        self._topology = topology
        self._links: list[SocketLink | None] = [None, None, None]

    def send(self, call: Call) -> None:
        kind = self._choose_kind(call) if call.payload else REQUESTS
        link = self._links[kind]
        if link is None or link.closed:
            self._send_on_new_link(kind, call)
            return
        if kind == LARGE_VALUES and not call.large_reply:
            # A large request is allowed a long silence. This one is not, and so finds a dead connection.
            link.send(Command(("PING",), ignore, call.slot))
        link.send(call)

    def _choose_kind(self, call: Call) -> int:
        if call.pushed:
            return PUSHES
        if isinstance(call, PinnedCommand):
            call.for_node = True
        elif call.large_reply:
            return LARGE_VALUES
        elif len(call.payload) > LARGE:
            # What is sent again stays where it was. A batch of asks must keep its order with the releases.
            return call.link.kind if call.link else REQUESTS if call.detours else LARGE_VALUES
        return REQUESTS

    def _send_on_new_link(self, kind: int, call: Call) -> None:
        topology, old = self._topology, self._links[kind]
        spare = old.spare if old and old.spare and not old.spare.closed else None
        link = self._links[kind] = spare or SocketLink(topology.reactor, self.endpoint, topology, kind)
        link.send(call)
        if spare is None:
            link.open(topology.patience)

    def disconnect(self, reason: str) -> None:
        links, self._links = self._links, [None, None, None]
        for link in links:
            if link is not None:
                link.close(reason)
                if link.spare is not None:
                    link.spare.close(reason)


class Topology:
    clustered = False
    proxied = False  # it may be a proxy, with several servers behind it
    moves = 0  # how often a slot has been seen to change its node

    def __init__(self, reactor: Reactor, endpoint: Endpoint, patience: float) -> None:
        self.reactor = reactor
        self.endpoint = endpoint
        self.patience = patience
        # Sentinel's count of failovers. A failback to a primary that was never demoted shows in nothing else.
        self.epoch = self.settled_epoch = b""
        self.links: set[SocketLink] = set()
        self.on_push: Callable[[Link, list[bytes]], None] = lambda link, push: None
        self.on_unsubscribed: Callable[[Link], None] = lambda link: None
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
        self.send((Fetch if words[0] == "GET" else Command)(words, signal.set, slot))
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
        if (demoted or failure.code in (BROKEN, HUNG_UP)) and not (call.repeated or call.pinned or self._closing):
            call.repeated = True
            call.detours += 1
            self.send(call)
        elif failure.code == HUNG_UP and call.pushed:
            # That is how twemproxy refuses a subscription.
            call.fail(replace(failure, lasting=True))
        else:
            call.fail(failure)

    def on_new_link(self, link: SocketLink) -> None:
        self.links.add(link)

    def on_close(self, link: SocketLink) -> None:
        self.links.discard(link)
        if link.pushed:
            self.on_unsubscribed(link)

    @property
    def busy(self) -> bool:
        return any(link.busy for link in self.links)

    def tick(self, active: bool) -> None:
        for link in list(self.links):
            link.check_silence(self.patience)

    def close(self) -> None:
        """Drop every connection. The next call opens new ones."""
        self._closing = True
        try:
            for link in list(self.links):
                link.close("the client was closed")
        finally:
            self._closing = False
