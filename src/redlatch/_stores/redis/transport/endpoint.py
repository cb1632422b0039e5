"""Where a server is and how to log in. Only settings: nothing here connects."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from redis.connection import AbstractConnection

Address = tuple[str, int]


@dataclass(frozen=True)
class Endpoint:
    connection_class: "type[AbstractConnection]"
    options: dict[str, Any] = field(repr=False)  # for that class
    connect_timeout: float | None = None  # the user's own
    connect_func: Callable[[Any], Any] | None = None  # the user's `redis_connect_func`
    awaits: bool = False  # taken from an asyncio client, whose callbacks may be coroutines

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
