"""TLS, credentials, sockets and databases."""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import pytest
import trustme
from redis.credentials import CredentialProvider

from redlatch import LockUnavailable, testing
from redlatch._stores.redis.transport.connecting import connect as open_socket
from redlatch._stores.redis.transport.targets import parse_targets
from redlatch.testing import _binary
from tests.support.tls import tls_server
from tests.support.waiting import until


@pytest.mark.parametrize("client_certs", [False, True])
def test_tls_by_url_and_by_client(face, client_certs):
    with tls_server(client_certs, password="secret") as node:
        face.assert_hands_over(node.url)
        face.assert_hands_over(node.url.replace("rediss://", "valkeys://"))
        client = face.redis.Redis(host=node.host, port=node.port, password="secret", ssl=True, **node.ssl_options)
        face.assert_hands_over(client)


def test_tls_to_a_cluster(face):
    with tls_server(config=["cluster-enabled yes", "tls-cluster yes", "cluster-announce-ip 127.0.0.1"]) as node:
        admin = node.redis(protocol=2)
        admin.execute_command("CLUSTER", "ADDSLOTS", *range(16384))
        until(lambda: b"cluster_state:ok" in admin.execute_command("CLUSTER", "INFO"))
        face.assert_hands_over(node.url)
        face.assert_hands_over(face.redis.RedisCluster(host=node.host, port=node.port, ssl=True, **node.ssl_options))


def test_tls_to_a_sentinel_and_its_primary(face, tmp_path):
    with tls_server() as primary, tls_server() as watcher:
        authorities = tmp_path / "both.pem"
        authorities.write_text("".join(Path(node.ca_cert).read_text() for node in (primary, watcher)))
        with (watcher.directory / "server.conf").open("a") as config:
            config.write(f"tls-replication yes\ntls-ca-cert-file {authorities}\n")
            config.write(f"sentinel monitor service {primary.host} {primary.port} 1\n")
        watcher._flags = ["--sentinel"]
        watcher.restart()
        face.assert_hands_over(f"rediss+sentinel://{watcher.address}/service/0?ssl_ca_certs={authorities}")
        options = {"ssl": True, "ssl_ca_certs": str(authorities)}
        manager = face.redis.Sentinel([(watcher.host, watcher.port)], sentinel_kwargs=options, **options)
        face.assert_hands_over(manager.master_for("service"))


def test_requests_and_replies_larger_than_a_tls_record(face):
    with tls_server() as node:
        lease = face.do(face.connect(node.url).lock("a").acquire)
        value = b"x" * 3_000_000
        assert face.do(lease.execute, ("SET", "k", value), ("GET", "k"))[1] == value


def test_a_server_from_another_authority_is_refused(face, tmp_path):
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    with tls_server() as node, pytest.raises(LockUnavailable, match="certificate verify failed"):
        face.do(face.connect(f"rediss://{node.address}?ssl_ca_certs={tmp_path}/other.pem").lock("a").acquire)


def test_a_missing_client_certificate_is_an_error(face):
    with tls_server(client_certs=True) as node, pytest.raises(LockUnavailable, match=node.address):
        face.do(face.connect(f"rediss://{node.address}?ssl_ca_certs={node.ca_cert}").lock("a").acquire)


def test_a_unix_socket_by_url_and_by_client(face):
    # Not tmp_path, which can be too long for a socket.
    with tempfile.TemporaryDirectory() as directory, testing.server(f"unixsocket {directory}/s", password="pw") as node:
        face.assert_hands_over(f"unix://:pw@{directory}/s?db=2")
        face.assert_hands_over(face.redis.Redis(unix_socket_path=f"{directory}/s", password="pw", db=2))
        assert list(node.redis().info("keyspace")) == ["db2"]


@pytest.mark.parametrize("deploy", [testing.sentinel, testing.cluster])
def test_ipv6_addresses_that_the_servers_announce(deploy, connect):
    with deploy(replicas=0, hosts=["::1"] * (4 if deploy is testing.sentinel else 3)) as group:
        assert connect(group.url).multi(list("abcdef")).acquire(blocking=False)


def test_ipv6(face):
    with testing.server(host="::1") as node:
        face.assert_hands_over(node.url)


@pytest.mark.parametrize("password", ["p@ss", "a/b+c==", "a?b#c", "a:b", "a b,c", "[x]", "100%", "pä€", "@:/?#&="])
def test_a_password_with_reserved_characters_works_escaped_or_as_it_is(password, connect):
    with testing.server(password=password) as node:
        for spelling in (quote(password, safe=""), password):
            connect(f"redis://:{spelling}@{node.address}/0").lock("a").acquire().release()
        assert node.redis().dbsize()


def test_a_wrong_password_fails_at_once_and_is_not_shown(face, caplog):
    with testing.server(password="right") as node:
        locks = face.connect(f"redis://:hunter2@{node.address}", ttl=600)
        with pytest.raises(LockUnavailable, match="refused the login") as caught:
            face.do(locks.lock("a").acquire)
    assert "hunter2" not in f"{caught.value!r} {locks!r} {caplog.text}"


def test_two_databases_neither_block_nor_wake_each_other(server, connect, face):
    first, second = (server.url.removesuffix("0") + db for db in "12")
    held = connect(first).lock("a").acquire()
    waiter = face.start(face.connect(first).lock("a").acquire, timeout=30)
    until(lambda: connect(first).status("a").waiters)
    face.assert_hands_over(second)
    assert not waiter.done()
    held.release()
    assert waiter.result(10)


class Rotating(CredentialProvider):
    password = "first"

    def get_credentials(self):
        return "app", self.password


class RotatingAsync(Rotating):
    def get_credentials(self):
        raise AssertionError("this would block the event loop")

    async def get_credentials_async(self):
        return "app", self.password


def assert_survives_rotation(face, provider):
    with testing.server("user app on >first ~* &* +@all", password="admin") as node, node.redis() as admin:
        client = face.redis.Redis(host=node.host, port=node.port, credential_provider=provider)
        lease = face.do(face.connect(client).lock("a").acquire)
        admin.execute_command("ACL", "SETUSER", "app", "resetpass", ">second")
        provider.password = "second"
        assert admin.client_kill_filter(user="app")
        face.do(lease.extend, 30)
        face.do(lease.release)
        face.assert_hands_over(client)


def test_a_credential_provider_is_asked_for_each_connection(face):
    assert_survives_rotation(face, Rotating())


def test_an_asyncio_clients_provider_is_awaited(asyncio_face):
    assert_survives_rotation(asyncio_face, RotatingAsync())


def test_a_self_signed_certificate_says_what_to_add_and_celerys_spelling_works(face):
    with tls_server() as node:
        with pytest.raises(LockUnavailable, match=r"Heroku.*\?ssl_cert_reqs=none"):
            face.start(face.connect(f"rediss://{node.address}").lock("a").acquire, timeout=50).result(20)
        for spelling in ("none", "CERT_NONE"):
            face.assert_hands_over(f"rediss://{node.address}?ssl_cert_reqs={spelling}")


def outcome_of_connecting(target):
    return open_socket(parse_targets(target, awaits=False)[0].endpoint, 5, wait_for=None)


def test_only_what_cannot_get_better_is_a_lasting_failure():
    with tls_server() as secure, testing.server("user app on >pw +ping", password="pw") as node:
        for url in (
            f"redis://{node.address}",
            f"redis://:wrong@{node.address}",
            f"redis://:pw@{node.address}/99",
            f"redis://app:pw@{node.address}/1",
            f"rediss://{secure.address}",
            f"rediss://{secure.address}?ssl_ca_certs={secure.directory}/missing.pem",
        ):
            assert outcome_of_connecting(url).lasting, url
        with node.redis() as admin:
            admin.config_set("maxclients", 1)
            assert not outcome_of_connecting(node.url).lasting
        node.kill()
        for url in (node.url, f"unix://{node.directory}/missing.sock"):
            assert not outcome_of_connecting(url).lasting, url


def test_a_full_server_is_not_taken_for_a_refusal_of_the_first_command(server):
    with server.redis() as admin:
        admin.config_set("maxclients", 1)
        failure = outcome_of_connecting(server.url)
    assert not failure.lasting and not failure.reached


def test_a_server_that_is_busy_during_the_login_is_waited_out(connect):
    def log_in(connection):
        connection.on_connect()
        # Redis refuses SELECT while it is busy, but Valkey does not.
        connection.send_command("DBSIZE")
        connection.read_response()

    with testing.server("lua-time-limit 10") as node, node.redis() as admin, ThreadPoolExecutor() as pool:
        client = node.redis(db=1, redis_connect_func=log_in)
        locks = connect(client)
        locks.lock("a").acquire().release()
        admin.client_kill_filter(_id=next(each["id"] for each in admin.client_list() if each["db"] == "1"))
        spinner = admin.connection_pool.make_connection()
        spinner.send_command("EVAL", "while true do end", 0)
        try:
            until(lambda: "BUSY" in str(outcome_of_connecting(client)))
            waiter = pool.submit(locks.lock("a").acquire, timeout=20)
            with pytest.raises(TimeoutError):
                waiter.result(0.3)
        finally:
            admin.script_kill()
        assert waiter.result(10)


def test_a_loading_server_is_not_ready():
    if _binary.major_version(_binary.find()) < 7:
        pytest.skip("it cannot be made to answer often while it loads")
    with testing.server("key-load-delay 1000", "loading-process-events-interval-bytes 1024") as node:
        with node.redis() as admin:
            admin.mset({number: os.urandom(500) for number in range(5000)})
            admin.save()
        node.kill()
        node._spawn()
        failure = until(lambda: "not ready" in str(found := outcome_of_connecting(node.url)) and found)
        assert "loading" in failure.message and not failure.lasting


def test_a_server_with_no_subscribe_serves_waiters_by_polling(face):
    with testing.server('rename-command SUBSCRIBE ""', 'rename-command CLUSTER ""') as node:
        face.assert_hands_over(node.url, ttl=600)
