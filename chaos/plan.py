"""What one run does."""

from dataclasses import dataclass

TOPOLOGIES = ("standalone", "sentinel", "cluster", "redlock")
PEERS = ("redis-py", "python-redis-lock", "pottery")
LIBRARIES = ("redlatch", "grace=0", *PEERS)

# python-redis-lock takes whole seconds only.
TTL = 1
GRACE = 0.5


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
