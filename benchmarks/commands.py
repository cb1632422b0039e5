"""Entrants that are whole programs: Python's start, the `redlatch` command, and the Redisson driver."""

import asyncio
import contextlib
import json
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import redlatch

from .rig import ROOT, output
from .workloads import take_many

REDLATCH = Path(sys.executable).with_name("redlatch")
JVM_WARMUP = 8


@dataclass(frozen=True)
class Command:
    words: tuple
    topology: str = "standalone"
    holding: str = ""  # a name that is held when the command starts

    def run(self, rig, seconds):
        url = rig.deployments[self.topology].url
        with redlatch.connect(url) as locks:
            if self.holding:
                locks.lock(self.holding).acquire()
            began = time.monotonic()
            output(self.words, env=os.environ | {"REDLATCH_URL": url})
            return {"time": time.monotonic() - began}


def python(code):
    return Command((sys.executable, "-c", code))


def cli(arguments, **options):
    return Command((REDLATCH, *arguments.split()), **options)


@dataclass(frozen=True)
class Redisson:
    NEEDS = ("java", "mvn")

    lock: str
    names: str
    threads: int
    topology: str = "standalone"

    def run(self, rig, seconds):
        url, warmup = rig.deployments[self.topology].url, 1 if rig.quick else JVM_WARMUP
        arguments = url, self.lock, self.names, self.threads, warmup, seconds
        result = json.loads(output([ROOT / "java" / "run.sh", "bench", *arguments]).splitlines()[-1])
        return {"rate": result["acquisitions"] / result["seconds"]}


@contextlib.contextmanager
def crowded(rig):
    """100,000 held locks among a million other keys."""
    server, held, over = rig.deployments["crowded"], threading.Event(), threading.Event()

    async def keep():
        async with redlatch.asyncio.connect(server.url) as locks:
            await take_many(locks, "job", rig.scaled(100_000))
            held.set()
            await asyncio.to_thread(over.wait)

    with server, ThreadPoolExecutor(1) as pool:
        with server.redis(socket_timeout=60) as client:
            client.execute_command("DEBUG", "POPULATE", rig.scaled(1_000_000))
        keeper = pool.submit(asyncio.run, keep())
        keeper.add_done_callback(lambda _: held.set())
        try:
            held.wait()
            yield
        finally:
            over.set()
            keeper.result()
