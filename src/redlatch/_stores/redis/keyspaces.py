"""A slot's records on the server, and running scripts on them."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from ..._runtime.clock import NEVER, now
from ..._runtime.signal import Signal
from .keys import Keys
from .scripts import ERA, INSPECT, Script
from .store import Request
from .transport.call import NEW_ERA, Call, Command, Failure, pack
from .transport.link import Link
from .transport.topology import Topology

UNSUBSCRIBED = b"-"
NO_ERA = b"0"


class Keyspace:
    """One slot of a Cluster, or the whole of any other server."""

    __slots__ = (
        "batch",
        "channel",
        "era",
        "heard",
        "keys",
        "link",
        "listens",
        "loss",
        "marked",
        "requests",
        "resubscribe_at",
        "slot",
        "state",
        "token",
    )

    def __init__(self, keys: Keys, slot: int, client: bytes) -> None:
        self.slot = slot
        self.state = keys.own(slot, b"state")
        self.keys = self.state, keys.own(slot, b"index"), keys.own(slot, b"canary")
        self.channel = b"%b:%b" % (self.state, client)
        self.requests: dict[bytes, Request] = {}
        self.batch: Any = None  # the latest, which may still take steps
        self.listens = UNSUBSCRIBED
        self.link: Link | None = None
        self.resubscribe_at = 0.0
        # What we know of its records, by which a script or we can tell that they are not the ones we left.
        self.era = NO_ERA
        self.loss = 0  # when that era began, as a `client_time`
        self.token = 0  # the last that we were given in it
        self.heard = -NEVER  # a moment at which it was still in force
        self.marked = False  # nothing more is to be done to show that it has had records

    def enter(self, era: bytes, loss: int) -> None:
        if era != self.era:
            self.era, self.loss, self.token, self.heard = era, loss, 0, -NEVER

    def recheck_all(self) -> None:
        """Pushes may have been missed."""
        for request in list(self.requests.values()):
            request.recheck()


class Runner:
    """Runs scripts. `on_new_era` must settle the slot's era and then resend or fail the call."""

    def __init__(self, topology: Topology, keys: Keys, client: bytes, token_step: int = 1) -> None:
        self.topology = topology
        self.keys = keys
        self.on_new_era: Callable[[ScriptCall], None]
        self.on_use: Callable[[Keyspace], None]
        self.keyspaces: dict[int, Keyspace] = {}
        self._client = client
        self._token_step = token_step
        self._clock_offset = time.time() - now()
        self._only_keyspace = None if keys.only_slot is None else self.keyspace(keys.only_slot)

    def keyspace(self, slot: int) -> Keyspace:
        keyspace = self.keyspaces.get(slot)
        if keyspace is None:
            keyspace = self.keyspaces[slot] = self.passing_keyspace(slot)
        return keyspace

    def passing_keyspace(self, slot: int) -> Keyspace:
        return Keyspace(self.keys, slot, self._client)

    def locate(self, name: str) -> tuple[Keyspace, bytes]:
        key = self.keys.lock(name)
        return self._only_keyspace or self.keyspace(self.keys.slot(key)), key

    def client_time(self, moment: float) -> int:
        """In milliseconds, on a clock that reads like other hosts' but never steps."""
        return max(int((moment + self._clock_offset) * 1000), 0)

    def caller(self, keyspace: Keyspace, serial: int) -> bytes:
        """A script's first argument: see lua/include/caller.lua."""
        known = serial, self.client_time(now()), keyspace.token, keyspace.era, keyspace.loss, self._token_step
        return b"%d %d %d %b %d %d" % known

    def run(self, script: Script, keyspace: Keyspace, keys: Sequence[bytes], *arguments: Any) -> Signal:
        """Await it for the reply or a Failure."""
        signal = Signal()
        self.topology.send(ScriptCall(self, script, keyspace, keys, arguments, lambda _, reply: signal.set(reply)))
        return signal

    def evaluate(self, script: Script, slot: int, keys: Sequence[bytes], *arguments: Any) -> Signal:
        """The same for a script that is not about a keyspace."""
        signal, rest = Signal(), (len(keys), *keys, *arguments)

        def replied(reply: Any) -> None:
            if isinstance(reply, Failure) and reply.code == "NOSCRIPT":
                self.topology.send(Command(("EVAL", script.source, *rest), signal.set, slot))
            else:
                signal.set(reply)

        self.topology.send(Command(("EVALSHA", script.sha, *rest), replied, slot))
        return signal


class ScriptCall(Call):
    __slots__ = ("arguments", "done", "in_full", "keys", "keyspace", "runner", "script", "sent", "serial")

    def __init__(
        self,
        runner: Runner,
        script: Script,
        keyspace: Keyspace,
        keys: Sequence[bytes],
        arguments: Sequence[Any],
        done: Callable[[Any, Any], object],
        serial: int = 0,
    ) -> None:
        super().__init__(b"", keyspace.slot)
        self.runner = runner
        self.script = script
        self.keyspace = keyspace
        self.keys = keys
        self.arguments = arguments
        self.done = done
        self.serial = serial
        self.in_full = False
        self.sent = now()
        self.payload = self.pack()

    @property
    def needs_era(self) -> bool:
        return self.script not in (ERA, INSPECT)

    def pack(self) -> bytes:
        script, keys = self.script, (*self.keyspace.keys, *self.keys)
        command = script.in_full if self.in_full else script.by_digest
        return pack((*command, len(keys), *keys, self.runner.caller(self.keyspace, self.serial), *self.arguments))

    def answer(self, reply: Any) -> None:
        self.done(self, reply)

    def fail(self, failure: Failure) -> None:
        if failure.code == "NOSCRIPT" and not self.in_full:
            self.in_full, self.keyspace.marked = True, False
            self.resend()
        elif failure.code == NEW_ERA and self.detours < 8:
            self.runner.on_new_era(self)
        else:
            self.done(self, failure)

    def resend(self) -> None:
        """With what the client knows by now."""
        self.detours += 1
        self.payload = self.pack()
        self.runner.topology.send(self)
