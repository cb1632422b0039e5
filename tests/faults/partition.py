"""Cuts a primary off together with one client. Run by test_partitions.py in a network namespace of its own."""

import json
import multiprocessing
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress

import redlatch
from redlatch import LockError, testing
from tests.faults.losses import patient_cluster, small_cluster, starve
from tests.faults.scene import HELD, NAMES, Scene, attempt, token
from tests.support.waiting import until

HOSTS = [f"127.0.0.{number}" for number in range(2, 8)]
STRANDED_CLIENT = "127.0.0.99"
KINDS = ["lock", "write", "read", "semaphore"]
GRACE = 2


def cut_off(*hosts):
    side = "{" + ", ".join(hosts) + "}"
    rules = [
        "add table ip partition",
        "add chain ip partition input { type filter hook input priority 0; }",
        f"add rule ip partition input ip saddr {side} ip daddr != {side} drop",
        f"add rule ip partition input ip saddr != {side} ip daddr {side} drop",
    ]
    subprocess.run(["nft", "; ".join(rules)], check=True)


def connect_from(host):
    connect = socket.socket.connect

    def bind_and_connect(sock, address):
        sock.bind((host, 0))
        connect(sock, address)

    socket.socket.connect = bind_and_connect


def stay_with_the_old_primary(url, primary, pipe):
    """Holds every name for as long as it can, and tries to take it again whenever it has lost it."""
    connect_from(STRANDED_CLIENT)
    locks = redlatch.connect(url, grace=GRACE, ttl=GRACE)
    wanted = {kind: HELD[kind](locks, NAMES[kind]) for kind in KINDS}
    leases = {kind: lock.acquire(timeout=10) for kind, lock in wanted.items()}
    report = {kind: {"until": 0, "token": 0} for kind in KINDS}
    pipe.send("holding")
    while not pipe.poll(0.01):
        for kind, lease in leases.items():
            if remaining := lease.remaining:
                report[kind] = {"until": time.monotonic() + remaining, "token": token(lease, kind)}
                continue
            with suppress(LockError):
                lease.release()
            if isinstance(again := attempt(wanted[kind]), redlatch.Lease):
                leases[kind] = again
    with primary.redis() as client:
        pipe.send({"old": report, "old role": client.info("replication")["role"]})


def deploy(topology):
    """The deployment, the replica that will take over, and the servers that are cut off."""
    if topology == "sentinel":
        group = testing.sentinel(hosts=HOSTS[:5])
        return group, group.servers[1], [group.servers[0], group.sentinels[0]]
    if topology.startswith("lone primary"):
        stack = ExitStack()
        stack.servers = nodes = small_cluster(stack, 1, int(topology[-1]), HOSTS)
        return stack, nodes[1], nodes[:1]
    # The old primary takes writes until the end.
    group = patient_cluster(hosts=HOSTS)
    return group, group.servers[3], group.servers[:1]


def main(topology):
    group, heir, stranded = deploy(topology)
    primary = stranded[0]
    url = group.url if topology == "sentinel" else group.servers[1].url
    with group, Scene(group, url, grace=GRACE, ttl=GRACE) as scene:
        scene.skip_grace()
        starve(heir, primary)
        ours, theirs = multiprocessing.Pipe()
        context = multiprocessing.get_context("fork")
        context.Process(target=stay_with_the_old_primary, args=(url, primary, theirs), daemon=True).start()
        assert ours.poll(20) and ours.recv() == "holding"
        cut_off(STRANDED_CLIENT, *(node.host for node in stranded))
        if topology != "sentinel":
            with heir.redis() as client:
                client.execute_command("CLUSTER", "FAILOVER", "FORCE" if topology == "cluster" else "TAKEOVER")

        rivals, entries = scene.rivals(), {}

        def all_entered():
            for kind in set(KINDS) - set(entries):
                if isinstance(lease := attempt(rivals[kind]), redlatch.Lease):
                    entries[kind] = {"from": time.monotonic(), "token": token(lease, kind)}
            return len(entries) == len(KINDS)

        until(all_entered, 60)
        ours.send("report")
        assert ours.poll(30)
        print(json.dumps(ours.recv() | {"new": entries}))


if __name__ == "__main__":
    # A new namespace's loopback is down, so this refuses to touch the firewall of a real network.
    assert subprocess.check_output(["ip", "link", "show", "up"]) == b"", "run this under `unshare --net`"
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    main(sys.argv[1])
