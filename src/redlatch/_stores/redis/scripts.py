"""The Lua scripts, assembled from their includes. They are read on import, while files can still be opened."""

import hashlib
import re
from functools import cache
from pathlib import Path

LUA = Path(__file__).with_name("lua")


@cache
def _assemble(name: str) -> str:
    text = (LUA / f"{name}.lua").read_text(encoding="utf-8")
    return re.sub(r"(?m)^--@include (\w+)$", lambda match: _assemble(f"include/{match[1]}"), text)


class Script:
    def __init__(self, source: bytes) -> None:
        self.source = source
        self.sha = hashlib.sha1(source, usedforsecurity=False).hexdigest().encode()
        self.by_digest = b"EVALSHA", self.sha
        self.in_full = b"EVAL", source  # this also loads it


def read(name: str) -> Script:
    return Script(_assemble(name).encode())


APPLY = read("apply")
ASK_TOGETHER = read("ask_together")
COUNTDOWN = read("countdown")
ERA = read("era")
EXECUTE = read("execute")
FORCE = read("force")
INSPECT = read("inspect")
MARK = read("mark")
NODE = read("node")
REINDEX = read("reindex")
RENEW = read("renew")
SHARD = read("shard")
