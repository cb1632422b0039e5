"""Stores that share their locks with another library. See docs/migration.md."""

from ..._transport.topology import Topology
from ...errors import LockError
from ..scripts import Script

NO_CLUSTER = "interop= works on a single server or under Sentinel, not on a Cluster"


def script(name: str) -> Script:
    return Script(f"../interop/lua/{name}")


def refuse_cluster(topology: Topology) -> None:
    if topology.clustered:
        raise LockError(NO_CLUSTER)
