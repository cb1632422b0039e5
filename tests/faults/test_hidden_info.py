"""Servers that tell scripts little or nothing about themselves."""

from contextlib import ExitStack

import pytest

from redlatch import LockRecovering, LockUnavailable, testing
from tests.faults.losses import age, command, follow, starve
from tests.faults.scene import Scene, attempt
from tests.support.imitations import NO_INFO, TRAITS, imitate
from tests.support.proxy import Proxy
from tests.support.waiting import until


@pytest.fixture
def stack():
    with ExitStack() as started:
        yield started


@pytest.fixture(params=sorted(TRAITS.keys() - {"no identity"}))
def trait(request, monkeypatch):
    imitate(request.param, monkeypatch)


@pytest.mark.parametrize("copy", ["empty", "stale", "stale log"])
def test_a_restart_is_noticed(stack, trait, copy):
    node = stack.enter_context(
        testing.server(f"appendonly {'yes' if copy == 'stale log' else 'no'}", "appendfsync always")
    )
    scene = stack.enter_context(Scene(node))
    scene.skip_grace()
    if copy == "stale":
        command(node, "SAVE")
    elif copy == "stale log":
        command(node, "CONFIG", "SET", "appendonly", "no")
    paused = scene.hold_and_pause()
    node.restart()
    scene.assert_outwaited(paused)


def test_a_failover_is_noticed_and_live_holders_keep_their_leases(stack, trait):
    first, second = (stack.enter_context(testing.server()) for _ in range(2))
    follow(second, first)
    address = stack.enter_context(Proxy(first))
    scene = stack.enter_context(Scene(first, address.url, grace=4))
    scene.skip_grace()
    starve(second, first)
    leases = scene.hold()
    first.kill()
    command(second, "REPLICAOF", "NO", "ONE")
    address.point_at(second)
    scene.assert_kept(leases)


def test_a_first_use_that_cannot_be_proved_waits_one_grace_and_later_ones_do_not(connect):
    with testing.server(NO_INFO) as node:
        assert isinstance(attempt(connect(node.url, grace=1).lock("a")), LockRecovering)
        connect(node.url, grace=1).lock("a").acquire(timeout=2).release()
        assert connect(node.url, grace=1).lock("a").acquire(blocking=False)


def test_users_with_and_without_info_share_a_server_and_cause_each_other_no_pause(connect):
    with testing.server("user blind on >pw ~* &* +@all -info") as node:
        age(node, grace=2)
        urls = node.url, f"redis://blind:pw@{node.address}"
        clients = [connect(url, grace=1) for url in urls]
        for locks in [*clients, *(connect(url, grace=1) for url in urls), *clients]:
            locks.lock("a").acquire(blocking=False).release()


def test_a_server_with_no_identity_is_refused_with_the_cure(server, connect, monkeypatch):
    imitate("no identity", monkeypatch)
    for lock in (locks := connect(server.url, grace=1)).lock("a"), locks.semaphore("b", 2), locks.multi(["c", "d"]):
        with pytest.raises(LockUnavailable, match="durable=True"):
            lock.acquire()
    assert locks.statuses() == []
    assert connect(server.url, grace=0).lock("a").acquire(blocking=False)


def test_a_client_that_is_already_connected_notices_a_promoted_copy(stack, connect):
    first, second = (stack.enter_context(testing.server("user app on >secret ~* &* +@all -info")) for _ in range(2))
    follow(second, first)
    address = stack.enter_context(Proxy(first))
    holder, rival = (connect(f"redis://app:secret@{at.url.partition('://')[2]}", grace=3) for at in (first, address))
    rival.lock("warm").acquire().release()
    command(first, "SET", "last", 1)
    until(lambda: command(second, "GET", "last"))
    starve(second, first)
    lease = holder.lock("a").acquire()
    first.kill()
    command(second, "REPLICAOF", "NO", "ONE")
    address.point_at(second)
    assert rival.lock("a").acquire(timeout=10)
    assert not lease.valid
