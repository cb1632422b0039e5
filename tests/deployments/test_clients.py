"""The redis-py and valkey-py objects that `connect` takes, and which of their settings it honours."""

import importlib
import socket
from unittest.mock import MagicMock

import fakeredis
import pytest
import redis
import valkey
import valkey.asyncio

import redlatch
from redlatch import LockUnavailable, testing
from tests.support.tls import tls_server


def valkey_for(face):
    return importlib.import_module(face.redis.__name__.replace("redis", "valkey"))


def test_pools(face, server):
    for pool in (face.redis.ConnectionPool, face.redis.BlockingConnectionPool, valkey_for(face).ConnectionPool):
        face.assert_hands_over(pool.from_url(f"redis://{server.address}/3"))
    assert list(server.redis().info("keyspace")) == ["db3"]


def test_valkey_clients(face):
    library = valkey_for(face)
    with tls_server(password="secret") as node:
        login = {"password": "secret", "ssl": True, **node.ssl_options}
        face.assert_hands_over(library.Valkey(host=node.host, port=node.port, **login))
    with testing.sentinel(replicas=0) as group:
        manager = library.Sentinel([(node.host, node.port) for node in group.sentinels])
        with pytest.raises(TypeError, match="master_for"):
            face.connect(manager)
        face.assert_hands_over(manager.master_for(group.service))
    with testing.cluster(replicas=0) as group:
        face.assert_hands_over(library.ValkeyCluster(host=group.servers[0].host, port=group.servers[0].port))


def test_a_client_of_the_other_face_is_refused():
    for wrong in (valkey.asyncio.Valkey(), redis.asyncio.ConnectionPool()):
        with pytest.raises(TypeError, match=r"pass it to redlatch\.asyncio\.connect"):
            redlatch.connect(wrong)


def test_a_client_that_connects_in_its_own_way_is_refused(face, server):
    class Tunnel(face.redis.Connection):
        def _connect(self):
            raise AssertionError

    fake = (fakeredis.FakeRedis if face.redis is redis else fakeredis.FakeAsyncRedis).from_url(server.url)
    tunnelled = face.redis.ConnectionPool(connection_class=Tunnel, port=server.port)
    for target in (fake, fake.connection_pool, tunnelled, [server.url, fake], MagicMock(spec=face.redis.Redis)):
        with pytest.raises(TypeError, match="memory://"):
            face.connect(target)


def test_a_subclass_that_connects_as_usual_is_taken(face, server):
    class Counting(face.redis.Connection):
        def disconnect(self, *arguments):
            raise AssertionError

    face.assert_hands_over(face.redis.ConnectionPool(connection_class=Counting, host=server.host, port=server.port))


def test_a_redis_py_that_keeps_its_socket_elsewhere_is_named(face, server, monkeypatch):
    class Wrapped:
        def __init__(self, sock):
            self.sock = sock

        def __getattr__(self, name):
            return getattr(self.sock, name.replace("setblocking", "missing"))

    connect = redis.Connection._connect
    monkeypatch.setattr(redis.Connection, "_connect", lambda self: Wrapped(connect(self)))
    with pytest.raises(LockUnavailable, match=f"cannot take over a connection of redis-py {redis.__version__}"):
        face.do(face.connect(server.url).lock("a").acquire, timeout=50)


def test_the_connect_timeout_and_keep_alive_are_honoured(face, server, monkeypatch):
    seen, connect = [], socket.socket.connect

    def watch(sock, address):
        keeps_alive = sock.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        seen.append((sock.gettimeout(), keeps_alive and sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPCNT)))
        connect(sock, address)

    monkeypatch.setattr(socket.socket, "connect", watch)
    options = {"socket_keepalive": True, "socket_keepalive_options": {socket.TCP_KEEPCNT: 7}}
    client = face.redis.Redis(host=server.host, port=server.port, socket_connect_timeout=12, **options)
    for target in (client, f"{server.url}?socket_connect_timeout=0.7&socket_keepalive=false"):
        face.do(face.connect(target).status, "a")
    assert seen == [(12, 7), (0.7, 0)]


def log_in(connection):
    connection.password = "secret"
    connection.on_connect()
    connection.send_command("CLIENT", "SETNAME", "mine")
    assert connection.read_response() == b"OK"


async def log_in_async(connection):
    connection.password = "secret"
    await connection.on_connect()
    await connection.send_command("CLIENT", "SETNAME", "mine")
    assert await connection.read_response() == b"OK"


def test_the_connect_function_logs_in(face):
    with testing.server(password="secret") as node:
        function = log_in if face.redis is redis else log_in_async
        locks = face.connect(face.redis.Redis(host=node.host, port=node.port, db=2, redis_connect_func=function))
        assert face.do(locks.lock("a").acquire)
        assert {each["db"] for each in node.redis().client_list() if each["name"] == "mine"} == {"2"}


def test_a_connect_function_cannot_leave_the_locks_in_another_database(connect, server):
    def forgets_the_database(connection):
        connection.db = 0
        connection.on_connect()

    assert connect(server.redis(db=2, redis_connect_func=forgets_the_database)).lock("a").acquire()
    assert list(server.redis().info("keyspace")) == ["db2"]


def test_a_clusters_connect_function_runs_after_the_login(connect):
    def name_it(connection):
        connection.send_command("CLIENT", "SETNAME", "mine")
        connection.read_response()

    with testing.cluster(replicas=0, password="secret") as group:
        node = group.servers[0]
        client = redis.RedisCluster(node.host, node.port, password="secret", redis_connect_func=name_it)
        client.disconnect_connection_pools()
        assert connect(client).lock("a").acquire()
        assert "mine" in {each["name"] for each in node.redis().client_list()}
