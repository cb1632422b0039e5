"""Each request waits out its own grace, whatever other clients have chosen."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from redlatch import LockRecovering, testing
from tests.faults.losses import command
from tests.faults.scene import GRACE, NAMES, Scene, answer, attempt, name_on
from tests.support.waiting import until


@pytest.mark.parametrize("lower", [0, 0.2])
@pytest.mark.parametrize("deploy", [testing.server, lambda: testing.cluster(replicas=0)], ids=["server", "cluster"])
def test_a_lower_grace_that_notices_the_loss_first_reopens_nothing(deploy, connect, lower):
    with deploy() as deployment, Scene(deployment) as scene:
        scene.skip_grace()
        paused = scene.hold_and_pause()
        command(deployment.servers[0], "FLUSHALL")
        cron = connect(deployment.url, grace=lower)
        # The second is in the very slot of a held name.
        for name in name_on(0, "cron"), f"{{lock:{NAMES['lock']}}}cron":
            assert cron.lock(name).acquire(timeout=1)
        scene.assert_outwaited(paused)


def test_a_huge_grace_closes_nothing_even_at_the_head_of_the_same_queue(server, connect):
    typo, locks = connect(server.url, grace=10_000), connect(server.url, grace=1)
    with ThreadPoolExecutor(1) as pool:
        stuck = pool.submit(typo.lock("a").acquire, timeout=4)
        until(lambda: locks.status("a").waiters)
        for name in "a", "a", "b":
            locks.lock(name).acquire(timeout=2.5).release()
        with pytest.raises(LockRecovering):
            stuck.result()


def test_a_release_hands_nothing_to_a_waiter_whose_grace_is_not_over(server, connect):
    lease = connect(server.url, grace=0).lock("a").acquire()
    locks = connect(server.url, grace=60)
    with ThreadPoolExecutor(1) as pool:
        waiter = pool.submit(locks.lock("a").acquire, timeout=1)
        until(lambda: locks.status("a").waiters)
        lease.release()
        with pytest.raises(LockRecovering):
            waiter.result()


def test_a_huge_grace_does_not_push_tokens_ahead_of_the_clock(server, connect):
    assert isinstance(attempt(connect(server.url, grace=10_000).lock("typo")), LockRecovering)
    lock = connect(server.url).lock("a")
    before = lock.acquire().token
    server.restart()
    assert answer(connect(server.url).lock("a")).token > before


def test_status_shows_when_the_users_of_a_name_disagree(server, connect):
    first, second = connect(server.url, grace=0), connect(server.url, grace=0.5)
    first.lock("a").acquire()
    assert first.status("a").graces == (0,)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(second.lock("a").acquire, timeout=2)
        until(lambda: first.status("a").graces == (0, 0.5))


LOW, HIGH = GRACE, 3 * GRACE
# The three settings of docs/safety.md, in the order for raising. Lowering goes through them backward.
STAGES = [{"grace": LOW, "ttl": 30}, {"grace": HIGH, "ttl": LOW / 2}, {"grace": HIGH, "ttl": 30}]


def overlaps_after_a_flush(server, holder, rival):
    with Scene(server, **holder) as holders, Scene(server, **rival) as rivals:
        holders.kinds = ["lock"]
        holders.skip_grace()
        paused = holders.hold_and_pause()["lock"]
        command(server, "FLUSHALL")
        assert rivals.client().lock(NAMES["lock"]).acquire(timeout=20).token > paused.token
        return paused.valid


@pytest.mark.parametrize(("holder", "rival"), [(0, 1), (1, 0), (1, 2), (2, 1)])
def test_neighbouring_stages_of_a_change_of_grace_are_safe_side_by_side(server, holder, rival):
    assert not overlaps_after_a_flush(server, STAGES[holder], STAGES[rival])


def test_skipping_the_middle_stage_is_not(server):
    assert overlaps_after_a_flush(server, STAGES[2], STAGES[0])


def test_a_server_opens_one_grace_after_its_start_and_not_after_first_contact(server, connect):
    time.sleep(3)
    with pytest.raises(LockRecovering) as caught:
        connect(server.url, grace=30).lock("a").acquire(blocking=False)
    assert caught.value.remaining <= 28.1
