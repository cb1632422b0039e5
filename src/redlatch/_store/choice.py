"""Which store serves a client."""

from .._transport.targets import Target
from .node import NodeStore
from .quorum import Quorum
from .store import Context, Store


def build_store(targets: list[Target], context: Context, interop: str | None) -> Store:
    nodes = [NodeStore(target, context) for target in targets]
    return nodes[0] if len(nodes) == 1 else Quorum(nodes, context)
