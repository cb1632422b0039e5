"""The client processes."""

import asyncio
import ctypes
import logging
import multiprocessing
import os
import signal
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from random import Random

import redis.asyncio

import redlatch
import redlatch.asyncio

from . import peers
from .arenas import until
from .bystanders import bystanders
from .history import Journal, now
from .network import connect_from
from .plan import CHANGING_WORKER, GRACE, PEERS, RAISED_GRACE, TTL, Plan
from .workload import Worker, roles

MOST_WORKERS, MOST_ACTORS = 64, 48
# The first worker of each face is never killed, so that its memory can show a leak.
FACES = ("blocking", "asyncio")
FINISH_WITHIN = 30
# For a worker of each face, so that its callers share a place in the queue even when the machine is overloaded.
LOOSE_ORDER = 0.5
PR_SET_PDEATHSIG = 1

_forks = multiprocessing.get_context("fork")


class Board(ctypes.Structure):
    """Memory that the harness and the workers share."""

    _fields_ = (
        ("stopping", ctypes.c_bool),
        ("rest", ctypes.c_double),  # the longest pause between an actor's jobs
        ("acquisitions", ctypes.c_long * MOST_WORKERS),
        ("moving", ctypes.c_bool),
        ("home", ctypes.c_int),  # which of a worker's two clients is in use
        ("at_work", ctypes.c_bool * MOST_ACTORS * MOST_WORKERS),
    )


class Workers:
    def __init__(self, plan: Plan, arena, store, directory: Path, journal: Journal):
        self._plan, self._arena, self._store = plan, arena, store
        self._directory, self._journal = directory, journal
        self._started = 0
        self.board = _forks.RawValue(Board, False, 0.01)
        self.addresses = [f"127.0.1.{1 + index}" for index in range(plan.workers)]
        self._processes = [self._start(index) for index in range(plan.workers)]

    @property
    def acquisitions(self):
        return sum(self.board.acquisitions)

    def memory(self):
        """Resident bytes of the workers that are never killed."""
        pages = (Path(f"/proc/{process.pid}/statm").read_text().split()[1] for process in self._processes)
        return {face: int(count) * os.sysconf("SC_PAGESIZE") for face, count in zip(FACES, pages, strict=False)}

    def kill_one(self, random):
        index = random.randrange(len(FACES), len(self._processes))
        process = self._processes[index]
        process.kill()
        process.join()
        self._journal.write("kill", process.name)
        self.board.at_work[index][:] = [False] * MOST_ACTORS
        self._processes[index] = self._start(index)

    @contextmanager
    def frozen(self, index):
        pid = self._processes[index].pid
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    def move(self, home):
        """As a move must be made: the old server's last job ends before the new one's first begins."""
        self.board.moving = True
        until(lambda: not any(map(any, self.board.at_work)), "the workers to finish their jobs")
        time.sleep(GRACE / 2)
        self.board.home, self.board.moving = home, False

    def finish(self):
        """Every actor must get through once more, and end."""
        self.board.stopping, deadline = True, now() + FINISH_WITHIN
        for process in self._processes:
            process.join(max(deadline - now(), 0))
            if process.exitcode:
                self._journal.write("actor", process.name, process.name, f"exit code {process.exitcode}", now())

    def close(self):
        for process in self._processes:
            process.kill()
            process.join()

    def _start(self, index):
        self._started += 1
        awaits = index % 2 == 1 and self._plan.library not in PEERS
        process = _forks.Process(target=self._work, args=(index, awaits), name=f"{FACES[awaits]}{self._started}")
        process.start()
        return process

    def _work(self, index, awaits):
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        logging.disable()
        connect_from(self.addresses[index])
        plan, name = self._plan, multiprocessing.current_process().name
        changing = index == CHANGING_WORKER and plan.library == "redlatch" and not plan.comparing
        for function, *arguments in bystanders(plan, self._arena, index):
            threading.Thread(target=function, args=arguments, daemon=True).start()
        if plan.library in PEERS:
            homes = [peers.Client(plan.library, plan.topology, self._arena.deployment)] * 2
            errors = peers.ERRORS
        else:
            connect = redlatch.asyncio.connect if awaits else redlatch.connect
            grace = 0 if plan.library != "redlatch" else RAISED_GRACE if changing else GRACE
            options = {"ttl": TTL, "grace": grace} | ({"order_within": LOOSE_ORDER} if index % 3 == 0 else {})
            homes = [connect(target, **options) for target in (self._arena.target, self._store.url)]
            errors = redlatch.LockUnavailable, redlatch.LockLost
        store = (redis.asyncio if awaits else redis).Redis.from_url(self._store.url, socket_timeout=None)
        sleep = asyncio.sleep if awaits else time.sleep
        worker = Worker(name, Journal(self._directory, name), self.board, index, homes, errors, store, sleep)
        actors = [
            worker.act(number, role, Random(f"{plan.seed} {self._started} {number}"))
            for number, role in enumerate(roles(plan, awaits, changing))
        ]
        if awaits:
            asyncio.run(_as_tasks(actors))
        else:
            _as_threads(actors)


async def _as_tasks(actors):
    await asyncio.gather(*actors)


def _as_threads(actors):
    def drive(actor):
        with suppress(StopIteration):
            actor.send(None)

    threads = [threading.Thread(target=drive, args=(actor,)) for actor in actors]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
