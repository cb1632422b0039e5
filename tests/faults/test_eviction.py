from concurrent.futures import ThreadPoolExecutor

import pytest

import redlatch
from redlatch import testing
from tests.faults.losses import age, command
from tests.faults.scene import GRACE, NAMES, Scene
from tests.support.imitations import NO_INFO
from tests.support.waiting import until


def evict_all_that_can_expire(node):
    with node.redis() as client:
        client.config_set("maxmemory", 1)
        assert not client.exists(*(f"lock:{name}" for name in NAMES.values()))
        client.config_set("maxmemory", "100mb")
        assert client.info("stats")["evicted_keys"] >= len(NAMES)


@pytest.mark.parametrize("policy", ["volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl"])
def test_evicted_locks_stay_held(policy):
    with testing.server(f"maxmemory-policy {policy}") as node, Scene(node, grace=60, ttl=60) as scene:
        scene.skip_grace()
        leases = scene.hold()
        evict_all_that_can_expire(node)
        scene.assert_kept(leases)
        leases["lock"].extend(60)
        assert node.redis().exists(f"lock:{NAMES['lock']}")
        for kind, lock in scene.rivals().items():
            leases[kind].release()
            assert lock.acquire(blocking=False)


@pytest.mark.parametrize("policy", ["allkeys-lru", "allkeys-lfu", "allkeys-random"])
def test_a_policy_that_evicts_everything_is_a_loss_like_any_other(policy):
    with testing.server(f"maxmemory-policy {policy}") as node, Scene(node) as scene:
        age(node, grace=GRACE + 1)
        paused = scene.hold_and_pause()
        evict_all_that_can_expire(node)
        assert node.redis().dbsize() == 0
        scene.assert_outwaited(paused)


def test_evicted_state_is_put_back_by_live_holders(server):
    with Scene(server) as scene:
        scene.skip_grace()
        leases = scene.hold()
        command(server, "DEL", "lock:~redlatch:0:state")
        scene.assert_kept(leases)
        for kind, lock in scene.rivals().items():
            leases[kind].release()
            assert lock.acquire(blocking=False)


@pytest.mark.parametrize("evicted", ["index", "canary"])
def test_a_lesser_record_is_rebuilt_with_no_pause_and_nothing_stuck(server, evicted):
    with Scene(server, grace=60, ttl=2) as scene, ThreadPoolExecutor(2) as pool:
        scene.skip_grace()
        locks = scene.client()
        crowd = locks.multi([f"crowd:{number}" for number in range(3000)], ttl=60).acquire()
        paused = scene.hold_and_pause()
        first = pool.submit(locks.semaphore(NAMES["semaphore"], 2, permits=2, ttl=60).acquire, timeout=20)
        until(lambda: locks.status(NAMES["semaphore"]).waiters)
        command(server, "DEL", f"lock:~redlatch:0:{evicted}")
        assert locks.lock("other").acquire(blocking=False)
        assert len(locks.status(NAMES["semaphore"]).waiters) == 1
        assert first.result() and not paused["semaphore"].valid
        assert locks.lock(NAMES["read"]).acquire(timeout=5)
        crowd.release()


def test_without_info_a_missing_lock_key_is_taken_for_evicted():
    with testing.server(NO_INFO) as node, redlatch.connect(node.url, grace=0) as locks, locks.lock("a") as lease:
        command(node, "DEL", "lock:a")
        lease.extend(30)
        assert command(node, "EXISTS", "lock:a")
