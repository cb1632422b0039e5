"""The forms of a URL, the environment, and keeping passwords out of sight.

A client whose URL names no server of the test's own is never used: `connect` does no I/O.
"""

import logging
import traceback
from urllib.parse import quote

import pytest
import redis

import redlatch
from redlatch import testing
from redlatch._stores.redis.transport.targets import parse_targets
from tests.support.waiting import logged

SECRET = "s3cr3t"


def settings(url):
    [target] = parse_targets(url, awaits=False)
    return target.endpoint


def works(client):
    with client.lock("a", wait=0) as lease:
        return lease.valid


@pytest.mark.parametrize(
    ("url", "label", "db", "tls"),
    [
        ("redis://db.invalid", "db.invalid:6379", 0, False),
        ("redis://db.invalid:7000/", "db.invalid:7000", 0, False),
        ("  REDIS://db.invalid/3\n", "db.invalid:6379", 3, False),
        ("redis://db.invalid?db=4&socket_timeout=1&decode_responses=True&protocol=3", "db.invalid:6379", 4, False),
        ("redis://[::1]:7000/1", "[::1]:7000", 1, False),
        ("rediss://db.invalid?ssl_cert_reqs=required", "db.invalid:6379", 0, True),
        ("valkey://db.invalid/2", "db.invalid:6379", 2, False),
        ("valkeys://db.invalid", "db.invalid:6379", 0, True),
        ("unix:///nowhere/redis.sock?db=5", "/nowhere/redis.sock", 5, False),
    ],
)
def test_single_servers(url, label, db, tls):
    endpoint = settings(url)
    assert (endpoint.label, endpoint.db, endpoint.connection_class is redis.SSLConnection) == (label, db, tls)
    assert label in repr(redlatch.connect(url))


def test_sentinels_have_their_own_default_port_and_credentials():
    url = "redis+sentinel://app:one@a.invalid,b.invalid:7000/my%20service/2?sentinel_password=two"
    [target] = parse_targets(url, awaits=False)
    assert (target.service, target.endpoint.db) == ("my service", 2)
    assert (target.endpoint.options["username"], target.endpoint.options["password"]) == ("app", "one")
    assert [(each.label, each.db, each.options["username"], each.options["password"]) for each in target.sentinels] == [
        ("a.invalid:26379", 0, None, "two"),
        ("b.invalid:7000", 0, None, "two"),
    ]


@pytest.mark.parametrize("join", [list, tuple, " ".join, ",".join, ", ".join, "\n".join])
def test_several_urls_mean_redlock(join):
    targets = parse_targets(join([f"redis://{host}.invalid" for host in "abc"]), awaits=False)
    assert [target.label for target in targets] == [f"{host}.invalid:6379" for host in "abc"]


@pytest.mark.parametrize("password", ["p@ss", "a/b", "a#b", "a?b", "a:b", "a b", "a,b", "100%", "[a]", "a+b=", "żółć"])
def test_a_password_may_be_pasted_as_it_is_or_escaped(password):
    for written in (password, quote(password, safe="")):
        endpoint = settings(f"redis://user:{written}@db.invalid:7000/1")
        assert (endpoint.options["password"], endpoint.label, endpoint.db) == (password, "db.invalid:7000", 1)


def shown(error):
    """What a traceback would print of the error and its causes, less the lines of source."""
    return "".join(line for line in traceback.format_exception(error) if not line.startswith("  File"))


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("", "starts with redis://"),
        (f":{SECRET}@db.invalid:6379", "starts with redis://"),
        (f"http://:{SECRET}@db.invalid", "starts with redis://"),
        (f"redis+cluster://:{SECRET}@db.invalid", "starts with redis://"),
        (f"redis://:{SECRET}@", "bad host"),
        (f"redis://user:{SECRET}", "bad host, port"),
        (f"redis://:{SECRET}@db.invalid:99999", "bad host, port"),
        (f"redis://:{SECRET}@db.invalid/cache", "database number"),
        (f"redis://db.invalid?db={SECRET}", "option"),
        (f"redis://db.invalid?pasword={SECRET}", "unknown option"),
        (f"redis://:{SECRET}@db.invalid?ssl_cert_reqs=none", "need rediss://"),
        (f"redis+sentinel://:{SECRET}@db.invalid", "names its service"),
        (f"redis://:{SECRET}@a.invalid/0 redis://b.invalid redis://a.invalid/1", "a.invalid:6379 is listed twice"),
        (f"redis://a.invalid redis+sentinel://:{SECRET}@b.invalid/service", "independent single servers"),
    ],
)
def test_a_bad_url_is_refused_at_once_without_being_quoted(url, cause):
    for face in (redlatch, redlatch.asyncio):
        with pytest.raises(ValueError, match=cause) as caught:
            face.connect(url)
        assert SECRET not in shown(caught.value)


def test_the_environment_is_read_at_first_use_and_our_variable_wins(server, connect, monkeypatch):
    client = connect(None)
    with pytest.raises(redlatch.LockUnavailable, match="REDLATCH_URL or REDIS_URL"):
        works(client)
    monkeypatch.setenv("REDIS_URL", server.url)
    assert works(client)

    monkeypatch.setenv("REDLATCH_URL", f"http://:{SECRET}@db.invalid")
    with pytest.raises(ValueError, match="REDLATCH_URL") as caught:
        works(connect(None))
    assert SECRET not in shown(caught.value)


def test_the_environment_sets_the_default_grace(server, connect, monkeypatch):
    monkeypatch.setenv("REDLATCH_GRACE", "0")
    assert works(connect(server.url, grace=None))
    with pytest.raises(redlatch.LockRecovering):
        works(connect(server.url, grace=300, prefix="other:"))


def test_databases_do_not_block_each_other(server, connect):
    with connect(f"redis://{server.address}/1").lock("a"):
        assert works(connect(f"valkey://{server.address}/2"))
        assert connect(f"redis://{server.address}?db=1").lock("a").locked()


def test_one_server_under_two_addresses_is_no_quorum(connect):
    with testing.server() as twice, testing.server() as other:
        client = connect([twice.url, f"redis://[::ffff:{twice.host}]:{twice.port}", other.url])
        other.kill()
        with pytest.raises(ValueError, match="are the same server"):
            works(client)


@pytest.mark.parametrize("config", [[f"requirepass not-{len(SECRET)}"], [], ['rename-command AUTH ""']])
def test_a_refused_login_says_so_without_the_password(connect, caplog, config):
    caplog.set_level(logging.DEBUG)
    with testing.server(*config) as server:
        for target in (f"redis://:{SECRET}@{server.address}", server.redis(password=SECRET)):
            with pytest.raises(redlatch.LockUnavailable, match=f"{server.address} refused the login") as caught:
                works(connect(target))
            assert SECRET not in shown(caught.value) + caplog.text


def test_no_password_shows_in_a_repr_an_outage_or_its_log(connect, caplog):
    caplog.set_level(logging.DEBUG)
    with testing.server(password=f"{SECRET}@/#?") as server:
        client = connect(f"redis://:{server.password}@{server.address}", ttl=30)
        lease = client.lock("a").acquire()
        things = [client, lease, client.lock("a"), client.leader("a"), client.countdown("b", 1), client.status("a")]
        things += [connect(server.redis()), parse_targets(server.url, awaits=False)]
        server.kill()
        lease.release()
        with pytest.raises(redlatch.LockUnavailable, match=server.address) as caught:
            works(client)
    assert server.address in logged(caplog)
    assert SECRET not in repr(things) + shown(caught.value) + caplog.text
