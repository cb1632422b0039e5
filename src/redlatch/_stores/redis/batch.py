"""Steps on one keyspace that go to Redis as one script call."""

from collections.abc import Callable
from typing import Any

from ..._runtime.clock import NEVER, now
from .keyspaces import Keyspace, Runner, ScriptCall
from .scripts import Script
from .store import Released, Request
from .transport.call import Failure, pack_bytes

# A request, its lock key, its argument, and for a release whom to tell.
Step = tuple[Request, bytes, bytes, Released | None]


class Batch(ScriptCall):
    """It takes steps until it is packed, which is when the connection is ready to write it."""

    __slots__ = ("open", "steps")

    def __init__(
        self,
        runner: Runner,
        script: Script,
        keyspace: Keyspace,
        serial: int,
        steps: list[Step],
        done: Callable[[Any, Any], object],
    ) -> None:
        # The bases' fields are set here too, since every acquisition makes two of these.
        self.payload = b""
        self.slot = keyspace.slot
        self.link = None
        self.detours = 0
        self.repeated = False
        self.vouched = NEVER
        self.runner = runner
        self.script = script
        self.keyspace = keyspace
        self.done = done
        self.sent = now()
        self.serial = serial
        self.steps = steps
        self.in_full = False
        self.open = True

    def packed(self) -> bytes:
        self.open = False
        if not self.payload:
            self.payload = self.pack()
        return self.payload

    def pack(self) -> bytes:
        keyspace = self.keyspace
        command = self.script.in_full if self.in_full else self.script.by_digest
        caller = self.runner.caller(keyspace, self.serial)
        if len(self.steps) == 1:
            _, key, text, _ = self.steps[0]
            return pack_bytes((*command, b"4", *keyspace.keys, key, caller, text))
        _, keys, texts, _ = zip(*self.steps, strict=True)
        return pack_bytes((*command, b"%d" % (len(keys) + 3), *keyspace.keys, *keys, caller, *texts))

    def fail(self, failure: Failure) -> None:
        self.open = False
        super().fail(failure)
