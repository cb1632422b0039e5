"""Where a server is and how to log in. redis-py does the connecting: TLS, credentials, database."""

import socket
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field, replace
from typing import Any

import redis
from redis.credentials import CredentialProvider

from .call import NOT_LISTENING, Failure

Address = tuple[str, int]
Resolve = Callable[[Coroutine[Any, Any, Any], float], Any]


@dataclass(frozen=True)
class Endpoint:
    connection_class: Any
    options: dict[str, Any] = field(repr=False)
    awaits: bool = False  # taken from an asyncio client, whose credential provider is awaited

    @property
    def address(self) -> Address:
        return self.options.get("host", "localhost"), int(self.options.get("port", 6379))

    @property
    def db(self) -> int:
        return int(self.options.get("db") or 0)

    @property
    def label(self) -> str:
        host, port = self.address
        return self.options.get("path") or (f"[{host}]:{port}" if ":" in host else f"{host}:{port}")

    def at(self, address: Address) -> "Endpoint":
        return replace(self, options=self.options | {"host": address[0], "port": address[1]})

    def connect(self, timeout: float, resolve: Resolve) -> socket.socket | Failure:
        """Blocks, and gives a socket that is logged in and does not."""
        try:
            connection = self.connection_class(
                **self._with_credentials(timeout, resolve),
                protocol=2,
                socket_timeout=timeout,
                socket_connect_timeout=timeout,
            )
            connection.connect()
            # Private, but redis-py has no public way to poll or share a connection.
            sock: socket.socket = connection._sock
            # Taken apart here, or its finalizers would run in a later collection and swallow a Ctrl-C.
            vars(connection._parser).clear()
            vars(connection).clear()
            sock.setblocking(False)
        except Exception as error:
            refused = isinstance(error, redis.AuthenticationError | redis.ResponseError)
            problem = "refused the login or the database" if refused else "cannot be reached"
            if not refused and self.connection_class is redis.SSLConnection:
                problem += " over TLS"
            # A server that does not know AUTH echoes its arguments.
            cause = str(error).partition(", with args beginning with")[0]
            code = NOT_LISTENING if isinstance(error.__context__, ConnectionRefusedError) else ""
            return Failure(f"Redis at {self.label} {problem}: {cause}", code, lasting=refused, reached=False)
        return sock

    def _with_credentials(self, timeout: float, resolve: Resolve) -> dict[str, Any]:
        provider: Any = self.options.get("credential_provider")
        default = getattr(CredentialProvider, "get_credentials_async", None)
        if not self.awaits or getattr(type(provider), "get_credentials_async", default) is default:
            return self.options
        *user, password = resolve(provider.get_credentials_async(), timeout)
        login = {"username": user[0] if user else None, "password": password}
        return self.options | login | {"credential_provider": None}
