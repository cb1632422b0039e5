"""Behind a proxy that spreads keys over several servers, a script reaches only the server of its first key."""

import os
import re
from collections.abc import Sequence
from typing import Any

from .dating import Unanswered, answered
from .keyspaces import Runner
from .scripts import SHARD
from .transport.call import Failure, checked

# Of two servers, all of these land on one by chance once in eight million times.
PROBES = 24


class Sharding:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._prefix = runner.keys.prefix
        self._checked = False
        self.found = False

    async def check(self) -> None:
        """Refuse a proxy that would part a lock's key from its records."""
        if self._checked or not self._runner.topology.proxied:
            return
        if len(set(map(answered, await self._servers_of(self._prefix)))) > 1:
            cure = (
                f"the proxy does not keep the hash tag of {self._prefix.decode(errors='replace')!r} on one server: "
                'in twemproxy set hash_tag: "{}", and in Envoy enable_hashtagging'
                if _hash_tag(self._prefix)
                else 'give the prefix a hash tag, as in prefix="{lock}:", and have the proxy honour hash tags'
            )
            label = self._runner.topology.endpoint.label
            raise Unanswered(Failure(f"Redis at {label} is a proxy for several servers, and {cure}", lasting=True))
        if _hash_tag(self._prefix):
            others = await self._servers_of(b"")
            self.found = len(set(others)) > 1 or isinstance(others[0], Failure)
        self._checked = True

    async def _servers_of(self, start: bytes) -> list[bytes | Failure]:
        keys = [b"%b%b" % (start, os.urandom(8).hex().encode()) for _ in range(PROBES)]
        return [await answer for answer in [self._runner.evaluate(SHARD, 0, [key]) for key in keys]]

    async def keys_of(self, commands: Sequence[Sequence[Any]], beside: bytes) -> list[bytes]:
        """The commands' keys, which must be on the server of the lock's."""
        answers = [self._runner.evaluate(SHARD, 0, [beside], *command) for command in commands]
        keys: list[bytes] = [key for answer in answers for key in checked(await answer)]
        for key in keys:
            if _hash_tag(key) != _hash_tag(self._prefix):
                raise ValueError(
                    f"behind a sharding proxy, execute() can use only keys on the lock's server, and {key!r} may "
                    f"not be: give it the prefix's hash tag, {{{_hash_tag(self._prefix).decode(errors='replace')}}}"
                )
        return keys


def _hash_tag(key: bytes) -> bytes:
    tag = re.match(rb"[^{]*\{([^}]*)\}", key)
    return tag[1] if tag else b""
