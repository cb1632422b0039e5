"""The servers, proxies and library processes of one run."""

import contextlib
import json
import os
import secrets
import select
import signal
import subprocess
import sys
import time
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

from redlatch import testing

from .delay import round_trips
from .job import Failed
from .libraries import LIBRARIES

ROOT = Path(__file__).parent.parent
# The default grace is 10 s, and a server gives its age in whole seconds, rounded either way.
OLD_ENOUGH = 12
PATIENCE = 120
TOPOLOGIES = {
    "standalone": testing.server,
    "crowded": testing.server,
    "sentinel": testing.sentinel,
    "redlock": testing.redlock,
    "cluster": partial(testing.cluster, replicas=0, node_timeout=15),
}


class Rig(contextlib.ExitStack):
    def __init__(self, quick=False):
        super().__init__()
        self.quick = quick
        self.skips_grace = False
        self.deployments = {}
        self.versions = {}
        self.round_trips = {}  # by the delay asked for: the median without the relay, and with it
        self._workers = {}
        self._proxies = {}

    def start(self, topologies, skip_grace):
        """Start the servers, and return once they grant. Clients have the default grace, unless it is skipped."""
        self.skips_grace = skip_grace
        self.enter_context(patch.dict(os.environ))
        os.environ.pop("REDLATCH_GRACE", None)
        if skip_grace:
            os.environ["REDLATCH_GRACE"] = "0"
        for name in sorted(topologies):
            deployment = self.deployments[name] = self.enter_context(TOPOLOGIES[name]())
        with deployment.servers[0].redis() as client:
            info = client.info("server")
        self.server = info.get("server_name", "redis").title(), info.get("valkey_version", info["redis_version"])
        time.sleep(0 if skip_grace else OLD_ENOUGH)

    def scaled(self, size):
        return min(size, max(size // 100, 100)) if self.quick else size

    def run(self, job, seconds):
        """The figures of one round."""
        deployment = self.deployments[job.topology]
        job = replace(
            job,
            size=self.scaled(job.size),
            tasks=self.scaled(job.tasks),
            names=self.scaled(job.names),
            seconds=seconds,
            warmup=min(seconds / 4, 0.5),
            tag=secrets.token_hex(4),
            urls=self._delayed(deployment, job.delay) if job.delay else deployment.url.split(),
            nodes=[node.url for node in deployment.primaries()],
        )
        worker = self._worker(job.library)
        print(json.dumps(asdict(job)), file=worker.stdin, flush=True)
        answered = select.select([worker.stdout], (), (), 2 * seconds + PATIENCE)[0]
        if not (line := answered and worker.stdout.readline()):
            _stop(self._workers.pop(job.library))
            raise Failed(f"the process of {job.library} {'died' if answered else 'hung'}")
        reply = json.loads(line)
        if "error" in reply:
            raise Failed(reply["error"])
        self._note_versions(LIBRARIES[job.library], reply["versions"])
        return reply["figures"]

    def _note_versions(self, library, versions):
        if library.pins_redis_py:
            versions = {library.distribution: f"{versions[library.distribution]} (on redis {versions['redis']})"}
        self.versions |= versions

    def _spawn(self, module, *arguments, env=None):
        command, pipe = [sys.executable, "-m", f"benchmarks.{module}", *map(str, arguments)], subprocess.PIPE
        child = subprocess.Popen(command, cwd=ROOT, env=env, stdin=pipe, stdout=pipe, text=True, process_group=0)
        self.callback(_stop, child)
        return child

    def _worker(self, name):
        if name not in self._workers:
            library = LIBRARIES[name]
            env = os.environ | {"PYTHONPATH": _own_packages(library.distribution)} if library.pins_redis_py else None
            self._workers[name] = self._spawn("worker", name, env=env)
        return self._workers[name]

    def _delayed(self, deployment, delay):
        if (deployment, delay) not in self._proxies:
            ports = self._relay([node.port for node in deployment.servers], delay)
            self._proxies[deployment, delay] = [f"redis://127.0.0.1:{port}/0" for port in ports]
        return self._proxies[deployment, delay]

    def _relay(self, ports, delay):
        """Start a relay that adds `delay` in all, its own work and its timer's lateness included."""
        relay = self._spawn("delay", *ports)
        stand_ins = [int(port) for port in relay.stdout.readline().split()]

        def holding(seconds):
            print(seconds, file=relay.stdin, flush=True)
            relay.stdout.readline()
            return round_trips(stand_ins[0])

        direct = round_trips(ports[0])
        # By the lower quartiles, which other work on the machine disturbs least.
        excess = holding(delay)[0] - direct[0] - delay
        self.round_trips[delay] = direct[1], holding(max(delay - excess, delay / 2))[1]
        return stand_ins


def _stop(child):
    if child.returncode is None:
        os.killpg(child.pid, signal.SIGKILL)
        child.communicate()


def _own_packages(distribution):
    directory = ROOT / ".cache" / "benchmarks" / distribution
    if not any(directory.glob("*.dist-info")):
        install = ["uv", "pip", "install", "--quiet", "--python", sys.executable, "--target", directory]
        output([sys.executable, "-m", *install, distribution, "hiredis"])
    return str(directory)


def output(command, env=None):
    """What a command prints, if it succeeds."""
    command = [str(word) for word in command]
    try:
        done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Failed(str(error)) from None
    if done.returncode:
        raise Failed(f"{done.stdout[-1000:]}{done.stderr[-2000:]}\n{' '.join(command)}: exit status {done.returncode}")
    return done.stdout
