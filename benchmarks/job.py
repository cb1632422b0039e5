"""What one library does in one round."""

from dataclasses import dataclass, field


class Failed(Exception):
    """A round gave no figures."""


@dataclass(frozen=True)
class Job:
    library: str = "redlatch"
    workload: str = "cycle"
    kind: str = "lock"
    topology: str = "standalone"
    delay: float = 0  # seconds added to the round trip of each link

    processes: int = 1
    threads: int = 1
    tasks: int = 0  # any at all means the asyncio face
    await_release: bool = True  # an option of redlatch alone
    polls: bool = True  # for quick replies, as redlatch does by default
    size: int = 0  # names in a multi-lock, locks held, or leases already on the name

    hot: bool = False  # everyone wants one name
    inside: float = 0
    outside: float = 0
    arrivals: int = 0  # buyers a second, over all processes
    outsider: bool = False  # one more process asks for that name now and then
    drain: bool = False  # time the emptying of the queue too
    names: int = 0  # go round this many names, each used once beforehand, instead of fresh ones
    cold: bool = False  # under a prefix that the servers have never seen
    monitor: bool = False  # count requests, which slows the server

    # Filled in for each round.
    seconds: float = 0
    warmup: float = 0
    tag: str = ""
    urls: list[str] = field(default_factory=list)  # for the library
    nodes: list[str] = field(default_factory=list)  # the primaries, with no delay
