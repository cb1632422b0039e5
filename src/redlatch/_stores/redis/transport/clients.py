"""Copying the settings of a redis-py or valkey-py client. Its pool and its connections are left alone.

Classes are known by name, which the two libraries and their two faces share, so valkey-py is never imported.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import redis
from redis.connection import AbstractConnection

from .endpoint import Target
from .redis_py import CONNECTING_METHODS
from .settings import endpoint_from

LIBRARIES = ("redis", "valkey")
# The most specific first.
CONNECTION_CLASSES = (redis.SSLConnection, redis.UnixDomainSocketConnection, redis.Connection)


def from_client(client: Any, awaits: bool) -> Target:
    bases = [base for base in client.__class__.__mro__ if _in_library(base)]
    names = {base.__name__ for base in bases}
    if "Sentinel" in names:
        raise TypeError('a Sentinel object names no service: pass its master_for("service")')
    if not names & {"Redis", "Valkey", "RedisCluster", "ValkeyCluster", "ConnectionPool"}:
        raise TypeError(f"connect() takes a URL, a redis-py client or a list of them, not {type(client).__name__}")
    is_async = any(".asyncio." in base.__module__ for base in bases)
    if is_async != awaits:
        given, face = ("an asyncio", "redlatch.asyncio") if is_async else ("a blocking", "redlatch")
        raise TypeError(f"this is {given} redis-py client: pass it to {face}.connect()")
    if names & {"RedisCluster", "ValkeyCluster"}:
        return _from_cluster(client, awaits)
    return _from_pool(client if "ConnectionPool" in names else getattr(client, "connection_pool", None), awaits)


def _from_pool(pool: Any, awaits: bool) -> Target:
    connection_class = _blocking_class(getattr(pool, "connection_class", None))
    endpoint = endpoint_from(connection_class, pool.connection_kwargs, awaits)
    if not hasattr(pool, "sentinel_manager"):
        return Target(endpoint)
    if not pool.is_master:
        raise ValueError("locks need the primary: pass the client from master_for(), not slave_for()")
    sentinels = tuple(from_client(each, awaits).endpoint for each in pool.sentinel_manager.sentinels)
    return Target(endpoint, sentinels=sentinels, service=pool.service_name)


def _from_cluster(client: Any, awaits: bool) -> Target:
    manager = client.nodes_manager
    # The client has put a method of its own in the place of the user's function, which it calls after the login.
    after_login = getattr(client, "user_on_connect_func", None)
    options = manager.connection_kwargs | {
        "redis_connect_func": after_login and partial(_log_in_then, after_login),
        "valkey_connect_func": None,
    }
    connection_class = _blocking_class(options.get("connection_class", redis.Connection))
    endpoint = endpoint_from(redis.SSLConnection if options.get("ssl") else connection_class, options, awaits)
    seeds = tuple((node.host, int(node.port)) for node in manager.startup_nodes.values())
    return Target(endpoint.at(seeds[0]), seeds=seeds, remap=manager.address_remap)


def _log_in_then(function: Callable[[Any], object], connection: Any) -> None:
    connection.on_connect()
    function(connection)


def _in_library(cls: type) -> bool:
    return cls.__module__.partition(".")[0] in LIBRARIES


def _blocking_class(given: object) -> type[AbstractConnection]:
    """redis-py's class that reaches the same server in the same way."""
    bases = given.__mro__ if isinstance(given, type) else ()
    names = {base.__name__ for base in bases if _in_library(base)}
    # What follows the library's own classes, such as `object`, overrides nothing.
    last = max((position for position, base in enumerate(bases) if _in_library(base)), default=0)
    if not any(CONNECTING_METHODS & vars(base).keys() for base in bases[:last] if not _in_library(base)):
        for known in CONNECTION_CLASSES:
            if known.__name__ in names:
                return known
    raise TypeError(
        f"this client connects in a way of its own ({getattr(given, '__name__', 'a mock')}), which redlatch's "
        'connections cannot follow. In tests, use redlatch.connect("memory://"). For a real server, pass its URL'
    )
