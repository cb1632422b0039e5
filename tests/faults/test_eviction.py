import pytest

from redlatch import LockUnavailable, testing
from tests.faults.scene import NAMES, Scene


def evict_all_that_can_expire(node):
    with node.redis() as client:
        client.config_set("maxmemory", 1)
        assert not client.exists(*(f"lock:{name}" for name in NAMES.values()))
        client.config_set("maxmemory", "100mb")
        assert client.info("stats")["evicted_keys"] >= len(NAMES)


@pytest.mark.parametrize("policy", ["volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl"])
def test_evicted_locks_stay_held(policy):
    with testing.server(f"maxmemory-policy {policy}") as node, Scene(node.url, grace=60, ttl=60) as scene:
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
def test_a_policy_that_can_evict_anything_is_refused_unless_the_risk_is_accepted(policy, connect):
    with testing.server(f"maxmemory-policy {policy}", "maxmemory 100mb") as node:
        with pytest.raises(LockUnavailable, match=f"maxmemory-policy is {policy}.*grace=0"):
            connect(node.url, grace=2).lock("a").acquire()
        assert node.redis().dbsize() == 0
        assert connect(node.url, grace=0).lock("a").acquire(blocking=False)
        with pytest.raises(LockUnavailable, match="maxmemory-policy"):
            connect(node.url, grace=2).lock("b").acquire()


def test_such_a_policy_is_harmless_without_a_memory_limit():
    with testing.server("maxmemory-policy allkeys-lru") as node, Scene(node.url) as scene:
        scene.skip_grace()
        assert scene.client().lock("a").acquire(blocking=False)


def test_a_policy_changed_under_a_running_client_is_refused_once_it_evicts(server):
    with Scene(server.url, grace=30) as scene, server.redis() as admin:
        scene.skip_grace()
        rival = scene.rivals()["lock"]
        rival.acquire().release()
        scene.hold()
        admin.config_set("maxmemory-policy", "allkeys-lru")
        admin.config_set("maxmemory", 1)
        assert admin.dbsize() == 0
        admin.config_set("maxmemory", "100mb")
        with pytest.raises(LockUnavailable, match="maxmemory-policy"):
            rival.acquire(blocking=False)
