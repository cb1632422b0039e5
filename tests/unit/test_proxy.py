import time

import pytest
import redis

from redlatch import testing
from redlatch.testing._wait import until
from tests.support.proxy import Proxy


@pytest.fixture
def server():
    with testing.server() as server:
        yield server


@pytest.fixture
def proxy(server):
    with Proxy(server) as proxy:
        yield proxy


@pytest.fixture
def connect(proxy):
    def connect():
        connection = redis.Connection(host=proxy.host, port=proxy.port, socket_timeout=5, protocol=2)
        connection.connect()
        return connection

    return connect


def ask(connection, *command):
    connection.send_command(*command)
    return connection.read_response()


def test_passes_and_records_requests(proxy):
    client, big = redis.Redis.from_url(proxy.url), b"x" * 3_000_000
    client.set("key", big)
    assert client.get("key") == big
    assert proxy.requests[-2:] == [[b"SET", b"key", big], [b"GET", b"key"]]


def test_blackhole_holds_traffic_until_healed(server, proxy, connect):
    connection = connect()
    proxy.blackhole()
    connection.send_command("INCR", "key")
    assert not connection.can_read(0.1)
    with pytest.raises(redis.TimeoutError):
        server.redis(port=proxy.port, socket_timeout=0.1).ping()
    assert server.redis().get("key") is None
    proxy.heal()
    assert connection.read_response() == 1


def test_cut_and_refuse(proxy, connect):
    connection = connect()
    ask(connection, "PING")
    proxy.cut()
    with pytest.raises(redis.ConnectionError):
        ask(connection, "PING")
    proxy.refuse()
    with pytest.raises(redis.ConnectionError, match="refused"):
        connect()
    proxy.heal()
    assert ask(connect(), "PING") == b"PONG"


def test_a_dropped_reply_was_still_executed(proxy, connect):
    connection = connect()
    proxy.drop_next_reply(b"INCR")
    assert ask(connection, "PING") == b"PONG"
    with pytest.raises(redis.ConnectionError):
        ask(connection, "INCR", "key")
    assert ask(connect(), "INCR", "key") == 2


def test_delay_applies_each_way(proxy, connect):
    connection = connect()
    proxy.delay(0.05)
    start = time.monotonic()
    ask(connection, "PING")
    assert time.monotonic() - start >= 0.1


def test_point_at_replaces_a_dead_server(server, proxy, connect):
    server.kill()
    with pytest.raises(redis.ConnectionError):
        ask(connect(), "PING")
    with testing.server() as other:
        proxy.point_at(other)
        ask(connect(), "SET", "key", 1)
        assert other.redis().get("key") == b"1"


def test_subscribers_are_singled_out(proxy, connect):
    subscriber, publisher = connect(), connect()
    ask(subscriber, "SUBSCRIBE", "news")
    proxy.mute_subscribers()
    assert ask(publisher, "PUBLISH", "news", "hello") == 1
    assert not subscriber.can_read(0.1)
    proxy.cut_subscribers()
    with pytest.raises(redis.ConnectionError):
        subscriber.read_response()
    until(lambda: ask(publisher, "PUBLISH", "news", "hello") == 0, "the server to notice", 5)
