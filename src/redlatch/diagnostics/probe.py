"""Questioning one server, without changing it."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import redis
from redis.crc import key_slot
from redis.exceptions import NoPermissionError

from .._stores.redis.transport.connecting import new_connection

TIMEOUT = 2.0
PINGS = 5
SPARE_NAME = "~doctor"
KEY = object()

# Every command that locking uses. Redis checks permissions before arguments,
# so the ones that would store something are given arguments that it then rejects.
COMMANDS: tuple[tuple[Any, ...], ...] = (
    ("EVAL", "return 1", 1, KEY),
    ("EVALSHA", "0" * 40, 1, KEY),
    ("TIME",),
    ("GET", KEY),
    ("SET", KEY, "", "rejected"),
    ("DEL", KEY),
    ("UNLINK", KEY),
    ("HGET", KEY, ""),
    ("HMGET", KEY, ""),
    ("HEXISTS", KEY, ""),
    ("HLEN", KEY),
    ("HSCAN", KEY, 0),
    ("HSET", KEY, "", "", "rejected"),
    ("HDEL", KEY, ""),
    ("ZADD", KEY, "rejected", ""),
    ("ZREM", KEY, ""),
    ("ZRANGEBYLEX", KEY, "-", "+"),
    ("ZREVRANGEBYLEX", KEY, "+", "-"),
    ("ZREMRANGEBYLEX", KEY, "-", "+"),
)
INFO_IN_SCRIPT = "return redis.call('INFO', 'replication')"

Ask = Callable[..., Any]


@dataclass
class Node:
    """What one data server said."""

    label: str
    primary: bool  # what the deployment takes it for
    error: str = ""  # why it could not be questioned
    info: dict[str, str] = field(default_factory=dict)
    round_trip: float = 0.0
    clock_offset: float | None = None  # from this machine's
    denied: list[str] = field(default_factory=list)
    denied_pushes: list[str] = field(default_factory=list)
    counts_listeners: bool = True
    blind: bool = False  # scripts cannot read INFO
    write_refusal: str = ""
    sees_encodings: bool = True
    may_wait: bool = True  # for replicas
    lists_nodes: bool = True  # of its Cluster
    spare_name: str = ""  # of a lock that it would keep


@contextmanager
def session(endpoint: Any) -> Iterator[Ask]:
    """Gives a function that runs a command. An error reply is returned; a failed connection or login is raised."""
    connection: Any = new_connection(endpoint, TIMEOUT, decode_responses=True, encoding_errors="replace")

    def ask(*words: Any) -> Any:
        connection.send_command(*words)
        try:
            return connection.read_response()
        except redis.ResponseError as error:
            return error

    try:
        connection.connect()
        yield ask
    finally:
        connection.disconnect()


def cause(error: Exception) -> str:
    # A server that does not know AUTH echoes the password.
    return str(error).partition(", with args beginning with")[0].rstrip(". ")


def probe(endpoint: Any, prefix: str, primary: bool = True, slots: list[range] | None = None) -> Node:
    """`slots` are those of a Cluster's primary."""
    node = Node(endpoint.label, primary)
    try:
        with session(endpoint) as ask:
            _measure(node, ask)
            if isinstance(info := ask("INFO"), str):
                node.info = dict(line.split(":", 1) for line in info.splitlines() if ":" in line)
            if primary and (name := _spare_name(prefix, slots)):
                node.spare_name = name
                _try_commands(node, ask, prefix + name, sharded=slots is not None)
    except (redis.RedisError, OSError) as error:
        node.error = cause(error)
    return node


def _measure(node: Node, ask: Ask) -> None:
    samples = []
    for _ in range(PINGS):
        sent, started = time.time(), time.monotonic()
        clock = ask("TIME")
        samples.append(took := time.monotonic() - started)
        if isinstance(clock, list) and took == min(samples):
            node.clock_offset = int(clock[0]) + int(clock[1]) / 1e6 - (sent + took / 2)
    node.round_trip = statistics.median(samples)


def _spare_name(prefix: str, slots: list[range] | None) -> str | None:
    """A name that nobody is likely to use. None if a hash tag in the prefix keeps all locks off this node."""
    for number in itertools.islice(itertools.count(), 1 if "}" in prefix else 200_000):
        name = f"{SPARE_NAME}:{number}"
        if slots is None or any(key_slot((prefix + name).encode()) in some for some in slots):
            return name
    return None


def _forbidden(reply: Any) -> bool:
    return isinstance(reply, NoPermissionError) or _unknown(reply)


def _unknown(reply: Any) -> bool:
    return isinstance(reply, redis.ResponseError) and "unknown command" in str(reply)


def _try_commands(node: Node, ask: Ask, key: str, sharded: bool) -> None:
    for command in COMMANDS:
        reply = ask(*(key if word is KEY else word for word in command))
        if _forbidden(reply):
            node.denied.append(command[0])
        elif command[0] == "SET" and "syntax error" not in str(reply):
            node.write_refusal = cause(reply)
    node.blind = "EVAL" not in node.denied and not isinstance(ask("EVAL", INFO_IN_SCRIPT, 1, key), str)
    node.sees_encodings = not isinstance(ask("OBJECT", "ENCODING", key), redis.ResponseError)
    node.may_wait = not _forbidden(ask("WAIT", 0, 1))
    node.lists_nodes = not (sharded and _forbidden(ask("CLUSTER", "NODES")))
    sharded = sharded and not _unknown(ask("SPUBLISH", key, ""))
    node.counts_listeners = not _forbidden(ask("PUBSUB", "SHARDNUMSUB" if sharded else "NUMSUB", key))
    # Subscribing comes last, for the connection is good for nothing else afterwards.
    for verb, *rest in (("PUBLISH", ""), ("SUBSCRIBE",)):
        verb = f"S{verb}" if sharded else verb
        if _forbidden(ask(verb, key, *rest)):
            node.denied_pushes.append(verb)
