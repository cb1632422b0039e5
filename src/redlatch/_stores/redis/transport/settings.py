"""Which of a redis-py connection's settings redlatch's own connections take over."""

import inspect
from collections.abc import Mapping
from typing import Any

import redis
from redis.connection import AbstractConnection

from .endpoint import Endpoint

LOGIN = {"db", "username", "password", "credential_provider", "client_name"}
TCP = LOGIN | {"host", "port", "socket_keepalive", "socket_keepalive_options"}
TLS = TCP | {name for name in inspect.signature(redis.SSLConnection).parameters if name.startswith("ssl_")}
KEPT: dict[type[AbstractConnection], set[str]] = {
    redis.Connection: TCP,
    redis.SSLConnection: TLS,
    redis.UnixDomainSocketConnection: LOGIN | {"path"},
}


def endpoint_from(
    connection_class: type[AbstractConnection], options: Mapping[str, Any], awaits: bool = False
) -> Endpoint:
    # A bare object() is redis-py's mark for "not given", which would not survive a copy.
    kept = {
        name: value for name, value in options.items() if name in KEPT[connection_class] and type(value) is not object
    }
    connect_func = options.get("redis_connect_func") or options.get("valkey_connect_func")
    return Endpoint(connection_class, kept, options.get("socket_connect_timeout"), connect_func, awaits)
