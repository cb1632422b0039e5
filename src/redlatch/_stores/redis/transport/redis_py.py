"""All that redlatch knows of redis-py's private parts. It has no public way to poll or share a connection."""

import socket

import redis
from redis.connection import AbstractConnection

# A subclass that has its own version of one of these may reach another server than its settings name, or none.
CONNECTING_METHODS = {
    "__init__",
    "connect",
    "connect_check_health",
    "on_connect",
    "on_connect_check_health",
    "send_packed_command",
    "read_response",
    "_connect",
    "_connection_arguments",
    "_wrap_socket_with_ssl",
    "_build_ssl_context",
}


class Incompatible(Exception):
    """The installed redis-py has changed what this module relies on."""


def socket_of(connection: AbstractConnection) -> socket.socket:
    sock: socket.socket | None = getattr(connection, "_sock", None)
    # Not isinstance: gevent and eventlet have classes of their own.
    if sock is None or not all(hasattr(sock, method) for method in ("fileno", "setblocking", "send", "recv")):
        raise Incompatible(
            f"redlatch cannot take over a connection of redis-py {redis.__version__}: "
            "upgrade redlatch, or install an earlier redis-py"
        )
    return sock


def dismantle(connection: AbstractConnection) -> None:
    """Make it forget its socket, and be finalized at once. In a later collection, that could swallow a Ctrl-C."""
    getattr(getattr(connection, "_parser", None), "__dict__", {}).clear()
    vars(connection).clear()
