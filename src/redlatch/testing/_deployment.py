"""What a lone server and every group of servers have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Self, TypeVar

from ._errors import PortTaken

if TYPE_CHECKING:
    from ._server import Server

T = TypeVar("T")


class Deployment(ABC):
    """Running servers, which are stopped on leaving a `with` block, on `close()` or when we exit."""

    servers: list[Server]
    """Every data node, live or not."""

    @property
    @abstractmethod
    def url(self) -> str:
        """The value for `REDLATCH_URL`."""

    @property
    def target(self) -> str | list[str]:
        """The argument for `redlatch.connect`."""
        return self.url

    def primaries(self) -> list[Server]:
        """The current primaries, less any that are dead or frozen."""
        return [server for server in self.servers if server.live]

    def close(self) -> None:
        """Stop every process and delete its files. Does nothing a second time, or in a forked child."""
        for server in self.servers:
            server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


def launch(build: Callable[[ExitStack], T]) -> T:
    """Run `build`, unwinding its stack if it fails, and starting afresh if it lost a race for a port."""

    def attempt() -> T:
        with ExitStack() as stack:
            built = build(stack)
            stack.pop_all()
            return built

    for _ in range(4):
        with suppress(PortTaken):
            return attempt()
    return attempt()


def addresses(hosts: Sequence[str] | None, count: int) -> list[str]:
    if hosts is None:
        return ["127.0.0.1"] * count
    if isinstance(hosts, str) or len(hosts) != count:
        raise ValueError(f"hosts must list {count} addresses, one for each process, not {hosts!r}")
    return list(hosts)
