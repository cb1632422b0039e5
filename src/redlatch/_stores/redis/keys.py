"""The names of keys, channels and requests."""

import hashlib
import itertools
import os
import re
import socket
from functools import cache

from redis.crc import key_slot

RESERVED = b"~redlatch:"
ESCAPED = RESERVED + b"name:"


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


@cache
def _tags() -> dict[int, bytes]:
    """A hash tag for each Cluster slot. CRC16 is linear, and these sixteen bits span all fourteen."""
    tags = (bytes(letters) for letters in itertools.product(b"@ABCDEFGHIJKLMNO", repeat=4))
    return {key_slot(tag): tag for tag in tags}


class Keys:
    """A lock's key is the prefix and its name. Our own keys follow the prefix with RESERVED."""

    def __init__(self, prefix: str, db: int, clustered: bool) -> None:
        self.prefix = encode(prefix)
        self.clustered = clustered
        self._db = db
        self.family = hashlib.sha256(b"%d %b" % (db, self.prefix)).hexdigest().encode()
        self.only_slot: int | None = None if clustered else 0
        if clustered and b"{" in self.prefix:
            if not re.match(rb"[^{]*\{[^}]+\}", self.prefix):
                raise ValueError(f"in a Cluster, a '{{' in the prefix must open a whole hash tag: {prefix!r}")
            self.only_slot = key_slot(self.prefix)

    def lock(self, name: str) -> bytes:
        encoded = name.encode("utf-8", "surrogatepass")
        return self.prefix + (ESCAPED + encoded if encoded.startswith(RESERVED) else encoded)

    def name(self, key: bytes) -> str:
        return key.removeprefix(self.prefix).removeprefix(ESCAPED).decode("utf-8", "surrogatepass")

    def starting_with(self, text: str) -> bytes:
        """A Redis pattern that matches at least the keys of the names that start so."""
        start = self.prefix if text.startswith("~") else self.lock(text)
        return re.sub(rb"[*?\[\]\\]", rb"\\\g<0>", start) + b"*"

    def slot(self, key: bytes) -> int:
        return key_slot(key) if self.only_slot is None else self.only_slot

    def own(self, slot: int, suffix: bytes) -> bytes:
        # With the database's number in its name, a record that SWAPDB brings in is not taken for ours.
        place = b"{%b}" % _tags()[slot] if self.clustered else b"%d" % self._db
        return b"%b%b%b:%b" % (self.prefix, RESERVED, place, suffix)


class Ids:
    """Request ids: id_prefix.client.pid.host.number. The scripts rely on the widths of the first two."""

    def __init__(self, prefix: str) -> None:
        self.id_prefix = b"rl%b." % hashlib.sha256(encode(prefix)).hexdigest()[:6].encode()
        self.client = os.urandom(8).hex().encode()
        host = re.sub(r"[^\w.-]", "_", socket.gethostname(), flags=re.ASCII)[:64]
        form = b"%b%b.%d.%b.%%d" % (self.id_prefix, self.client, os.getpid(), host.encode())
        self.new = map(form.__mod__, itertools.count(1)).__next__


def origin(request_id: str) -> tuple[str, int]:
    """The host and process that an id belongs to."""
    _, _, pid, rest = request_id.split(".", 3)
    return rest.rpartition(".")[0], int(pid)
