"""The Lua scripts, assembled from their includes."""

import hashlib
import re
from functools import cached_property
from pathlib import Path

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

    @cached_property
    def by_digest(self) -> tuple[bytes, bytes]:
        return b"EVALSHA", self.sha

    @property
    def in_full(self) -> tuple[bytes, bytes]:
        """This also loads it."""
        return b"EVAL", self.source


APPLY = Script("apply")
ASK_TOGETHER = Script("ask_together")
COUNTDOWN = Script("countdown")
ERA = Script("era")
EXECUTE = Script("execute")
FORCE = Script("force")
INSPECT = Script("inspect")
NODE = Script("node")
REINDEX = Script("reindex")
RENEW = Script("renew")
