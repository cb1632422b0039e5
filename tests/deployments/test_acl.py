"""The ACL rules in docs/hosted.md, applied as they are written there."""

import re
from pathlib import Path

import pytest

from redlatch import testing
from tests.faults.losses import command, patient_cluster
from tests.faults.scene import NAMES, Scene, token
from tests.support.waiting import until

PAGE = (Path(__file__).parents[2] / "docs" / "hosted.md").read_text()
APP, WATCHER = (line.split() for line in re.findall(r"^ACL SETUSER .*", PAGE, re.MULTILINE))


def extra(purpose):
    return re.search(rf"^\| {re.escape(purpose)} \| [^`]*`(.*)` \|$", PAGE, re.MULTILINE)[1].replace("\\", "").split()


def as_app(url):
    return re.sub(r"://(:admin@)?", "://app:secret@", url)


def denials(node):
    """redis-py names itself with CLIENT SETINFO, and goes on if it may not. So does our probe for a Cluster."""
    entries = (dict(zip(entry[::2], entry[1::2], strict=True)) for entry in command(node, "ACL", "LOG", 100))
    denied = {entry[b"object"] for entry in entries if not entry[b"object"].startswith((b"client", b"cluster"))}
    # Redis 6.2 logs PUBSUB SHARDNUMSUB, which it lacks, under the bare command.
    return denied - {b"pubsub"}


def use_every_feature(scene, nodes):
    scene.skip_grace()
    leases, locks = scene.hold(), scene.client()
    for kind, lock in scene.rivals().items():
        assert lock.acquire(timeout=0.1) is None
        leases[kind].extend(30)
    assert len(locks.statuses()) == len(NAMES) + 1
    assert locks.lock(NAMES["lock"]).locked()
    for node in nodes:
        command(node, "FLUSHALL")
    scene.assert_kept(leases)
    assert locks.force_release(NAMES["lock"], token=token(leases["lock"], "lock"))
    until(lambda: not leases["lock"].valid)
    countdown = locks.countdown("gate", 1)
    assert not countdown.wait(0.1)
    assert countdown.count_down() == 0
    assert [locks.once("result", lambda: 42, keep=60) for _ in range(2)] == [42, 42]
    # Often enough for the sweep of dead clients' records to run.
    for _ in range(40):
        locks.lock("often").acquire().release()


def test_the_rules_for_a_server():
    with testing.server(password="admin") as node:
        command(node, *APP)
        with Scene(node, as_app(node.url).removesuffix("0") + "5") as scene:
            use_every_feature(scene, [node])
        # A forced release tries both ways to tell the holder.
        assert denials(node) <= {b"spublish", b"pubsub|shardnumsub"}


def test_the_rules_for_a_cluster(connect):
    with patient_cluster(password="admin") as cluster:
        rules = [*APP, *extra("Cluster"), *extra("`replicas=N`"), *extra("`lease.execute()`")]
        if not command(cluster.servers[0], "INFO", "server")["redis_version"].startswith("6."):
            rules += extra("Cluster on Redis 7 or later, or Valkey")
        for node in cluster.servers:
            command(node, *rules)
        with Scene(cluster, as_app(cluster.url)) as scene:
            use_every_feature(scene, cluster.primaries())
        with connect(as_app(cluster.url), replicas=1).lock("{x}", wait=20) as lease:
            assert lease.execute(("SET", "lock:{x}data", 1)) == [b"OK"]
        assert not any(denials(node) for node in cluster.servers)


def test_the_rules_for_sentinels(face):
    with testing.sentinel(password="admin", sentinel_password="admin", down_after=30) as group:
        for node in group.servers:
            command(node, *APP)
        for node in group.sentinels:
            command(node, *WATCHER)
        url = as_app(group.url).partition("?")[0] + "?sentinel_username=watcher&sentinel_password=secret"
        face.assert_hands_over(url)
        assert not any(denials(node) for node in [*group.servers, *group.sentinels])


@pytest.mark.parametrize(("without", "ttl"), [("resetchannels", 600), ("-subscribe", 600), ("-publish", 3)])
def test_a_user_who_cannot_be_woken_is_served_by_polling_or_at_a_heartbeat(face, without, ttl):
    with testing.server(password="admin") as node:
        command(node, *APP, without)
        holder, rival = (face.connect(as_app(node.url), ttl=ttl) for _ in range(2))
        lease = face.do(holder.lock("a").acquire)
        waiter = face.start(rival.lock("a").acquire, timeout=30)
        with pytest.raises(TimeoutError):
            waiter.result(0.5)
        face.do(lease.release)
        assert waiter.result(10)
