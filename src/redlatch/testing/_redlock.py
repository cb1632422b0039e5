"""Independent primaries."""

from collections.abc import Sequence
from contextlib import ExitStack

from ._deployment import Deployment, addresses, launch
from ._server import Server, start_all


class Redlock(Deployment):
    """Servers that know nothing of each other, as `redlock()` returns them."""

    def __init__(self, servers: list[Server]) -> None:
        self.servers = servers

    @property
    def url(self) -> str:
        return " ".join(self.target)

    @property
    def target(self) -> list[str]:
        return [server.url for server in self.servers]


def redlock(*config: str, nodes: int = 5, hosts: Sequence[str] | None = None) -> Redlock:
    """Start `nodes` independent servers. `hosts` gives each its own loopback address."""
    if nodes < 1:
        raise ValueError(f"nodes must be 1 or more, not {nodes!r}")

    def build(stack: ExitStack) -> Redlock:
        servers = [stack.enter_context(Server(host, None)) for host in addresses(hosts, nodes)]
        for node in servers:
            node._configure(*config)
        start_all(servers)
        return Redlock(servers)

    return launch(build)
