"""One run, from starting the servers to the checker's verdict."""

import multiprocessing
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from redlatch import testing

from . import checker
from .arenas import ARENAS, Arena, until
from .faults import Scene, inflict, schedule
from .history import Journal, now
from .network import Network
from .plan import GRACE, TTL, Plan
from .workers import Workers


@dataclass
class Outcome:
    plan: Plan
    seconds: float
    acquisitions: int
    updates: int
    faults: list[checker.Fault]
    violations: list[checker.Violation]
    memory: list[dict[str, int]]  # bytes, sampled between faults
    history: Path | None  # kept only if redlatch broke a promise

    @property
    def complete(self):
        return self.acquisitions >= self.plan.acquisitions and len(self.faults) >= self.plan.faults

    def cause(self, violation) -> checker.Fault | None:
        """The last fault that began before it."""
        return next((fault for fault in reversed(self.faults) if fault.start <= violation.at), None)


def run_all(plans: list[Plan], jobs: int) -> list[Outcome]:
    """Each in a new process, which gets a network namespace of its own."""
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        return list(pool.map(_run, plans))


def _run(plan: Plan) -> Outcome:
    started = now()
    network = Network() if plan.namespace else None
    directory, kept = Path(tempfile.mkdtemp(prefix="redlatch-chaos-")), None
    try:
        journal, arena = Journal(directory, "harness"), ARENAS[plan.topology]()
        with (
            arena.deployment,
            testing.server() as store,
            closing(Workers(plan, arena, store, directory, journal)) as workers,
        ):
            memory = _disturb(plan, arena, workers, network, journal, started + plan.seconds)
            workers.finish()
        history = checker.load(directory)
        violations = checker.check(history, readers_share_tokens=plan.topology == "redlock")
        kept = directory if violations and plan.library == "redlatch" else None
    finally:
        if not kept:
            shutil.rmtree(directory)
    acquisitions = len({span.grant for span in history.spans})
    return Outcome(plan, now() - started, acquisitions, len(history.updates), history.faults, violations, memory, kept)


def _disturb(plan, arena, workers, network, journal, deadline):
    memory = []

    def rest(seconds):
        time.sleep(seconds)
        memory.append(workers.memory() | {"server": _server_memory(arena)})

    until(lambda: workers.acquisitions, "the first acquisition")
    rest(GRACE)
    for done, (kind, random) in enumerate(schedule(plan)):
        if now() > deadline:
            break
        # Spreads the acquisitions over all the faults, and leaves spare time to the other runs.
        ahead = workers.acquisitions > plan.acquisitions * (done + 1) / plan.faults
        workers.board.rest = 0.1 if ahead else 0.01
        start = now()
        inflict(kind, Scene(arena, workers, network, random), alone=plan.comparing)
        journal.write("fault", kind, start, now())
        # In a mixed run, some faults strike during the last one's grace period.
        rest(TTL + GRACE if plan.comparing else random.uniform(0, 4 * GRACE))
    workers.board.rest = 0.01
    while workers.acquisitions < plan.acquisitions and now() < deadline:
        rest(1)
    return memory


def _server_memory(arena: Arena) -> int:
    """The most that any server uses, leaving out the replication backlog, which fills to a fixed size."""

    def used(server):
        with server.redis() as client:
            memory = client.info("memory")
        return memory["used_memory"] - memory["mem_replication_backlog"]

    return max(map(used, arena.deployment.servers))
