"""A slot's records on the server, and running scripts on them."""

from collections.abc import Callable, Sequence
from typing import Any

from ..._runtime.clock import now
from ..._runtime.signal import Signal
from .keys import Keys
from .scripts import ERA, INSPECT, Script
from .store import Request
from .transport.call import NEW_ERA, Call, Failure
from .transport.link import Link
from .transport.topology import Topology

DEAF = b"-"


class Shelf:
    """One slot of a Cluster, or the whole of any other server."""

    __slots__ = ("batch", "channel", "index", "link", "listens", "requests", "resubscribe_at", "slot", "state")

    def __init__(self, keys: Keys, slot: int, client: bytes) -> None:
        self.slot = slot
        self.state = keys.own(slot, b"state")
        self.index = keys.own(slot, b"index")
        self.channel = b"%b:%b" % (self.state, client)
        self.requests: dict[bytes, Request] = {}
        self.batch: Any = None  # the latest, which may still take steps
        self.listens = DEAF
        self.link: Link | None = None
        self.resubscribe_at = 0.0

    def prod(self) -> None:
        """Pushes may have been missed."""
        for request in list(self.requests.values()):
            request.recheck()


class Runner:
    """Runs scripts. `on_new_era` must settle the slot's era and then resend or fail the call."""

    def __init__(self, topology: Topology, keys: Keys, client: bytes) -> None:
        self.topology = topology
        self.keys = keys
        self.on_new_era: Callable[[ScriptCall], None]
        self.shelves: dict[int, Shelf] = {}
        self._client = client
        self._only_shelf = None if keys.only_slot is None else self.shelf(keys.only_slot)

    def shelf(self, slot: int) -> Shelf:
        shelf = self.shelves.get(slot)
        if shelf is None:
            shelf = self.shelves[slot] = self.passing_shelf(slot)
        return shelf

    def passing_shelf(self, slot: int) -> Shelf:
        return Shelf(self.keys, slot, self._client)

    def locate(self, name: str) -> tuple[Shelf, bytes]:
        key = self.keys.lock(name)
        return self._only_shelf or self.shelf(self.keys.slot(key)), key

    def run(self, script: Script, shelf: Shelf, keys: Sequence[bytes], *arguments: Any) -> Signal:
        """Await it for the reply or a Failure."""
        signal = Signal()
        self.topology.send(ScriptCall(self, script, shelf, keys, arguments, lambda _, reply: signal.set(reply)))
        return signal


class ScriptCall(Call):
    __slots__ = ("done", "runner", "script", "sent", "shelf")

    def __init__(
        self,
        runner: Runner,
        script: Script,
        shelf: Shelf,
        keys: Sequence[bytes],
        arguments: Sequence[Any],
        done: Callable[[Any, Any], object],
    ) -> None:
        super().__init__(script.command((shelf.state, shelf.index, *keys), arguments), shelf.slot)
        self.runner = runner
        self.script = script
        self.shelf = shelf
        self.done = done
        self.sent = now()

    @property
    def needs_era(self) -> bool:
        return self.script not in (ERA, INSPECT)

    def answer(self, reply: Any) -> None:
        self.done(self, reply)

    def fail(self, failure: Failure) -> None:
        if failure.code == "NOSCRIPT":
            self.payload = self.script.in_full(self.payload)
            self.resend()
        elif failure.code == NEW_ERA and self.detours < 8:
            self.runner.on_new_era(self)
        else:
            self.done(self, failure)

    def resend(self) -> None:
        self.detours += 1
        self.runner.topology.send(self)
