"""One library's process. It reads a job per line, forks fresh clients to do it, and writes a line of figures."""

import contextlib
import importlib
import itertools
import json
import multiprocessing
import sys
import tempfile
import time
import traceback
from importlib.metadata import version
from threading import BrokenBarrierError

import redis

from .job import Failed, Job
from .libraries import LIBRARIES
from .workloads import WORKLOADS, Counter

forking = multiprocessing.get_context("fork")
ONLOOKER = "onlooker"
# Time for every process to leave the barrier, so that they start together.
HEAD_START = 0.01


class Seat:
    """A client process's place in a round. It meets the worker twice before the timed part and twice after."""

    def __init__(self, job, counter):
        self.index = 0
        self.count = job.processes + job.outsider
        self.counter = counter
        self.meet = forking.Barrier(self.count + 1)
        self.start = forking.RawValue("d")
        self._seconds = job.seconds

    @contextlib.contextmanager
    def timed(self):
        self.meet.wait()
        self.meet.wait()
        time.sleep(max(0, self.start.value - time.monotonic()))
        yield self.start.value + self._seconds
        self.meet.wait()
        self.meet.wait()


def _sit(job, seat, pipe):
    try:
        pipe.send(WORKLOADS[job.workload](job, seat))
    except BrokenBarrierError:
        pipe.send({})
    except BaseException:
        seat.meet.abort()
        pipe.send({"error": traceback.format_exc()})


def _cpu(nodes):
    return sum(info["used_cpu_sys"] + info["used_cpu_user"] for info in (node.info("cpu") for node in nodes))


def _watch(job, seat, nodes, first_id):
    """What the servers see of the timed part."""
    node = nodes[0]
    seat.meet.wait()
    with node.monitor() if job.monitor else contextlib.nullcontext() as monitor:
        seat.counter.write(0)
        cpu = _cpu(nodes)
        seat.start.value = time.monotonic() + HEAD_START
        seat.meet.wait()
        seat.meet.wait()
        seen = {"cpu": _cpu(nodes) - cpu}
        clients = node.client_list()
        own = {client["addr"].rpartition(":")[2] for client in clients if client["name"] == ONLOOKER}
        seen["connections"] = sum(int(client["id"]) > first_id and client["name"] != ONLOOKER for client in clients)
        node.echo(ONLOOKER)
        seat.meet.wait()
        if monitor:
            seen["sent"] = 0
            while (line := monitor.next_command())["command"] != f"ECHO {ONLOOKER}":
                seen["sent"] += line["client_type"] == "tcp" and line["client_port"] not in own
    return seen


def _play(job, seat):
    nodes = [redis.Redis.from_url(url, client_name=ONLOOKER) for url in job.nodes]
    first_id, seen, children = nodes[0].client_id(), {}, []
    for index in range(seat.count):
        seat.index = index
        ours, theirs = forking.Pipe(duplex=False)
        child = forking.Process(target=_sit, args=(job, seat, theirs))
        child.start()
        theirs.close()
        children.append((child, ours))
    with contextlib.suppress(BrokenBarrierError):
        seen = _watch(job, seat, nodes, first_id)
    tallies = [pipe.recv() for _, pipe in children]
    for child, _ in children:
        child.kill()
        child.join()
    for node in nodes:
        node.close()
    for tally in tallies:
        if "error" in tally:
            raise Failed(tally["error"])
    return seen, tallies


def _waits(tallies):
    waits = [entered - asked for tally in tallies for asked, entered, *_ in tally["visits"]]
    return sorted(itertools.chain(waits, *(tally.get("unserved waits", ()) for tally in tallies)))


def check(library, visits, counted):
    """Fail unless holders took turns, and had rising tokens. The counter gives their order, across processes too."""
    if counted != len(visits):
        raise Failed(f"{library} did not exclude: {len(visits) - counted:,} of {len(visits):,} updates were lost")
    tokens = [token for _, token in sorted(visit[3:] for visit in visits) if token is not None]
    for earlier, later in itertools.pairwise(tokens):
        if later <= earlier:
            raise Failed(f"the tokens of {library} did not rise: {later} held after {earlier}")


def measure(job):
    with tempfile.TemporaryFile() as file:
        seat = Seat(job, Counter(file.fileno()))
        seen, tallies = _play(job, seat)
        counted = seat.counter.read()
    if job.workload == "hold":
        return tallies[0]
    if job.workload == "wait":
        return {"connections": seen["connections"], "chatter": seen["sent"] / job.tasks / job.seconds}

    start, uses, crowd = seat.start.value, sum(tally["uses"] for tally in tallies), tallies[: job.processes]
    rate = uses / (max(tally["finished"] for tally in tallies) - start)
    figures = {"rate": rate, "cpu": seen["cpu"] / uses, "shard": uses / seen["cpu"]}
    if job.monitor:
        figures["requests"] = seen["sent"] / uses
    if job.hot:
        check(job.library, [visit for tally in tallies for visit in tally["visits"]], counted)
        waits = _waits(crowd)
        figures |= {"waits": waits, "worst": waits[-1], "p99": waits[len(waits) * 99 // 100]}
    if job.hot and not job.drain:
        # Pollers sleep on past the end with the lock free, which must not count against them.
        end = start + job.seconds
        visits = (visit for tally in crowd for visit in tally["visits"])
        held = [min(left, end) - entered for _, entered, left, *_ in visits if entered < end]
        figures |= {"rate": len(held) / job.seconds, "busy": sum(held) / job.seconds}
    if job.arrivals:
        figures["served"] = sum(tally["served"] for tally in crowd) / sum(tally["buyers"] for tally in crowd)
    if job.outsider:
        figures["outsider"] = _waits(tallies[-1:])[-1]
    return figures


def main(name):
    library, replies, sys.stdout = LIBRARIES[name], sys.stdout, sys.stderr
    importlib.import_module(library.module)
    versions = {each: version(each) for each in (library.distribution, "redis", "hiredis")}
    for line in sys.stdin:
        try:
            reply = {"figures": measure(Job(**json.loads(line))), "versions": versions}
        except Failed as error:
            reply = {"error": str(error)}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
