"""The Lua scripts, assembled from their includes."""

import hashlib
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from .transport.call import pack

LUA = Path(__file__).with_name("lua")


def _assemble(path: Path) -> str:
    text = path.read_text(encoding="utf-8")
    return re.sub(r"(?m)^--@include (\w+)$", lambda match: _assemble(LUA / "include" / f"{match[1]}.lua"), text)


class Script:
    def __init__(self, name: str) -> None:
        self._name = name

    @cached_property
    def source(self) -> bytes:
        return _assemble(LUA / f"{self._name}.lua").encode()

    @cached_property
    def sha(self) -> bytes:
        return hashlib.sha1(self.source, usedforsecurity=False).hexdigest().encode()

    def command(self, keys: Sequence[bytes], arguments: Sequence[Any]) -> bytes:
        return pack((b"EVALSHA", self.sha, b"%d" % len(keys), *keys, *arguments))

    def in_full(self, payload: bytes) -> bytes:
        """A packed EVALSHA of this script as an EVAL, which also loads it."""
        by_hash = b"$7\r\nEVALSHA\r\n$40\r\n%b" % self.sha
        return payload.replace(by_hash, b"$4\r\nEVAL\r\n$%d\r\n%b" % (len(self.source), self.source), 1)


APPLY = Script("apply")
ASK_TOGETHER = Script("ask_together")
COUNTDOWN = Script("countdown")
ERA = Script("era")
EXECUTE = Script("execute")
FORCE = Script("force")
INSPECT = Script("inspect")
RENEW = Script("renew")
