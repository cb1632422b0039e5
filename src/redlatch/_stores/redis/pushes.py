"""Keeping a client subscribed to its channels, one per keyspace, from the first time that it needs them."""

from collections.abc import Callable
from typing import Any

from ..._runtime.clock import NEVER, now
from ..._runtime.logs import log
from ..._runtime.signal import ignore
from .keyspaces import UNSUBSCRIBED, Keyspace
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
    def __init__(self, topology: Topology, deliver: Callable[[Keyspace, bytes], None]) -> None:
        self._topology = topology
        self._deliver = deliver
        self._manner = SHARDED if topology.clustered else PLAIN
        self._keyspaces: dict[bytes, Keyspace] = {}
        topology.on_push = self._on_push
        topology.on_unsubscribed = self._on_unsubscribed

    def subscribe(self, keyspace: Keyspace) -> None:
        if keyspace.link is not None or now() < keyspace.resubscribe_at:
            return
        keyspace.resubscribe_at = NEVER
        self._keyspaces[keyspace.channel] = keyspace
        manner = self._manner

        def subscribed(link: Link | None, reply: Any) -> None:
            keyspace.resubscribe_at = 0.0
            if link is not None:
                keyspace.link, keyspace.listens = link, manner
                keyspace.recheck_all()
            elif reply.code == "ERR" and manner == SHARDED:
                self._manner = BROADCAST
                self.subscribe(keyspace)
            elif reply.lasting:
                log.info("Waiting by polling, for want of a subscription: %s", reply.message)
                keyspace.resubscribe_at = now() + RETRY_AFTER_REFUSAL
            else:
                keyspace.resubscribe_at = now() + RETRY_AFTER

        verb = "SSUBSCRIBE" if manner == SHARDED else "SUBSCRIBE"
        self._topology.send(PushCommand((verb, keyspace.channel), keyspace.slot, subscribed))

    def probe(self, keyspace: Keyspace) -> None:
        """A push was missed. If the connection is dead, a question on it will get it replaced."""
        if keyspace.link is not None and not keyspace.link.busy:
            keyspace.link.send(PushCommand(("PING",), keyspace.slot, ignore))

    def _on_push(self, link: Link, push: list[bytes]) -> None:
        if keyspace := self._keyspaces.get(push[1]):
            if push[0] != b"sunsubscribe":
                self._deliver(keyspace, push[2])
            elif keyspace.link is link:
                _note_unsubscribed(keyspace)

    def _on_unsubscribed(self, link: Link) -> None:
        for keyspace in self._keyspaces.values():
            if keyspace.link is link:
                _note_unsubscribed(keyspace)


def _note_unsubscribed(keyspace: Keyspace) -> None:
    keyspace.link, keyspace.listens = None, UNSUBSCRIBED
    keyspace.recheck_all()
