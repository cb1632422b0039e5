"""What one run does."""

from dataclasses import dataclass

# One server: as it comes, with INFO denied to the clients, and as a full cache that evicts any key.
SINGLE = ("standalone", "no-info", "allkeys")
TOPOLOGIES = (*SINGLE, "sentinel", "cluster", "redlock")
PEERS = ("redis-py", "python-redis-lock", "pottery")
LIBRARIES = ("redlatch", "grace=0", *PEERS)

# python-redis-lock takes whole seconds only.
TTL = 1
GRACE = 0.5
# One worker is in the middle stage of raising its grace, as docs/safety.md lays that out.
CHANGING_WORKER, RAISED_GRACE, LOWERED_TTL = 2, 1.5 * GRACE, GRACE / 2


@dataclass(frozen=True)
class Plan:
    topology: str
    library: str
    seed: int
    kinds: tuple[str, ...]  # of fault
    faults: int
    acquisitions: int
    workers: int
    seconds: float  # the run ends then, even short of its counts
    namespace: bool
    # For comparing libraries: only exclusive locks, and each fault plays out before the next.
    comparing: bool = False


def supports(library: str, topology: str) -> bool:
    return topology != "redlock" or library not in ("redis-py", "python-redis-lock")
