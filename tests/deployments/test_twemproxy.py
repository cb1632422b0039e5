"""A proxy that hangs up on every command that it does not know, SUBSCRIBE among them."""

import json
import time
from contextlib import closing

import pytest
import redis

from redlatch import LockUnavailable, compat, testing
from redlatch.diagnostics import diagnose
from redlatch.testing._ports import Port
from redlatch.testing._process import Process
from tests.faults.scene import Scene
from tests.support.slow_proxy import SlowProxy
from tests.support.waiting import until

pytestmark = pytest.mark.extended


def yaml_of(pool):
    servers = "".join(f"\n    - {server}" for server in pool.pop("servers"))
    return (
        "pool:\n" + "".join(f"  {key}: {json.dumps(value)}\n" for key, value in pool.items()) + f"  servers:{servers}\n"
    )


class Twemproxy:
    host = "127.0.0.1"

    def __init__(self, *servers, hash_tags=False):
        self._ports, self._process = [Port(self.host), Port(self.host)], Process()
        self.port, statistics = (port.number for port in self._ports)
        self.address = f"{self.host}:{self.port}"
        self.url = f"redis://{self.address}"
        config = self._process.directory / "proxy.yml"
        pool = {"listen": self.address, "redis": True, "servers": [f"{server.address}:1" for server in servers]}
        config.write_text(yaml_of(pool | ({"hash_tag": "{}"} if hash_tags else {})))
        self._process.spawn("/usr/sbin/nutcracker", "-c", config, "-a", self.host, "-s", str(statistics))
        until(lambda: not self._ports[0].is_free())

    def close(self):
        self._process.close()
        for port in self._ports:
            port.release()


@pytest.fixture
def twemproxy(server):
    with closing(Twemproxy(server)) as started:
        yield started


def test_waiters_poll_and_do_not_keep_reconnecting(face, twemproxy):
    with SlowProxy(twemproxy) as counter:
        locks = face.connect(counter.url)
        lease = face.do(locks.lock("a").acquire)
        waiter = face.start(face.connect(counter.url).lock("a").acquire, timeout=30)
        time.sleep(1)
        settled = counter.connections
        time.sleep(1)
        assert counter.connections == settled
        face.do(lease.release)
        assert waiter.result(10).token > lease.token


def test_a_dead_server_behind_it_is_an_outage_that_can_pass(face, server, twemproxy):
    locks = face.connect(twemproxy.url)
    face.do(face.do(locks.lock("a").acquire).release)
    server.kill()
    with pytest.raises(LockUnavailable, match="refused: ERR"):
        face.do(locks.status, "a")
    waiter = face.start(locks.lock("a").acquire, timeout=20)
    time.sleep(0.3)
    server.start()
    assert waiter.result(10)


def test_one_holder_through_a_restart_behind_it(server, twemproxy):
    with Scene(server, twemproxy.url) as scene:
        scene.skip_grace()
        paused = scene.hold_and_pause()
        server.restart()
        scene.assert_outwaited(paused)


@pytest.fixture
def shards():
    with testing.redlock(nodes=2) as independent:
        yield independent.servers


@pytest.mark.parametrize(
    ("prefix", "hash_tags", "cure"), [("lock:", True, "give the prefix a hash tag"), ("{lock}:", False, "hash_tag: ")]
)
def test_several_servers_are_refused_at_once_with_the_cure(face, shards, prefix, hash_tags, cure):
    with closing(Twemproxy(*shards, hash_tags=hash_tags)) as proxy:
        with pytest.raises(LockUnavailable, match=cure):
            face.do(face.connect(proxy.url, prefix=prefix).lock("a").acquire, timeout=600)
        report = diagnose(proxy.url, prefix=prefix)
    assert not report.healthy and cure in repr(report)
    assert [shard.redis().dbsize() for shard in shards] == [0, 0]


def test_the_drop_in_never_enters_beside_redis_pys_lock(shards):
    with closing(Twemproxy(*shards, hash_tags=True)) as proxy:
        client = redis.Redis.from_url(proxy.url, protocol=2, lib_name=None, lib_version=None)
        for name in map(str, range(0, 8000, 1000)):
            assert client.lock(name).acquire(blocking=False)
            with pytest.raises(redis.ConnectionError, match="proxy for several servers"):
                compat.Lock(client, name).acquire(blocking=False)


def test_with_a_hash_tag_everything_works_and_execute_stays_on_its_server(shards, connect):
    with closing(Twemproxy(*shards, hash_tags=True)) as proxy:
        first, second = (connect(proxy.url, prefix="{lock}:", grace=0.5) for _ in range(2))
        with first.multi(["a", "b"]) as lease:
            assert second.lock("b").acquire(blocking=False) is None
            assert lease.execute(("PING",), ("INCR", "{lock}count")) == [b"PONG", 1]
            with pytest.raises(ValueError, match=r"b'count'.*\{lock\}"):
                lease.execute(("INCR", "{lock}count"), ("INCR", "count"))
        assert (first.once("key", lambda: 1, keep=60), second.once("key", lambda: 2, keep=60)) == (1, 1)
        assert diagnose(proxy.url, prefix="{lock}:", grace=0.5).healthy
    assert [shard.redis().mget("{lock}count", "count") for shard in shards].count([b"1", None]) == 1
