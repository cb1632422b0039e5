"""Stores that share their locks with another library. See docs/migration.md."""

from ....errors import LockError
from ..scripts import Script, read
from ..transport.topology import Topology

NO_CLUSTER = "interop= works on a single server or under Sentinel, not on a Cluster"


def script(name: str) -> Script:
    return read(f"../interop/lua/{name}")


def refuse_cluster(topology: Topology) -> None:
    if topology.clustered:
        raise LockError(NO_CLUSTER)
