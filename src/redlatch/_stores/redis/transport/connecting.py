"""Opening one connection. redis-py does the work: name lookup, TLS, credentials, database.

All of it blocks, and may run the user's code, so it has a thread of its own.
"""

import asyncio
import inspect
import re
import socket
import ssl
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any

import redis
from redis.connection import AbstractConnection
from redis.credentials import CredentialProvider
from redis.exceptions import NoPermissionError

from . import redis_py
from .call import NOT_LISTENING, Failure
from .endpoint import Endpoint

# For name lookups and the user's callbacks, which no socket timeout covers.
LONGEST_CALLBACKS = 30.0
# Any other refusal, such as BUSY or LOADING, may pass.
LASTING_REFUSAL = re.compile(r"DB index|not allowed|(unknown|unsupported) command|wrong number of arguments")
CERTIFICATE_ADVICE = (
    ". For a private authority, add ?ssl_ca_certs=<its file> to the URL. Heroku's certificates are self-signed: "
    "there, add ?ssl_cert_reqs=none, which encrypts but does not check who the server is"
)

# Runs a coroutine on the user's event loop, and blocks for its result.
Await = Callable[[Coroutine[Any, Any, Any]], Any]


def new_connection(endpoint: Endpoint, timeout: float, **options: Any) -> AbstractConnection:
    """Not yet connected. `timeout` gives way to the user's own connect timeout."""
    timeouts: dict[str, Any] = {
        "socket_connect_timeout": endpoint.connect_timeout or timeout,
        "socket_timeout": max(endpoint.connect_timeout or 0, timeout),
    }
    connection = endpoint.connection_class(**endpoint.options | timeouts | options, protocol=2)
    # Without these it sends no CLIENT SETINFO, on which twemproxy hangs up. Each version reads some of them.
    vars(connection).update(lib_name=None, lib_version=None, driver_info=None)
    return connection


def connect(endpoint: Endpoint, timeout: float, wait_for: Await) -> socket.socket | Failure:
    """A socket that is logged in, has been answered on, and does not block."""
    try:
        connection = new_connection(endpoint, timeout, **_callbacks(endpoint, wait_for))
    except Exception as error:
        lasting = isinstance(error, redis.RedisError | TypeError | ValueError)
        return Failure(f"cannot set up a connection to {endpoint.label}: {error}", lasting=lasting, reached=False)
    try:
        connection.connect()  # type: ignore[no-untyped-call,unused-ignore]
        # A server with too many clients, or a proxy with no server, accepts and hangs up. A login would show that.
        if not any(map(endpoint.options.get, ("password", "credential_provider", "db"))):
            with suppress(redis.ResponseError):
                _ask(connection, "PING")
        sock = redis_py.socket_of(connection)
        sock.setblocking(False)
    except Exception as error:
        with suppress(Exception):
            connection.disconnect()  # type: ignore[no-untyped-call,unused-ignore]
        return _explain(endpoint, error)
    finally:
        redis_py.dismantle(connection)
    return sock


def _ask(connection: Any, *words: object) -> None:
    connection.send_command(*words)
    connection.read_response()


def _explain(endpoint: Endpoint, error: Exception) -> Failure:
    # A server that does not know AUTH echoes its arguments.
    cause = str(error).partition(", with args beginning with")[0]
    tls, below = endpoint.connection_class is redis.SSLConnection, error.__cause__ or error.__context__
    if isinstance(error, redis_py.Incompatible):
        return Failure(cause, lasting=True, reached=False)
    if isinstance(error, ProviderFailed):
        problem, lasting = "was not logged in to, for the credential provider failed", False
    elif isinstance(error, redis.AuthenticationError | NoPermissionError) or (
        isinstance(error, redis.ResponseError) and LASTING_REFUSAL.search(cause)
    ):
        problem, lasting = "refused the login or the database", True
    elif isinstance(error, redis.ResponseError | redis.BusyLoadingError):
        problem, lasting = "is not ready", False
    else:
        problem = "cannot be reached over TLS" if tls else "cannot be reached"
        lasting = tls and isinstance(below, ssl.SSLCertVerificationError | FileNotFoundError)
        if lasting:
            advice = ". Check the paths in the ssl_* options" if isinstance(below, FileNotFoundError) else None
            cause = cause.rstrip(". ") + (advice or CERTIFICATE_ADVICE)
    # Witnesses take this for a server that is not running, so a refusal met by the user's callback does not count.
    refused = isinstance(error, redis.ConnectionError) and isinstance(below, ConnectionRefusedError)
    code = NOT_LISTENING if refused else ""
    return Failure(f"Redis at {endpoint.label} {problem}: {cause}", code, lasting=lasting, reached=False)


def _callbacks(endpoint: Endpoint, wait_for: Await) -> dict[str, object]:
    callbacks: dict[str, object] = {}
    if provider := endpoint.options.get("credential_provider"):
        callbacks["credential_provider"] = UsersProvider(provider, wait_for if endpoint.awaits else None)
    if endpoint.connect_func:
        callbacks["redis_connect_func"] = partial(_run_connect_func, endpoint.connect_func, endpoint.db, wait_for)
    return callbacks


class ProviderFailed(Exception):
    pass


class UsersProvider(CredentialProvider):
    """Lets a blocking connection ask the credential provider of either kind of client."""

    def __init__(self, provider: Any, wait_for: Await | None) -> None:
        self._provider = provider
        self._wait_for = wait_for

    def get_credentials(self) -> Any:
        inherited = getattr(CredentialProvider, "get_credentials_async", None)
        try:
            if self._wait_for and getattr(type(self._provider), "get_credentials_async", inherited) is not inherited:
                return self._wait_for(self._provider.get_credentials_async())
            return self._provider.get_credentials()
        except Exception as error:
            raise ProviderFailed(f"{type(error).__name__}: {error}") from None


def _run_connect_func(function: Callable[[Any], Any], db: int, wait_for: Await, connection: AbstractConnection) -> None:
    """As in redis-py, the function takes the place of the login."""
    if inspect.iscoroutinefunction(function):
        wait_for(function(AwaitedConnection(connection)))
    else:
        function(connection)
    # Whatever the function did: in another database, our locks would exclude nobody.
    if db:
        _ask(connection, "SELECT", db)


class AwaitedConnection:
    """A blocking connection, as the `redis_connect_func` of an asyncio client expects one to be."""

    AWAITED = ("on_connect", "on_connect_check_health", "send_command", "send_packed_command", "read_response")

    def __init__(self, connection: AbstractConnection) -> None:
        vars(self)["connection"] = connection

    def __getattr__(self, name: str) -> object:
        attribute = getattr(self.connection, name)
        return partial(asyncio.to_thread, attribute) if name in self.AWAITED else attribute

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self.connection, name, value)
