"""From what the user passes to `connect` to endpoints. No error here may quote a URL: it holds a password."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import redis
import redis.asyncio
from redis.connection import parse_url

from .endpoint import Address, Endpoint

SCHEMES = {"redis": "redis", "rediss": "rediss", "unix": "unix", "valkey": "redis", "valkeys": "rediss"}
KEPT = {"host", "port", "path", "db", "username", "password", "credential_provider", "client_name"}
TLS_OPTIONS = {name for name in inspect.signature(redis.SSLConnection).parameters if name.startswith("ssl_")}
# These tune a redis-py client, and are accepted so that one URL can serve both.
IGNORED = re.compile(
    r"socket_\w+|retry_on_\w+|encoding\w*|decode_responses|protocol|health_check_interval|max_connections|timeout"
)
USERINFO = re.compile(r"((?:(?![?&][a-z_]+=).)*)@(.*)", re.DOTALL)


@dataclass(frozen=True)
class Target:
    """One server or Cluster, or the primary that `sentinels` know as `service`."""

    endpoint: Endpoint
    seeds: tuple[Address, ...] = ()
    remap: Callable[[Address], Address] | None = None
    sentinels: tuple[Endpoint, ...] = ()
    service: str = ""

    @property
    def label(self) -> str:
        return f"Sentinel service {self.service!r}" if self.sentinels else self.endpoint.label


def parse_targets(target: object, awaits: bool) -> list[Target]:
    """One target, or several for Redlock."""
    if isinstance(target, str):
        items: list[Any] = re.split(r"[\s,]+(?=[\w+]+://)", target.strip())
    else:
        items = list(target) if isinstance(target, list | tuple) else [target]
    if not items:
        raise ValueError("the list of Redis servers is empty")
    targets = [_from_url(item) if isinstance(item, str) else _from_client(item, awaits) for item in items]
    if len(targets) > 1:
        if any(each.sentinels or each.seeds for each in targets):
            raise ValueError("Redlock needs independent single servers, not Sentinel or Cluster")
        labels = [each.label for each in targets]
        if twice := next((label for label in labels if labels.count(label) > 1), None):
            raise ValueError(f"Redlock needs independent servers, but {twice} is listed twice")
    return targets


def _from_url(url: str) -> Target:
    scheme, separator, rest = url.strip().partition("://")
    scheme, plus, sentinel = scheme.lower().partition("+")
    if not separator or scheme not in SCHEMES or (plus and (sentinel != "sentinel" or scheme == "unix")):
        raise ValueError(
            "a Redis URL starts with redis://, rediss://, valkey://, valkeys://, unix:// or redis+sentinel://"
        )
    start = f"{SCHEMES[scheme]}://"
    if not rest.startswith("/") and (login := USERINFO.fullmatch(rest)):
        # People paste passwords as they are, reserved characters included.
        start, rest = f"{start}{quote(login[1], safe='%:')}@", login[2]
    if not plus:
        return Target(_endpoint(*_parse(start + rest), from_url=True))

    location, mark, query = rest.partition("?")
    hosts, _, path = location.partition("/")
    service, _, db = path.partition("/")
    if not service:
        raise ValueError("a Sentinel URL names its service: redis+sentinel://host:26379,host:26379/service/0")
    parsed = [_parse(f"{start}{host}/{db}{mark}{query}") for host in hosts.split(",")]
    sentinels = []
    for connection_class, options in parsed:
        own = {name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")}
        sentinels.append(_endpoint(connection_class, {"port": 26379} | options | own | {"db": 0}))
    return Target(_endpoint(*parsed[0], from_url=True), sentinels=tuple(sentinels), service=unquote(service))


def _parse(url: str) -> tuple[Any, dict[str, Any]]:
    try:
        parts = urlsplit(url)
        options: dict[str, Any] = dict(parse_url(url))  # type: ignore[no-untyped-call,unused-ignore]
    except ValueError:
        options = {}
    else:
        if parts.scheme != "unix" and not re.fullmatch(r"/?\d*/?", parts.path):
            raise ValueError("the path of a Redis URL is a database number, as in redis://host:6379/0")
    if not (options.get("host") or options.get("path")) or parts.fragment:
        raise ValueError("the Redis URL has a bad host, port or option; the form is redis://user:password@host:6379/0")
    return options.pop("connection_class", redis.Connection), options


def _endpoint(connection_class: Any, options: dict[str, Any], *, from_url: bool = False) -> Endpoint:
    tls = issubclass(connection_class, redis.SSLConnection)
    kept = {name: value for name, value in options.items() if name in KEPT or (tls and name in TLS_OPTIONS)}
    if from_url and any(name not in kept and not IGNORED.fullmatch(name) for name in options):
        raise ValueError("the Redis URL has an unknown option after its '?' (TLS and ssl_* need rediss://)")
    return Endpoint(connection_class, kept)


def _from_client(client: Any, awaits: bool) -> Target:
    is_async = isinstance(client, redis.asyncio.Redis | redis.asyncio.RedisCluster)
    if not is_async and not isinstance(client, redis.Redis | redis.RedisCluster):
        raise TypeError(f"connect() takes a URL, a redis-py client or a list of them, not {type(client).__name__}")
    if is_async != awaits:
        given, face = ("an asyncio", "redlatch.asyncio") if is_async else ("a blocking", "redlatch")
        raise TypeError(f"this is {given} redis-py client: pass it to {face}.connect()")

    if isinstance(client, redis.RedisCluster | redis.asyncio.RedisCluster):
        manager: Any = client.nodes_manager
        options = manager.connection_kwargs
        given_class = options.get("connection_class", redis.Connection)
        seeds = tuple((node.host, int(node.port)) for node in manager.startup_nodes.values())
        endpoint = _borrow(redis.SSLConnection if options.get("ssl") else given_class, options, awaits)
        return Target(endpoint.at(seeds[0]), seeds=seeds, remap=manager.address_remap)

    pool: Any = client.connection_pool
    endpoint = _borrow(pool.connection_class, pool.connection_kwargs, awaits)
    if not hasattr(pool, "sentinel_manager"):
        return Target(endpoint)
    if not pool.is_master:
        raise ValueError("locks need the primary: pass the client from master_for(), not slave_for()")
    sentinels = tuple(_from_client(each, awaits).endpoint for each in pool.sentinel_manager.sentinels)
    return Target(endpoint, sentinels=sentinels, service=pool.service_name)


def _borrow(given_class: Any, options: dict[str, Any], awaits: bool) -> Endpoint:
    """Copy a client's settings. Its pool and its connections are left alone."""
    connection_class: Any = redis.Connection
    if issubclass(given_class, redis.SSLConnection | redis.asyncio.SSLConnection):
        connection_class = redis.SSLConnection
    elif issubclass(given_class, redis.UnixDomainSocketConnection | redis.asyncio.UnixDomainSocketConnection):
        connection_class = redis.UnixDomainSocketConnection
    return Endpoint(connection_class, _endpoint(connection_class, options).options, awaits)
