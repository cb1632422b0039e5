"""What one contract test works with: a face, a deployment and a prefix of its own."""

import inspect
import re
import subprocess
import sys
import time
import uuid
from pathlib import Path

from .faces import PATIENCE
from .kinds import kinds_on
from .topologies import GRACE, HOST, REDLOCKS

RECORD = re.compile(rb"~redlatch:[^:]+:(state|index|canary|node|node-canary)")


def leftovers(node, prefix):
    """Everything under the prefix, but for the records as they are when no name is in use."""
    found = []
    for key in node.keys(prefix + "*"):
        record = RECORD.fullmatch(key[len(prefix) :])
        if record is None:
            found.append(key)
        elif record[1] == b"state":
            found += [field for field in node.hkeys(key) if not field.startswith(b"#")]
        elif record[1] == b"index":
            found += filter(None, node.zrange(key, 0, -1))
    return found


class Stage:
    def __init__(self, face, topology, site):
        self.face = face
        self.topology = topology
        self.site = site
        self.is_redlock = topology in REDLOCKS
        self.kinds = kinds_on(topology)
        self.prefix = f"{uuid.uuid4().hex[:12]}:"
        self.sleep, self.spawn, self.result = face.sleep, face.spawn, face.result
        if HOST in ("kvrocks", "no-info"):
            site.skip_first_pause(self.prefix)
        self._target = site.target(face)
        self._clients = []
        self._processes = []
        self.locks, self.rival = self.connect(), self.connect()

    def connect(self, **options):
        self._clients.append(self.face.connect(self._target, **{"prefix": self.prefix, "grace": GRACE} | options))
        return self._clients[-1]

    async def together(self, *coroutines):
        """Runs each in a thread or task of its own."""
        return [await self.result(job) for job in [self.spawn(coroutine) for coroutine in coroutines]]

    async def elsewhere(self, coroutine):
        return await self.result(self.spawn(coroutine))

    async def every_kind(self, scenario):
        """For scenarios that sit through a lease: the kinds share the wait."""
        await self.together(*map(scenario, self.kinds))

    async def until(self, condition, timeout=PATIENCE / 2):
        deadline, pause = time.monotonic() + timeout, 0.002
        while True:
            result = condition()
            if result := (await result if inspect.isawaitable(result) else result):
                return result
            assert time.monotonic() < deadline, f"still not so after {timeout} s"
            await self.sleep(pause := min(pause * 1.5, 0.05))

    async def queued(self, name, count=1):
        async def all_there():
            return len((await self.locks.status(name)).waiters) == count

        await self.until(all_there)

    async def enqueue(self, name, *coroutines):
        """Starts waiters, each once the one before it has its place."""
        jobs = []
        for coroutine in coroutines:
            jobs.append(self.spawn(coroutine))
            await self.queued(name, len(jobs))
        return jobs

    async def is_free(self, lock):
        """Whether a stranger could take the lock now."""

        async def attempt():
            if lease := await lock.acquire(blocking=False):
                await lease.release()
            return lease is not None

        return await self.elsewhere(attempt())

    def leftovers(self):
        if self.topology == "memory":
            return self.site.leftovers(self.prefix)
        return [each for node in self.site.primaries.values() for each in leftovers(node, self.prefix)]

    async def nothing_left(self):
        """The wait, for Redlock's slower nodes, is too short for a lease of 30 s to lapse."""
        try:
            await self.until(lambda: not self.leftovers(), timeout=5)
        except AssertionError:
            raise AssertionError(f"left behind: {self.leftovers()[:10]}") from None

    def scripts_run(self):
        """So far, for each primary."""
        counts = [node.info("commandstats") for node in self.site.primaries.values()]
        return [sum(each.get(f"cmdstat_{name}", {}).get("calls", 0) for name in ("eval", "evalsha")) for each in counts]

    def requests_since(self, earlier):
        """The most scripts that any primary has run since `scripts_run` gave `earlier`."""
        return max((now - then for now, then in zip(self.scripts_run(), earlier, strict=True)), default=0)

    def process(self, role, *arguments):
        """Another process with this face, deployment and prefix. See `others.py`."""
        setting = self.face.name, self.topology, self.site.url, self.prefix
        command = [sys.executable, "-m", "tests.contract.others", role, *setting, *map(str, arguments)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._processes.append(subprocess.Popen(command, cwd=Path(__file__).parents[2], text=True, **pipes))
        return self._processes[-1]

    async def perform(self, test):
        try:
            await test
        finally:
            for process in self._processes:
                process.kill()
                process.communicate()
            for client in self._clients:
                await client.aclose()
            for own in self._target if isinstance(self._target, list) else [self._target]:
                if not isinstance(own, str):
                    await own.aclose() if self.face.name == "asyncio" else own.close()
