import sys

import redis
from redis.crc import key_slot

from redlatch import testing


def hosts(count):
    # Only Linux has all of 127.0.0.0/8 without set-up.
    return [f"127.0.0.{2 + index}" for index in range(count)] if sys.platform == "linux" else None


def test_redlock():
    with testing.redlock(nodes=3) as nodes:
        assert nodes.url.split() == nodes.target
        assert len({redis.Redis.from_url(url).info()["run_id"] for url in nodes.target}) == 3
        nodes.servers[0].kill()
        assert nodes.primaries() == nodes.servers[1:]
    assert nodes.primaries() == []


def test_sentinel_fails_over_with_a_sentinel_down():
    with testing.sentinel(password="a b", sentinel_password="c&d", hosts=hosts(5)) as group:
        seeds = ",".join(node.address for node in group.sentinels)
        assert group.url == f"redis+sentinel://:a%20b@{seeds}/{group.service}/0?sentinel_password=c%26d"
        old, replica = group.servers
        assert group.primaries() == [old]
        with old.redis(single_connection_client=True) as client:
            client.set("key", 1)
            assert client.wait(1, 3000) == 1
        group.sentinels[0].kill()
        assert group.failover() is group.primary() is replica
        assert replica.redis().incr("key") == 2
    assert not any(node.live for node in group.servers + group.sentinels)


def test_cluster_moves_a_slot_and_fails_over():
    with testing.cluster(password="a b", hosts=hosts(6)) as group:
        assert group.primaries() == group.servers[:3]
        keys, slot = [b"{a}1", b"{a}\xff"], key_slot(b"a")
        with redis.RedisCluster.from_url(group.url) as client:
            for key in keys:
                client.set(key, 1)

        to = next(node for node in group.primaries() if node is not group.owner(slot))
        group.move_slot(slot, to, pause=0.01)
        assert group.owner(slot) is to

        heir = group.failover(to)
        assert group.owner(slot) is heir
        assert to not in group.primaries()

        heir.freeze()
        assert group.failover(heir, force=True) is group.owner(slot) is to
        assert to.redis().mget(keys) == [b"1", b"1"]
