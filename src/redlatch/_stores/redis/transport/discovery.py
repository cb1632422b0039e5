"""Which topology a target is."""

import re

from ...._runtime.reactor import Reactor
from .call import HUNG_UP, Failure
from .cluster import Cluster
from .sentinel import Sentinel
from .targets import Target
from .topology import Topology


def presume(reactor: Reactor, target: Target, patience: float, grace: float) -> Topology:
    """The topology as far as the target itself tells. A plain address may yet prove to be a Cluster."""
    if target.sentinels:
        return Sentinel(reactor, target, patience, grace)
    if target.seeds:
        return Cluster(reactor, target, patience, grace)
    return Topology(reactor, target.endpoint, patience)


async def discover(presumed: Topology, target: Target, grace: float) -> Topology:
    if presumed.clustered:
        return presumed
    reply = await presumed.request("CLUSTER", "SLOTS")
    if isinstance(reply, Failure) and reply.code == HUNG_UP:
        # That is how twemproxy refuses a command. Asked again, because a Cluster must not be taken for one server.
        reply = await presumed.request("CLUSTER", "SLOTS")
    if not isinstance(reply, Failure):
        presumed.close()
        return Cluster(presumed.reactor, target, presumed.patience, grace)
    if reply.code not in ("ERR", "NOPERM", HUNG_UP):
        raise reply.error()
    # Redis, Dragonfly and Kvrocks each say in their own words that they are no Cluster. A proxy does not know.
    presumed.proxied = not re.search(r"(?i)cluster.*(disabled|not enabled)|no permissions", reply.message)
    return presumed
