"""Keeping a client subscribed to its channels, one per shelf, from the first time that it needs them."""

from collections.abc import Callable
from typing import Any

from ..._runtime.clock import NEVER, now
from ..._runtime.logs import log
from ..._runtime.signal import ignore
from .shelves import DEAF, Shelf
from .transport.call import Call, Failure, pack
from .transport.link import Link
from .transport.topology import Topology

# How a waiter listens. Only with the first two does a count of no listeners show that it is gone.
PLAIN, SHARDED, BROADCAST = b"p", b"s", b"b"
RETRY_AFTER = 0.1
RETRY_AFTER_REFUSAL = 60.0


class PushCommand(Call):
    __slots__ = ("_done",)

    pushed = True

    def __init__(self, words: tuple[Any, ...], slot: int, done: Callable[[Link | None, Any], object]) -> None:
        super().__init__(pack(words), slot)
        self._done = done

    def answer(self, reply: Any) -> None:
        self._done(self.link, reply)

    def fail(self, failure: Failure) -> None:
        self._done(None, failure)


class Pushes:
    def __init__(self, topology: Topology, deliver: Callable[[Shelf, bytes], None]) -> None:
        self._topology = topology
        self._deliver = deliver
        self._manner = SHARDED if topology.clustered else PLAIN
        self._shelves: dict[bytes, Shelf] = {}
        topology.on_push = self._on_push
        topology.on_deaf = self._on_deaf

    def subscribe(self, shelf: Shelf) -> None:
        if shelf.link is not None or now() < shelf.resubscribe_at:
            return
        shelf.resubscribe_at = NEVER
        self._shelves[shelf.channel] = shelf
        manner = self._manner

        def subscribed(link: Link | None, reply: Any) -> None:
            shelf.resubscribe_at = 0.0
            if link is not None:
                shelf.link, shelf.listens = link, manner
                shelf.prod()
            elif reply.code == "ERR" and manner == SHARDED:
                self._manner = BROADCAST
                self.subscribe(shelf)
            elif reply.lasting:
                log.info("Waiting by polling, for want of a subscription: %s", reply.message)
                shelf.resubscribe_at = now() + RETRY_AFTER_REFUSAL
            else:
                shelf.resubscribe_at = now() + RETRY_AFTER

        verb = "SSUBSCRIBE" if manner == SHARDED else "SUBSCRIBE"
        self._topology.send(PushCommand((verb, shelf.channel), shelf.slot, subscribed))

    def probe(self, shelf: Shelf) -> None:
        """A push was missed. If the connection is dead, a question on it will get it replaced."""
        if shelf.link is not None and not shelf.link.busy:
            shelf.link.send(PushCommand(("PING",), shelf.slot, ignore))

    def _on_push(self, link: Link, push: list[bytes]) -> None:
        if shelf := self._shelves.get(push[1]):
            if push[0] != b"sunsubscribe":
                self._deliver(shelf, push[2])
            elif shelf.link is link:
                _deafen(shelf)

    def _on_deaf(self, link: Link) -> None:
        for shelf in self._shelves.values():
            if shelf.link is link:
                _deafen(shelf)


def _deafen(shelf: Shelf) -> None:
    shelf.link, shelf.listens = None, DEAF
    shelf.prod()
